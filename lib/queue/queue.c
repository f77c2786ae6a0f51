// SPDX-License-Identifier: MIT
/*
 * Joining, leaving and scanning the queues. A full scan reads one bit for each slot, from a table
 * hashed by lock. A bit may be set for nothing, but is never clear for a thread that is queued.
 *
 *	sleeper					releaser
 *	  register, and set its state		  release the lock
 *	  full fence		(Q)		  full fence		(R)
 *	  read the word				  read cells and states
 *
 * So a sleeper sees the release, or the releaser sees the sleeper.
 */
#include "base/assert.h"
#include "queue/queue.h"

static u64 *bits_of(const struct ml_domain *domain, u32 group, u64 key)
{
	return &ml_queued_bits(domain, group)->blocked[ml_hash(key, ML_SLOT_SET_BITS)];
}

static void mark(const struct ml_domain *domain, const struct marklock_slot *slot, u64 key, bool on)
{
	u32 index = ml_slot_number(domain, slot);
	u64 *bits = bits_of(domain, index / 64, key);
	u64 bit = 1ULL << index % 64;

	if (on)
		__atomic_fetch_or(bits, bit, __ATOMIC_RELAXED);
	else
		__atomic_fetch_and(bits, ~bit, __ATOMIC_RELAXED);
}

static void mark_both(const struct ml_domain *domain, const struct marklock_slot *slot, bool on)
{
	mark(domain, slot, slot->lock, on);
	if (slot->set != slot->lock)
		mark(domain, slot, slot->set, on);
}

/* For assertions: whether the flags of @state make sense together. */
static bool state_sound(u32 state)
{
	u32 flags = state & ML_STATE_FLAGS;

	if (!(flags & MARKLOCK_STATE_ENTERING))
		return !flags || (flags & ~(MARKLOCK_STATE_PARKED | MARKLOCK_STATE_BATCHING |
					    MARKLOCK_STATE_PROMPT)) == MARKLOCK_STATE_WAITING;
	return !(flags & MARKLOCK_STATE_WAITING) &&
	       !((flags & MARKLOCK_STATE_PARKED) && (flags & MARKLOCK_STATE_SUCCESSOR)) &&
	       (!(flags & MARKLOCK_STATE_NOTIFY_ONE) || (flags & MARKLOCK_STATE_NOTIFIED)) &&
	       (!(flags & MARKLOCK_STATE_FORWARDED) || (flags & MARKLOCK_STATE_NOTIFY_ONE));
}

/* Take the flags @clear from a slot's state, add @set, and return the old one. This is fence (Q). */
u32 ml_queue_update(struct marklock_slot *slot, u32 clear, u32 set)
{
	u32 old;

	do
		old = load_relaxed(&slot->state);
	while (!cas32(&slot->state, old, marklock_state_next(old, clear, set)));
	ml_assert(state_sound(old), "the flags of a slot's state agree");
	return old;
}

/* Take a ticket, and queue for @lock in @state: as ENTERING, or as WAITING in the wait set @set. */
void ml_queue_join(struct ml_member *me, u64 lock, u64 set, u32 state)
{
	struct marklock_slot *slot = me->slot;

	ml_assert(!(load_relaxed(&slot->state) & ML_STATE_FLAGS),
		  "a thread is in one queue at most");
	ml_assert(!slot->waking && !slot->rebiasing, "a thread blocks only between other steps");
	if (slot->since)
		store_relaxed(&slot->since, 0);
	store_relaxed(&slot->lock, lock);
	store_relaxed(&slot->set, set);
	store_relaxed(&slot->ticket,
		      __atomic_add_fetch(&me->domain->header->ticket, 1, __ATOMIC_RELAXED));
	mark_both(me->domain, slot, true);
	if (!(state & MARKLOCK_STATE_WAITING)) {
		ml_queue_update(slot, 0, state);
		return;
	}
	ml_register(me->domain, slot, set);
	ml_stop_straying(me, marklock_state_next(ml_queue_update(slot, 0, state), 0, state));
}

/* Replace all the flags of the caller's state with @flags, and return the old state. */
u32 ml_queue_reset(struct ml_member *me, u32 flags)
{
	u32 old;

	do {
		/* Pairs with the compare-and-swap in ml_notify_forward(). */
		old = load_acquire(&me->slot->state);
		if (unlikely(old & MARKLOCK_STATE_FORWARDED))
			ml_forward_acknowledge(me->domain, me->slot, old);
	} while (!cas32(&me->slot->state, old, marklock_state_next(old, ML_STATE_FLAGS, flags)));
	ml_assert(state_sound(old) && (old & ML_QUEUED), "a thread stays queued until it leaves");
	return old;
}

/* Leave the entry queue or the wait set. Waking a successor is up to the caller. */
void ml_queue_leave(struct ml_member *me)
{
	ml_queue_reset(me, 0);
	ml_unregister(me->domain, me->slot);
	mark_both(me->domain, me->slot, false);
}

