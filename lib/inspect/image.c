// SPDX-License-Identifier: MIT
/*
 * An image is a copy of somebody else's private tables, made into a domain that the survey can walk.
 * The copy holds still, and every count in it is checked before it is used. Words are not copied,
 * but read when the survey asks for them.
 */
#include "base/memory.h"
#include "domain/beacon.h"
#include "domain/class.h"
#include "domain/slot.h"
#include "inspect/inspect.h"
#include "inspect/preloaded.h"

#define MAX_PARTS (2 + ML_MAX_LEVELS + ML_MAX_SPILL_LEVELS)

struct image {
	struct ml_looker looker;
	u64 beacon[ML_BEACON_VALUES];
	struct ml_domain domain; /* has no header if the process has yet to use a lock */
	struct marklock_header header;
	struct ml_table their_classes;
	struct {
		void *pages;
		size_t size;
	} parts[MAX_PARTS];
	u32 nr_parts;
};

static int fetch(const struct image *image, u64 address, void *to, size_t size)
{
	const struct ml_remote *remote = image->looker.remote;

	/* The origin of a segment can lie below 0. */
	if (remote->pointer_size == sizeof(u32))
		address = (u32)address;
	return remote->read(remote->memory, address, to, size);
}

/* Widen the @count pointers at @address. Like the mark word, this takes the low bytes to come first. */
static int fetch_pointers(const struct image *image, u64 address, u64 *pointers, u32 count)
{
	size_t size = image->looker.remote->pointer_size;
	int err = 0;

	for (u32 i = 0; !err && i < count; i++) {
		pointers[i] = 0;
		err = fetch(image, address + i * size, &pointers[i], size);
	}
	return err;
}

static int read_beacon(struct image *image)
{
	u64 address = image->looker.remote->beacon;
	int err = fetch_pointers(image, address, image->beacon, ML_BEACON_LAYOUT + 1);

	if (err)
		return err;
	if (image->beacon[ML_BEACON_SELF] != address)
		return ENOENT;
	if (image->beacon[ML_BEACON_LAYOUT] != ML_LAYOUT)
		return EPROTO;
	err = fetch_pointers(image, address, image->beacon, ML_BEACON_VALUES);
	return !err && image->beacon[ML_BEACON_BYPASSED] ? ENOTSUP : err;
}

static bool counts_are_sound(const struct marklock_format *format,
			     const struct marklock_header *header)
{
	return format->max_threads <= ML_MAX_THREADS && header->nr_slots <= format->max_threads &&
	       format->max_classes <= ML_MAX_CLASSES && header->nr_classes <= format->max_classes &&
	       format->max_names <= ML_MAX_NAMES && header->name_levels <= ML_MAX_LEVELS &&
	       format->spill_levels <= ML_MAX_SPILL_LEVELS &&
	       header->nr_levels <= format->spill_levels;
}

/* This comes before the tables, so that whatever it counts has memory when they are read. */
static int read_header(struct image *image)
{
	struct ml_domain *domain = &image->domain;
	const u64 *beacon = image->beacon;
	u64 header = 0;
	int err = read_beacon(image) ?: fetch_pointers(image, beacon[ML_BEACON_HEADER], &header, 1);

	if (err || !header)
		return err;
	err = fetch(image, header, &image->header, sizeof(image->header));
	if (!err)
		err = fetch(image, beacon[ML_BEACON_FORMAT], &domain->format,
			    sizeof(domain->format));
	if (!err)
		err = fetch(image, beacon[ML_BEACON_OWNER_FIELD_OFFSET],
			    &domain->owner_field_offset, sizeof(domain->owner_field_offset));
	if (err)
		return err;
	if (!counts_are_sound(&domain->format, &image->header))
		return EUCLEAN;
	domain->header = &image->header;
	domain->read_only = true;
	return 0;
}

static void *add_part(struct image *image, size_t size)
{
	void *pages = ml_pages_alloc(size);

	if (pages) {
		image->parts[image->nr_parts].pages = pages;
		image->parts[image->nr_parts++].size = size;
	}
	return pages;
}

/* Make @copy one array with the first @count entries of the table that the beacon's @value names. */
static int copy_table(struct image *image, enum ml_beacon_value value, size_t size, u32 count,
		      struct ml_table *copy, struct ml_table *theirs)
{
	char *entries = add_part(image, size * (count ?: 1));
	u64 origins[ML_TABLE_BITS];
	int err = entries ? fetch_pointers(image, image->beacon[value], origins, ML_TABLE_BITS) :
			    ENOMEM;

	ml_table_place(copy, entries);
	for (u32 first = 0, end; !err && first < count; first = end) {
		u32 segment = ml_table_segment(first);

		end = (u32)min_u64(2U << segment, count);
		theirs->origins[segment] = (uintptr_t)origins[segment];
		err = fetch(image, origins[segment] + first * size, entries + first * size,
			    (end - first) * size);
	}
	return err;
}

