/* SPDX-License-Identifier: MIT */
/*
 * This process's handle on a domain. Other processes can write to a region's domain, so every
 * index that comes out of it is bounded by the private copy of the format before it is used.
 */
#ifndef ML_DOMAIN_H
#define ML_DOMAIN_H

#include "domain/table.h"

#define ML_MAX_THREADS	    MARKLOCK_FIELD_MAX(MARKLOCK_SLOT_BITS)
#define ML_MAX_CLASSES	    (1U << MARKLOCK_CLASS_BITS)
#define ML_MAX_NAMES	    16384U
#define ML_MAX_SPILL_LEVELS 8U

/* Private memory's hash tables have this many levels, each four times the last. A region's have one. */
#define ML_MAX_LEVELS 5U

/* A private table begins with about this much memory. */
#define ML_FIRST_SEGMENT 8192U

#define ML_SLOT_SET_BITS (MARKLOCK_BUCKET_BITS - 1)

/* By the hash of a lock or a wait set: a bit for each of 64 slots that is blocked on it, or reads it. */
struct ml_queued_bits {
	u64 blocked[1U << ML_SLOT_SET_BITS];
	u64 readers[1U << ML_SLOT_SET_BITS];
};

struct ml_domain;

/* What only a region's file can do for its domain. */
struct ml_region_ops {
	/* Give the file room for @size bytes of the tables. */
	int (*commit)(const struct ml_domain *domain, const void *start, size_t size);
	/* Before a thread claims a slot: describe its process, and add to its slot's @flags. */
	int (*describe)(struct ml_domain *domain, struct marklock_process *process, u32 *flags);
	/* After it has claimed one. It gives the slot up again if this fails. */
	int (*joined)(struct ml_domain *domain);
	/* Whether the thread that last occupied @slot is proven to be gone for good. */
	bool (*thread_gone)(const struct ml_domain *domain, const struct marklock_slot *slot);
	/* Likewise for the processes that keep @pin. */
	bool (*pin_gone)(const struct ml_domain *domain, u64 pin);
	/* Before a thread that was killed is declared dead: keep it from being restored. */
	void (*forbid_restore)(const struct ml_domain *domain);
	/* Under ml_threads_lock: free a closed region that has no member left. */
	void (*destroy)(struct ml_domain *domain);
};

struct ml_repairer {
	int (*repair)(marklock_t *lock, void *arg); /* or NULL */
	void *arg;
};

struct ml_domain {
	struct marklock_header *header;
	struct marklock_format format;
	u64 data_offset;  /* of a region, where the header and the tables end; 0 if private */
	uintptr_t origin; /* the data's address, less its offset */
	u64 capacity;	  /* the bytes from the data's address on that the process has mapped */
	u32 nr_mirrors;	  /* further mappings of the data: see ml_resolve() */
	struct marklock_region *region; /* which begins with the domain; NULL for the private one */
	const struct ml_backend *backend;
	bool has_barrier; /* without one there is no bias, and a sleeper looks twice: see arm() */
	/* If not, a hold outlives its thread, and nobody looks into a holder. */
	bool recovers_from_death;
	/*
	 * If not 0, a hold may have no record. So many bytes behind each word then lies a u32 that
	 * tells whether a biased lock is held, once its record is known to be gone.
	 */
	u32 owner_field_offset;
	/* No other process uses its locks, even in shared memory, so a forked child has them all. */
	bool owns_all_memory;
	/* If not, the caller may be the allocator, with one of its locks held. */
	bool may_allocate;
	bool read_only;

	/* Of a region. The last two are under ml_threads_lock. */
	const struct ml_region_ops *ops;
	u32 number;	/* the lowest that no other region of the process had */
	u32 references; /* one until it is closed, and one for each member */
	bool closed;

	struct ml_table slots;
	struct ml_table prototypes;
	struct ml_table classes;
	struct ml_table queued;
	/* Each level is NULL until it has memory. */
	u32 *class_index[ML_MAX_LEVELS];
	struct marklock_name_entry *names[ML_MAX_LEVELS];
	struct marklock_record *spill[ML_MAX_SPILL_LEVELS];

	u64 handle; /* of the member that last attached, for stand-ins */

	/* Under ml_threads_lock: the repairer, and room to prepare the next. */
	struct ml_repairer repairers[2];
	bool repairer; /* which is which */
};

extern struct ml_domain ml_private;

/* The domain that the public calls mean by @region. A mirror's handle leads to its region's. */
static inline struct ml_domain *ml_region_domain(struct marklock_region *region)
{
	return region ? (struct ml_domain *)((struct ml_domain *)region)->region : &ml_private;
}

static inline bool ml_data_is_external(const struct ml_domain *domain)
{
	return domain->format.flags & MARKLOCK_FORMAT_EXTERNAL;
}

/* What tells the domain's open words from those of others. */
static inline u32 ml_origin(const struct ml_domain *domain)
{
	return (u32)!domain->region << MARKLOCK_STAMP_BITS | domain->format.stamp;
}

/* The size of the huge pages that the file was made of, or 1. */
static inline u64 ml_format_page(const struct marklock_format *format)
{
	return 1ULL << ((format->flags & MARKLOCK_FORMAT_PAGE_MASK) >> MARKLOCK_FORMAT_PAGE_SHIFT);
}

static inline u64 ml_whole_pages(const struct marklock_format *format, u64 size)
{
	return (size + ml_format_page(format) - 1) & -ml_format_page(format);
}

