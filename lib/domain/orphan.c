// SPDX-License-Identifier: MIT
/*
 * What a dead thread leaves behind. Its records move to the spill table so that its slot can be
 * used again, and its generation is retired: no new thread gets that name while a word may still
 * mean the dead one by it, or while a recoverer may still act on having seen it dead.
 */
#include <string.h>

#include "domain/record.h"
#include "domain/slot.h"

static bool orphan_needed(const struct ml_domain *domain, u32 thread, u64 offset, u64 key)
{
	return domain->recovers_from_death && marklock_kind_holds(key & MARKLOCK_KIND_MASK) &&
	       ml_word_names(domain, offset, thread);
}

static int adopt(const struct ml_domain *domain, struct marklock_slot *slot, u32 thread,
		 const struct marklock_record *record)
{
	u64 key = load_relaxed(&record->key);
	u64 offset = ml_offset_at(domain, slot->base, slot->origin, marklock_key_place(key));
	struct marklock_record *orphan;
	int err;

	if (!key)
		return 0;

	__atomic_fetch_or(&slot->retired, ml_generation_bit(thread), __ATOMIC_RELAXED);
	slot->last_dead = slot->who;
	if (!orphan_needed(domain, thread, offset, key) || ml_spill_find(domain, thread, offset))
		return 0;

	err = ml_spill_add(domain, thread, offset, key & MARKLOCK_KIND_MASK, &orphan);
	if (!err)
		orphan->nested = record->nested;
	return err;
}

/* The caller has the right to claim @slot, which has no live thread. */
int ml_slot_reclaim(const struct ml_domain *domain, struct marklock_slot *slot)
{
	u64 life = load_relaxed(&slot->life);
	u32 thread = ml_id(ml_identity_of(domain, slot, life));

	if ((life & MARKLOCK_LIFE_MASK) == MARKLOCK_LIFE_FREE)
		return 0;

	for (u32 i = 0; i < MARKLOCK_RECORDS; i++) {
		struct marklock_record *record = &slot->records[i];
		int err = adopt(domain, slot, thread, record);

		if (err)
			return err;
		/* After the orphan and the taint. Pairs with the acquire in ml_record_find(). */
		store_release(&record->key, 0);
		record->nested = 0;
	}
	memset(slot->spills, 0, sizeof(slot->spills));
	store_release(&slot->life, life & ~(u64)MARKLOCK_LIFE_MASK);
	return 0;
}

/* Make room in a region's spill table: a program may have wiped the locks that the dead held. */
void ml_orphans_sweep(struct ml_member *me)
{
	const struct ml_domain *domain = me->domain;

	if (!domain->region)
		return;
	ml_for_each_spilled(record, domain) {
		u32 thread = load_relaxed(&record->thread);
		u64 key;

		if (!thread || ml_alive(domain, thread))
			continue;

		/* As in recover(), which says why. */
		store_relaxed(&me->slot->recovering, thread);
		full_fence(); /* pairs with the one in scrub() */
		key = load_relaxed(&record->key);
		if (key && !ml_alive(domain, thread) &&
		    !orphan_needed(domain, thread, marklock_key_place(key), key))
			ml_spill_remove(record, thread);
	}
	store_release(&me->slot->recovering, 0);
}

/* Work out afresh which generations of @slot are retired, and drop the orphans of no use. */
static void scrub(const struct ml_domain *domain, struct marklock_slot *slot)
{
	u32 index = ml_slot_number(domain, slot);
	u64 retired = 0;

	ml_for_each_spilled(record, domain) {
		u32 thread = load_relaxed(&record->thread);
		u64 key = load_relaxed(&record->key);

		if (thread != ml_id(thread) || (thread & ML_MAX_THREADS) != index)
			continue;
		if (orphan_needed(domain, thread, marklock_key_place(key), key))
			retired |= ml_generation_bit(thread);
		else
			ml_spill_remove(record, thread);
	}

	/* Pairs with the fence in recover(): a recovering shows here, or its orphan is gone there. */
	full_fence();
	ml_for_each_slot(other, domain) {
		u32 recovering = load_relaxed(&other->recovering);

		if ((recovering & ML_MAX_THREADS) == index && ml_occupant(domain, other))
			retired |= ml_generation_bit(recovering);
	}
	store_release(&slot->retired, retired);
}

bool ml_slot_next_incarnation(const struct ml_domain *domain, struct marklock_slot *slot,
			      u64 *incarnation)
{
	u64 retired = load_relaxed(&slot->retired);

	if (!~retired) {
		scrub(domain, slot);
		retired = load_relaxed(&slot->retired);
		if (!~retired)
			return false;
	}

	*incarnation = load_relaxed(&slot->life) >> MARKLOCK_LIFE_SHIFT;
	do
		++*incarnation;
	while (retired >> (*incarnation & ML_GENERATION_MASK) & 1);
	return true;
}
