// SPDX-License-Identifier: MIT
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "source/named_lock.h"
#include "util/fail.h"

struct search {
	const char *name;
	bool is_number;
	int64_t offset;

	size_t nr_named;
	struct marklock_listing named[2];
	marklock_t *at_offset;
};

static int compare_with(const struct marklock_listing *listing, void *arg)
{
	struct search *search = arg;

	if (*listing->name && !strcmp(listing->name, search->name))
		search->named[search->nr_named++] = *listing;
	/* A class's lock lies before the data. */
	if (search->is_number && listing->offset == search->offset)
		search->at_offset = listing->lock;
	return search->nr_named == 2;
}

/* Hexadecimal as `marklock who` prints it, or decimal. */
static bool offset_parse(const char *text, int64_t *offset)
{
	char *end;

	errno = 0;
	*offset = strtoll(text, &end, strpbrk(text, "xX") ? 16 : 10);
	return !errno && end != text && !*end;
}

static int find(marklock_region_t *region, const char *path, const char *name, marklock_t **lock)
{
	size_t size = marklock_region_size(region);
	struct search search = { .name = name };

	search.is_number = offset_parse(name, &search.offset);
	marklock_list(region, compare_with, &search);
	if (search.nr_named > 1)
		return fail(STATUS_USAGE,
			    "several locks are named '%s'; give an offset, such as %" PRId64
			    " or %" PRId64,
			    name, search.named[0].offset, search.named[1].offset);

	*lock = search.nr_named ? search.named[0].lock : search.at_offset;
	if (*lock)
		return STATUS_OK;
	if (!search.is_number)
		return fail(STATUS_USAGE, "%s has no lock named '%s'", path, name);
	if (search.offset < 0 || search.offset % (int64_t)sizeof(**lock) ||
	    (uint64_t)search.offset + sizeof(**lock) > size)
		return fail(
			STATUS_USAGE,
			"%s is no lock's offset: that is a multiple of 8 within the %zu bytes of data",
			name, size);
	*lock = (marklock_t *)((char *)marklock_region_data(region) + search.offset);
	return STATUS_OK;
}

int named_lock_open(const char *path, const char *name, marklock_region_t **region,
		    marklock_t **lock)
{
	int err = marklock_region_open(path, 0, region);
	int status;

	if (err)
		return fail_region(path, err);
	status = find(*region, path, name, lock);
	if (status)
		marklock_region_close(*region);
	return status;
}
