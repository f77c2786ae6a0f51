// SPDX-License-Identifier: MIT
/* The locks that a region knows of though no thread has a part in them: named or unrecoverable ones. */
#include "base/word.h"
#include "domain/names.h"
#include "inspect/inspect.h"

struct list {
	const struct ml_domain *domain;
	int (*visit)(const struct marklock_listing *listing, void *arg);
	void *arg;
};

/* Visit the lock at @offset if it is @named, or else if it is unrecoverable. */
static int consider(const struct list *list, u64 offset, bool named)
{
	const struct ml_domain *domain = list->domain;
	struct marklock_listing listing = { .offset = (int64_t)(offset - domain->data_offset) };

	if (!ml_offset_valid(domain, offset) || (!named && ml_name_find(domain, offset)))
		return 0;
	if (ml_word_is_readable(domain, offset)) {
		listing.lock = ml_address(domain, offset);
		listing.word = load_relaxed(&listing.lock->word);
		listing.unrecoverable = ml_word_left(listing.word, MARKLOCK_MODE_UNRECOVERABLE);
	} else {
		listing.unrecoverable = ml_name_find(domain, offset + ML_UNRECOVERABLE_NOTE);
	}
	if (!named && !listing.unrecoverable)
		return 0;

	ml_name_get(domain, offset, listing.name);
	ml_class_name_get(domain, offset, listing.word, listing.class_name);
	return list->visit(&listing, list->arg);
}

int marklock_list(marklock_region_t *region,
		  int (*visit)(const struct marklock_listing *listing, void *arg), void *arg)
{
	const struct list list = { ml_region_domain(region), visit, arg };
	const struct marklock_header *header = list.domain->header;
	u32 nr_names;
	int err = 0;

	if (!region || !visit)
		return ml_fail(EINVAL, "a list needs a region, and a function to call");

	/* Pairs with the increase in add(), after which the table has memory. */
	nr_names = load_acquire(&header->name_levels) ? list.domain->format.max_names : 0;
	for (u32 i = 0; !err && i < nr_names; i++) {
		u64 key = load_relaxed(&list.domain->names[0][i].lock);
		bool note = (key - 1) % sizeof(marklock_t) == ML_UNRECOVERABLE_NOTE;

		if (key)
			err = consider(&list, key - 1 - (note ? ML_UNRECOVERABLE_NOTE : 0), !note);
	}

	/* A full table of names has no room for a note, but the latest deaths lead to such locks. */
	for (u32 i = 0; !err && i < ARRAY_SIZE(header->deaths); i++) {
		u64 offset = load_relaxed(&header->deaths[i].lock);

		if (offset && !ml_name_find(list.domain, offset + ML_UNRECOVERABLE_NOTE))
			err = consider(&list, offset, false);
	}
	return err;
}
