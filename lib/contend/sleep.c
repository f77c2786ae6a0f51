// SPDX-License-Identifier: MIT
/* Sleeping in a lock's entry queue, so that no wake-up is lost. selftests/models/thin.pml has it. */
#include "backend/backend.h"
#include "state/bias.h"
#include "contend/contend.h"
#include "state/probes.h"
#include "queue/queue.h"
#include "contend/spin.h"

#define IN_FLIGHT   (1 * NSEC_PER_USEC)
#define SECOND_LOOK (1 * NSEC_PER_MSEC)

/* Set @flags on the held word that the last attempt saw. False if it has changed. */
bool ml_flag_holder(struct ml_op *op, u32 flags)
{
	u64 word = op->seen;
	u64 flagged = ml_word_retag(word, MARKLOCK_TAG_INFLATED) | flags;

	if (flagged != word && !cas64(op->lock, word, flagged))
		return false;
	if (!ml_word_inflated(word))
		ml_note_inflation(op);
	if (marklock_word_mode(word) < MARKLOCK_MODE_ATOMIC)
		ml_request_exit(op->me->domain, marklock_word_holder(word), op->offset);
	op->seen = flagged;
	return true;
}

static u32 publish(struct ml_op *op, u32 role, u32 *old)
{
	const u32 roles = MARKLOCK_STATE_PARKED | MARKLOCK_STATE_SUCCESSOR |
			  MARKLOCK_STATE_DEFERRED;

	if (!op->queued)
		ml_queue_join(op->me, op->offset, op->offset, MARKLOCK_STATE_ENTERING);
	op->queued = true;
	*old = ml_queue_update(op->me->slot, roles, role);
	return ml_state_next(*old, roles, role);
}

u32 ml_become_heir(struct contention *c, u32 patient)
{
	u32 old;

	c->woken = true;
	c->op->entitled = true;
	if (!c->heir_since)
		c->heir_since = c->now;
	return publish(c->op, MARKLOCK_STATE_SUCCESSOR | patient, &old);
}

/*
 * With no barrier, an exit that has just missed the poll may still have its release in flight.
 * Exclusion does not depend on seeing that store, only this thread's sleep does. So it gives the
 * store time to land, and in case that was not enough, it first sleeps briefly and looks again.
 */
static void await_release_in_flight(struct contention *c)
{
	c->now = ml_spin_until(ml_now() + IN_FLIGHT);
	c->recheck = SECOND_LOOK;
}

/* Make sure that the hold which the last attempt saw ends with a wake-up. */
static bool arm(struct contention *c)
{
	struct ml_op *op = c->op;
	u32 holder = marklock_word_holder(op->seen);
	u32 mode = marklock_word_mode(op->seen);
	bool armed = (op->seen & MARKLOCK_CONTENDED) && !c->woken && mode == MARKLOCK_MODE_PLAIN &&
		     op->check == ML_CHECK_KERNEL;

	/* It was left for an older contender. */
	if (!holder)
		return true;
	if (!ml_flag_holder(op, flags_for(c)))
		return false;

	/* A recheck need not interrupt the holder again. */
	if (mode < MARKLOCK_MODE_ATOMIC && !armed) {
		ml_handshake(op->me, holder);
		if (!op->me->domain->has_barrier)
			await_release_in_flight(c);
	}
	if (mode == MARKLOCK_MODE_REVOKED && ml_revoked_settle(op, op->seen) != EBUSY)
		return false;
	return ml_word(op) == op->seen;
}

/* An heir that has done nothing for a whole recheck is stopped, and answers for nobody. */
static void depose_heirs(struct ml_op *op)
{
	ml_for_each_queued(scan, op->me->domain, op->me, op->offset) {
		if (scan.at.state & MARKLOCK_STATE_SUCCESSOR)
			cas32(&scan.at.slot->state, scan.at.state,
			      ml_state_next(scan.at.state, MARKLOCK_STATE_SUCCESSOR, 0));
	}
}

/* The holder whose death would end a sleep, or 0. Where holds outlive their threads, none does. */
static u32 holder_to_watch(const struct ml_op *op)
{
	return !op->me->domain->recovers_from_death ? 0 : marklock_word_holder(op->seen);
}

/* Sleep through the rechecks that another thread has made. Returns as ml_park(). */
static int sleep_to_recheck(struct contention *c, u32 state)
{
	struct ml_op *op = c->op;

	for (;;) {
		int verdict = ml_park(op, state, min_u64(c->now + c->recheck, c->deadline),
				      holder_to_watch(op));

		c->now = ml_now();
		if (verdict != ETIMEDOUT || c->now >= c->deadline)
			return verdict;
		c->recheck = ml_next_recheck(op->me->domain, c->recheck);
		if (!ml_recheck_done(op->me->domain, op->offset, false))
			return verdict;
	}
}

/* Returns EBUSY when it has been woken, or when the deadline has passed. */
int ml_sleep_in_queue(struct contention *c)
{
	struct ml_op *op = c->op;
	u64 ticket_ahead = 0;
	int verdict = EAGAIN;
	bool first = true;

	while (c->now < c->deadline) {
		u32 old, state = publish(op, MARKLOCK_STATE_PARKED, &old); /* (Q) of queue.c */
		u64 oldest = ml_queue_summarize(op->me, op->offset).oldest_answering;
		bool behind = oldest < op->me->slot->ticket;
		bool stalled = verdict == EOWNERDEAD ||
			       (verdict == ETIMEDOUT && (!behind || oldest == ticket_ahead ||
							 ml_recheck_shared(op->me->domain)));

		if (!first && !(old & MARKLOCK_STATE_PARKED))
			break;
		first = false;

		if (stalled) {
			op->entitled = true;
			if (verdict == ETIMEDOUT)
				depose_heirs(op);
		}
		if (stalled || !behind || c->woken) {
			int err = attempt(op, stalled ? ML_CHECK_KERNEL : ML_CHECK_RECORD);

			if (err != EBUSY)
				return err;
			if (!arm(c))
				continue;
			c->woken = false;
		}

		ticket_ahead = oldest;
		verdict = sleep_to_recheck(c, state);
		if (!verdict || !(load_relaxed(&op->me->slot->state) & MARKLOCK_STATE_PARKED))
			break;
	}
	if (c->now < c->deadline)
		ml_become_heir(c, 0);
	return EBUSY;
}