/* A size as the header keeps it. */
static inline u64 ml_size_seal(u64 size)
{
	return (u64)ml_hash(size, 64 - MARKLOCK_SIZE_BITS) << MARKLOCK_SIZE_BITS | size;
}

/* The size that @sealed gives, if that is sound and above @least. Otherwise @least. */
static inline u64 ml_size_unseal(u64 sealed, u64 least)
{
	u64 size = sealed & ((1ULL << MARKLOCK_SIZE_BITS) - 1);

	return sealed == ml_size_seal(size) && size > least ? size : least;
}

/* The present size of a region's data. Whatever the header says, the process has that mapped. */
static inline u64 ml_data_size(const struct ml_domain *domain)
{
	u64 capacity = load_relaxed(&domain->capacity), first = domain->format.data_size;

	if (likely(capacity == first))
		return first;
	/* Pairs with the compare-and-swap in raise_size(), before which the data got its room. */
	return min_u64(ml_size_unseal(load_acquire(&domain->header->size), first), capacity);
}

/* A lock is known to other threads by its offset in the domain. In private that is its address. */
static inline u64 ml_offset_at(const struct ml_domain *domain, u64 base, u64 origin, u64 address)
{
	return address - (address - base < domain->data_offset ? base : origin);
}

static inline u64 ml_offset(const struct ml_domain *domain, const void *address)
{
	uintptr_t in_header = (uintptr_t)address - (uintptr_t)domain->header;

	return in_header < domain->data_offset ? in_header : (uintptr_t)address - domain->origin;
}

static inline void *ml_address(const struct ml_domain *domain, u64 offset)
{
	uintptr_t start = offset < domain->data_offset ? (uintptr_t)domain->header : domain->origin;

	return (void *)(start + (uintptr_t)offset);
}

/* Whether an offset that was read from shared memory can be a lock's. */
static inline bool ml_offset_valid(const struct ml_domain *domain, u64 offset)
{
	return !domain->region || (offset % sizeof(marklock_t) == 0 &&
				   offset < domain->data_offset + ml_data_size(domain));
}

static inline u32 ml_nr_slots(const struct ml_domain *domain)
{
	/* Pairs with the increase in grow(), after which the slot has memory. */
	return (u32)min_u64(load_acquire(&domain->header->nr_slots), domain->format.max_threads);
}

/* The slot of a thread or an identity. One that cannot exist gets slot 0, which is always free. */
static inline struct marklock_slot *ml_slot(const struct ml_domain *domain, u64 thread)
{
	u32 number = (u32)thread & ML_MAX_THREADS;

	if (unlikely(number > ml_nr_slots(domain)))
		number = 0;
	return ml_table_at(&domain->slots, struct marklock_slot, number);
}

/* Other processes can write to a region's slots, so there the number comes from the address. */
static inline u32 ml_slot_number(const struct ml_domain *domain, const struct marklock_slot *slot)
{
	return domain->region ? (u32)(slot - (struct marklock_slot *)domain->slots.origins[0]) :
				slot->number;
}

#define ml_for_each_slot(slot, domain)                                                  \
	for (u32 number_ = 1, last_ = ml_nr_slots(domain); number_ <= last_; number_++) \
		for (struct marklock_slot * (slot) = ml_slot(domain, number_); (slot);  \
		     (slot) = NULL)

/* The bits of slots 64 * @group and up, of which one at least must exist. */
static inline struct ml_queued_bits *ml_queued_bits(const struct ml_domain *domain, u32 group)
{
	return ml_table_at(&domain->queued, struct ml_queued_bits, group);
}

static inline u32 ml_nr_levels(const struct ml_domain *domain)
{
	return domain->region ? 1 : ML_MAX_LEVELS;
}

/* How many levels the table of names has so far. */
static inline u32 ml_name_levels(const struct ml_domain *domain)
{
	/* Pairs with the increase in names.c, after which the level has memory. */
	return (u32)min_u64(load_acquire(&domain->header->name_levels), ml_nr_levels(domain));
}

/* The entries in @level of a hash table whose last level has @size. */
static inline u32 ml_level_size(const struct ml_domain *domain, u32 size, u32 level)
{
	return size >> 2 * (ml_nr_levels(domain) - 1 - level) ?: 1;
}

static inline u32 ml_spill_size(u32 level)
{
	return 1U << (MARKLOCK_SPILL_BITS + 2 * level);
}

static inline bool ml_held_unrecorded(const struct ml_domain *domain, const marklock_t *lock)
{
	/* Pairs with the release in mutex_set_owner(). */
	return unlikely(domain->owner_field_offset) &&
	       load_acquire((const u32 *)((const char *)lock + domain->owner_field_offset));
}

/* The benchmark has a second build, ML_UNCOUNTED, to learn what counters and probes cost. */
static inline void ml_count(const struct ml_domain *domain unused_arg,
			    enum marklock_counter counter unused_arg)
{
#ifndef ML_UNCOUNTED
	__atomic_fetch_add(&domain->header->counters[counter], 1, __ATOMIC_RELAXED);
#endif
}

/* domain.c */
u64 ml_domain_size(const struct marklock_format *format);
void ml_domain_place(struct ml_domain *domain, void *base);
int ml_commit_entry(const struct ml_domain *domain, const struct ml_table *table, size_t size,
		    u32 index);
int ml_commit_level(const struct ml_domain *domain, const void *level, size_t size);
int ml_commit_slot(const struct ml_domain *domain, u32 number);
int ml_domain_populate(struct ml_domain *domain);
u32 ml_stamp_new(void);

#endif /* ML_DOMAIN_H */
