// SPDX-License-Identifier: MIT
/* Waking a successor: the one contender that is awake for all who sleep on a lock. */
#include "backend/backend.h"
#include "queue/queue.h"

/*
 * Mark a thread that has just been woken, if its slot still has @state. It would do so itself when
 * it runs, but until then each exit would wake another.
 */
static bool mark_successor(struct marklock_slot *slot, u32 state)
{
	return cas32(&slot->state, state,
		     ml_state_next(state, MARKLOCK_STATE_PARKED, MARKLOCK_STATE_SUCCESSOR));
}

/* Make @sleeper the successor. False if it was not asleep: it may then be stopped or dying. */
static bool wake_sleeper(struct ml_member *me, const struct ml_queued *sleeper)
{
	u32 woken = ml_state_next(sleeper->state, MARKLOCK_STATE_PARKED, 0);

	if (!cas32(&sleeper->slot->state, sleeper->state, woken) ||
	    !me->domain->backend->unpark(me, sleeper->slot))
		return false;
	mark_successor(sleeper->slot, woken);
	return true;
}

/* Wake the oldest sleeper on @lock as the successor, unless there is one already. */
void ml_wake(struct ml_member *me, u64 lock)
{
	const struct ml_backend *backend = me->domain->backend;

	full_fence(); /* (R) of queue.c */
	for (;;) {
		struct ml_queue_summary others = ml_queue_summarize(me, lock);
		struct marklock_slot *slot = others.sleeper.slot;
		u64 chosen = 0;

		if (others.oldest_successor != ML_NEVER || !slot)
			return;

		/* One that was notified in a batch is still in the back end's wait set. */
		if (backend->choose && !(others.sleeper.state & MARKLOCK_STATE_DEFERRED))
			chosen = backend->choose(me, lock);
		if (chosen) {
			struct marklock_slot *woken = ml_slot(me->domain, chosen);

			/* Unless its state is as it was before the choice, it may be asleep again. */
			if ((woken != slot || !mark_successor(slot, others.sleeper.state)) &&
			    (load_relaxed(&woken->state) & MARKLOCK_STATE_PARKED))
				ml_kick(me, woken);
			return;
		}
		if (wake_sleeper(me, &others.sleeper))
			return;
	}
}

/* Make the thread in @slot look at its state again, and wake it if it sleeps. */
void ml_kick(struct ml_member *me, struct marklock_slot *slot)
{
	u32 old = ml_queue_update(slot, MARKLOCK_STATE_PARKED | MARKLOCK_STATE_DEFERRED, 0);

	if (old & (MARKLOCK_STATE_PARKED | MARKLOCK_STATE_SUCCESSOR))
		me->domain->backend->unpark(me, slot);
}
