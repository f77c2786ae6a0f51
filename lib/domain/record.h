/* SPDX-License-Identifier: MIT */
/* Lock records, in a slot or spilled. Only a collector moves that of a live thread. */
#ifndef ML_RECORD_H
#define ML_RECORD_H

#include "domain/slot.h"

static inline u32 ml_record_kind(const struct marklock_record *record)
{
	/* Pairs with the release that ends a biased hold. */
	return (u32)load_acquire(&record->key) & MARKLOCK_KIND_MASK;
}

static inline bool ml_record_holds(const struct marklock_record *record)
{
	return record && marklock_kind_holds(ml_record_kind(record));
}

/* Whether a word may name the thread that has a record of @kind. */
static inline bool ml_kind_owns_word(u32 kind)
{
	return marklock_kind_holds(kind) || kind == MARKLOCK_KIND_TURNING;
}

static inline void ml_record_set_kind(struct marklock_record *record, u32 kind)
{
	/* May end a biased hold. Pairs with the acquire in ml_record_find(). */
	store_release(&record->key, (record->key & ~(u64)MARKLOCK_KIND_MASK) | kind);
}

static inline bool ml_record_spilled(const struct marklock_slot *slot,
				     const struct marklock_record *record)
{
	return (uintptr_t)record - (uintptr_t)slot->records >= sizeof(slot->records);
}

/* Make @record, of the thread in @slot, that of an ATOMIC hold with no quiet ones before it. */
static inline void ml_record_set_atomic(const struct marklock_slot *slot,
					struct marklock_record *record)
{
	ml_record_set_kind(record, MARKLOCK_KIND_ATOMIC);
	if (!ml_record_spilled(slot, record))
		record->in_slot.displaced = 0;
}

/* Whether @key is that of a record in use for the lock at @place. */
static inline bool ml_key_is(u64 key, u64 place)
{
	return (key & ~(u64)(MARKLOCK_KEY_FLAGS ^ MARKLOCK_KEY_IDLE)) ==
	       marklock_key_make(place, 0);
}

/* The address at which the thread in @slot sees the lock at @offset. */
static inline u64 ml_slot_address(const struct ml_domain *domain, const struct marklock_slot *slot,
				  u64 offset)
{
	const u64 *start = offset < domain->data_offset ? &slot->base : &slot->origin;

	return offset + load_relaxed(start);
}

/* Where in @slot the record for @offset belongs, and where its exit request is even if it spilled. */
static inline struct marklock_record *ml_record_home(const struct ml_domain *domain,
						     struct marklock_slot *slot, u64 offset)
{
	return &slot->records[marklock_record_index(ml_slot_address(domain, slot, offset))];
}

static inline void ml_request_exit(const struct ml_domain *domain, u32 thread, u64 offset)
{
	store_relaxed(
		&ml_record_home(domain, ml_slot(domain, thread), offset)->in_slot.exit_request,
		MARKLOCK_REQUEST_WAKE);
}

/* A quick proof that ml_record_find() would find nothing. False proves nothing. */
static inline bool ml_record_absent(const struct ml_domain *domain, u32 thread,
				    const marklock_t *lock)
{
	struct marklock_slot *slot = ml_slot(domain, thread);
	u64 address = likely(!domain->region) ?
			      (uintptr_t)lock :
			      ml_slot_address(domain, slot, ml_offset(domain, lock));

	/* The acquires are those of ml_record_find(), in the same order. */
	return marklock_key_free(
		       load_acquire(&slot->records[marklock_record_index(address)].key)) &&
	       !(load_acquire(&slot->retired) & ml_generation_bit(thread));
}

/* Whether the word at @offset lies in a mapping of the library's, which outlives its locks. */
static inline bool ml_word_is_mapped(const struct ml_domain *domain, u64 offset)
{
	return domain->region && (offset < domain->data_offset || !ml_data_is_external(domain));
}

/* The levels of the spill table that are in use. */
static inline u32 ml_spill_levels(const struct ml_domain *domain)
{
	/* Pairs with the increase in ml_spill_add(), after which the level has memory. */
	return (u32)min_u64(load_acquire(&domain->header->nr_levels), domain->format.spill_levels);
}

#define ml_for_each_spilled(record, domain)                                       \
	for (u32 level_ = 0; level_ < ml_spill_levels(domain); level_++)          \
		for (struct marklock_record * (record) = (domain)->spill[level_]; \
		     (record) < (domain)->spill[level_] + ml_spill_size(level_); (record)++)

typedef bool ml_record_fn(struct ml_member *member, u64 offset, struct marklock_record *record);

/* record.c */
struct marklock_record *ml_record_find(const struct ml_domain *domain, u32 thread, u64 offset);
int ml_record_add(const struct ml_domain *domain, u32 thread, u64 offset,
		  struct marklock_record **record);
void ml_record_remove(const struct ml_domain *domain, struct marklock_slot *slot, u64 offset,
		      struct marklock_record *record);
bool ml_records_walk(struct ml_member *member, ml_record_fn *fn);
bool ml_word_may_name(const struct ml_domain *domain, u64 offset, u32 thread);

/* spill.c */
struct marklock_record *ml_spill_find(const struct ml_domain *domain, u32 thread, u64 offset);
int ml_spill_add(const struct ml_domain *domain, u32 thread, u64 offset, u32 kind,
		 struct marklock_record **result);
void ml_spill_remove(struct marklock_record *record, u32 thread);

#endif /* ML_RECORD_H */
