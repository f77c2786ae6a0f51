// SPDX-License-Identifier: MIT
/*
 * A writer's wait for the readers of a word that it is closing. It takes them one at a time, and each
 * stands in for a holder: it gets the exit request and the loan, and its death ends the sleep.
 *
 * The writer sleeps in the lock's entry queue, where a reader's exit may wake another contender
 * instead. That one finds the word closing, and kicks the writer: see ml_holder_examine().
 */
#include "contend/contend.h"
#include "contend/policy.h"
#include "contend/spin.h"
#include "queue/queue.h"
#include "state/share.h"

static bool still_reads(const struct ml_op *op)
{
	return ml_reads(op->me->domain, op->reader, op->offset);
}

/* Whether the reader leaves while the caller spins. */
static bool leaves_soon(struct ml_op *op, u64 deadline)
{
	struct ml_policy *policy = &op->me->thread->policy;
	u64 now = ml_now();
	struct ml_spin spin;
	bool gone = false;

	if (now >= deadline)
		return false;
	ml_spin_begin(&spin, &policy->lock_spinner, now, min_u64(ML_LOCK_SPIN, deadline - now));
	while (!gone && !policy->realtime && ml_spin_more(&spin, 0))
		gone = !still_reads(op);
	ml_spin_end(&spin, gone);
	return gone;
}

/* Have the reader's exit wake the caller, and sleep. With @unsure, that request may be missed. */
static enum marklock_wakeup arm_and_sleep(struct ml_op *op, struct ml_sleep *sleep, bool *unsure)
{
	enum marklock_wakeup wakeup = MARKLOCK_WOKE_CHANGED;
	struct ml_member *me = op->me;
	bool refused = me->thread->policy.loan_refused;

	/* This comes before the request, which makes the reader's exit see it. */
	sleep->lends = ml_loan_begin(op);
	sleep->keeps_cell = sleep->lends;
	if (load_relaxed(&me->slot->priority))
		ml_wake_urgently(me->domain, op->offset);

	ml_request_exit(me->domain, op->reader, op->offset);
	/* With no barrier the first sleep is brief, as in await_release_in_flight(). */
	*unsure = !ml_try_handshake(me, op->reader) && !*unsure;
	if (*unsure || refused)
		sleep->until = min_u64(sleep->until,
				       ml_now() + (*unsure ? ML_PATIENCE : ML_WATCH_PERIOD));

	if (still_reads(op)) {
		if (sleep->lends)
			ml_loan_alert(op);
		op->seen = ml_word(op);
		wakeup = ml_park(op, sleep);
	}
	if (sleep->lends)
		ml_lend_withdraw(me->domain, me->slot);
	return wakeup;
}

/* Sleep until op->reader has left or died. False if the deadline or an interrupt comes first. */
static bool sleep_until_gone(struct ml_op *op, u64 deadline)
{
	struct ml_member *me = op->me;
	bool unsure = false;

	store_relaxed(&me->slot->reader, op->reader);
	while (still_reads(op)) {
		struct ml_sleep sleep = { .until = deadline };
		bool late = ml_now() >= deadline;
		u32 old;

		if (!late) {
			sleep.if_ordinary = ml_priority_refresh(me);
			ml_loan_alarms(me, &sleep);
			sleep.state = ml_publish(op, MARKLOCK_STATE_PARKED,
						 &old); /* (Q) of queue.c */
		}
		if (late || ml_op_interrupted(op))
			return !ml_thread_probe(me, ml_slot(me->domain, op->reader));
		if (arm_and_sleep(op, &sleep, &unsure) != MARKLOCK_WOKE_CHANGED)
			ml_thread_probe(me, ml_slot(me->domain, op->reader));
	}
	return true;
}

/*
 * Wait until the word that the caller is closing has no reader, and so hold the lock. After
 * ML_TIMED_OUT it is still closing. A @deadline of 0 only looks.
 */
enum ml_outcome ml_drain(struct ml_op *op, u64 deadline)
{
	bool was_queued = op->queued;
	u64 offset = op->offset;

	op->queued = false;
	op->check = ML_CHECK_NONE;
	op->gives_up = deadline == ML_NEVER ? 0 : deadline;
	op->reader = ml_first_reader(op);
	while (op->reader &&
	       ((!op->queued && leaves_soon(op, deadline)) || sleep_until_gone(op, deadline))) {
		/* A collector has moved the lock, and its readers are listed for the old place. */
		if (op->offset != offset && op->trust < MARKLOCK_TRUST_UNLISTED)
			op->trust = MARKLOCK_TRUST_UNLISTED;
		op->reader = ml_next_reader(op, op->reader);
	}

	if (op->queued)
		ml_queue_leave(op->me);
	store_relaxed(&op->me->slot->reader, 0);
	op->queued |= was_queued;
	if (op->reader) {
		op->reader = 0;
		return ML_TIMED_OUT;
	}
	ml_closed(op);
	return ML_DONE;
}
