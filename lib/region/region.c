// SPDX-License-Identifier: MIT
/* The process's regions: opening, closing, and keeping them across a fork. */
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend/backend.h"
#include "base/memory.h"
#include "base/settings.h"
#include "contend/relay.h"
#include "region/filelock.h"

/* Taken before ml_threads_lock, and never held while waiting for a process or a callback. */
static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t open_finished = PTHREAD_COND_INITIALIZER;

/*
 * Under ml_threads_lock: every region, by its number. One that is closed stays until its last member
 * has gone. Each change is one store, so that a forked child finds the list whole.
 */
static struct marklock_region *regions;

enum closing {
	CLOSE_FAILED, /* the open did not finish */
	CLOSE_SYNCED,
	CLOSE_UNSYNCED,
};

/* The region whose handle is @handle, or of which that is a mirror. */
static struct marklock_region *region_of(const struct marklock_region *handle)
{
	return handle->domain.region;
}

static size_t region_size(const char *path)
{
	return sizeof(struct marklock_region) + strlen(path) + 1;
}

static void region_destroy(struct ml_domain *domain)
{
	struct marklock_region *region = (struct marklock_region *)domain, **link = &regions;

	while (*link != region)
		link = &(*link)->next;
	store_relaxed(link, region->next);

	if (domain->header)
		munmap(domain->header, (size_t)domain->data_offset);
	ml_pages_free(region, region_size(region->path));
}

static const struct ml_region_ops region_ops = {
	.commit = ml_file_commit,
	.describe = ml_process_describe,
	.joined = ml_phase_join,
	.thread_gone = ml_thread_gone,
	.pin_gone = ml_pin_gone,
	.forbid_restore = ml_file_change_length,
	.destroy = region_destroy,
};

/* Give @region the lowest number that is free. False if there is none. */
static bool region_list(struct marklock_region *region)
{
	struct marklock_region **link = &regions;
	u32 number = 0;

	pthread_mutex_lock(&ml_threads_lock);
	for (; *link && (*link)->domain.number == number; link = &(*link)->next)
		number++;
	region->domain.number = number;
	region->next = *link;
	if (!(number >> ML_TABLE_BITS))
		store_release(link, region);
	pthread_mutex_unlock(&ml_threads_lock);
	return !(number >> ML_TABLE_BITS);
}

/* A listed region that the caller is opening, or NULL if there is no memory. */
static struct marklock_region *region_new(const struct ml_source *source, bool read_only)
{
	struct marklock_region *region;
	char absolute[PATH_MAX];

	ml_path_absolute(source, absolute);
	region = ml_pages_alloc(region_size(absolute));
	if (!region)
		return NULL;
	*region = (struct marklock_region){
		.domain = { .region = region,
			    .ops = &region_ops,
			    .references = 1,
			    .recovers_from_death = true,
			    .read_only = read_only },
		.resizing = PTHREAD_MUTEX_INITIALIZER,
		.fd = -1,
		.opening = true,
		.opener = pthread_self(),
	};
	memcpy(region->path, absolute, strlen(absolute) + 1);
	if (region_list(region))
		return region;
	ml_pages_free(region, region_size(absolute));
	return NULL;
}

/* Whether @other is a different region that has the file of @region, and is not closed. */
static bool same_file(const struct marklock_region *region, const struct marklock_region *other)
{
	return other != region && !other->domain.closed && other->device == region->device &&
	       other->inode == region->inode;
}

/* Let go of the file of a region that is closed. Under regions_lock. */
static void region_release(struct marklock_region *region)
{
	ml_filelock_close(region);
	ml_file_unmap_data(region);

	pthread_mutex_lock(&ml_threads_lock);
	region->domain.closed = true;
	/* Closing that descriptor has dropped every POSIX lock of the process on the file. */
	for (struct marklock_region *other = regions; other; other = other->next) {
		if (same_file(region, other) && other->opens && other->is_user)
			ml_filelock_set_active(other, true);
	}
	ml_domain_put(&region->domain);
	pthread_mutex_unlock(&ml_threads_lock);
}

