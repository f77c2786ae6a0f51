// SPDX-License-Identifier: MIT
/*
 * Growth. The file is as long as max_size needs, and every user has all of that mapped and in its
 * table of ranges. So to grow is to give the hole its blocks, and then to raise one word:
 *
 *	past max_size:	take the gate -> extend the file -> allocate -> map anew -> raise max_size
 *	always:		allocate -> raise size
 *
 * A death leaves each word as it was or as it was to be, and at worst a file with room to spare.
 * Growers do not exclude each other, so one that is stopped delays nobody.
 */
#include <sys/mman.h>

#include "region/filelock.h"

static void raise_size(u64 *word, u64 size)
{
	u64 old;

	/* Pairs with the acquire in ml_data_size(). */
	do
		old = load_relaxed(word);
	while (ml_size_unseal(old, 0) < size && !cas64(word, old, ml_size_seal(size)));
}

/* See to it that the first @size bytes of the data can be used. */
static int make_room(const struct marklock_region *region, u64 size)
{
	const struct ml_domain *domain = &region->domain;
	u64 old = ml_data_size(domain);

	if (size <= old)
		return 0;
	if (ml_data_is_external(domain))
		return ml_data_check_backed(region->data, size);
	return ml_file_allocate(domain, domain->data_offset + old, domain->data_offset + size);
}

static int grow_in_place(struct marklock_region *region, u64 size)
{
	struct marklock_header *header = region->domain.header;
	int err = make_room(region, size);

	if (err)
		return err;
	raise_size((u64 *)&header->size, size);
	/* The size must be on the disk before any data that counts on it. */
	msync(header, sizeof(*header), MS_SYNC);
	return 0;
}

/* Map the data anew with room for @capacity bytes, of which @size are to be used. */
static int move_data(struct marklock_region *region, u64 capacity, u64 size)
{
	struct ml_domain *domain = &region->domain;
	u64 old_capacity = domain->capacity;
	void *old = region->data, *data;
	int err = ml_domain_check_idle(domain);

	if (!err)
		err = ml_file_extend(region, capacity) ?: make_room(region, size);
	if (err)
		return err;
	data = ml_map_part(region, domain->data_offset, capacity, size);
	if (!data)
		return ml_file_failed("map", "the grown region");
	err = ml_ranges_replace(domain, data, capacity);
	if (err) {
		ml_unmap_part(region, data, capacity);
		return err;
	}

	store_relaxed(&region->data, data);
	/* After the address. Pairs with a fork by another thread, whose child must have all this mapped. */
	store_release(&domain->capacity, capacity);
	ml_unmap_part(region, old, old_capacity);
	return 0;
}

/* The program has extended its own mapping where it is. */
static int extend_data(struct marklock_region *region, u64 capacity, u64 size)
{
	struct ml_domain *domain = &region->domain;
	int err;

	if (load_relaxed(&domain->nr_mirrors))
		return ml_fail(
			EBUSY,
			"the region cannot grow past its max_size of %llu while it is open over a second mapping",
			domain->capacity);
	err = ml_data_check_mapped(region->data, capacity) ?: make_room(region, size);
	if (!err)
		err = ml_ranges_replace(domain, region->data, capacity);
	if (!err)
		store_relaxed(&domain->capacity, capacity);
	return err;
}

/* For a sole user that has the gate. */
static int raise_max_size(struct marklock_region *region, u64 capacity, u64 size)
{
	struct marklock_header *header = region->domain.header;
	int err = ml_data_is_external(&region->domain) ? extend_data(region, capacity, size) :
							 move_data(region, capacity, size);

	if (!err)
		raise_size((u64 *)&header->max_size, capacity);
	ml_filelock_set_active(region, true);
	return err;
}

static int grow_past_max_size(struct marklock_region *region, u64 size)
{
	int err = 0;

	pthread_mutex_lock(&region->resizing);
	if (size > region->domain.capacity) {
		err = ml_gate_enter_again(region);
		if (err)
			ml_filelock_set_active(region, true);
		else
			err = raise_max_size(region, size, size);
		if (!region->opening)
			ml_gate_leave(region);
	}
	pthread_mutex_unlock(&region->resizing);
	return err;
}

/* Make the data at least @size bytes long. */
int ml_region_resize(struct marklock_region *region, u64 size)
{
	const struct ml_domain *domain = &region->domain;
	int err = ml_size_check(size);

	if (err || size <= ml_data_size(domain))
		return err;
	if (domain->read_only)
		return ml_fail(EROFS, "the region has %llu bytes of data, and was opened read-only",
			       ml_data_size(domain));
	if (size > load_relaxed(&domain->capacity))
		err = grow_past_max_size(region, size);
	return err ?: grow_in_place(region, size);
}

/* Give an opener the size that it asks for, and if it is @alone, the max_size. Moves nothing in use. */
int ml_region_fit(struct marklock_region *region, const struct marklock_region_options *options,
		  bool alone)
{
	const struct ml_domain *domain = &region->domain;
	u64 size = options->size ?: ml_data_size(domain);
	int err = 0;

	if (alone && options->max_size > domain->capacity)
		err = raise_max_size(region, options->max_size, size);
	if (!err && size > load_relaxed(&domain->capacity))
		return ml_fail(
			EBUSY,
			"the region has room for %llu bytes of data, and only a first opener can raise its max_size",
			domain->capacity);
	return err ?: ml_region_resize(region, size);
}
