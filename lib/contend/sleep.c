// SPDX-License-Identifier: MIT
/*
 * Sleeping in a lock's entry queue, so that no wake-up is lost. A contender sleeps only when
 * somebody is bound to wake it: an older contender, or a holder that has its request.
 * selftests/models/thin.pml has this.
 */
#include "backend/backend.h"
#include "contend/contend.h"
#include "contend/spin.h"
#include "queue/queue.h"
#include "state/bias.h"

/* Show the caller in the entry queue in @role. Returns its new state, and sets @old to the last. */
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

/* Take on the duty to wake the other contenders. Returns the caller's state, with @flags added. */
u32 ml_become_successor(struct contention *c, u32 flags)
{
	u32 old;

	c->woken = true;
	c->op->may_take_handoff = true;
	if (!c->successor_since)
		c->successor_since = c->now;
	return publish(c->op, MARKLOCK_STATE_SUCCESSOR | flags, &old);
}

/*
 * With no barrier, an exit that has just missed the request may still have its release in flight.
 * Exclusion does not depend on seeing that store, only this thread's sleep does. So it gives the
 * store time to land, and in case that was not enough, it first sleeps briefly and looks again.
 */
static void await_release_in_flight(struct contention *c)
{
	c->now = ml_spin_until(ml_now() + ML_STORE_IN_FLIGHT);
	c->watchdog = ML_SECOND_LOOK;
}

/* Make sure that the hold in op->seen ends with a wake-up. False if the word has changed. */
static bool request_wake(struct contention *c)
{
	struct ml_op *op = c->op;
	u32 holder = marklock_word_holder(op->seen);
	u32 mode = marklock_word_mode(op->seen);
	bool again = (op->seen & MARKLOCK_CONTENDED) && !c->woken && op->check == ML_CHECK_KERNEL;
	bool requested = again && mode == MARKLOCK_MODE_PLAIN;

	/* It was left for an older contender. */
	if (!holder)
		return true;
	if (!ml_flag_holder(op, flags_for(c)))
		return false;

	/* After a timeout, the holder need not be interrupted again. */
	if (ml_word_exits_blindly(op->seen) && !requested && !ml_try_handshake(op->me, holder) &&
	    !again)
		await_release_in_flight(c);
	if (mode == MARKLOCK_MODE_REVOKED && ml_revoked_settle(op, op->seen) != ML_BUSY)
		return false;
	return ml_word(op) == op->seen;
}

/* Let exits wake another thread: a successor that did nothing for a whole timeout may be stopped. */
static void clear_successors(struct ml_op *op)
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

/* Sleep in @state until a wake-up, the deadline, or a timeout that no other thread has covered. */
static enum ml_wakeup sleep_watched(struct contention *c, u32 state)
{
	struct ml_op *op = c->op;
	enum ml_wakeup wakeup;
	bool second_look;

	do {
		second_look = c->watchdog == ML_SECOND_LOOK;
		wakeup = ml_park(op, state, min_u64(c->now + c->watchdog, c->deadline),
				 holder_to_watch(op));
		c->now = ml_now();
		if (wakeup != ML_WOKE_TIMEOUT || c->now >= c->deadline)
			return wakeup;
		c->watchdog = ml_watchdog_next(op->me->domain, c->watchdog);
	} while (ml_watchdog_covered(op->me->domain, op->offset, false));

	/* The second look is a part of the protocol, and no rescue. */
	if (!second_look) {
		wakeup = ml_rescue_audit(op, c->deadline);
		c->now = ml_now();
	}
	return wakeup;
}

/*
 * Queue for the lock and sleep. Returns ML_BUSY once the caller has been woken as the successor, or
 * its deadline has passed; and otherwise the outcome of an attempt that it made on the way.
 */
enum ml_outcome ml_sleep_in_queue(struct contention *c)
{
	enum ml_wakeup wakeup = ML_WOKE_CHANGED;
	struct ml_op *op = c->op;
	u64 ticket_ahead = 0;
	bool first = true;

	while (c->now < c->deadline) {
		u32 old, state = publish(op, MARKLOCK_STATE_PARKED, &old); /* (Q) of queue.c */
		u64 oldest = ml_queue_summarize(op->me, op->offset).oldest_responsible;
		bool behind = oldest < op->me->slot->ticket;
		/* Somebody has died, or the queue has not moved for a whole timeout. */
		bool stalled = wakeup == ML_WOKE_DEATH ||
			       (wakeup == ML_WOKE_TIMEOUT && (!behind || oldest == ticket_ahead ||
							      ml_watchdog_shared(op->me->domain)));

		if (!first && !(old & MARKLOCK_STATE_PARKED))
			break;
		first = false;

		if (stalled) {
			op->may_take_handoff = true;
			if (wakeup == ML_WOKE_TIMEOUT)
				clear_successors(op);
		}
		if (stalled || !behind || c->woken) {
			enum ml_outcome outcome = attempt(op, stalled ? ML_CHECK_KERNEL :
									ML_CHECK_RECORD);

			if (outcome == ML_HOLDER_DIED && wakeup == ML_WOKE_TIMEOUT)
				ml_rescue_after_death(op);
			if (outcome != ML_BUSY)
				return outcome;
			if (!request_wake(c))
				continue;
			c->woken = false;
		}

		ticket_ahead = oldest;
		wakeup = sleep_watched(c, state);
		if (wakeup == ML_WOKE_CHOSEN ||
		    !(load_relaxed(&op->me->slot->state) & MARKLOCK_STATE_PARKED))
			break;
	}
	if (c->now < c->deadline)
		ml_become_successor(c, 0);
	return ML_BUSY;
}