/* Copy @level, of @size bytes, of the hash table that the beacon's @value names. */
static int copy_level(struct image *image, enum ml_beacon_value value, u32 level, size_t size,
		      void **copy)
{
	u64 address = 0,
	    place = image->beacon[value] + (u64)level * image->looker.remote->pointer_size;

	*copy = add_part(image, size);
	if (!*copy)
		return ENOMEM;
	return fetch_pointers(image, place, &address, 1) ?: fetch(image, address, *copy, size);
}

static int copy_hash_tables(struct image *image)
{
	struct ml_domain *domain = &image->domain;
	void *copy;
	int err = 0;

	for (u32 i = 0; !err && i < ml_name_levels(domain); i++) {
		u32 count = ml_level_size(domain, domain->format.max_names, i);

		err = copy_level(image, ML_BEACON_NAMES, i, count * sizeof(**domain->names), &copy);
		domain->names[i] = copy;
	}
	for (u32 i = 0; !err && i < image->header.nr_levels; i++) {
		err = copy_level(image, ML_BEACON_SPILL, i,
				 ml_spill_size(i) * sizeof(**domain->spill), &copy);
		domain->spill[i] = copy;
	}
	return err;
}

static int copy_slots(struct image *image)
{
	struct ml_domain *domain = &image->domain;
	int err = copy_table(image, ML_BEACON_SLOTS, sizeof(struct marklock_slot),
			     image->header.nr_slots + 1, &domain->slots, &(struct ml_table){ 0 });

	for (u32 i = 0; !err && i <= image->header.nr_slots; i++) {
		struct marklock_slot *slot = ml_slot(domain, i);

		if (slot->number != i && (slot->life & MARKLOCK_LIFE_MASK) != MARKLOCK_LIFE_FREE)
			err = EUCLEAN;
		/* Or the survey would look for the thread in this process. */
		slot->flags |= MARKLOCK_SLOT_ROBUST;
		/* The preload's threads do not introduce themselves, but each owns its robust word. */
		if (!slot->who.tid)
			slot->who.tid = (pid_t)(slot->robust.word & FUTEX_TID_MASK);
	}
	return err;
}

static int copy_tables(struct image *image)
{
	int err = copy_table(image, ML_BEACON_CLASSES, sizeof(struct marklock_class_entry),
			     image->header.nr_classes, &image->domain.classes,
			     &image->their_classes);

	return err ?: copy_hash_tables(image) ?: copy_slots(image);
}

static bool read_word(void *image, u64 offset, u64 *word)
{
	return ml_look(&((struct image *)image)->looker, offset, word, sizeof(*word));
}

static int visit_claim(const struct marklock_claim *found, void *arg)
{
	struct image *image = arg;
	struct marklock_claim claim = *found;
	u32 class = ml_table_index(&image->their_classes, sizeof(struct marklock_class_entry),
				   (u64)claim.offset);

	if (image->looker.looks > ML_IMAGE_MAX_LOOKS)
		return E2BIG;
	/* The survey knows the lock of a class by its address, which is another in the copy. */
	if (class < image->header.nr_classes)
		ml_copy_text(claim.class_name, ml_class_entry(&image->domain, class)->name,
			     sizeof(claim.class_name));
	if (image->domain.owner_field_offset)
		return ml_preloaded_visit(&image->looker, &image->domain, &claim);
	return image->looker.visit(&claim, image->looker.arg);
}

int ml_image_check(const struct ml_remote *remote)
{
	return read_header(&(struct image){ .looker.remote = remote });
}

int ml_image_stats(const struct ml_remote *remote, struct marklock_stats *stats)
{
	struct image image = { .looker.remote = remote };
	int err = read_header(&image);

	ml_stats_read(&image.domain, stats);
	return err;
}

int ml_image_survey(const struct ml_remote *remote, bool *mutexes, marklock_visit_t visit,
		    void *arg)
{
	struct image image = { .looker = { .remote = remote, .visit = visit, .arg = arg } };
	struct ml_survey survey = {
		.domain = &image.domain,
		.read_word = read_word,
		.visit = visit_claim,
		.arg = &image,
	};
	int err = read_header(&image);

	if (!err && image.domain.header)
		err = copy_tables(&image);
	*mutexes = image.domain.owner_field_offset;
	survey.now = remote->is_core ? 0 : ml_now();
	err = err ?: ml_survey(&survey);
	if (!err && image.domain.header && *mutexes)
		err = ml_preloaded_survey(&image.looker, &image.domain, survey.now);

	for (u32 i = 0; i < image.nr_parts; i++)
		ml_pages_free(image.parts[i].pages, image.parts[i].size);
	return err ?: image.looker.missed;
}
