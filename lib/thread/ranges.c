// SPDX-License-Identifier: MIT
/*
 * The table of regions by address, under a sequence count. It changes under ml_threads_lock, which
 * a reader takes too if it meets a change. Its memory is never freed.
 */
#include "base/memory.h"
#include "thread/thread.h"

#define MAX_REGIONS 1024U
#define MAX_RANGES  (2 * MAX_REGIONS)

/* Leaves out the null pointer. */
#define ALL_PRIVATE ((struct ml_range){ sizeof(marklock_t), UINTPTR_MAX, &ml_private, 0 })

static struct ml_range *ranges; /* sorted */
static u32 nr_ranges;
u32 ml_ranges_version; /* odd during a change */

static struct ml_range range_load(u32 index)
{
	return (struct ml_range){ load_relaxed(&ranges[index].start),
				  load_relaxed(&ranges[index].end),
				  load_relaxed(&ranges[index].domain),
				  load_relaxed(&ranges[index].shift) };
}

static void range_store(u32 index, struct ml_range range)
{
	store_relaxed(&ranges[index].start, range.start);
	store_relaxed(&ranges[index].end, range.end);
	store_relaxed(&ranges[index].domain, range.domain);
	store_relaxed(&ranges[index].shift, range.shift);
}

static struct ml_range search(uintptr_t address)
{
	struct ml_range gap = ALL_PRIVATE;

	/* Pairs with the release in insert(), after which the table has memory. */
	for (u32 low = 0, high = load_acquire(&nr_ranges); low < high;) {
		u32 middle = (low + high) / 2;
		struct ml_range range = range_load(middle);

		if (address < range.start) {
			gap.end = range.start;
			high = middle;
		} else if (address >= range.end) {
			gap.start = range.end;
			low = middle + 1;
		} else {
			return range;
		}
	}
	return gap;
}

/* Find the region that has @address, or else the gap around it. Returns the table's version. */
u32 ml_range_find(const void *address, struct ml_range *range)
{
	u32 version;

	ml_fork_notice();
	/* Pairs with the release in end_change(). */
	version = load_acquire(&ml_ranges_version);
	*range = search((uintptr_t)address);
	__atomic_thread_fence(__ATOMIC_ACQUIRE); /* pairs with the fence in begin_change() */
	if (version % 2 == 0 && load_relaxed(&ml_ranges_version) == version)
		return version;

	pthread_mutex_lock(&ml_threads_lock);
	version = ml_ranges_version;
	*range = search((uintptr_t)address);
	pthread_mutex_unlock(&ml_threads_lock);
	return version;
}

/* @address, or if it is in a mirror, that of the same byte in the region's first mapping. */
const void *ml_range_resolve(const void *address)
{
	struct ml_range range;

	ml_range_find(address, &range);
	return (const void *)((uintptr_t)address + range.shift);
}

static void begin_change(void)
{
	store_relaxed(&ml_ranges_version, ml_ranges_version | 1);
	__atomic_thread_fence(__ATOMIC_RELEASE); /* pairs with the fence in ml_range_find() */
}

static void end_change(void)
{
	/* Pairs with the acquire in ml_range_find(). */
	store_release(&ml_ranges_version, ml_ranges_version + 1);
}

static struct ml_range range_of(struct ml_domain *domain, const void *start, u64 size)
{
	/* The gap that follows must start aligned. */
	uintptr_t end = ((uintptr_t)start + (uintptr_t)size + sizeof(marklock_t) - 1) &
			~(sizeof(marklock_t) - 1);

	return (struct ml_range){ (uintptr_t)start, end, domain, 0 };
}

static bool is_free(struct ml_range range)
{
	struct ml_range gap = search(range.start);

	return !gap.domain->region && range.end <= gap.end;
}

static void insert(struct ml_range range)
{
	u32 i = nr_ranges;

	for (; i && ranges[i - 1].start > range.start; i--)
		range_store(i, ranges[i - 1]);
	range_store(i, range);
	store_release(&nr_ranges, nr_ranges + 1);
}

