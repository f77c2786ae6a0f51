// SPDX-License-Identifier: MIT
/* The table of regions by address. It is read under RCU, and replaced under ml_regions_lock. */
#include <stdlib.h>
#include <urcu/urcu-bp.h>

#include "backend/backend.h"
#include "region/region.h"

#define MAX_REGIONS 1024U

struct table {
	struct table *retired; /* older ones that could not be freed yet */
	u32 count;
	struct ml_range ranges[]; /* sorted */
};

static struct table *current;
u32 ml_ranges_version;

/* The region that has @address, or else the gap around it. */
void ml_range_find(const void *address, struct ml_range *range)
{
	const struct table *table;
	u32 low = 0, high;

	*range = ML_ALL_PRIVATE;
	if (!load_relaxed(&current))
		return;

	urcu_bp_read_lock();
	table = rcu_dereference(current);
	for (high = table->count; low < high;) {
		u32 middle = (low + high) / 2;
		const struct ml_range *candidate = &table->ranges[middle];

		if ((uintptr_t)address < candidate->start) {
			range->end = candidate->start;
			high = middle;
		} else if ((uintptr_t)address >= candidate->end) {
			range->start = candidate->end;
			low = middle + 1;
		} else {
			*range = *candidate;
			break;
		}
	}
	urcu_bp_read_unlock();
}

static void publish(struct table *table)
{
	table->retired = current;
	rcu_assign_pointer(current, table);
	/* Pairs with the acquire in ml_view_switch(). */
	__atomic_fetch_add(&ml_ranges_version, 1, __ATOMIC_RELEASE);
	ml_views_withdraw();

	/* liburcu aborts if a seccomp filter has taken membarrier(2) away since it started. */
	if (!table->retired || !ml_membarrier_works())
		return;
	urcu_bp_synchronize_rcu();
	while (table->retired) {
		struct table *old = table->retired;

		table->retired = old->retired;
		free(old);
	}
}

/* A copy of the current table without the ranges of @region, and with room for two more. */
static struct table *copy_without(const struct marklock_region *region)
{
	u32 count = current ? current->count : 0;
	struct table *table = calloc(1, sizeof(*table) + (count + 2) * sizeof(*table->ranges));

	for (u32 i = 0; table && i < count; i++) {
		if (current->ranges[i].domain != &region->domain)
			table->ranges[table->count++] = current->ranges[i];
	}
	return table;
}

static bool insert(struct table *table, struct ml_domain *domain, const void *start, u64 size)
{
	struct ml_range range = { (uintptr_t)start, (uintptr_t)start + (uintptr_t)size, domain };
	u32 i = table->count++;

	/* The gap that follows must start aligned. */
	range.end = (range.end + sizeof(marklock_t) - 1) & ~(sizeof(marklock_t) - 1);
	for (; i && table->ranges[i - 1].start >= range.end; i--)
		table->ranges[i] = table->ranges[i - 1];
	table->ranges[i] = range;
	return !i || table->ranges[i - 1].end <= range.start;
}

int ml_ranges_add(struct marklock_region *region)
{
	struct ml_domain *domain = &region->domain;
	struct table *table = copy_without(region);
	int err = 0;

	if (!table)
		return ml_fail(ENOMEM, "there is no memory for another region");
	if (table->count >= 2 * MAX_REGIONS)
		err = ml_fail(EAGAIN, "a process can have at most %u regions open", MAX_REGIONS);
	else if (!insert(table, domain, domain->header, domain->data_offset) ||
		 (region->data && !insert(table, domain, region->data, domain->format.data_size)))
		err = ml_fail(EEXIST, "%p is in another region already", region->data);

	if (err)
		free(table);
	else
		publish(table);
	return err;
}

void ml_ranges_remove(const struct marklock_region *region)
{
	struct table *table = copy_without(region);

	if (!table)
		ml_die("cannot close a region", ENOMEM);
	publish(table);
}
