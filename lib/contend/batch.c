// SPDX-License-Identifier: MIT
/*
 * How a waiter spends the time before it sleeps, and the moment after its notify.
 *
 * A producer and a consumer go fastest in batches: one fills the queue while the lock's cache line
 * stays with it, and then the other drains it. So a thread that notifies many times between its
 * waits marks the waiters DEFERRED, and clears that when it waits itself. These are all hints: a
 * thread defers for a bounded time, and only while the lock keeps being used.
 */
#include "base/settings.h"
#include "contend/park.h"
#include "contend/policy.h"
#include "contend/spin.h"
#include "queue/queue.h"

/* Whether a contender in @state is on its way to the lock, to run a batch and then wait again. */
static bool batching_and_awake(u32 state)
{
	return (state & (MARKLOCK_STATE_BATCHING | MARKLOCK_STATE_PARKED |
			 MARKLOCK_STATE_SUCCESSOR)) == MARKLOCK_STATE_BATCHING;
}

static bool own_state_has(const struct ml_op *op, u32 flags)
{
	return load_relaxed(&op->me->slot->state) & flags;
}

/*
 * Let the deferred contenders go for the lock; a successor, which may be asleep, only with
 * @successors. Returns whether a contender is awake and probably waiting for this very CPU.
 */
static bool undefer(const struct ml_op *op, bool successors)
{
	u16 here = ml_cpu();
	bool needed = false;

	ml_for_each_within(scan, op->me->domain, op->me, op->offset, ML_NEARBY) {
		u32 state = scan.at.state;

		if (scan.at.slot == op->me->slot ||
		    (state & (MARKLOCK_STATE_WAITING | MARKLOCK_STATE_PARKED)))
			continue;
		if ((state & MARKLOCK_STATE_DEFERRED) &&
		    (successors || !(state & MARKLOCK_STATE_SUCCESSOR)))
			ml_kick(op->me, scan.at.slot);
		needed |= load_relaxed(&scan.at.slot->cpu) == here;
	}
	return needed;
}

/*
 * Wake the waiter that is most likely to get on, and return it, or NULL. In a bounded queue, a
 * notify-all readies producers and consumers alike. If the caller has just filled the queue, other
 * producers would only wait again. The newest waiter that also ended a batch is probably a consumer,
 * so it goes out of order, but only while a successor sees to it that the others get the lock too.
 */
static const struct marklock_slot *call_partner(const struct ml_op *op)
{
	const u32 wanted = MARKLOCK_STATE_BATCHING | MARKLOCK_STATE_NOTIFIED |
			   MARKLOCK_STATE_PARKED;
	struct ml_queued partner = { 0 };
	bool successor = false;

	ml_for_each_within(scan, op->me->domain, op->me, op->offset, ML_NEARBY) {
		u32 state = scan.at.state;

		if (scan.at.slot == op->me->slot || !(state & MARKLOCK_STATE_ENTERING))
			continue;
		if (batching_and_awake(state))
			return scan.at.slot;
		successor |= state & MARKLOCK_STATE_SUCCESSOR;
		if ((state & (wanted | MARKLOCK_STATE_NOTIFY_ONE)) == wanted &&
		    scan.at.ticket > partner.ticket)
			partner = scan.at;
	}
	if (!successor || !partner.slot || (ml_word(op) & MARKLOCK_HANDOFF))
		return NULL;
	ml_kick(op->me, partner.slot);
	return partner.slot;
}

/* Spin while the caller is in its wait set, for at most @most ns, or until it is in a contender's way. */
static void spin_for_notify(struct ml_op *op, u64 most, bool partnered)
{
	struct ml_thread *thread = op->me->thread;
	struct ml_spin spin;
	u64 look;

	ml_spin_begin(&spin, &thread->policy.wait_spinner, ml_now(), min_u64(ML_WAIT_SPIN, most));
	look = spin.now + ML_ANSWER;
	while (own_state_has(op, MARKLOCK_STATE_WAITING) && !thread->policy.realtime &&
	       ml_spin_more(&spin, 0)) {
		if (spin.now < look)
			continue;
		if (undefer(op, !partnered))
			break;
		look = spin.now + ML_SWITCH;
	}
	ml_spin_end(&spin, !own_state_has(op, MARKLOCK_STATE_WAITING));
}