/* Close an idle region for the last time. Under regions_lock, which this drops for a while. */
static void region_close(struct marklock_region *region, enum closing how)
{
	struct ml_domain *domain = &region->domain, alias = *domain;
	bool has_members;

	ml_ranges_remove(domain);
	pthread_mutex_lock(&ml_threads_lock);
	has_members = ml_domain_close(domain);
	if (has_members) {
		if (domain->backend->close)
			domain->backend->close(domain);
		ml_file_detach_tables(domain, &alias);
		ml_domain_evict(domain, &alias);
	}
	pthread_mutex_unlock(&ml_threads_lock);

	pthread_mutex_unlock(&regions_lock);
	if (how == CLOSE_FAILED)
		ml_gate_give_up(region);
	else if (!domain->read_only)
		ml_phase_close(region, &alias, how == CLOSE_SYNCED);
	if (alias.header != domain->header)
		munmap(alias.header, (size_t)alias.data_offset);
	pthread_mutex_lock(&regions_lock);
	region_release(region);
}

/* Undo one open, whatever the process holds. A mirror counts as one open of its region. */
static void region_drop(struct marklock_region *handle, enum closing how)
{
	struct marklock_region *region = region_of(handle);

	if (handle != region) {
		if (--handle->opens)
			return;
		ml_ranges_remove_mirror(&region->domain, handle->data);
		region_release(handle);
	}
	if (!--region->opens)
		region_close(region, how);
}

/* Undo one open. Returns EBUSY if a thread of the process holds or waits for a lock there. */
static int region_put(struct marklock_region *handle, enum closing how)
{
	struct marklock_region *region = region_of(handle);
	int err;

	/* The mirrors' locks are used at this address. */
	if (handle == region && region->opens <= region->domain.nr_mirrors + 1 &&
	    region->domain.nr_mirrors)
		return ml_fail(EBUSY, "the region is open over a second mapping; close that first");
	err = ml_domain_check_idle(&region->domain);
	if (!err && region->opens == 1 && handle->opens == 1)
		err = ml_check_unwatched(&region->domain);
	if (!err)
		region_drop(handle, how);
	return err;
}

/* Open a region that is new to the process. Under regions_lock, which this drops for a while. */
static int region_start(struct marklock_region *region, const char *path,
			const struct marklock_region_options *options)
{
	bool alone = false;
	int err;

	pthread_mutex_unlock(&regions_lock);
	err = ml_region_enter(region, path, options, &alone);
	if (!err)
		err = ml_ranges_add(&region->domain, region->data);
	if (err)
		ml_gate_give_up(region);
	pthread_mutex_lock(&regions_lock);
	if (err) {
		region_release(region);
		return err;
	}

	region->opens = 1;
	if (!options->read_only) {
		pthread_mutex_unlock(&regions_lock);
		ml_filelock_set_active(region, true);
		err = alone ? ml_phase_first_open(region, options) : ml_phase_join(&region->domain);
		pthread_mutex_lock(&regions_lock);
	}
	region->opening = false;
	/* This close fails only if the callback has left another thread with a lock. */
	if ((!err || region_put(region, CLOSE_FAILED)) && alone)
		ml_gate_leave(region);
	return err;
}

static bool opening_elsewhere(const struct marklock_region *region)
{
	return region->opening && !pthread_equal(region->opener, pthread_self());
}

/* The region that the process has, or is opening, for the file of @region; or NULL. */
static struct marklock_region *find_same(const struct marklock_region *region)
{
	struct marklock_region *other;

	pthread_mutex_lock(&ml_threads_lock);
	for (other = regions; other; other = other->next) {
		if (same_file(region, other) && other->chosen &&
		    other->domain.read_only == region->domain.read_only)
			break;
	}
	pthread_mutex_unlock(&ml_threads_lock);
	return other;
}

/* The mirror that @region has at @data, or NULL. */
static struct marklock_region *find_mirror(const struct marklock_region *region, const void *data)
{
	struct marklock_region *other;

