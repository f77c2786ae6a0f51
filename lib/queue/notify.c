// SPDX-License-Identifier: MIT
/*
 * Ending waits. The back end chooses among its sleepers, and moves them to their lock's entry queue
 * without waking them. A waiter that it does not have is notified here, by name, and goes on at once.
 */
#include "domain/record.h"
#include "queue/queue.h"
#include "queue/watcher.h"

#define NOTIFIED (MARKLOCK_STATE_ENTERING | MARKLOCK_STATE_NOTIFIED)

static bool addressed(const struct ml_notice *notice, const struct ml_queued *at)
{
	return (at->state & MARKLOCK_STATE_WAITING) &&
	       (notice->every_set ? at->lock : at->set) == notice->key &&
	       (!notice->notify_ticket || at->ticket < notice->notify_ticket);
}

/* The first live waiter within @reach that @notice is for; no slot if there is none. */
static struct ml_queued first_waiter(const struct ml_domain *domain, struct ml_member *me,
				     const struct ml_notice *notice, enum ml_reach reach)
{
	struct ml_queued first = { .slot = NULL };

	ml_for_each_within(scan, domain, me, notice->key, reach) {
		if (addressed(notice, &scan.at))
			ml_keep_first(&first, &scan.at);
	}
	return first;
}

/* The first of all, by a scan that reaps nobody. */
struct ml_queued ml_first_waiter(const struct ml_domain *domain, const struct ml_notice *notice)
{
	return first_waiter(domain, NULL, notice, ML_EVERYBODY);
}

/* Waiters with a lower ticket than this may have the notify. */
static u64 ticket_limit(const struct ml_member *me, const struct ml_notice *notice)
{
	return notice->notify_ticket ?: load_relaxed(&me->domain->header->ticket) + 1;
}

/* Replace WAITING with @flags, and wake the waiter. False if its state is no longer @state. */
static bool end_wait(struct ml_member *me, struct marklock_slot *slot, u32 state, u32 flags)
{
	const u32 clear = MARKLOCK_STATE_WAITING | MARKLOCK_STATE_PARKED;

	if (!cas32(&slot->state, state, marklock_state_next(state, clear, flags)))
		return false;
	if (state & MARKLOCK_STATE_PARKED)
		me->domain->backend->unpark(me, slot);
	return true;
}

/* End one wait. False if something else ended it first. */
static bool deliver(struct ml_member *me, const struct ml_notice *notice,
		    const struct ml_queued *waiter)
{
	u32 flags = NOTIFIED | (notice->in_batch ? MARKLOCK_STATE_DEFERRED : 0);
	struct marklock_slot *slot = waiter->slot;
	u32 state = waiter->state;

	if (!notice->all) {
		flags |= MARKLOCK_STATE_NOTIFY_ONE;
		ml_raise_notify_ticket(slot, ticket_limit(me, notice));
	}
	while (!end_wait(me, slot, state, flags)) {
		/* Pairs with ml_queue_update(), for the ticket. */
		state = load_acquire(&slot->state);
		if (!(state & MARKLOCK_STATE_WAITING) ||
		    load_relaxed(&slot->ticket) != waiter->ticket)
			return false;
	}
	return true;
}

