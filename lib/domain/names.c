// SPDX-License-Identifier: MIT
/* The table of names: a lock's name lies in a window of one of its levels. */
#include "domain/names.h"

#define WINDOW	    8U
#define LAST_WINDOW 64U

/* The entry in a window of @offset whose lock field is @wanted, or NULL. */
static struct marklock_name_entry *search(const struct ml_domain *domain, u64 offset, u64 wanted)
{
	u32 first = ml_hash(offset, 31);

	for (u32 level = ml_name_levels(domain); level--;) {
		u32 size = ml_level_size(domain, domain->format.max_names, level);
		u32 window = level + 1 == ml_nr_levels(domain) ? LAST_WINDOW : WINDOW;

		for (u32 i = 0; i < window; i++) {
			struct marklock_name_entry *entry =
				&domain->names[level][(first + i) % size];

			if (load_relaxed(&entry->lock) == wanted)
				return entry;
		}
	}
	return NULL;
}

static int add(const struct ml_domain *domain, u64 offset, struct marklock_name_entry **entry)
{
	for (;;) {
		u32 level = ml_name_levels(domain);
		int err;

		*entry = search(domain, offset, 0);
		if (*entry && cas64(&(*entry)->lock, 0, offset + 1))
			return 0;
		if (*entry)
			continue;

		if (level == ml_nr_levels(domain))
			return ml_fail(EAGAIN, "the table of up to %u named locks is full",
				       domain->format.max_names);
		err = ml_commit_level(
			domain, &domain->names[level],
			sizeof(**entry) * ml_level_size(domain, domain->format.max_names, level));
		if (err)
			return err;
		cas32(&domain->header->name_levels, level, level + 1);
	}
}

/* Name the lock at @offset. @name has at most MARKLOCK_LOCK_NAME_MAX bytes, and "" removes it. */
int ml_name_set(const struct ml_domain *domain, u64 offset, const char *name)
{
	struct marklock_name_entry *entry = search(domain, offset, offset + 1);
	int err;

	if (!*name) {
		if (entry)
			store_relaxed(&entry->lock, 0);
		return 0;
	}

	err = entry ? 0 : add(domain, offset, &entry);
	if (!err)
		memcpy(entry->name, name, strlen(name) + 1);
	return err;
}

/* NULL if the lock has no name. The text may lack its null. */
const char *ml_name_find(const struct ml_domain *domain, u64 offset)
{
	const struct marklock_name_entry *entry = search(domain, offset, offset + 1);

	return entry ? entry->name : NULL;
}

/* @name has room for MARKLOCK_LOCK_NAME_MAX bytes and a null. */
void ml_name_get(const struct ml_domain *domain, u64 offset, char *name)
{
	const char *found = ml_name_find(domain, offset);

	*name = '\0';
	if (found)
		ml_copy_text(name, found, MARKLOCK_LOCK_NAME_MAX + 1);
}

void ml_name_move(const struct ml_domain *domain, u64 from, u64 to)
{
	char name[MARKLOCK_LOCK_NAME_MAX + 1];

	ml_name_get(domain, from, name);
	ml_name_set(domain, from, "");
	ml_name_set(domain, to, name);
}
