// SPDX-License-Identifier: MIT
/* Ending waits. A notified thread goes to its lock's entry queue, asleep if it can. */
#include "backend/backend.h"
#include "domain/record.h"
#include "queue/queue.h"

#define NOTIFIED (MARKLOCK_STATE_ENTERING | MARKLOCK_STATE_NOTIFIED)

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

/* The live waiter that has waited longest of those that @notice is for; no slot if there is none. */
static inline struct ml_queued oldest_waiter(const struct ml_domain *domain, struct ml_member *me,
					     const struct ml_notice *notice)
{
	struct ml_queued oldest = { .ticket = ML_NEVER };

	ml_for_each_queued(scan, domain, me, notice->key) {
		if (addressed(notice, &scan.at) && scan.at.ticket < oldest.ticket)
			oldest = scan.at;
	}
	return oldest;
}

/* The same, by a scan that reaps nobody. */
struct ml_queued ml_oldest_waiter(const struct ml_domain *domain, const struct ml_notice *notice)
{
	return oldest_waiter(domain, NULL, notice);
}

/* Say which waiters may inherit the notify that @slot is about to get: those below @ticket. */
static void set_notify_ticket(struct marklock_slot *slot, u64 ticket)
{
	u64 old;

	/* It only grows, so a notifier that is about to lose takes nothing from the winner. */
	do
		old = load_relaxed(&slot->notify_ticket);
	while (old < ticket && !cas64(&slot->notify_ticket, old, ticket));
}

/* Wake a notified sleeper, or add it to @transfer if it would only find that the caller has its lock. */
static void wake_or_transfer(struct ml_member *me, const struct ml_queued *waiter,
			     struct transfer *transfer)
{
	if ((transfer->ticket && transfer->lock != waiter->lock) ||
	    !ml_record_holds(ml_record_find(me->domain, me->id, waiter->lock))) {
		ml_kick(me, waiter->slot);
		return;
	}
	transfer->lock = waiter->lock;
	if (waiter->ticket > transfer->ticket)
		transfer->ticket = waiter->ticket;
}

/* Have the caller's exit wake the sleepers of @transfer. */
static inline void transfer_finish(struct ml_member *me, const struct ml_notice *notice,
				   const struct transfer *transfer)
{
	if (!transfer->ticket)
		return;
	ml_request_exit(me->domain, me->id, transfer->lock);
	/* A batch is soon over, and most of those that it finds asleep are woken by name. */
	if (me->domain->backend->requeue && !notice->in_batch)
		me->domain->backend->requeue(me, transfer->lock, notice->key, transfer->ticket);
}

/* End one wait. False if something else ended it first. */
static bool deliver(struct ml_member *me, const struct ml_notice *notice,
		    const struct ml_queued *waiter, struct transfer *transfer)
{
	u32 set = NOTIFIED | (notice->in_batch ? MARKLOCK_STATE_DEFERRED : 0);
	struct marklock_slot *slot = waiter->slot;
	u32 state = waiter->state;

	if (!notice->all) {
		set |= MARKLOCK_STATE_NOTIFY_ONE;
		set_notify_ticket(slot, notice->notify_ticket ?:
						load_relaxed(&me->domain->header->ticket) + 1);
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
	if (notice->every_set)
		ml_kick(me, slot);
	else
		wake_or_transfer(me, waiter, transfer);
	return true;
}

/* End the oldest wait that @notice is for, or all of them. False if there was none. */
bool ml_notify(struct ml_member *me, const struct ml_notice *notice)
{
	struct transfer transfer = { 0 };
	bool found = false;

	ml_waking_begin(me);
	if (notice->all) {
		ml_for_each_queued(scan, me->domain, me, notice->key) {
			if (addressed(notice, &scan.at)) {
				found = true;
				deliver(me, notice, &scan.at, &transfer);
			}
		}
	} else {
		struct ml_queued oldest;

		do {
			oldest = oldest_waiter(me->domain, me, notice);
			found |= oldest.slot != NULL;
		} while (oldest.slot && !deliver(me, notice, &oldest, &transfer));
	}
	transfer_finish(me, notice, &transfer);
	ml_waking_end(me);
	return found;
}

/* Wake every thread that waits with @lock, on its own wait set or on any condition. */
void ml_notify_every_set(struct ml_member *me, u64 lock)
{
	ml_notify(me, &(struct ml_notice){ .key = lock, .all = true, .every_set = true });
}

/* Give @waiter the notify that its forward_from names, unless its state has changed at all. */
void ml_notify_forward(struct ml_member *me, const struct ml_queued *waiter, u64 notify_ticket)
{
	const u32 set = NOTIFIED | MARKLOCK_STATE_NOTIFY_ONE | MARKLOCK_STATE_FORWARDED;
	struct transfer transfer = { 0 };

	set_notify_ticket(waiter->slot, notify_ticket);
	ml_waking_begin(me);
	if (cas32(&waiter->slot->state, waiter->state,
		  ml_state_next(waiter->state, MARKLOCK_STATE_WAITING, set)) &&
	    (waiter->state & MARKLOCK_STATE_PARKED)) {
		wake_or_transfer(me, waiter, &transfer);
		transfer_finish(me, &(struct ml_notice){ .key = waiter->set }, &transfer);
	}
	ml_waking_end(me);
}
