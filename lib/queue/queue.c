// SPDX-License-Identifier: MIT
/*
 * Joining, leaving and scanning the queues. A scan reads one bit for each slot, from a table
 * hashed by lock. A bit may be set for nothing, but is never clear for a thread that is queued.
 *
 *	sleeper					releaser
 *	  set its bit and its state		  release the lock
 *	  full fence		(Q)		  full fence		(R)
 *	  read the word				  read bits and states
 *
 * So a sleeper sees the release, or the releaser sees the sleeper.
 */
#include "queue/queue.h"
#include "domain/slot.h"

static u64 *bits_of(const struct ml_domain *domain, u32 group, u64 key)
{
	return &ml_queued_bits(domain, group)->buckets[ml_hash(key, MARKLOCK_BUCKET_BITS)];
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

/* Returns the old state. This is fence (Q). */
u32 ml_queue_update(struct marklock_slot *slot, u32 clear, u32 set)
{
	u32 old;

	do
		old = load_relaxed(&slot->state);
	while (!cas32(&slot->state, old, ml_state_next(old, clear, set)));
	return old;
}

void ml_queue_join(struct ml_member *me, u64 lock, u64 set, u32 state)
{
	struct marklock_slot *slot = me->slot;

	if (slot->since)
		store_relaxed(&slot->since, 0);
	store_relaxed(&slot->lock, lock);
	store_relaxed(&slot->set, set);
	store_relaxed(&slot->ticket,
		      __atomic_add_fetch(&me->domain->header->ticket, 1, __ATOMIC_RELAXED));
	mark_both(me->domain, slot, true);
	ml_queue_update(slot, 0, state);
}

void ml_queue_leave(struct ml_member *me)
{
	ml_queue_update(me->slot, MARKLOCK_STATE_STEP - 1, 0);
	mark_both(me->domain, me->slot, false);
}

/* For a collector: the thread is stopped, and finds its new lock in its slot. */
void ml_queue_rekey(struct ml_member *me, const struct ml_queued *thread, u64 from, u64 to)
{
	struct marklock_slot *slot = thread->slot;

	mark_both(me->domain, slot, false);
	if (thread->lock == from)
		store_relaxed(&slot->lock, to);
	if (thread->set == from)
		store_relaxed(&slot->set, to);
	mark_both(me->domain, slot, true);
	/* It has joined a queue, for all that a notifier can tell. */
	__atomic_add_fetch(&me->domain->header->ticket, 1, __ATOMIC_RELAXED);
	ml_kick(me, slot);
}

static inline void read_slot(struct marklock_slot *slot, struct ml_queued *at)
{
	at->slot = slot;
	/* The acquires pair with ml_queue_update(), and keep the fields between the two states. */
	do {
		at->state = load_acquire(&slot->state);
		at->lock = load_acquire(&slot->lock);
		at->set = load_acquire(&slot->set);
		at->ticket = load_acquire(&slot->ticket);
	} while (load_relaxed(&slot->state) != at->state);
}

/* Take a dead thread out of its queue. A notify that it never used goes to the next waiter. */
static void reap(struct ml_member *me, const struct ml_queued *dead)
{
	const struct ml_notice notice = {
		.key = dead->set,
		.notify_ticket = load_relaxed(&dead->slot->notify_ticket),
	};

	if (cas32(&dead->slot->state, dead->state,
		  ml_state_next(dead->state, MARKLOCK_STATE_STEP - 1, 0)) &&
	    (dead->state & MARKLOCK_STATE_NOTIFY_ONE))
		ml_notify(me, &notice);
}

/* Clear away the last occupant of the caller's new slot. */
void ml_queue_evict(struct ml_member *me)
{
	struct ml_queued dead;

	read_slot(me->slot, &dead);
	if (dead.state & ML_QUEUED)
		reap(me, &dead);
	mark_both(me->domain, me->slot, false);
	store_relaxed(&me->slot->asleep, 0);
}

bool ml_scan_next(struct ml_scan *scan)
{
	const struct ml_domain *domain = scan->domain;
	struct marklock_slot *slot;

	for (;;) {
		while (!scan->bits) {
			if (scan->next_group > ml_nr_slots(domain) / 64)
				return false;
			scan->bits = load_relaxed(bits_of(domain, scan->next_group++, scan->key));
		}
		slot = ml_slot(domain, (scan->next_group - 1) * 64 + __builtin_ctzll(scan->bits));
		scan->bits &= scan->bits - 1;

		read_slot(slot, &scan->at);
		if (!(scan->at.state & ML_QUEUED) ||
		    (scan->at.lock != scan->key && scan->at.set != scan->key))
			continue;
		if (ml_occupant(domain, slot))
			return true;
		if (scan->me)
			reap(scan->me, &scan->at);
	}
}

bool ml_queue_empty(const struct ml_domain *domain, u64 offset)
{
	struct ml_scan scan = { .domain = domain, .key = offset };

	return !ml_scan_next(&scan);
}

struct ml_rivals ml_queue_summarize(struct ml_member *me, u64 lock)
{
	struct ml_rivals rivals = { ML_NEVER, ML_NEVER, ML_NEVER, { .ticket = ML_NEVER }, false };

	ml_for_each_queued(scan, me->domain, me, lock) {
		const struct ml_queued *at = &scan.at;

		if (at->slot == me->slot || !(at->state & MARKLOCK_STATE_ENTERING))
			continue;
		rivals.oldest = min_u64(rivals.oldest, at->ticket);
		if (at->state & MARKLOCK_STATE_SUCCESSOR)
			rivals.oldest_heir = min_u64(rivals.oldest_heir, at->ticket);
		if ((at->state & MARKLOCK_STATE_PARKED) && at->ticket < rivals.sleeper.ticket)
			rivals.sleeper = *at;
		rivals.brisk |= ml_state_brisk_awake(at->state);
	}
	rivals.oldest_answering = min_u64(rivals.oldest_heir, rivals.sleeper.ticket);
	return rivals;
}
