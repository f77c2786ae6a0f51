// SPDX-License-Identifier: MIT
/* Classes by name. The table only grows, so it needs no lock and survives any death. */
#include <string.h>

#include "domain/class.h"

/* Of the index: how far a search goes in a level before it tries the next. */
#define WINDOW 16U

/* The word of a fresh lock of @class. */
u64 ml_class_first_word(const struct ml_domain *domain, u32 class)
{
	u64 prototype = ml_prototype(domain, class);

	if (!ml_may_bias(domain))
		return MARKLOCK_TAG_UNLOCKED;
	if (marklock_word_tag(prototype) == MARKLOCK_PROTO_REBIASING)
		return (u32)ml_prototype_of(class, (u32)(prototype >> 32));
	return ml_prototype_open(prototype) ? (u32)prototype : MARKLOCK_TAG_UNLOCKED;
}

static int commit_class(const struct ml_domain *domain, u32 class)
{
	return ml_commit_entry(domain, &domain->prototypes, sizeof(u64), class) ?:
		       ml_commit_entry(domain, &domain->classes,
				       sizeof(struct marklock_class_entry), class);
}

/* Make the built-in classes. */
int ml_classes_populate(struct ml_domain *domain)
{
	const u32 per_page = 4096 / sizeof(struct marklock_class_entry);

	for (u32 class = 0; class < ML_NR_BUILTIN_CLASSES; class ++) {
		int err = class % per_page ? 0 : commit_class(domain, class);

		if (err)
			return err;
		*ml_prototype_at(domain, class) = ml_prototype_of(class, 0);
	}
	return 0;
}

static int too_many(const struct ml_domain *domain)
{
	return ml_fail(EAGAIN, "there are more classes than the limit of %u",
		       domain->format.max_classes - ML_NR_BUILTIN_CLASSES);
}

static int class_add(const struct ml_domain *domain, const char *name, u32 *class)
{
	do {
		int err;

		*class = ml_nr_classes(domain);
		err = *class < domain->format.max_classes ? commit_class(domain, *class) :
							    too_many(domain);
		if (err)
			return err;
	} while (!cas32(&domain->header->nr_classes, *class, *class + 1));

	memcpy(ml_class_entry(domain, *class)->name, name, strlen(name) + 1);
	ml_class_entry(domain, *class)->lock = ml_class_first_word(domain, ML_CLASS_OF_CLASSES);
	store_relaxed(ml_prototype_at(domain, *class), ml_prototype_of(*class, 0));
	return 0;
}

/* Returns ENOENT if the name's window in @level is full of other classes. */
static int find_in_level(const struct ml_domain *domain, u32 level, const char *name, u32 *class,
			 u32 *added)
{
	u32 size = ml_level_size(domain, 2 * domain->format.max_classes, level);
	u32 window = level + 1 == ml_nr_levels(domain) ? size : WINDOW;
	u32 hash = ml_hash_bytes(name, strlen(name));
	int err = 0;

	if (!domain->region || ml_nr_classes(domain) == ML_NR_BUILTIN_CLASSES)
		err = ml_commit_level(domain, &domain->class_index[level], size * sizeof(u32));

	for (u32 i = 0; !err && i < window; i++) {
		u32 *entry = &domain->class_index[level][(hash % size + i) % size];

		if (!load_relaxed(entry)) {
			err = *added ? 0 : class_add(domain, name, added);
			if (err)
				break;
			cas32(entry, 0, *added);
		}
		/* Pairs with the compare-and-swap above. */
		*class = load_acquire(entry);
		if (*class < ml_nr_classes(domain) && !strncmp(ml_class_entry(domain, *class)->name,
							       name, MARKLOCK_CLASS_NAME_MAX + 1))
			return 0;
	}
	return err ?: ENOENT;
}

/* Find or make the class @name. Of two threads that add one name at once, one wastes an entry. */
int ml_class_find(const struct ml_domain *domain, const char *name, u32 *class)
{
	u32 added = 0;

	for (u32 level = 0; level < ml_nr_levels(domain); level++) {
		int err = find_in_level(domain, level, name, class, &added);

		if (err != ENOENT)
			return err;
	}
	return too_many(domain);
}

/* The class whose entry, and so whose own lock, is at @address; or UINT32_MAX. */
u32 ml_class_at(const struct ml_domain *domain, const void *address)
{
	u32 class = ml_table_index(&domain->classes, sizeof(struct marklock_class_entry),
				   (uintptr_t)address);

	return class < ml_nr_classes(domain) ? class : UINT32_MAX;
}

static u32 *hint_at(const struct ml_domain *domain, u64 offset, u32 *tag)
{
	u32 hash = ml_hash(offset, 32);

	*tag = hash << MARKLOCK_HINT_BITS & ~(ML_MAX_CLASSES - 1);
	return &domain->header->class_hints[hash >> (32 - MARKLOCK_HINT_BITS)];
}

/* A word loses its class with its bias, so a small cache keeps it for display. A lease has none. */
void ml_class_remember(const struct ml_domain *domain, u64 offset, u32 class)
{
	u32 tag, *hint = hint_at(domain, offset, &tag);

	if (class == MARKLOCK_CLASS_OF_LEASES)
		return;
	if (class >= ML_NR_BUILTIN_CLASSES || (load_relaxed(hint) ^ tag) < ML_MAX_CLASSES)
		store_relaxed(hint, tag | class);
}

/* The name of the class of a lock that has no bias, or NULL. It may lack its null. */
const char *ml_class_recall(const struct ml_domain *domain, u64 offset)
{
	u32 class = ml_class_at(domain, ml_address(domain, offset));
	u32 tag, *hint = hint_at(domain, offset, &tag);
	const char *name;

	/* Unless it is the lock of a class. */
	if (class == UINT32_MAX)
		class = load_relaxed(hint) ^ tag;
	if (class < ML_NR_BUILTIN_CLASSES || class >= ml_nr_classes(domain))
		return NULL;

	/* The look also maps the page, which a reader of /proc does not. */
	name = ml_class_entry(domain, class)->name;
	return load_relaxed(name) ? name : NULL;
}
