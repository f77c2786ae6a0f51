// SPDX-License-Identifier: MIT
/* Waking a successor, and notifying waiters. Nothing here touches a word. */
#include "backend/backend.h"
#include "queue/queue.h"
#include "domain/record.h"
#include "domain/slot.h"

/* Until it runs and says so itself, so that the next exits wake nobody else. */
static bool crown(struct marklock_slot *slot, u32 state)
{
	return cas32(&slot->state, state,
		     ml_state_next(state, MARKLOCK_STATE_PARKED, MARKLOCK_STATE_SUCCESSOR));
}

/* False if it was not asleep. Then it may be stopped or dying, and does not count. */
static bool wake_sleeper(struct ml_member *me, const struct ml_queued *sleeper)
{
	u32 woken = ml_state_next(sleeper->state, MARKLOCK_STATE_PARKED, 0);

	if (!cas32(&sleeper->slot->state, sleeper->state, woken) ||
	    !me->domain->backend->unpark(me, sleeper->slot))
		return false;
	crown(sleeper->slot, woken);
	return true;
}

/* See to it that some contender is awake. */
void ml_wake(struct ml_member *me, u64 lock)
{
	const struct ml_backend *backend = me->domain->backend;

	full_fence(); /* (R) of queue.c */
	for (;;) {
		struct ml_rivals rivals = ml_queue_summarize(me, lock);
		struct marklock_slot *slot = rivals.sleeper.slot;
		u64 chosen = 0;

		if (rivals.oldest_heir != ML_NEVER || !slot)
			return;

		/* One that was notified in a burst is still in the back end's wait set. */
		if (backend->choose && !(rivals.sleeper.state & MARKLOCK_STATE_DEFERRED))
			chosen = backend->choose(me, lock);
		if (chosen) {
			struct marklock_slot *woken = ml_slot(me->domain, chosen);

			/* Unless its state is as it was before the choice, it may be asleep again. */
			if ((woken != slot || !crown(slot, rivals.sleeper.state)) &&
			    (load_relaxed(&woken->state) & MARKLOCK_STATE_PARKED))
				ml_kick(me, woken);
			return;
		}
		if (wake_sleeper(me, &rivals.sleeper))
			return;
	}
}

/* Make a thread look at its slot again. */
void ml_kick(struct ml_member *me, struct marklock_slot *slot)
{
	u32 old = ml_queue_update(slot, MARKLOCK_STATE_PARKED | MARKLOCK_STATE_DEFERRED, 0);

	if (old & (MARKLOCK_STATE_PARKED | MARKLOCK_STATE_SUCCESSOR))
		me->domain->backend->unpark(me, slot);
}

/* The sleepers that one call has notified, and that the caller's exit will wake in turn. */
struct transfer {
	u64 lock;
	u64 ticket; /* of the youngest; 0 if there is none */
};

static bool addressed(const struct ml_notice *notice, const struct ml_queued *at)
{
	return (at->state & MARKLOCK_STATE_WAITING) &&
	       (notice->every_set ? at->lock : at->set) == notice->key &&
	       (!notice->notify_ticket || at->ticket < notice->notify_ticket);
}

/* End one wait. False if something else ended it first. */
static bool deliver(struct ml_member *me, const struct ml_notice *notice,
		    const struct ml_queued *waiter, struct transfer *transfer)
{
	u32 set = MARKLOCK_STATE_ENTERING | MARKLOCK_STATE_NOTIFIED;
	struct marklock_slot *slot = waiter->slot;
	u32 state = waiter->state;

	if (notice->in_batch)
		set |= MARKLOCK_STATE_DEFERRED;
	if (!notice->all) {
		u64 notify_ticket = notice->notify_ticket ?:
					    load_relaxed(&me->domain->header->ticket) + 1;
		u64 old;

		set |= MARKLOCK_STATE_NOTIFY_ONE;
		/* A notifier that is about to lose must not narrow the winner's notify_ticket. */
		do
			old = load_relaxed(&slot->notify_ticket);
		while (old < notify_ticket && !cas64(&slot->notify_ticket, old, notify_ticket));
	}
	while (!cas32(&slot->state, state, ml_state_next(state, MARKLOCK_STATE_WAITING, set))) {
		/* Pairs with ml_queue_update(), for the ticket. */
		state = load_acquire(&slot->state);
		if (!(state & MARKLOCK_STATE_WAITING) ||
		    load_relaxed(&slot->ticket) != waiter->ticket)
			return false;
	}
	if (!(state & MARKLOCK_STATE_PARKED))
		return true;

	/* It could not get the lock while the caller has it, so it sleeps on. */
	if (!notice->every_set && (!transfer->ticket || transfer->lock == waiter->lock) &&
	    ml_record_holds(ml_record_find(me->domain, me->id, waiter->lock))) {
		transfer->lock = waiter->lock;
		if (waiter->ticket > transfer->ticket)
			transfer->ticket = waiter->ticket;
	} else {
		ml_kick(me, slot);
	}
	return true;
}

/* False if the wait set was empty. */
bool ml_notify(struct ml_member *me, const struct ml_notice *notice)
{
	struct transfer transfer = { 0 };
	struct ml_queued oldest;
	bool found = false;

	do {
		oldest = (struct ml_queued){ .ticket = ML_NEVER };
		ml_for_each_queued(scan, me->domain, me, notice->key) {
			if (!addressed(notice, &scan.at))
				continue;
			found = true;
			if (notice->all)
				deliver(me, notice, &scan.at, &transfer);
			else if (scan.at.ticket < oldest.ticket)
				oldest = scan.at;
		}
	} while (oldest.slot && !deliver(me, notice, &oldest, &transfer));

	if (!transfer.ticket)
		return found;
	ml_request_exit(me->domain, me->id, transfer.lock);
	/* A burst is soon over, and most of those that it finds asleep are woken by name. */
	if (me->domain->backend->requeue && !notice->in_batch)
		me->domain->backend->requeue(me, transfer.lock, notice->key, transfer.ticket);
	return true;
}
