// SPDX-License-Identifier: MIT
/*
 * The spill table: a hash table that never moves an entry, so that it needs no lock, readers are
 * always right, and a writer can die at any point. It grows by levels, each four times the last.
 * A key has a short window in each level, and a long one in the last.
 */
#include "domain/record.h"

#define WINDOW	    8U
#define LAST_WINDOW 256U
#define REMOVING    UINT32_MAX /* wider than any thread */

struct probe {
	struct marklock_record *level;
	u32 mask;
	u32 first;
	u32 length;
};

static struct probe probe_of(const struct ml_domain *domain, u32 level, u32 thread, u64 offset)
{
	unsigned int bits = MARKLOCK_SPILL_BITS + 2 * level;
	/* Two rounds, so that no stride of addresses crowds into a few windows. */
	u64 mixed = (offset ^ (u64)thread << 40) * 0xff51afd7ed558ccdULL;

	return (struct probe){
		.level = domain->spill[level],
		.mask = (1U << bits) - 1,
		.first = ml_hash(mixed ^ mixed >> 32, bits) & ~(WINDOW - 1),
		.length = level + 1 == domain->format.spill_levels ? LAST_WINDOW : WINDOW,
	};
}

struct marklock_record *ml_spill_find(const struct ml_domain *domain, u32 thread, u64 offset)
{
	/* The newest level holds most of the records. */
	for (u32 level = ml_spill_levels(domain); level--;) {
		struct probe probe = probe_of(domain, level, thread, offset);

		for (u32 i = 0; i < probe.length; i++) {
			struct marklock_record *record =
				&probe.level[(probe.first + i) & probe.mask];
			/* Pairs with the releases in ml_spill_add() and ml_spill_remove(). */
			u64 key = load_acquire(&record->key);

			/* The second look rules out one thread's key beside the next one's name. */
			if (key && ml_key_is(key, offset) &&
			    load_acquire(&record->thread) == thread &&
			    ml_key_is(load_relaxed(&record->key), offset))
				return record;
		}
	}
	return NULL;
}

int ml_spill_add(const struct ml_domain *domain, u32 thread, u64 offset, u32 kind,
		 struct marklock_record **result)
{
	for (u32 level = 0; level < domain->format.spill_levels; level++) {
		struct probe probe;

		if (level >= ml_spill_levels(domain)) {
			int err = ml_commit_level(domain, &domain->spill[level],
						  sizeof(*probe.level) * ml_spill_size(level));

			if (err)
				return err;
			cas32(&domain->header->nr_levels, level, level + 1);
		}

		probe = probe_of(domain, level, thread, offset);
		for (u32 i = 0; i < probe.length; i++) {
			struct marklock_record *record =
				&probe.level[(probe.first + i) & probe.mask];

			if (load_relaxed(&record->thread) || !cas32(&record->thread, 0, thread))
				continue;
			record->nested = 0;
			/* Pairs with the acquire in ml_spill_find(). */
			store_release(&record->key, marklock_key_make(offset, kind));
			*result = record;
			return 0;
		}
	}
	return ml_fail(EAGAIN, "more locks are held at once than the limit of %u",
		       ml_spill_size(domain->format.spill_levels - 1));
}

/* Several threads may try to remove a dead thread's record, and one of them does. */
void ml_spill_remove(struct marklock_record *record, u32 thread)
{
	if (!cas32(&record->thread, thread, REMOVING))
		return;
	/* Both pair with the acquires in ml_spill_find(); the second also with the next claim. */
	store_release(&record->key, 0);
	store_release(&record->thread, 0);
}
