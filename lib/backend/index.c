// SPDX-License-Identifier: MIT
/*
 * The futex back end's choice among its sleepers, which is the module's made in user space. A thread
 * that has left a queue by itself is taken out of the lists by whoever meets it next. A chosen
 * thread's state changes before it leaves its list, and it is woken after the lock is dropped.
 */
#include "backend/list.h"
#include "base/tuning.h"

#define NOTIFIED (MARKLOCK_STATE_ENTERING | MARKLOCK_STATE_NOTIFIED)

/* The sleepers that one batch of a notify has to wake. */
struct wakes {
	struct marklock_slot *slots[ML_INDEX_BATCH];
	u32 count;
	u64 lock; /* to whose entry queue it has moved some, though the notifier does not hold it */
	bool has_lock;
};

/* Take the caller's node out of a list that it was left in. False if that cannot be done now. */
static bool leave_old_queue(struct ml_member *me, u32 keep)
{
	for (;;) {
		/* Pairs with the release in ml_list_remove(). */
		u32 bucket = load_acquire(&me->slot->node.bucket);
		struct ml_lists lists;

		if (!bucket || bucket == keep)
			return true;
		if (!ml_lists_lock(&lists, me, bucket - 1))
			return false;
		if (load_relaxed(&me->slot->node.bucket) == bucket)
			ml_list_remove(&lists, me->slot);
		ml_lists_unlock(&lists);
	}
}

/* The back end's enqueue(). */
bool ml_index_enqueue(struct ml_member *me, const struct ml_sleep *sleep)
{
	struct marklock_slot *slot = me->slot;
	u32 kind = ml_queue_kind(sleep->state);
	u64 key = kind == MARKLOCK_QUEUE_WAIT ? load_relaxed(&slot->set) : sleep->lock;
	u32 bucket = marklock_bucket_index(key);
	struct ml_lists lists;
	bool joins;

	/* If a notify has moved the caller meanwhile, it will not sleep and needs no queue. */
	if (!leave_old_queue(me, bucket + 1) || !ml_lists_lock(&lists, me, bucket))
		return false;

	joins = ml_sleep_undisturbed(me, sleep);
	if (joins)
		ml_list_put(load_relaxed(&slot->node.bucket) ? &lists : NULL, &lists, slot,
			    (struct marklock_node){ .queue = key + kind,
						    .lock = sleep->lock,
						    .ticket = slot->ticket,
						    .priority = slot->priority });
	ml_lists_unlock(&lists);
	return joins;
}

/* The state of @slot if it has all of @flags and is still in the enter or wait of its node; or 0. */
static u32 state_if_queued(const struct marklock_slot *slot, u32 flags)
{
	/* Pairs with ml_queue_update(), for the ticket. */
	u32 state = load_acquire(&slot->state);
	u32 kind = ml_queue_kind(flags);
	u64 offset;

	if ((state & flags) != flags || load_relaxed(&slot->ticket) != slot->node.ticket)
		return 0;
	/* A collector may have moved the lock or the wait set. */
	offset = kind == MARKLOCK_QUEUE_WAIT ? load_relaxed(&slot->set) : load_relaxed(&slot->lock);
	return offset + kind == slot->node.queue ? state : 0;
}

static bool within(const struct marklock_slot *slot, struct marklock_bound before)
{
	return slot && ml_goes_before(slot->node.priority, slot->node.ticket, before);
}

/* Take PARKED from the contender in @slot. Returns its new state, or 0 if it has left the queue. */
static u32 unpark_state(struct marklock_slot *slot)
{
	for (;;) {
		u32 state = state_if_queued(slot, MARKLOCK_STATE_ENTERING | MARKLOCK_STATE_PARKED);
		u32 next = marklock_state_next(state, MARKLOCK_STATE_PARKED, 0);

		if (!state || cas32(&slot->state, state, next))
			return state ? next : 0;
	}
}

/* The back end's wake(). */
enum ml_choice ml_index_wake(struct ml_member *me, struct ml_wake_request *request)
{
	for (u32 left = 2 * ml_nr_slots(me->domain); left; left--) {
		struct marklock_slot *slot;
		struct ml_lists lists;
		u32 state;

		if (!ml_lists_lock(&lists, me, marklock_bucket_index(request->lock)))
			break;
		slot = ml_list_first(&lists, request->lock + MARKLOCK_QUEUE_ENTRY);
		if (!within(slot, request->before)) {
			ml_lists_unlock(&lists);
			return ML_CHOSE_NOBODY;
		}
		state = unpark_state(slot);
		ml_list_remove(&lists, slot);
		ml_lists_unlock(&lists);

		if (state && ml_wake_as_successor(me, slot, state)) {
			request->woken = slot;
			return ML_CHOSE;
		}
		request->met_dead |= state && !ml_occupant(me->domain, slot);
	}
	return ML_CANNOT_CHOOSE;
}

