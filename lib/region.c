// SPDX-License-Identifier: MIT
/* Opening and closing regions. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend.h"
#include "region.h"
#include "settings.h"
#include "slot.h"

pthread_mutex_t ml_regions_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
struct marklock_region *ml_regions;

/* Under ml_threads_lock. */
void ml_region_put(struct marklock_region *region)
{
	if (--region->references)
		return;

	if (region->domain.header)
		munmap(region->domain.header, (size_t)region->domain.data_offset);
	ml_presence_end(region);
	if (ml_file_is(region, region->fd))
		close(region->fd);
	free(region);
}

static void region_put_unlocked(struct marklock_region *region)
{
	pthread_mutex_lock(&ml_threads_lock);
	ml_region_put(region);
	pthread_mutex_unlock(&ml_threads_lock);
}

static int count_open(struct marklock_region *region)
{
	pthread_mutex_lock(&ml_threads_lock);
	region->opens++;
	pthread_mutex_unlock(&ml_threads_lock);
	return 0;
}

/* Under ml_threads_lock. */
static int count_close(struct marklock_region *region)
{
	region->opens--;
	return 0;
}

/* The phase must be on the disk before any data that it warns of, and after any that it clears. */
static void set_phase(struct marklock_region *region, enum marklock_phase phase)
{
	struct ml_domain *domain = &region->domain;

	if (phase == MARKLOCK_PHASE_CLOSED || domain->header->phase == MARKLOCK_PHASE_NEW) {
		size_t lead = (uintptr_t)region->data % (size_t)getpagesize();

		msync((char *)region->data - lead, (size_t)domain->format.data_size + lead,
		      MS_SYNC);
		msync(domain->header, (size_t)domain->data_offset, MS_SYNC);
	}
	domain->header->phase = phase;
	msync(domain->header, sizeof(*domain->header), MS_SYNC);
}

static int first_open(struct marklock_region *region, const struct marklock_region_options *options)
{
	struct marklock_header *header = region->domain.header;
	enum marklock_opening how = MARKLOCK_OPEN_UNCLEAN;

	if (header->phase == MARKLOCK_PHASE_NEW) {
		how = MARKLOCK_OPEN_NEW;
	} else if (header->phase == MARKLOCK_PHASE_CLOSED) {
		how = MARKLOCK_OPEN_REOPENED;
		set_phase(region, MARKLOCK_PHASE_OPEN);
	}

	ml_slots_sweep(&region->domain);
	header->backend = region->domain.backend->id;
	if (options->first_open) {
		int err = options->first_open(region, how, options->arg);

		if (err)
			return ml_fail(err, "the region's first-open callback returned %d", err);
	}
	if (how == MARKLOCK_OPEN_NEW)
		set_phase(region, MARKLOCK_PHASE_OPEN);
	return 0;
}

static int choose_backend(struct marklock_region *region, bool alone)
{
	u32 in_use = alone ? MARKLOCK_BACKEND_NONE : region->domain.header->backend;

	if (!region->read_only)
		return ml_backend_choose(in_use, &region->domain);
	region->domain.backend = in_use == MARKLOCK_BACKEND_MODULE ? &ml_module_backend :
								     &ml_futex_backend;
	return 0;
}

static void unlist(struct marklock_region *region)
{
	struct marklock_region **link = &ml_regions;

	while (*link != region)
		link = &(*link)->next;
	*link = region->next;
}

static int list(struct marklock_region *region)
{
	int err = ml_ranges_add(region);

	if (err)
		return err;
	region->next = ml_regions;
	ml_regions = region;
	return count_open(region);
}

/* Stop using the region. The tables stay mapped until the last thread has left them. */
static void depart(struct marklock_region *region, bool cleanly)
{
	if (!region->read_only) {
		if (ml_gate_enter_last(region) && cleanly)
			set_phase(region, MARKLOCK_PHASE_CLOSED);
		ml_gate_leave(region);
	}
	ml_file_unmap_data(region);
	region_put_unlocked(region);
}

static int region_close(struct marklock_region *region, bool cleanly)
{
	int err = ml_threads_leave(&region->domain, count_close);

	if (err || region->opens)
		return err;
	unlist(region);
	ml_ranges_remove(region);
	depart(region, cleanly);
	return 0;
}

static int region_start(struct marklock_region *region, const char *path,
			const struct marklock_region_options *options)
{
	bool alone = false;
	int err = 0;

	if (!region->read_only)
		err = ml_presence_start(region, path) ?: ml_gate_enter(region, &alone);
	if (!err)
		err = ml_file_map(region, path ?: "the region", options, alone);
	if (!err)
		err = choose_backend(region, alone) ?: list(region);
	if (err) {
		depart(region, false);
		return err;
	}

	err = alone ? first_open(region, options) : 0;
	if (err && !region_close(region, false))
		return err;
	/* A callback that fails with a lock held leaves the region open. */
	if (!region->read_only)
		ml_gate_leave(region);
	return err;
}

/* A thread has one identity in a file, so a second open gives the first handle. */
static struct marklock_region *find_open(const struct marklock_region *like)
{
	struct marklock_region *region = ml_regions;

	while (region && (region->device != like->device || region->inode != like->inode ||
			  region->read_only != like->read_only))
		region = region->next;
	return region;
}

static int region_open(const char *path, const struct marklock_region_options *options,
		       marklock_region_t **result)
{
	struct marklock_region *region = calloc(1, sizeof(*region));
	struct marklock_region *same;
	int err;

	if (!region)
		return ml_fail(ENOMEM, "there is no memory for another region");
	*region = (struct marklock_region){
		.domain.region = region,
		.read_only = options->read_only,
		.fd = -1,
		.lock_fd = -1,
		.references = 1,
	};

	err = ml_file_open(region, path, options);
	same = err ? NULL : find_open(region);
	if (!err && !same) {
		err = region_start(region, path, options);
		*result = err ? NULL : region;
		return err;
	}

	region_put_unlocked(region);
	if (!err)
		err = ml_file_matches(same, path, options);
	if (!err && options->data && options->data != same->data)
		err = ml_fail(EEXIST, "%s is open over another mapping already", path);
	if (!err) {
		count_open(same);
		*result = same;
	}
	return err;
}

int marklock_region_open_with(const char *path, const struct marklock_region_options *options,
			      marklock_region_t **region)
{
	int err;
	ML_SHIELD;

	if (!options || !region)
		return ml_fail(EINVAL, "opening a region needs options and a place for the handle");
	*region = NULL;

	ml_settings_load();
	ml_fork_start();
	pthread_mutex_lock(&ml_regions_lock);
	err = region_open(path, options, region);
	pthread_mutex_unlock(&ml_regions_lock);
	return err;
}

int marklock_region_open(const char *path, size_t size, marklock_region_t **region)
{
	if (!path)
		return ml_fail(EINVAL, "opening a region needs a path");
	return marklock_region_open_with(path, &(struct marklock_region_options){ .size = size },
					 region);
}

int marklock_region_close(marklock_region_t *region)
{
	struct marklock_region *open;
	int err;
	ML_SHIELD;

	pthread_mutex_lock(&ml_regions_lock);
	for (open = ml_regions; open && open != region;)
		open = open->next;
	err = open ? region_close(region, true) : ml_fail(EINVAL, "the region is not open");
	pthread_mutex_unlock(&ml_regions_lock);
	return err;
}

void *marklock_region_data(marklock_region_t *region)
{
	return region ? region->data : NULL;
}

size_t marklock_region_size(marklock_region_t *region)
{
	return region ? (size_t)region->domain.format.data_size : 0;
}
