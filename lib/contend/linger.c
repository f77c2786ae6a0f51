// SPDX-License-Identifier: MIT
/*
 * How a waiter spends the time before it sleeps, and the moment after its notify.
 *
 * A producer and a consumer go fastest in batches: one fills the queue while the lock's cache line
 * stays with it, and then the other drains it. So a thread that notifies in bursts asks the waiters
 * that it finds spinning to stand back, and calls them in when it waits itself. That is all hints:
 * a thread stands back for microseconds at most, and only while the lock keeps being used.
 */
#include "contend/policy.h"
#include "queue/queue.h"
#include "base/settings.h"
#include "contend/spin.h"

/* Long enough to cover the notifier's own wake-up, or a pair could never start to spin. */
#define SPIN_MOST	(64 * NSEC_PER_USEC)
#define SPIN_BRIEF	(2 * NSEC_PER_USEC)
#define BRISK_MOST	(100 * NSEC_PER_USEC)
#define STAND_BACK_LOOK 500
#define STAND_BACK_MOST (8 * NSEC_PER_USEC)

static bool own_state_has(const struct ml_op *op, u32 flags)
{
	return load_relaxed(&op->me->slot->state) & flags;
}

/*
 * Call in the contenders that stand back; one that is the heir, and may be asleep, only with
 * @heirs. Returns whether a contender is awake and probably waiting for this very CPU.
 */
static bool call_in(const struct ml_op *op, bool heirs)
{
	u16 here = ml_cpu();
	bool needed = false;

	ml_for_each_queued(scan, op->me->domain, op->me, op->offset) {
		u32 state = scan.at.state;

		if (scan.at.slot == op->me->slot ||
		    (state & (MARKLOCK_STATE_WAITING | MARKLOCK_STATE_PARKED)))
			continue;
		if ((state & MARKLOCK_STATE_DEFERRED) &&
		    (heirs || !(state & MARKLOCK_STATE_SUCCESSOR)))
			ml_kick(op->me, scan.at.slot);
		needed |= load_relaxed(&scan.at.slot->cpu) == here;
	}
	return needed;
}

/*
 * Of those that a notify-all has found asleep, the last to wait after a burst has the opposite role
 * to the caller's, and most others would only wait again. The heir sees to it that they get a turn.
 * Returns the partner that is on its way, or NULL.
 */
static const struct marklock_slot *call_partner(const struct ml_op *op)
{
	const u32 wanted = MARKLOCK_STATE_BATCHING | MARKLOCK_STATE_NOTIFIED |
			   MARKLOCK_STATE_PARKED;
	struct ml_queued partner = { 0 };
	bool heir = false;

	ml_for_each_queued(scan, op->me->domain, op->me, op->offset) {
		u32 state = scan.at.state;

		if (scan.at.slot == op->me->slot || !(state & MARKLOCK_STATE_ENTERING))
			continue;
		if (ml_state_brisk_awake(state))
			return scan.at.slot;
		heir |= state & MARKLOCK_STATE_SUCCESSOR;
		if ((state & (wanted | MARKLOCK_STATE_NOTIFY_ONE)) == wanted &&
		    scan.at.ticket > partner.ticket)
			partner = scan.at;
	}
	if (!heir || !partner.slot || (ml_word(op) & MARKLOCK_HANDOFF))
		return NULL;
	ml_kick(op->me, partner.slot);
	return partner.slot;
}

static void spin_for_notify(struct ml_op *op, u64 most, bool partnered)
{
	struct ml_thread *thread = op->me->thread;
	struct ml_spin spin;
	u64 look;

	ml_spin_begin(&spin, &thread->policy.wait_spinner, ml_now(), min_u64(SPIN_MOST, most));
	look = spin.now + SPIN_BRIEF;
	while (own_state_has(op, MARKLOCK_STATE_WAITING) && !thread->policy.realtime &&
	       ml_spin_more(&spin, 0)) {
		if (spin.now < look)
			continue;
		if (call_in(op, !partnered))
			break;
		look = spin.now + 4 * SPIN_BRIEF;
	}
	ml_spin_end(&spin, !own_state_has(op, MARKLOCK_STATE_WAITING));
}

static void stand_back(struct ml_op *op)
{
	u64 now = ml_now(), end = now + STAND_BACK_MOST;
	u32 last = 0;

	for (u64 pause = STAND_BACK_LOOK; now < end; pause *= 2) {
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
u32 ml_policy_wait_state(struct ml_thread *thread)
{
	bool brisk = thread->policy.notifies > 1 &&
		     ml_now() - thread->policy.resumed_at < BRISK_MOST;

	return MARKLOCK_STATE_WAITING | (brisk ? MARKLOCK_STATE_BATCHING : 0);
}

/* For a thread that has just joined a wait set and released the lock. Takes at most @most ns. */
void ml_linger(struct ml_op *op, u64 most)
{
	struct ml_thread *thread = op->me->thread;
	const struct marklock_slot *partner = NULL;

	/* A thread that waits has something to wait for, however quickly it comes back. */
	thread->policy.greed = 0;
	thread->policy.sampling = false;
	ml_turn_end(thread);

	if (thread->policy.bursts)
		call_in(op, false);
	thread->policy.bursts = thread->policy.notifies > 1;
	thread->policy.notifies = 0;
	if (own_state_has(op, MARKLOCK_STATE_BATCHING))
		partner = call_partner(op);

	/* A spin in the partner's way would fail, and leave no budget for when the two have parted. */
	if (!partner || load_relaxed(&partner->cpu) != ml_cpu())
		spin_for_notify(op, most, partner);
	if (own_state_has(op, MARKLOCK_STATE_WAITING))
		call_in(op, !partner);
	else if (own_state_has(op, MARKLOCK_STATE_DEFERRED) && !thread->policy.realtime && op->lock)
		stand_back(op); /* a preloaded waiter whose mutex is glibc's has no word to watch */
}

/*
 * Whether a waiter that was woken from a burst, with others queued behind it, should leave the lock
 * to threads that are running. Were each to cut in, every exit would have a sleeper to wake.
 */
bool ml_should_defer(struct ml_op *op)
{
	struct ml_rivals rivals;

	if (!op->entitled || !own_state_has(op, MARKLOCK_STATE_DEFERRED) ||
	    op->me->thread->policy.realtime || !ml_setting(ML_SPIN))
		return false;
	rivals = ml_queue_summarize(op->me, op->offset);
	return rivals.oldest != ML_NEVER && rivals.oldest_heir == ML_NEVER;
}

/* The caller has its lock back. A pair that only spins, with one notify each, reads no clock. */
void ml_linger_end(struct ml_member *me)
{
	if (me->thread->policy.bursts || me->slot->since)
		me->thread->policy.resumed_at = ml_now();
	me->thread->policy.relays = me->slot->since;
}

/*
 * After the first exit that follows a sleep. If the caller has left with no notify of its own, as
 * at a barrier, the others that were notified with it probably will too. Waking them one by one
 * would leave the CPUs idle in between, so each wakes two.
 */
void ml_relay(struct ml_member *me, u64 lock)
{
	struct ml_queued next;

	me->thread->policy.relays = false;
	if (me->thread->policy.notifies || me->thread->policy.confined)
		return;
	next = ml_queue_summarize(me, lock).sleeper;
	if ((next.state & (MARKLOCK_STATE_NOTIFIED | MARKLOCK_STATE_NOTIFY_ONE)) ==
	    MARKLOCK_STATE_NOTIFIED)
		ml_kick(me, next.slot);
}
