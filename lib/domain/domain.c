// SPDX-License-Identifier: MIT
/* Where the parts of a domain lie, and how they get memory. */
#include <assert.h>

#include "base/memory.h"
#include "domain/class.h"

/* These sizes are the region format, on every ABI. */
static_assert(sizeof(marklock_t) == 8, "mark word");
static_assert(_Alignof(marklock_t) == 8, "mark word");
static_assert(sizeof(struct marklock_record) == 16, "record");
static_assert(sizeof(struct marklock_format) == 48, "format");
static_assert(sizeof(struct marklock_header) == 25600, "header");
static_assert(sizeof(struct marklock_class_entry) == 256, "class");
static_assert(sizeof(struct marklock_name_entry) == 64, "name");
static_assert(sizeof(struct marklock_slot) == 3840, "slot");
static_assert(offsetof(struct marklock_header, deaths) == 192, "header");
static_assert(offsetof(struct marklock_slot, records) == 768, "slot");
static_assert(offsetof(struct marklock_slot, biases) ==
		      offsetof(struct marklock_slot, records[MARKLOCK_RECORDS]),
	      "the inline paths find the biases behind the records");

enum part {
	HEADER,
	PROTOTYPES,
	CLASSES,
	CLASS_INDEX,
	NAMES,
	QUEUED,
	SLOTS,
	SPILL,
	NR_PARTS
};

/* Until it starts, the preload may lower these limits and choose the back end. */
struct ml_domain ml_private = {
	.format = {
		.max_threads = ML_MAX_THREADS,
		.max_classes = ML_MAX_CLASSES,
		.max_names = ML_MAX_NAMES,
		.spill_levels = ML_MAX_SPILL_LEVELS,
	},
	.recovers_from_death = true,
	.may_allocate = true,
};

/* The records in the levels of the spill table before @level. */
static u64 spill_start(u32 level)
{
	return (ml_spill_size(level) - ml_spill_size(0)) / 3;
}

static u64 part_offset(const struct marklock_format *format, enum part part)
{
	const u64 sizes[NR_PARTS] = {
		[HEADER] = sizeof(struct marklock_header),
		[PROTOTYPES] = sizeof(u64) * ML_MAX_CLASSES,
		[CLASSES] = sizeof(struct marklock_class_entry) * format->max_classes,
		[CLASS_INDEX] = sizeof(u32) * 2 * format->max_classes,
		[NAMES] = sizeof(struct marklock_name_entry) * format->max_names,
		[QUEUED] = sizeof(u64) * MARKLOCK_BUCKETS * (format->max_threads / 64 + 1),
		[SLOTS] = sizeof(struct marklock_slot) * (format->max_threads + 1),
		[SPILL] = sizeof(struct marklock_record) * spill_start(format->spill_levels),
	};
	u64 offset = 0;

	for (enum part i = HEADER; i < part; i++)
		offset += (sizes[i] + MARKLOCK_PART_ALIGN - 1) & ~(u64)(MARKLOCK_PART_ALIGN - 1);
	return offset;
}

u64 ml_domain_size(const struct marklock_format *format)
{
	return ml_whole_pages(format, part_offset(format, NR_PARTS));
}

static void *part_at(const struct ml_domain *domain, enum part part)
{
	return (char *)domain->header + part_offset(&domain->format, part);
}

/* Find the parts of a region's domain, which is mapped at @base. */
void ml_domain_place(struct ml_domain *domain, void *base)
{
	domain->header = base;
	ml_table_place(&domain->prototypes, part_at(domain, PROTOTYPES));
	ml_table_place(&domain->classes, part_at(domain, CLASSES));
	ml_table_place(&domain->queued, part_at(domain, QUEUED));
	ml_table_place(&domain->slots, part_at(domain, SLOTS));
	domain->class_index[0] = part_at(domain, CLASS_INDEX);
	domain->names[0] = part_at(domain, NAMES);
	for (u32 level = 0; level < domain->format.spill_levels; level++)
		domain->spill[level] = (struct marklock_record *)part_at(domain, SPILL) +
				       spill_start(level);
}

/* Give memory to the entry at @index in one of @domain's tables, whose entries have @size bytes. */
int ml_commit_entry(const struct ml_domain *domain, const struct ml_table *table, size_t size,
		    u32 index)
{
	if (domain->region)
		return domain->ops->commit(domain, (char *)table->origins[0] + index * size, size);
	return ml_table_grow((struct ml_table *)table, size,
			     ml_table_segment(ML_FIRST_SEGMENT / (u32)size), index);
}

/* Give @size bytes to a level of a hash table. @level is the address of @domain's pointer to it. */
int ml_commit_level(const struct ml_domain *domain, const void *level, size_t size)
{
	void **place = (void **)level;
	void *memory, *none = NULL;

	if (domain->region)
		return domain->ops->commit(domain, *place, size);
	if (load_acquire(place))
		return 0;

	memory = ml_pages_alloc(size);
	if (!memory)
		return ml_no_memory();
	/* Pairs with the acquire above. */
	if (!__atomic_compare_exchange_n(place, &none, memory, false, __ATOMIC_ACQ_REL,
					 __ATOMIC_ACQUIRE))
		ml_pages_free(memory, size);
	return 0;
}

int ml_commit_slot(const struct ml_domain *domain, u32 number)
{
	int err = 0;

	if (number % 64 == 0)
		err = ml_commit_entry(domain, &domain->queued, sizeof(struct ml_queued_bits),
				      number / 64);
	if (!err)
		err = ml_commit_entry(domain, &domain->slots, sizeof(struct marklock_slot), number);
	if (!err && !domain->region)
		ml_table_at(&domain->slots, struct marklock_slot, number)->number = number;
	return err;
}

/* Make a new domain ready for its first thread. After a failure this can be tried again. */
int ml_domain_populate(struct ml_domain *domain)
{
	int err = ml_commit_slot(domain, 0) ?: ml_classes_populate(domain);

	/* The header comes last, since whoever finds one goes on to the tables. */
	if (!err)
		err = ml_commit_level(domain, &domain->header, sizeof(*domain->header));
	if (!err)
		store_relaxed(&domain->header->nr_classes, ML_NR_BUILTIN_CLASSES);
	return err;
}

u32 ml_stamp_new(void)
{
	return ml_hash(ml_random(), MARKLOCK_STAMP_BITS);
}