	pthread_mutex_lock(&ml_threads_lock);
	for (other = regions; other; other = other->next) {
		if (region_of(other) == region && other->opens && other->data == data)
			break;
	}
	pthread_mutex_unlock(&ml_threads_lock);
	return other;
}

/* Open @region, which the process has open, over a further mapping of its data. */
static int mirror_open(struct marklock_region *region, const char *name, void *data,
		       marklock_region_t **result)
{
	struct marklock_region *mirror = region_new(&(struct ml_source){ .fd = -1 }, true);
	int err = mirror ? ml_data_identify(mirror, data) : ml_no_memory();

	if (!err && mirror->data_key && region->data_key && mirror->data_key != region->data_key)
		err = ml_fail(EINVAL, "%s is open over other data than that at %p", name, data);
	/* The holder of this lock may be waiting for the disk, and is about to change the capacity. */
	if (!err && pthread_mutex_trylock(&region->resizing))
		err = ml_fail(EBUSY, "%s is growing past its max_size", name);
	else if (!err) {
		err = ml_data_check_mapped(data, region->domain.capacity) ?:
			      ml_ranges_add_mirror(&region->domain, data);
		pthread_mutex_unlock(&region->resizing);
	}
	if (err) {
		if (mirror)
			region_release(mirror);
		return err;
	}

	mirror->domain.region = region;
	mirror->domain.format = region->domain.format;
	mirror->data = data;
	mirror->opens = 1;
	region->opens++;
	mirror->opening = false;
	*result = mirror;
	return 0;
}

/* A thread has one identity in a file, so a second open gives the first handle, or a mirror of it. */
static int region_open_again(struct marklock_region *region, const char *name,
			     const struct marklock_region_options *options,
			     marklock_region_t **result)
{
	int err = ml_file_matches(region, name, options);
	struct marklock_region *handle;

	if (err)
		return err;
	if (options->data && !region->data)
		return ml_fail(EEXIST, "%s is open without its data already", name);
	handle = options->data ? find_mirror(region, options->data) : region;
	if (!handle)
		return mirror_open(region, name, options->data, result);
	handle->opens++;
	*result = handle;
	return 0;
}

static int region_open(const struct ml_source *source,
		       const struct marklock_region_options *options, marklock_region_t **result)
{
	struct marklock_region *region = region_new(source, options->read_only), *same = NULL;
	int err = region ? ml_path_open(region, source, options) : ml_no_memory();

	while (!err && (same = find_same(region)) && opening_elsewhere(same))
		pthread_cond_wait(&open_finished, &regions_lock);
	if (!err && !same) {
		region->chosen = true;
		err = region_start(region, source->name, options);
		pthread_cond_broadcast(&open_finished);
		*result = err ? NULL : region;
		return err;
	}

	if (region)
		region_release(region);
	return err ?: region_open_again(same, source->name, options, result);
}

/* Whether a forked child lacks the thread that was opening or closing @region. */
static bool left_behind(const struct marklock_region *region)
{
	return !region->opens || opening_elsewhere(region);
}

static void region_forget(struct marklock_region *region)
{
	region->opens = 0;
	region->domain.closed = true;
	ml_filelock_close(region);
	ml_file_unmap_data(region);
	region_destroy(&region->domain);
}

static void region_forked(struct marklock_region *region)
{
	struct ml_domain *domain = &region->domain;

	region->opening = false;
	region->resizing = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	/* Another thread may have been moving the data. */
	domain->origin = (uintptr_t)region->data - (uintptr_t)domain->data_offset;
	domain->references = 1;
	domain->nr_mirrors = 0;
	ml_filelock_forked(region);
	ml_ranges_add(domain, region->data);
}

