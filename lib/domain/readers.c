// SPDX-License-Identifier: MIT
/*
 * While a lock is often written, its readers list themselves: a bit for each slot, in a table hashed
 * by lock. A writer then looks at no other thread. The bit stays when the reader leaves, so that it
 * need not write to a shared cache line each time, until a writer finds it idle:
 *
 *	reader					writer
 *	  store its record			  set the slot's unlisting
 *	  full fence		(L)		  full fence		(U)
 *	  load unlisting, and then its bit	  if no record reads, clear the bit
 *
 * So the writer sees the record, or the reader knows not to count on its bit.
 */
#include "domain/readers.h"

/* Whether @thread lives, and has a reader's record for the lock at @offset. */
bool ml_reads(const struct ml_domain *domain, u32 thread, u64 offset)
{
	const struct marklock_record *record = ml_record_find(domain, thread, offset);

	return record && marklock_kind_reads(ml_record_kind(record)) && ml_alive(domain, thread);
}

/* The first slot from @number on that is listed for the lock at @offset, or one beyond the last. */
static u32 listed_from(const struct ml_domain *domain, u64 offset, u32 number)
{
	for (; number <= ml_nr_slots(domain); number = (number | 63) + 1) {
		u64 bits = load_relaxed(ml_listing(domain, number, offset)) >> number % 64;

		if (bits)
			return number + (u32)__builtin_ctzll(bits);
	}
	return number;
}

/*
 * The next reader of the lock at @offset in the order of slots, other than the caller; or 0. @last is
 * the one before, or 0. With @listed, all its readers are known to be so.
 */
u32 ml_reader_after(const struct ml_member *me, u64 offset, u32 last, bool listed)
{
	const struct ml_domain *domain = me->domain;

	for (u32 number = (last & ML_MAX_THREADS) + 1;; number++) {
		u32 thread;

		if (listed)
			number = listed_from(domain, offset, number);
		if (number > ml_nr_slots(domain))
			return 0;
		thread = ml_id(ml_identity(domain, ml_slot(domain, number)));
		if (thread != me->id && ml_reads(domain, thread, offset))
			return thread;
	}
}

static bool may_read_any_lock(const struct marklock_slot *slot)
{
	for (u32 i = 0; i < MARKLOCK_RECORDS; i++) {
		u64 key = load_relaxed(&slot->records[i].key);

		if (marklock_kind_reads(key & MARKLOCK_KIND_MASK) || (key & MARKLOCK_KEY_SPILLS))
			return true;
	}
	return false;
}

/* A death in here leaves the slot's readers unlisted, which is slower but safe. */
static void unlist(const struct ml_domain *domain, u32 number, u64 offset)
{
	struct marklock_slot *slot = ml_slot(domain, number);

	if (!cas32(&slot->unlisting, 0, 1)) /* (U) */
		return;
	if (!may_read_any_lock(slot))
		__atomic_fetch_and(ml_listing(domain, number, offset), ~(1ULL << number % 64),
				   __ATOMIC_RELAXED);
	/* Pairs with the acquire in ml_reader_list(). */
	store_release(&slot->unlisting, 0);
}

/* Take the threads that read no lock now off the list for the lock at @offset. */
void ml_readers_unlist_idle(const struct ml_domain *domain, u64 offset)
{
	for (u32 number = listed_from(domain, offset, 1); number <= ml_nr_slots(domain);
	     number = listed_from(domain, offset, number + 1))
		unlist(domain, number, offset);
}
