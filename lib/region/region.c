// SPDX-License-Identifier: MIT
/* Opening and closing regions. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend/backend.h"
#include "region/region.h"
#include "base/settings.h"
#include "domain/slot.h"

pthread_mutex_t ml_regions_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t open_finished = PTHREAD_COND_INITIALIZER;
static struct marklock_region *regions;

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

static void count_open(struct marklock_region *region)
{
	pthread_mutex_lock(&ml_threads_lock);
	region->opens++;
	pthread_mutex_unlock(&ml_threads_lock);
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
	enum marklock_opening how = MARKLOCK_OPEN_NEW;

	if (!options->first_open && (header->owed & MARKLOCK_OWED_FINISH))
		return ml_fail(
			EAGAIN,
			"the region's first-open callback did not finish, and has to run again");

	if (header->phase == MARKLOCK_PHASE_OPEN)
		header->owed |= MARKLOCK_OWED_REPAIR;
	if (header->phase == MARKLOCK_PHASE_CLOSED)
		set_phase(region, MARKLOCK_PHASE_OPEN);
	if (header->phase != MARKLOCK_PHASE_NEW)
		how = header->owed ? MARKLOCK_OPEN_UNCLEAN : MARKLOCK_OPEN_REOPENED;

	ml_slots_sweep(&region->domain);
	header->backend = region->domain.backend->id;
	if (options->first_open) {
		int err;

		header->owed |= MARKLOCK_OWED_FINISH;
		err = options->first_open(region, how, options->arg);
		if (err) {
			ml_member_abandon(&region->domain);
			return ml_fail(err, "the region's first-open callback returned %d", err);
		}
		header->owed = 0;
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

/* Take a region out of the process's tables. */
static void unlist(struct marklock_region *region, bool has_ranges)
{
	struct marklock_region **link = &regions;

	while (*link != region)
		link = &(*link)->next;
	*link = region->next;
	if (has_ranges)
		ml_ranges_remove(region);
}

/* Stop using an unlisted region. Its tables stay mapped until the last thread has left them. */
static void depart(struct marklock_region *region, bool cleanly)
{
	pthread_mutex_unlock(&ml_regions_lock);
	if (!region->read_only) {
		if (ml_gate_enter_last(region) && cleanly)
			set_phase(region, MARKLOCK_PHASE_CLOSED);
		ml_gate_leave(region);
	}
	pthread_mutex_lock(&ml_regions_lock);
	ml_file_unmap_data(region);
	region_put_unlocked(region);
}

static int region_close(struct marklock_region *region, bool cleanly)
{
	int err = ml_threads_leave(&region->domain, count_close);

	if (err || region->opens)
		return err;
	unlist(region, true);
	depart(region, cleanly);
	return 0;
}

static int pass_gate(struct marklock_region *region, const char *path, bool *alone)
{
	int err = ml_presence_start(region, path);

	if (err)
		return err;
	pthread_mutex_unlock(&ml_regions_lock);
	err = ml_gate_enter(region, alone);
	pthread_mutex_lock(&ml_regions_lock);
	return err;
}

static int region_start(struct marklock_region *region, const char *path,
			const struct marklock_region_options *options)
{
	bool alone = false;
	int err = region->read_only ? 0 : pass_gate(region, path, &alone);

	if (!err)
		err = ml_file_map(region, path ?: "the region", options, alone);
	if (!err)
		err = choose_backend(region, alone) ?: ml_ranges_add(region);
	if (err) {
		unlist(region, false);
		/* Two joiners that fail at once would each wait for the other's share of the gate. */
		if (!alone)
			ml_gate_leave(region);
		depart(region, false);
		return err;
	}
	count_open(region);

	if (alone) {
		pthread_mutex_unlock(&ml_regions_lock);
		err = first_open(region, options);
		pthread_mutex_lock(&ml_regions_lock);
	}
	region->opening = false;
	/* This close fails only if the callback has left another thread with a lock. */
	if ((!err || region_close(region, false)) && !region->read_only)
		ml_gate_leave(region);
	return err;
}

static bool opening_elsewhere(const struct marklock_region *region)
{
	return region->opening && !pthread_equal(region->opener, pthread_self());
}

/* A thread has one identity in a file, so a second open gives the first handle. */
static struct marklock_region *find_open(const struct marklock_region *like)
{
	struct marklock_region *region = regions;

	while (region) {
		if (region->device != like->device || region->inode != like->inode ||
		    region->read_only != like->read_only) {
			region = region->next;
		} else if (opening_elsewhere(region)) {
			pthread_cond_wait(&open_finished, &ml_regions_lock);
			region = regions;
		} else {
			break;
		}
	}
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
		.domain.recovers_from_death = true,
		.read_only = options->read_only,
		.fd = -1,
		.lock_fd = -1,
		.references = 1,
		.opening = true,
		.opener = pthread_self(),
	};

	err = ml_file_open(region, path, options);
	same = err ? NULL : find_open(region);
	if (!err && !same) {
		region->next = regions;
		regions = region;
		err = region_start(region, path, options);
		pthread_cond_broadcast(&open_finished);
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
	ML_SAVE_ERRNO_NO_CANCEL;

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
	ML_SAVE_ERRNO_NO_CANCEL;

	pthread_mutex_lock(&ml_regions_lock);
	for (open = regions; open && open != region;)
		open = open->next;
	err = open && !open->opening ? region_close(region, true) :
				       ml_fail(EINVAL, "the region is not open");
	pthread_mutex_unlock(&ml_regions_lock);
	return err;
}

void ml_regions_fork(void)
{
	for (struct marklock_region *region = regions; region; region = region->next) {
		if (!region->read_only && !opening_elsewhere(region))
			ml_presence_fork(region);
	}
}

/* A child has no thread to finish an open that another had begun, so it drops that region. */
void ml_regions_forked(bool child)
{
	struct marklock_region *region, *next;

	for (region = regions; region; region = next) {
		next = region->next;
		if (!opening_elsewhere(region)) {
			region->opening &= !child;
			if (!region->read_only)
				ml_presence_forked(region, child);
		} else if (child) {
			unlist(region, region->opens);
			region->anchor = NULL;
			ml_file_unmap_data(region);
			region_put_unlocked(region);
		}
	}
	if (child)
		open_finished = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

void *marklock_region_data(marklock_region_t *region)
{
	return region ? region->data : NULL;
}

size_t marklock_region_size(marklock_region_t *region)
{
	return region ? (size_t)region->domain.format.data_size : 0;
}
