// SPDX-License-Identifier: MIT
/*
 * Deadlocks without the module. A survey is not of one instant, so a cycle in it may never have
 * existed. It counts only if each of its threads had the same ticket in the surveys before and
 * after: it was then blocked throughout, and could let go of nothing that it was seen to hold.
 * A file does not show deadlines, so each must also have been blocked for a while.
 */
#include <unistd.h>

#include "source/collect.h"
#include "source/file_deadlocks.h"

/* Sleep until every thread in @deadlocks has been blocked for SETTLED_NS. */
static void let_settle(const struct deadlocks *deadlocks)
{
	uint64_t youngest = SETTLED_NS;

	for (size_t i = 0; i < deadlocks->nr_cycles; i++) {
		const struct cycle *cycle = &deadlocks->cycles[i];

		for (size_t j = 0; j < cycle->nr_links; j++) {
			if (cycle->links[j].thread.blocked_ns < youngest)
				youngest = cycle->links[j].thread.blocked_ns;
		}
	}
	usleep((useconds_t)((SETTLED_NS - youngest) / 1000));
}

static bool is_from_file(const struct lock *lock, const void *arg __attribute__((unused)))
{
	return lock->domain >= FILE_DOMAINS;
}

int file_deadlocks(const struct targets *targets, struct deadlocks *deadlocks)
{
	struct snapshot other;
	int status = collect_snapshot(targets, &other, false) ?:
			     collect_snapshot(targets, &deadlocks->snapshot, false);

	/* Those that the module tells of are left to the module, which knows their deadlines. */
	snapshot_filter(&deadlocks->snapshot, is_from_file, NULL);
	cycles_find(deadlocks);
	cycles_keep_blocked_in(deadlocks, &other);
	snapshot_free(&other);
	if (status || !deadlocks->nr_cycles)
		return status;

	let_settle(deadlocks);
	status = collect_snapshot(targets, &other, false);
	cycles_keep_blocked_in(deadlocks, &other);
	snapshot_free(&other);
	return status;
}