/* Have the back end notify its first sleeper that goes before @rival, or all of them. */
static enum ml_choice notify_sleepers(struct ml_member *me, const struct ml_notice *notice,
				      const struct ml_queued *rival)
{
	const struct marklock_bucket *bucket = ml_bucket(me->domain, notice->key);
	struct marklock_notify request;
	u64 unattended = ML_NEVER, lock;
	enum ml_choice choice;
	bool held;

	if (!load_relaxed(&bucket->sleepers[MARKLOCK_QUEUE_WAIT]))
		return ML_CHOSE_NOBODY;

	lock = notice->by_holder ? notice->key : load_relaxed(&bucket->waited_with);
	held = notice->by_holder || ml_record_holds(ml_record_find(me->domain, me->id, lock));
	request = (struct marklock_notify){
		.set = notice->key,
		.lock = held ? lock : 0,
		.ticket = ticket_limit(me, notice),
		.before = ml_place_of(rival),
		.flags = (notice->all ? MARKLOCK_NOTIFY_ALL : 0) |
			 (held ? MARKLOCK_NOTIFY_HELD : 0) |
			 (notice->in_batch ? MARKLOCK_NOTIFY_DEFERRED : 0),
	};
	choice = me->domain->backend->notify(me, &request, &unattended);
	if (notice->all && choice == ML_CHOSE)
		store_relaxed(&ml_bucket(me->domain, lock)->cascades,
			      (u8)min_u64(ml_nr_cpus() - 1, UINT8_MAX));
	if (request.moved)
		ml_request_exit(me->domain, me->id, lock);
	if (unattended != ML_NEVER)
		ml_wake(me, unattended, ML_IN_ANY_CASE);
	return choice;
}

static bool notify_first(struct ml_member *me, const struct ml_notice *notice, enum ml_reach reach)
{
	for (;;) {
		struct ml_queued first = first_waiter(me->domain, me, notice, reach);
		enum ml_choice choice = ML_CHOSE_NOBODY;

		if (reach != ML_EVERYBODY)
			choice = notify_sleepers(me, notice, &first);
		if (choice == ML_CHOSE)
			return true;
		if (choice == ML_CANNOT_CHOOSE)
			reach = ML_EVERYBODY;
		else if (!first.slot || deliver(me, notice, &first))
			return first.slot;
	}
}

static bool deliver_to_all(struct ml_member *me, const struct ml_notice *notice,
			   enum ml_reach reach)
{
	bool found = false;

	ml_for_each_within(scan, me->domain, me, notice->key, reach)
		found |= addressed(notice, &scan.at) && deliver(me, notice, &scan.at);
	return found;
}

/* The back end comes before a scan, which would wake each sleeper instead of moving it. */
static bool notify_all(struct ml_member *me, const struct ml_notice *notice, enum ml_reach reach)
{
	const struct ml_queued nobody = { .slot = NULL };
	bool found = deliver_to_all(me, notice, ML_IN_CELLS);
	enum ml_choice choice = notify_sleepers(me, notice, &nobody);

	if (choice == ML_CANNOT_CHOOSE || reach == ML_EVERYBODY)
		found |= deliver_to_all(me, notice, ML_EVERYBODY);
	return found || choice == ML_CHOSE;
}

/* End the first wait that @notice is for, or all of them. False if there was none. */
bool ml_notify(struct ml_member *me, const struct ml_notice *notice)
{
	enum ml_reach reach = ml_reach_for(me->domain, notice->key);
	bool found;

	ml_waking_begin(me);
	found = notice->all ? notify_all(me, notice, reach) : notify_first(me, notice, reach);
	ml_waking_end(me);
	ml_raise(me, notice->key, ML_BY_SET);
	return found;
}

/* Wake every waiter and watcher of @lock, on its own wait set or on any condition. */
void ml_notify_every_set(struct ml_member *me, u64 lock)
{
	ml_waking_begin(me);
	deliver_to_all(me, &(struct ml_notice){ .key = lock, .all = true, .every_set = true },
		       ML_EVERYBODY);
	ml_waking_end(me);
	ml_raise(me, lock, ML_BY_LOCK);
}

/* Give @waiter the notify that its forward_from names, unless its state has changed at all. */
void ml_notify_forward(struct ml_member *me, const struct ml_queued *waiter, u64 notify_ticket)
{
	ml_raise_notify_ticket(waiter->slot, notify_ticket);
	ml_waking_begin(me);
	end_wait(me, waiter->slot, waiter->state,
		 NOTIFIED | MARKLOCK_STATE_NOTIFY_ONE | MARKLOCK_STATE_FORWARDED);
	ml_waking_end(me);
}
