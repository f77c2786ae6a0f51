// SPDX-License-Identifier: MIT
/*
 * Finding, adding and removing the record of any thread for any lock. Only a slot's own thread
 * changes its records, or a collector while that thread is stopped.
 */
#include "base/memory.h"
#include "domain/record.h"

struct marklock_record *ml_record_find(const struct ml_domain *domain, u32 thread, u64 offset)
{
	struct marklock_slot *slot = ml_slot(domain, thread);
	/* Pairs with the release in occupy(), which follows the slot's addresses. */
	u64 life = load_acquire(&slot->life);
	u64 key = 0;

	if (ml_life_generation(life) == ml_generation(thread)) {
		u64 address = ml_slot_address(domain, slot, offset);
		struct marklock_record *record = &slot->records[marklock_record_index(address)];

		/* Pairs with the release that ends a biased hold, and with ml_slot_reclaim()'s. */
		key = load_acquire(&record->key);
		if (ml_key_is(key, address) && (key & MARKLOCK_KIND_MASK) &&
		    (load_relaxed(&slot->life) ^ life) <= MARKLOCK_LIFE_MASK)
			return record;
	}

	/* A dead thread's records reach the spill table, and retire it, before they leave the slot. */
	if ((key & MARKLOCK_KEY_SPILLS) ||
	    (load_acquire(&slot->retired) & ml_generation_bit(thread)))
		return ml_spill_find(domain, thread, offset);
	return NULL;
}

/* The new record is KIND_RESERVED. */
int ml_record_add(const struct ml_domain *domain, u32 thread, u64 offset,
		  struct marklock_record **record)
{
	struct marklock_slot *slot = ml_slot(domain, thread);
	u64 address = ml_slot_address(domain, slot, offset);
	u32 index = marklock_record_index(address);
	struct marklock_record *home = &slot->records[index];
	u64 key = home->key;
	int err;

	if (!(key & MARKLOCK_KIND_MASK)) {
		store_relaxed(&home->key,
			      marklock_key_make(address, (key & MARKLOCK_KEY_SPILLS) |
								 MARKLOCK_KIND_RESERVED));
		*record = home;
		return 0;
	}

	store_relaxed(&home->key, key | MARKLOCK_KEY_SPILLS);
	err = ml_spill_add(domain, thread, offset, MARKLOCK_KIND_RESERVED, record);
	if (err)
		store_relaxed(&home->key, key);
	else if (slot->spills[index] < UINT16_MAX)
		slot->spills[index]++;
	return err;
}

void ml_record_remove(const struct ml_domain *domain, struct marklock_slot *slot, u64 offset,
		      struct marklock_record *record)
{
	struct marklock_record *home = ml_record_home(domain, slot, offset);
	u16 *spills = &slot->spills[home - slot->records];

	record->nested = 0;
	/* These releases may end a biased hold. They pair with the acquire in ml_record_find(). */
	if (record == home) {
		store_release(&home->key, home->key & MARKLOCK_KEY_SPILLS);
		return;
	}
	ml_spill_remove(record, record->thread);
	/* A count that has saturated keeps its place on the slow path. */
	if (*spills < UINT16_MAX && !--*spills)
		store_release(&home->key, home->key & ~(u64)MARKLOCK_KEY_SPILLS);
}

/* Call @fn on each record of @member, until it returns true. */
bool ml_records_walk(struct ml_member *member, ml_record_fn *fn)
{
	const struct ml_domain *domain = member->domain;
	struct marklock_slot *slot = member->slot;
	u64 seen = 0;

	for (u32 i = 0; i < MARKLOCK_RECORDS; i++) {
		u64 key = load_relaxed(&slot->records[i].key);
		u64 offset = ml_offset_at(domain, slot->base, slot->origin,
					  marklock_key_place(key));

		seen |= key;
		if ((key & MARKLOCK_KIND_MASK) && fn(member, offset, &slot->records[i]))
			return true;
	}

	if (!(seen & MARKLOCK_KEY_SPILLS))
		return false;
	ml_for_each_spilled(record, domain) {
		u64 key = load_relaxed(&record->key);

		if (key && load_relaxed(&record->thread) == member->id &&
		    fn(member, marklock_key_place(key), record))
			return true;
	}
	return false;
}

/*
 * False only if the word at @offset does not name @thread. The program may have freed or unmapped
 * any memory but the region's own, so the kernel reads that, at the price of a system call.
 */
bool ml_word_may_name(const struct ml_domain *domain, u64 offset, u32 thread)
{
	const u64 *address = ml_address(domain, offset);
	u64 word;
	int err = 0;

	if (!ml_offset_valid(domain, offset))
		return false;
	if (ml_word_is_mapped(domain, offset))
		word = load_relaxed(address);
	else
		err = ml_peek(address, &word);

	/* Private memory that is unmapped is gone. Shared memory may live on in other processes. */
	if (err)
		return err != ENOMEM || domain->region;
	return marklock_word_thread(word) == thread;
}
