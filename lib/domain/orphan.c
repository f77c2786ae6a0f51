// SPDX-License-Identifier: MIT
/*
 * What a dead thread leaves behind. Its records move to the spill table, as orphans, so that its
 * slot can be used again. Its generation is retired: no new thread gets that name while a word may
 * still mean the dead one by it, or while a recoverer may still act on having seen it dead.
 *
 * An orphan goes when its lock is recovered. If the lock is freed or wiped instead, the orphan goes
 * when its slot has run out of generations, or the spill table out of room.
 */
#include "domain/record.h"

static bool is_hold(const struct ml_domain *domain, u64 key)
{
	return domain->recovers_from_death && ml_kind_owns_word(key & MARKLOCK_KIND_MASK);
}

/* Whether a spilled record with @key still stands for a hold of @thread's. */
static bool still_needed(const struct ml_domain *domain, u32 thread, u64 key)
{
	return is_hold(domain, key) && ml_word_may_name(domain, marklock_key_place(key), thread);
}

static int adopt(const struct ml_domain *domain, struct marklock_slot *slot, u32 thread,
		 const struct marklock_record *record)
{
	u64 key = load_relaxed(&record->key);
	u64 offset = ml_offset_at(domain, slot->base, slot->origin, marklock_key_place(key));
	struct marklock_record *orphan;
	int err;

	if (marklock_key_free(key))
		return 0;
	/* Where holds outlive their threads, a reader's is nowhere but in this record. */
	if (!domain->recovers_from_death && marklock_kind_reads(key & MARKLOCK_KIND_MASK))
		return EBUSY;

	__atomic_fetch_or(&slot->retired, ml_generation_bit(thread), __ATOMIC_RELAXED);
	slot->last_dead = slot->who;
	if (!is_hold(domain, key) ||
	    (domain->region && !ml_word_may_name(domain, offset, thread)) ||
	    ml_spill_find(domain, thread, offset))
		return 0;

	err = ml_spill_add(domain, thread, offset, key & MARKLOCK_KIND_MASK, &orphan);
	if (!err)
		orphan->nested = record->nested;
	return err;
}

/*
 * Make orphans of the records in @slot, and leave it FREE. The slot has no live thread, and the
 * caller alone may claim it. After a failure or a death, the next claimer goes on.
 */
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
		/* After the orphan and the retirement. Pairs with the acquire in ml_record_find(). */
		store_release(&record->key, 0);
		record->nested = 0;
	}
	store_release(&slot->life, life & ~(u64)MARKLOCK_LIFE_MASK);
	return 0;
}

/* Make room in the spill table: drop what the caller and the dead held of locks that are gone. */
void ml_orphans_sweep(struct ml_member *me)
{
	const struct ml_domain *domain = me->domain;

	ml_for_each_spilled(record, domain) {
		u32 thread = load_relaxed(&record->thread);
		u64 key = load_relaxed(&record->key);

		if (thread == me->id && is_hold(domain, key) && !still_needed(domain, thread, key))
			ml_record_remove(domain, me->slot, marklock_key_place(key), record);
		if (!thread || ml_alive(domain, thread))
			continue;

		/* Keeps the name from a new thread, as in recover(). */
		store_relaxed(&me->slot->recovering, thread);
		full_fence(); /* pairs with the one in recompute_retired() */
		key = load_relaxed(&record->key);
		if (key && !ml_alive(domain, thread) && !still_needed(domain, thread, key))
			ml_spill_remove(record, thread);
	}
	store_release(&me->slot->recovering, 0);
}

/* Work out afresh which generations of @slot are retired, and drop the orphans of no use. */
static void recompute_retired(const struct ml_domain *domain, struct marklock_slot *slot)
{
	u32 number = ml_slot_number(domain, slot);
	u64 retired = 0;

	ml_for_each_spilled(record, domain) {
		u32 thread = load_relaxed(&record->thread);

		if (thread != ml_id(thread) || (thread & ML_MAX_THREADS) != number)
			continue;
		if (still_needed(domain, thread, load_relaxed(&record->key)))
			retired |= ml_generation_bit(thread);
		else
			ml_spill_remove(record, thread);
	}

	/* Pairs with the fence in recover(): its note shows here, or its orphan is gone there. */
	full_fence();
	ml_for_each_slot(other, domain) {
		u32 recovering = load_relaxed(&other->recovering);

		if ((recovering & ML_MAX_THREADS) == number && ml_occupant(domain, other))
			retired |= ml_generation_bit(recovering);
	}
	store_release(&slot->retired, retired);
}

static u64 free_generations(const struct ml_domain *domain, const struct marklock_slot *slot)
{
	return (domain->region ? ML_REGION_GENERATIONS : ~ML_REGION_GENERATIONS) &
	       ~load_relaxed(&slot->retired);
}

/* Choose the @incarnation of the next thread in @slot. False if every generation is retired. */
bool ml_slot_next_incarnation(const struct ml_domain *domain, struct marklock_slot *slot,
			      u64 *incarnation)
{
	u64 usable = free_generations(domain, slot);

	if (!usable) {
		recompute_retired(domain, slot);
		usable = free_generations(domain, slot);
		if (!usable)
			return false;
	}

	*incarnation = load_relaxed(&slot->life) >> MARKLOCK_LIFE_SHIFT;
	do
		++*incarnation;
	while (!(usable >> (*incarnation & ML_GENERATION_MASK) & 1));
	return true;
}
