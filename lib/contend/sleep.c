// SPDX-License-Identifier: MIT
/*
 * Sleeping in a lock's entry queue, so that no wake-up is lost. A contender sleeps only when
 * somebody is bound to wake it: a holder that has its request, or a successor. A successor may be
 * stopped or short of a CPU, so whoever goes to sleep behind one looks again, once.
 * selftests/models/thin.pml has this.
 */
#include "contend/contend.h"
#include "contend/policy.h"
#include "contend/spin.h"
#include "queue/queue.h"
#include "state/bias.h"

/* Show the caller in the entry queue in @role. Returns its new state, and sets @old to the last. */
u32 ml_publish(struct ml_op *op, u32 role, u32 *old)
{
	const u32 roles = MARKLOCK_STATE_PARKED | MARKLOCK_STATE_SUCCESSOR |
			  MARKLOCK_STATE_DEFERRED;

	if (!op->queued)
		ml_queue_join(op->me, op->offset, op->offset, MARKLOCK_STATE_ENTERING);
	op->queued = true;
	if (role & MARKLOCK_STATE_PARKED)
		ml_register(op->me->domain, op->me->slot, op->offset);
	*old = ml_queue_update(op->me->slot, roles, role);
	return marklock_state_next(*old, roles, role);
}

/* Whether a successor that goes before the caller is on its way. */
bool ml_behind_successor(const struct ml_op *op)
{
	const struct ml_queued me = { .slot = op->me->slot, .ticket = op->me->slot->ticket };
	struct ml_queued successor;

	return ml_successor_of(op->me->domain, op->offset, &successor) == ML_SUCCESSOR_ON_ITS_WAY &&
	       successor.slot != me.slot &&
	       ml_goes_before(ml_place_of(&successor).priority, successor.ticket, ml_place_of(&me));
}

/* Take on the duty to wake the other contenders. Returns the caller's state, with @flags added. */
u32 ml_become_successor(struct contention *c, u32 flags)
{
	struct ml_op *op = c->op;
	u32 old, state;

	c->woken = true;
	c->armed = 0;
	op->may_take_handoff = true;
	if (!c->successor_since)
		c->successor_since = c->now;
	state = ml_publish(op, MARKLOCK_STATE_SUCCESSOR | flags, &old);
	if (!ml_behind_successor(op))
		ml_successor_note(op->me->domain, op->offset, op->me->slot, c->now);
	/* Those who come behind a real-time thread have to see it: see ml_contender_ahead(). */
	if (unlikely(load_relaxed(&op->me->slot->priority)))
		ml_register(op->me->domain, op->me->slot, op->offset);
	else
		ml_unregister(op->me->domain, op->me->slot);
	return state;
}

/* Whether the caller can spare the holder a request, which would slow a timeslice for nothing. */
static bool leaves_it_to_successor(const struct contention *c)
{
	const struct marklock_slot *slot = c->op->me->slot;

	return (ml_in_tight_loop(c->op->me->thread) || c->deferred) &&
	       !load_relaxed(&slot->priority) && !ml_borrowed(c->op->me) &&
	       ml_behind_successor(c->op);
}

/*
 * With no barrier, an exit that has just missed the request may still have its release in flight.
 * Exclusion does not depend on seeing that store, only this thread's sleep does. So it gives the
 * store time to land, and in case that was not enough, it first sleeps briefly and looks again.
 */
static void await_release_in_flight(struct contention *c)
{
	c->now = ml_spin_until(ml_now() + ML_STORE_IN_FLIGHT);
	c->unsure = true;
}

/* Make sure that the hold in op->seen ends with a wake-up. False if the word has changed. */
static bool request_wake(struct contention *c)
{
	struct ml_op *op = c->op;
	u32 holder = marklock_word_holder(op->seen);
	u32 mode = marklock_word_mode(op->seen);
	bool again = op->seen == c->armed;

	/* It was left for another. Whoever takes it may know nothing of the caller, or need a loan. */
	if (!holder) {
		c->unsure = op->gives_way_until || load_relaxed(&op->me->slot->priority);
		return true;
	}
	if (!ml_flag_holder(op, flags_for(c)))
		return false;

	/* The holder need not be interrupted twice for one hold. */
	if (ml_word_exits_blindly(op->seen) && !(again && mode == MARKLOCK_MODE_PLAIN) &&
	    !ml_try_handshake(op->me, holder) && !again)
		await_release_in_flight(c);
	if (mode == MARKLOCK_MODE_REVOKED && ml_revoked_settle(op, op->seen) != ML_BUSY)
		return false;
	c->armed = op->seen;
	return ml_word(op) == op->seen;
}

/* When the caller should look whether its lock has been left idle; or ML_NEVER. */
static u64 time_to_look(const struct contention *c, u64 word)
{
	if (ml_word_awaits_successor(word) || (c->unsure && !marklock_word_holder(word)))
		return c->now + ML_HANDOFF_GRACE;
	if (c->unsure || ml_other_successor(c->op->me, c->op->offset) != ML_NO_SUCCESSOR)
		return c->now + ML_PATIENCE;
	return c->loan_refused ? c->now + ML_WATCH_PERIOD : ML_NEVER;
}

