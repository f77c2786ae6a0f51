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

/* Any of these may be in the cycle that is left when a thread of another has moved on. */
static uint64_t shortest_blocked(const struct snapshot *snapshot)
{
	uint64_t youngest = SETTLED_NS;

	for (size_t i = 0; i < snapshot->nr_locks; i++) {
		const struct lock *lock = snapshot->locks[i];

		for (size_t j = lock_nr_inside(lock); j < lock->nr_claims; j++) {
			if (!lock->claims[j].moved_on && lock->claims[j].blocked_ns < youngest)
				youngest = lock->claims[j].blocked_ns;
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
	cycles_need_blocked_in(deadlocks, &other);
	cycles_find(deadlocks);
	snapshot_free(&other);
	if (status || !deadlocks->nr_cycles)
		return status;

	let_settle(shortest_blocked(&deadlocks->snapshot));
	status = collect_snapshot(targets, &other, COLLECT_NO_EXTRA);
	cycles_need_blocked_in(deadlocks, &other);
	cycles_find(deadlocks);
	snapshot_free(&other);
	return status;
}