/* A child has no thread to finish an open or a close that another had begun, and no members. */
static void regions_forked(void)
{
	struct marklock_region *region, *next;

	regions_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	open_finished = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	ml_process_forked();
	ml_ranges_forget();

	for (region = regions; region; region = region->next) {
		if (left_behind(region_of(region)))
			region->opens = 0;
	}
	for (region = regions; region; region = next) {
		next = region->next;
		if (left_behind(region))
			region_forget(region);
		else if (region_of(region) == region)
			region_forked(region);
	}
	for (region = regions; region; region = region->next) {
		if (region_of(region) != region)
			ml_ranges_add_mirror(&region_of(region)->domain, region->data);
	}
}

static int open_source(const struct ml_source *source,
		       const struct marklock_region_options *options, marklock_region_t **region)
{
	int err;
	ML_SAVE_ERRNO_NO_CANCEL;

	if (!options || !region)
		return ml_fail(EINVAL, "opening a region needs options and a place for the handle");
	*region = NULL;
	err = ml_options_check(options) ?: ml_fork_start();
	if (err)
		return err;

	ml_settings_load();
	ml_fork_notice();
	store_relaxed(&ml_regions_forked, regions_forked);
	pthread_mutex_lock(&regions_lock);
	err = region_open(source, options, region);
	pthread_mutex_unlock(&regions_lock);
	if (err)
		return err;

	err = ml_region_fit(region_of(*region), options, false);
	if (err) {
		pthread_mutex_lock(&regions_lock);
		region_drop(*region, CLOSE_SYNCED);
		pthread_mutex_unlock(&regions_lock);
		*region = NULL;
	}
	return err;
}

int marklock_region_open_with(const char *path, const struct marklock_region_options *options,
			      marklock_region_t **region)
{
	return open_source(&(struct ml_source){ path, -1, path ?: "the region" }, options, region);
}

int marklock_region_open_fd(int fd, const struct marklock_region_options *options,
			    marklock_region_t **region)
{
	char name[24];

	if (region)
		*region = NULL;
	if (fd < 0)
		return ml_fail(EBADF, "%d is not a descriptor", fd);
	snprintf(name, sizeof(name), "descriptor %d", fd);
	return open_source(&(struct ml_source){ NULL, fd, name }, options, region);
}

int marklock_region_open(const char *path, size_t size, marklock_region_t **region)
{
	if (!path)
		return ml_fail(EINVAL, "opening a region needs a path");
	return marklock_region_open_with(path, &(struct marklock_region_options){ .size = size },
					 region);
}

/* Under regions_lock. One that the caller is opening counts only @in_callback. */
static int check_open(const struct marklock_region *region, bool in_callback)
{
	const struct marklock_region *listed;
	bool open;

	pthread_mutex_lock(&ml_threads_lock);
	for (listed = regions; listed && listed != region;)
		listed = listed->next;
	open = listed && listed->opens &&
	       (in_callback ? !opening_elsewhere(listed) : !listed->opening);
	pthread_mutex_unlock(&ml_threads_lock);
	return open ? 0 : ml_fail(EINVAL, "the region is not open");
}

static int close_as(marklock_region_t *region, enum closing how)
{
	int err;
	ML_SAVE_ERRNO_NO_CANCEL;

	ml_fork_notice();
	pthread_mutex_lock(&regions_lock);
	err = check_open(region, false) ?: region_put(region, how);
	pthread_mutex_unlock(&regions_lock);
	return err;
}

int marklock_region_close(marklock_region_t *region)
{
	return close_as(region, CLOSE_SYNCED);
}

int marklock_region_close_unsynced(marklock_region_t *region)
{
	return close_as(region, CLOSE_UNSYNCED);
}

int marklock_region_resize(marklock_region_t *region, size_t size)
{
	int err;
	ML_SAVE_ERRNO_NO_CANCEL;

	ml_fork_notice();
	pthread_mutex_lock(&regions_lock);
	err = check_open(region, true);
	pthread_mutex_unlock(&regions_lock);
	return err ?: ml_region_resize(region_of(region), size);
}

void *marklock_region_data(marklock_region_t *region)
{
	return region ? region->data : NULL;
}

size_t marklock_region_size(marklock_region_t *region)
{
	return region ? (size_t)ml_data_size(ml_region_domain(region)) : 0;
}