/*
 * End the wait in @slot, and let it sleep on if @may_sleep and its state allows. Returns its new
 * state, or 0 if something else has ended that wait.
 */
static u32 end_wait(const struct marklock_notify *request, struct marklock_slot *slot,
		    bool may_sleep)
{
	bool all = request->flags & MARKLOCK_NOTIFY_ALL;
	u32 state;

	while ((state = state_if_queued(slot, MARKLOCK_STATE_WAITING))) {
		bool sleeps = may_sleep && (state & MARKLOCK_STATE_PARKED) &&
			      !(state & MARKLOCK_STATE_PROMPT);
		u32 clear = MARKLOCK_STATE_WAITING | (sleeps ? 0 : MARKLOCK_STATE_PARKED);
		u32 set = NOTIFIED | (all ? 0 : MARKLOCK_STATE_NOTIFY_ONE);

		if (sleeps && (request->flags & MARKLOCK_NOTIFY_DEFERRED))
			set |= MARKLOCK_STATE_DEFERRED;
		if (!all)
			ml_raise_notify_ticket(slot, request->ticket);
		if (cas32(&slot->state, state, marklock_state_next(state, clear, set)))
			return marklock_state_next(state, clear, set);
	}
	return 0;
}

/* Take @slot out of its wait set in @from. Returns whether that has ended a wait. */
static bool notify_one(struct ml_member *me, struct marklock_notify *request, struct ml_lists *from,
		       struct marklock_slot *slot, struct wakes *wakes)
{
	u64 lock = slot->node.lock;
	bool held = (request->flags & MARKLOCK_NOTIFY_HELD) && lock == request->lock;
	struct ml_lists other, *to = from;
	u32 state = 0;

	/* A single waiter whose lock the caller does not hold may as well run. */
	if (!held &&
	    (!(request->flags & MARKLOCK_NOTIFY_ALL) || (wakes->has_lock && wakes->lock != lock)))
		to = NULL;
	else if (ml_bucket(me->domain, lock) != from->bucket)
		to = ml_lists_lock(&other, me, marklock_bucket_index(lock)) ? &other : NULL;

	if (ml_occupant(me->domain, slot))
		state = end_wait(request, slot, to);
	if (state & MARKLOCK_STATE_PARKED) {
		struct marklock_node place = slot->node;

		place.queue = lock + MARKLOCK_QUEUE_ENTRY;
		ml_list_put(from, to, slot, place);
		request->moved += held;
		wakes->has_lock |= !held;
		wakes->lock = held ? wakes->lock : lock;
	} else {
		ml_list_remove(from, slot);
		if (state)
			wakes->slots[wakes->count++] = slot;
	}
	if (to == &other)
		ml_lists_unlock(&other);
	return state;
}

/* Go through a batch of waiters. Returns whether there may be more to do. */
static bool notify_batch(struct ml_member *me, struct marklock_notify *request,
			 struct ml_lists *lists, struct wakes *wakes, enum ml_choice *choice)
{
	struct marklock_slot *slot = ml_list_first(lists, request->set + MARKLOCK_QUEUE_WAIT),
			     *next;

	for (u32 done = 0; within(slot, request->before); slot = next) {
		if (done == ML_INDEX_BATCH)
			return true;
		next = ml_list_next(lists, slot);
		/* Behind a waiter that is too young, only one of lower priority can be older. */
		if (slot->node.ticket >= request->ticket && !slot->node.priority)
			break;
		if (slot->node.ticket >= request->ticket)
			continue;

		done++;
		if (!notify_one(me, request, lists, slot, wakes))
			continue;
		*choice = ML_CHOSE;
		if (!(request->flags & MARKLOCK_NOTIFY_ALL))
			break;
	}
	return false;
}

/* The back end's notify(). */
enum ml_choice ml_index_notify(struct ml_member *me, struct marklock_notify *request,
			       u64 *unattended)
{
	enum ml_choice choice = ML_CHOSE_NOBODY;
	struct wakes wakes = { .has_lock = false };
	bool more = true;

	for (u32 left = ml_nr_slots(me->domain) + 1; more && left; left--) {
		struct ml_lists lists;

		if (!ml_lists_lock(&lists, me, marklock_bucket_index(request->set)))
			break;
		wakes.count = 0;
		more = notify_batch(me, request, &lists, &wakes, &choice);
		ml_lists_unlock(&lists);
		for (u32 i = 0; i < wakes.count; i++)
			me->domain->backend->unpark(me, wakes.slots[i]);
	}

	*unattended = wakes.has_lock ? wakes.lock : ML_NEVER;
	return more ? ML_CANNOT_CHOOSE : choice;
}