/* Spin while the caller is DEFERRED and the lock keeps changing hands, for no longer than a wake-up. */
static void defer(struct ml_op *op)
{
	u64 now = ml_now(), end = now + ML_SWITCH;
	u32 last = 0;

	for (u64 pause = ML_IDLE; now < end; pause *= 2) {
		u32 low;

		for (u64 look = min_u64(now + pause, end); now < look; now = ml_spin_until(0)) {
			if (!own_state_has(op, MARKLOCK_STATE_DEFERRED))
				return;
		}
		low = load_relaxed(&op->lock->low);
		if (low == last && !marklock_word_holder(low))
			return;
		last = low;
	}
}

/* The state in which a thread joins a wait set. */
u32 ml_policy_wait_state(struct ml_member *me)
{
	const struct ml_thread *thread = me->thread;
	bool batching = thread->policy.notifies > 1 &&
			ml_now() - thread->policy.resumed_at < ML_BATCH_LONGEST;

	/* Each sleep reads it again, but a notify can come before the first. */
	if (unlikely(!thread->policy.priority_known))
		ml_priority_refresh(me);
	return MARKLOCK_STATE_WAITING | (batching ? MARKLOCK_STATE_BATCHING : 0);
}

/* Spin for a notify, for at most @most ns. The caller has joined a wait set and released the lock. */
void ml_policy_wait_begin(struct ml_op *op, u64 most)
{
	struct ml_thread *thread = op->me->thread;
	const struct marklock_slot *partner = NULL;

	/* One that waits for an answer needs the other thread to run, however soon it comes back. */
	if (thread->policy.expects_answer)
		thread->policy.tight_loop_score = 0;
	thread->policy.sampling = false;
	ml_timeslice_end(thread);

	if (thread->policy.batching)
		undefer(op, false);
	thread->policy.batching = thread->policy.notifies > 1;
	thread->policy.notifies = 0;
	if (own_state_has(op, MARKLOCK_STATE_BATCHING))
		partner = call_partner(op);

	/* A spin in the partner's way would fail, and leave no budget for when the two have parted. */
	if (thread->policy.expects_answer && (!partner || load_relaxed(&partner->cpu) != ml_cpu()))
		spin_for_notify(op, most, partner);
	thread->policy.expects_answer = false;

	if (own_state_has(op, MARKLOCK_STATE_WAITING)) {
		undefer(op, !partner);
		if (own_state_has(op, MARKLOCK_STATE_BATCHING))
			store_relaxed(&ml_bucket(op->me->domain, op->offset)->partner,
				      ml_slot_number(op->me->domain, op->me->slot));
	} else if (own_state_has(op, MARKLOCK_STATE_DEFERRED) && !thread->policy.realtime &&
		   op->lock) {
		/* Its cell may be in a condition's bucket, where undefer() does not look. */
		ml_register(op->me->domain, op->me->slot, op->offset);
		defer(op);
	}
}

/*
 * Whether a waiter that was woken from a batch, with others queued behind it, should leave the lock
 * to threads that are running. Were each to cut in, every exit would have a sleeper to wake.
 */
bool ml_policy_should_defer(struct ml_op *op)
{
	if (!op->may_take_handoff || !own_state_has(op, MARKLOCK_STATE_DEFERRED) ||
	    op->me->thread->policy.realtime || !ml_setting(ML_SPIN))
		return false;
	return ml_lock_may_be_wanted(op->me, op->offset, MARKLOCK_STATE_ENTERING) &&
	       ml_other_successor(op->me, op->offset) == ML_NO_SUCCESSOR;
}

/* The caller has its lock back, and with @of_all a notify-all. Only a batch or a sleep reads the clock. */
void ml_policy_wait_end(struct ml_member *me, bool of_all)
{
	if (me->thread->policy.batching || me->slot->since)
		me->thread->policy.resumed_at = ml_now();
	me->thread->policy.cascades = me->slot->since && of_all;
}

/*
 * Wake one more sleeper of a notify-all, after the first exit that follows a sleep in a wait. If the
 * caller has left with no notify of its own, as at a barrier, the others probably will too. Waking
 * them one by one would leave the CPUs idle in between, so some wake two, until there is a
 * chain of wake-ups for each CPU.
 */
void ml_cascade_wake(struct ml_member *me, u64 lock)
{
	u8 *allowed = &ml_bucket(me->domain, lock)->cascades;
	u8 left = load_relaxed(allowed);

	me->thread->policy.cascades = false;
	if (!left || me->thread->policy.notifies || me->thread->policy.confined)
		return;
	store_relaxed(allowed, (u8)(left - 1));
	ml_wake(me, lock, ML_IN_ANY_CASE);
}