/* Sleep until a wake-up, the deadline, or a sign that nobody is going to wake the caller. */
static enum marklock_wakeup sleep_patiently(struct contention *c, struct ml_sleep *sleep)
{
	struct ml_op *op = c->op;
	enum marklock_wakeup wakeup;
	u64 look = sleep->lends && !c->unsure ? ML_NEVER : time_to_look(c, op->seen);

	for (;;) {
		sleep->until = min_u64(look, c->deadline);
		wakeup = ml_park(op, sleep);
		c->now = ml_now();
		if (wakeup == MARKLOCK_WOKE_STALLED) {
			ml_rescue_audit(op, c->deadline);
			c->now = ml_now();
		}
		if (wakeup != MARKLOCK_WOKE_TIMEOUT || c->now >= c->deadline)
			return wakeup;

		op->seen = ml_word(op);
		if (c->unsure || c->loan_refused || ml_word_awaits_successor(op->seen) ||
		    ml_queue_stalled(op->me->domain, op->offset, op->seen))
			return MARKLOCK_WOKE_TIMEOUT;
		look = ML_NEVER;
	}
}

/* For a caller that no wake-up has reached, and that has reason to think that none will. */
static void take_charge(struct ml_op *op, enum marklock_wakeup wakeup)
{
	if (wakeup != MARKLOCK_WOKE_DEATH)
		op->may_take_handoff = true;
	ml_successor_dismiss(op->me, op->offset);
	if (wakeup != MARKLOCK_WOKE_TIMEOUT)
		ml_queue_recover(op->me, op->offset);
}

/* Request a wake-up, and sleep. A priority is lent for as long as that takes. */
static enum marklock_wakeup arm_and_sleep(struct contention *c, struct ml_sleep *sleep)
{
	enum marklock_wakeup wakeup = MARKLOCK_WOKE_CHANGED;
	struct ml_op *op = c->op;

	c->loan_refused = op->me->thread->policy.loan_refused;
	/* This comes before the request, which makes the holder's exit see it. */
	sleep->lends = ml_loan_begin(op);
	if (load_relaxed(&op->me->slot->priority))
		ml_wake_urgently(op->me->domain, op->offset);
	c->insists |= sleep->lends;
	sleep->keeps_cell = load_relaxed(&op->me->slot->priority) &&
			    (c->insists || op->gives_way_until);
	c->unsure = false;

	if (request_wake(c)) {
		c->woken = false;
		if (sleep->lends)
			ml_loan_alert(op);
		wakeup = sleep_patiently(c, sleep);
	}
	if (sleep->lends)
		ml_lend_withdraw(op->me->domain, op->me->slot);
	return wakeup;
}

/*
 * Queue for the lock and sleep. Returns ML_BUSY once the caller has been woken as the successor, or
 * its deadline has passed; and otherwise the outcome of an attempt that it made on the way.
 */
enum ml_outcome ml_sleep_in_queue(struct contention *c)
{
	enum marklock_wakeup wakeup = MARKLOCK_WOKE_CHANGED;
	struct ml_op *op = c->op;

	for (bool first = true; c->now < c->deadline; first = false) {
		struct ml_sleep sleep = { .nap = false };
		enum ml_outcome outcome;
		u32 old;

		if (!first && !(load_relaxed(&op->me->slot->state) & MARKLOCK_STATE_PARKED))
			break;
		sleep.if_ordinary = ml_priority_refresh(op->me);
		ml_loan_alarms(op->me, &sleep);
		sleep.state = ml_publish(op, MARKLOCK_STATE_PARKED, &old); /* (Q) of queue.c */
		if (!first && !(old & MARKLOCK_STATE_PARKED))
			break;
		if (ml_op_interrupted(op)) {
			c->deadline = c->now;
			break;
		}
		if (!load_relaxed(&op->me->slot->priority))
			ml_stop_straying(op->me, sleep.state);

		if (wakeup != MARKLOCK_WOKE_CHANGED) {
			take_charge(op, wakeup);
		} else if (leaves_it_to_successor(c)) {
			c->woken = false;
			op->seen = ml_word(op);
			wakeup = sleep_patiently(c, &sleep);
			continue;
		}

		outcome = attempt(op, wakeup == MARKLOCK_WOKE_CHANGED ? ML_CHECK_RECORD :
									ML_CHECK_KERNEL);
		if (outcome == ML_HOLDER_DIED && wakeup == MARKLOCK_WOKE_STALLED)
			ml_rescue_after_death(op);
		if (outcome != ML_BUSY)
			return outcome;
		wakeup = arm_and_sleep(c, &sleep);
	}
	if (c->now < c->deadline)
		ml_become_successor(c, 0);
	return ML_BUSY;
}
