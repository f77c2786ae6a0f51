// SPDX-License-Identifier: MIT
/*
 * Where a waker finds a thread that is not in the back end's queues: in a cell of the bucket, or if
 * those are taken, by a scan that the bucket's count of strays asks for.
 *
 * A waiter registers before it releases its lock, and a contender before it shows PARKED. Only its
 * own thread changes a registration, or a collector that has stopped it, or its slot's next occupant.
 */
#include "queue/queue.h"

/* marklock_slot.registration is 0, or the bucket's index above the cell's number plus one, or this. */
#define STRAY	     0xffU
#define BUCKET_SHIFT 8

static struct marklock_bucket *bucket_of(const struct ml_domain *domain, u32 registration)
{
	return &domain->header->buckets[(registration >> BUCKET_SHIFT) % MARKLOCK_BUCKETS];
}

/* The cell that @slot still has, plus one; or 0. The back end may have cleared it. */
static u32 cell_of(const struct ml_domain *domain, const struct marklock_slot *slot)
{
	u32 registration = load_relaxed(&slot->registration), cell = registration & STRAY;

	if (!cell || cell > MARKLOCK_CELLS ||
	    load_relaxed(&bucket_of(domain, registration)->cells[cell - 1]) !=
		    ml_slot_number(domain, slot))
		return 0;
	return cell;
}

u32 ml_own_cell(const struct ml_member *me)
{
	return cell_of(me->domain, me->slot);
}

bool ml_is_stray(const struct ml_member *me)
{
	return (load_relaxed(&me->slot->registration) & STRAY) == STRAY;
}

/* The thread in @slot is in the back end's queue, or needs no wake-up. */
void ml_unregister(const struct ml_domain *domain, struct marklock_slot *slot)
{
	u32 registration = load_relaxed(&slot->registration), cell = cell_of(domain, slot);

	if (!registration)
		return;
	/* Each follows the back end's count, and pairs with an acquire in the waker. */
	if (cell)
		store_release(&bucket_of(domain, registration)->cells[cell - 1], 0);
	/* This comes before the decrement: a death in between then leaves the count too high. */
	store_relaxed(&slot->registration, 0);
	if ((registration & STRAY) == STRAY)
		__atomic_fetch_sub(&bucket_of(domain, registration)->strays, 1, __ATOMIC_RELEASE);
}

/* Have every waker of @key scan the slots, for the sake of the thread in @slot. */
void ml_register_stray(const struct ml_domain *domain, struct marklock_slot *slot, u64 key)
{
	ml_unregister(domain, slot);
	__atomic_fetch_add(&ml_bucket(domain, key)->strays, 1, __ATOMIC_SEQ_CST);
	store_relaxed(&slot->registration, marklock_bucket_index(key) << BUCKET_SHIFT | STRAY);
}

/* Show the thread in @slot to the wakers of the lock or the wait set at @key. */
void ml_register(const struct ml_domain *domain, struct marklock_slot *slot, u64 key)
{
	u32 index = marklock_bucket_index(key), *cells = ml_bucket(domain, key)->cells;
	u32 registration = load_relaxed(&slot->registration);

	if (registration >> BUCKET_SHIFT == index &&
	    ((registration & STRAY) == STRAY || cell_of(domain, slot)))
		return;
	ml_unregister(domain, slot);

	for (u32 cell = 0; cell < MARKLOCK_CELLS; cell++) {
		if (load_relaxed(&cells[cell]))
			continue;
		/* First, so that a death leaves no cell taken for good. */
		store_relaxed(&slot->registration, index << BUCKET_SHIFT | (cell + 1));
		if (cas32(&cells[cell], 0, ml_slot_number(domain, slot)))
			return;
	}
	ml_register_stray(domain, slot, key);
}

/* Tell notifiers, before the caller joins a wait set in the back end, which lock it waits with. */
void ml_note_wait(const struct ml_member *me)
{
	store_relaxed(&ml_bucket(me->domain, me->slot->set)->waited_with, me->slot->lock);
}

/* Move the caller into the back end's queue for @sleep. False if it has to stay registered. */
bool ml_enqueue(struct ml_member *me, const struct ml_sleep *sleep)
{
	if (!me->domain->backend->enqueue(me, sleep))
		return false;
	ml_unregister(me->domain, me->slot);
	return true;
}

/*
 * If the caller is a stray, have the back end queue it now, and not only when it sleeps. It is about
 * to make a system call, and the thread that this wakes or interrupts may well take its CPU.
 */
void ml_stop_straying(struct ml_member *me, u32 state)
{
	if (likely(!ml_is_stray(me)))
		return;
	if (state & MARKLOCK_STATE_WAITING)
		ml_note_wait(me);
	ml_enqueue(me,
		   &(struct ml_sleep){ .state = state, .lock = me->slot->lock, .until = ML_NEVER });
}

/* How far a waker of @key has to look, beside the back end's queues. */
enum ml_reach ml_reach_for(const struct ml_domain *domain, u64 key)
{
	/* Pairs with the release in ml_unregister(), so the back end's count shows afterwards. */
	if (unlikely(load_acquire(&ml_bucket(domain, key)->strays)) ||
	    ml_domain_flagged(domain, ML_DOMAIN_FUTEXES))
		return ML_EVERYBODY;
	return ML_IN_CELLS;
}

/* A hint, in constant time: whether another thread may be in the entry queue of @lock with one of @flags. */
bool ml_lock_may_be_wanted(const struct ml_member *me, u64 lock, u32 flags)
{
	const struct marklock_bucket *bucket = ml_bucket(me->domain, lock);

	if (load_relaxed(&bucket->sleepers[MARKLOCK_QUEUE_ENTRY]) || load_relaxed(&bucket->strays))
		return true;
	ml_for_each_within(scan, me->domain, NULL, lock, ML_NEARBY) {
		if (scan.at.slot != me->slot && (scan.at.state & MARKLOCK_STATE_ENTERING) &&
		    (scan.at.state & flags))
			return true;
	}
	return false;
}

/* Empty the buckets and all that blocked threads count in slots, for a caller that is alone in @domain and not blocked. */
void ml_queues_forget(const struct ml_domain *domain)
{
	memset(domain->header->buckets, 0, sizeof(domain->header->buckets));
	ml_for_each_slot(slot, domain) {
		slot->registration = 0;
		slot->borrower = 0;
		slot->boosts = 0;
		slot->settlers = 0;
		slot->settling = 0;
		slot->unlisting = 0;
		slot->node.bucket = 0;
	}
}