/* Move @thread, which a collector has stopped, from the lock or wait set at @from to @to. */
void ml_queue_rekey(struct ml_member *me, const struct ml_queued *thread, u64 from, u64 to)
{
	struct marklock_slot *slot = thread->slot;

	mark_both(me->domain, slot, false);
	if (thread->lock == from)
		store_relaxed(&slot->lock, to);
	if (thread->set == from)
		store_relaxed(&slot->set, to);
	mark_both(me->domain, slot, true);
	/* A new ticket would lose its place, so the back end goes by this until it parks again. */
	ml_register_stray(me->domain, slot,
			  thread->state & MARKLOCK_STATE_WAITING ? slot->set : slot->lock);
	ml_kick(me, slot);
}

/* Clear away the last occupant of the caller's new slot. */
void ml_queue_evict(struct ml_member *me)
{
	struct ml_queued dead;

	/* A notifier that saw it alive can still change its state. */
	for (ml_queue_read(me->slot, &dead); dead.state & ML_STATE_FLAGS;
	     ml_queue_read(me->slot, &dead))
		ml_reap(me, &dead);
	ml_unregister(me->domain, me->slot);
	ml_lend_withdraw(me->domain, me->slot);
	mark_both(me->domain, me->slot, false);
	store_relaxed(&me->slot->asleep, 0);
}

static struct marklock_slot *next_marked(struct ml_scan *scan)
{
	u32 bit;

	while (!scan->bits) {
		if (scan->next > ml_nr_slots(scan->domain) / 64)
			return NULL;
		scan->bits = load_relaxed(bits_of(scan->domain, scan->next++, scan->key));
	}
	bit = (u32)__builtin_ctzll(scan->bits);
	scan->bits &= scan->bits - 1;
	return ml_slot(scan->domain, (scan->next - 1) * 64 + bit);
}

static struct marklock_slot *next_awake(struct ml_scan *scan)
{
	const struct marklock_bucket *bucket = ml_bucket(scan->domain, scan->key);
	u32 end = MARKLOCK_CELLS + (scan->reach == ML_NEARBY ? 2 : 0);
	u32 number = 0;

	for (; !number && scan->next < end; scan->next++) {
		/* Pairs with the release that clears a cell, after the back end's count. */
		if (scan->next < MARKLOCK_CELLS)
			number = load_acquire(&bucket->cells[scan->next]);
		else if (scan->next == MARKLOCK_CELLS)
			number = (u32)load_relaxed(&bucket->successor) & ML_MAX_THREADS;
		else
			number = load_relaxed(&bucket->partner);
	}
	return number ? ml_slot(scan->domain, number) : NULL;
}

/* Set scan->at to the next live thread. False at the end. */
bool ml_scan_next(struct ml_scan *scan)
{
	struct marklock_slot *slot;

	while ((slot = scan->reach == ML_EVERYBODY ? next_marked(scan) : next_awake(scan))) {
		ml_queue_read(slot, &scan->at);
		if (!(scan->at.state & ML_QUEUED) ||
		    (scan->at.lock != scan->key && scan->at.set != scan->key))
			continue;
		if (ml_occupant(scan->domain, slot))
			return true;
		if (scan->me)
			ml_reap(scan->me, &scan->at);
	}
	return false;
}

/* Whether no live thread is blocked on the lock or the wait set at @offset. */
bool ml_queue_empty(const struct ml_domain *domain, u64 offset)
{
	struct ml_scan scan = { .domain = domain, .key = offset };

	return !ml_scan_next(&scan);
}

/* Take the dead out of the queue at @offset, forward their notifies, and make their wake-ups. */
void ml_queue_recover(struct ml_member *me, u64 offset)
{
	/* No thread of a process dies alone inside the library. */
	if (!me->domain->region)
		return;
	ml_for_each_queued(scan, me->domain, me, offset) {
		struct marklock_slot *slot = scan.at.slot;

		if ((scan.at.state & MARKLOCK_STATE_NOTIFY_ONE) && !ml_thread_probe(me, slot))
			ml_reap(me, &scan.at);
		else if (!(scan.at.state & MARKLOCK_STATE_PARKED) && load_relaxed(&slot->asleep))
			me->domain->backend->unpark(me, slot);
	}
}

/* Whether a thread has died with a notify that was for one waiter of the wait set at @set. */
bool ml_queue_has_lost_notify(const struct ml_domain *domain, u64 set)
{
	struct ml_scan scan = { .domain = domain, .key = set };
	const struct marklock_slot *slot;

	while (domain->region && (slot = next_marked(&scan))) {
		u64 identity;

		if (!(load_relaxed(&slot->state) & MARKLOCK_STATE_NOTIFY_ONE) ||
		    load_relaxed(&slot->set) != set)
			continue;
		identity = ml_occupant(domain, slot);
		if (!identity || !ml_slot_probe(domain, slot, identity))
			return true;
	}
	return false;
}
