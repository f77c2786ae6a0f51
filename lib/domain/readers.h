/* SPDX-License-Identifier: MIT */
/* Finding a lock's readers, who show themselves only in their own records. */
#ifndef ML_READERS_H
#define ML_READERS_H

#include "domain/record.h"

/* The word of a slot's bit among those that are listed as readers of the lock at @offset. */
static inline u64 *ml_listing(const struct ml_domain *domain, u32 number, u64 offset)
{
	return &ml_queued_bits(domain, number / 64)->readers[ml_hash(offset, ML_SLOT_SET_BITS)];
}

/*
 * List the caller as a reader of the lock at @offset, with a full fence. Its record shows that
 * already. False if it may be unlisted at any moment, so that writers have to look everywhere.
 */
static inline bool ml_reader_list(const struct ml_member *me, u64 offset)
{
	u32 number = me->id & ML_MAX_THREADS;
	u64 *listing = ml_listing(me->domain, number, offset), bit = 1ULL << number % 64;

	full_fence(); /* (L) of readers.c */
	/* Pairs with the release in unlist(). */
	if (unlikely(load_acquire(&me->slot->unlisting)))
		return false;
	if (unlikely(!(load_relaxed(listing) & bit))) {
		__atomic_fetch_or(listing, bit, __ATOMIC_SEQ_CST);
		fence_after_atomic();
	}
	return true;
}

/* readers.c */
bool ml_reads(const struct ml_domain *domain, u32 thread, u64 offset);
u32 ml_reader_after(const struct ml_member *me, u64 offset, u32 last, bool listed);
void ml_readers_unlist_idle(const struct ml_domain *domain, u64 offset);

#endif /* ML_READERS_H */
