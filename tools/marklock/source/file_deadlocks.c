// SPDX-License-Identifier: MIT
/*
 * Deadlocks without the module. A survey is not of one instant, so a cycle in it may never have
 * existed. It counts only if each of its threads had the same ticket in the surveys before and
 * after: it was then blocked throughout, and could let go of nothing that it was seen to hold.
 * The tables do not show deadlines, so each must also have been blocked for a while.
 */
#include <unistd.h>

#include "source/collect.h"
#include "source/file_deadlocks.h"

void let_settle(uint64_t blocked_ns)
{
	if (blocked_ns < SETTLED_NS)
		usleep((useconds_t)((SETTLED_NS - blocked_ns) / 1000 + 1));
}

static uint64_t shortest_blocked(const struct deadlocks *deadlocks)
{
	uint64_t youngest = SETTLED_NS;

	for (size_t i = 0; i < deadlocks->nr_cycles; i++) {
		const struct cycle *cycle = &deadlocks->cycles[i];

		for (size_t j = 0; j < cycle->nr_links; j++) {
			if (cycle->links[j].thread.blocked_ns < youngest)
				youngest = cycle->links[j].thread.blocked_ns;
		}
	}
	return youngest;
}

static bool is_not_from_module(const struct lock *lock, const void *arg __attribute__((unused)))
{
	return lock->domain >= FILE_DOMAINS;
}

int file_deadlocks(struct targets *targets, struct deadlocks *deadlocks)
{
	struct snapshot other;
	int status = collect_snapshot(targets, &other, COLLECT_NO_EXTRA) ?:
			     collect_snapshot(targets, &deadlocks->snapshot, COLLECT_NO_EXTRA);

	/* Those that the module tells of are left to the module, which knows their deadlines. */
	snapshot_filter(&deadlocks->snapshot, is_not_from_module, NULL);
	cycles_find(deadlocks);
	cycles_keep_blocked_in(deadlocks, &other);
	snapshot_free(&other);
	if (status || !deadlocks->nr_cycles)
		return status;

	let_settle(shortest_blocked(deadlocks));
	status = collect_snapshot(targets, &other, COLLECT_NO_EXTRA);
	cycles_keep_blocked_in(deadlocks, &other);
	snapshot_free(&other);
	return status;
}