/* Take out the range of @domain that begins at @start, or for NULL all that it has. */
static void erase(const struct ml_domain *domain, const void *start)
{
	u32 kept = 0;

	for (u32 i = 0; i < nr_ranges; i++) {
		if (ranges[i].domain != domain || (start && ranges[i].start != (uintptr_t)start))
			range_store(kept++, ranges[i]);
	}
	store_relaxed(&nr_ranges, kept);
}

static int make_room(u32 count)
{
	if (!ranges)
		ranges = ml_pages_alloc(MAX_RANGES * sizeof(*ranges));
	if (!ranges)
		return ml_no_memory();
	if (nr_ranges + count > MAX_RANGES)
		return ml_fail(EAGAIN, "a process can have at most %u regions open", MAX_REGIONS);
	return 0;
}

static int taken(struct ml_range range)
{
	return ml_fail(EEXIST, "some of %#jx to %#jx is in another region already",
		       (uintmax_t)range.start, (uintmax_t)range.end);
}

static int add(struct ml_range tables, struct ml_range data)
{
	int err = make_room(2);

	if (err)
		return err;
	if (!is_free(tables))
		return ml_fail(EEXIST,
			       "the data of a region at %#jx was unmapped while it was open",
			       (uintmax_t)tables.start);
	if (data.start && (!is_free(data) || (data.start < tables.end && tables.start < data.end)))
		return taken(data);

	begin_change();
	insert(tables);
	if (data.start)
		insert(data);
	end_change();
	return 0;
}

/* Enter a region's tables, and its @data unless that is NULL, with the room that it can grow into. */
int ml_ranges_add(struct ml_domain *domain, const void *data)
{
	int err;

	pthread_mutex_lock(&ml_threads_lock);
	err = add(range_of(domain, domain->header, domain->data_offset),
		  range_of(domain, data, domain->capacity));
	pthread_mutex_unlock(&ml_threads_lock);
	ml_views_withdraw(&ml_private);
	return err;
}

/* Enter a further mapping of a region's data. */
int ml_ranges_add_mirror(struct ml_domain *domain, const void *mirror)
{
	struct ml_range range = range_of(domain, mirror, domain->capacity);
	int err;

	range.shift = (uintptr_t)ml_address(domain, domain->data_offset) - range.start;
	pthread_mutex_lock(&ml_threads_lock);
	err = make_room(1) ?: is_free(range) ? 0 : taken(range);
	if (!err) {
		__atomic_fetch_add(&domain->nr_mirrors, 1, __ATOMIC_RELAXED);
		begin_change();
		insert(range);
		end_change();
	}
	pthread_mutex_unlock(&ml_threads_lock);
	ml_views_withdraw(&ml_private);
	return err;
}

/* Let a region's data be the @capacity bytes at @data. If that is a new place, it must be idle. */
int ml_ranges_replace(struct ml_domain *domain, const void *data, u64 capacity)
{
	const void *old = ml_address(domain, domain->data_offset);
	struct ml_range range = range_of(domain, data, capacity);
	int err;

	pthread_mutex_lock(&ml_threads_lock);
	begin_change();
	erase(domain, old);
	err = is_free(range) ? 0 : taken(range);
	insert(err ? range_of(domain, old, domain->capacity) : range);
	if (!err && data != old)
		ml_domain_set_origin(domain, range.start - (uintptr_t)domain->data_offset);
	end_change();
	pthread_mutex_unlock(&ml_threads_lock);

	ml_views_withdraw(&ml_private);
	if (data != old)
		ml_views_withdraw(domain);
	return err;
}

static void withdraw(const struct ml_domain *domain, const void *start)
{
	pthread_mutex_lock(&ml_threads_lock);
	begin_change();
	erase(domain, start);
	end_change();
	pthread_mutex_unlock(&ml_threads_lock);
	ml_views_withdraw(NULL);
}

void ml_ranges_remove(const struct ml_domain *domain)
{
	withdraw(domain, NULL);
}

void ml_ranges_remove_mirror(struct ml_domain *domain, const void *mirror)
{
	withdraw(domain, mirror);
	__atomic_fetch_sub(&domain->nr_mirrors, 1, __ATOMIC_RELAXED);
}

/* In the child of a fork, which may have come in the middle of a change: empty the table. */
void ml_ranges_forget(void)
{
	begin_change();
	nr_ranges = 0;
	end_change();
}
