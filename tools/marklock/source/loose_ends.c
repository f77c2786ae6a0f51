// SPDX-License-Identifier: MIT
/*
 * A region's file shows only the threads that are blocked in that region. A holder that seems free
 * there may be entering a private lock, or one in a region that was not named. Without the module it
 * then sleeps on a futex, which is all that /proc can tell. So does one under `marklock run` that
 * wants a lock which stays with glibc. Each reader counts as a holder here.
 */
#include <stdio.h>
#include <stdlib.h>

#include "model/format.h"
#include "source/collect.h"
#include "source/file_deadlocks.h"
#include "source/loose_ends.h"
#include "source/procfs.h"
#include "util/fail.h"

/* Whether @claim, which is on @lock, is by the same thread as @holder, which is on @held. */
static bool is_same_thread(const struct lock *held, const struct claim *holder,
			   const struct lock *lock, const struct claim *claim)
{
	if (held->domain == lock->domain && holder->identity)
		return holder->identity == claim->identity;
	return !holder->own_ids && !claim->own_ids && holder->tid == claim->tid;
}

/* Whether @holder, of @held, is a contender or a waiter of some lock in @snapshot. */
static bool blocked_in_sight(const struct snapshot *snapshot, const struct lock *held,
			     const struct claim *holder)
{
	/* Locks that have a blocked thread come first. */
	for (size_t i = 0; i < snapshot->nr_locks && lock_longest_blocked(snapshot->locks[i]);
	     i++) {
		const struct lock *lock = snapshot->locks[i];

		for (size_t j = lock_nr_inside(lock); j < lock->nr_claims; j++) {
			if (is_same_thread(held, holder, lock, &lock->claims[j]))
				return true;
		}
	}
	return false;
}

/* For how long a contender of @lock has been behind @holder, if that may be blocked unseen. */
static uint64_t loose_for(const struct targets *targets, const struct snapshot *snapshot,
			  const struct lock *lock, const struct claim *holder)
{
	/* Every marklock that this holder could want has been read. */
	if (!holder->own_ids && !lock->is_mutex && targets_sees_into(targets, holder->pid))
		return 0;
	for (size_t i = 0; !claim_dead(holder) && i < lock->nr_claims; i++) {
		if (lock->claims[i].role != MARKLOCK_CONTENDER)
			continue;
		if (blocked_in_sight(snapshot, lock, holder) ||
		    (!holder->own_ids && holder->tid && !task_may_be_on_futex(holder->tid)))
			return 0;
		return lock->claims[i].blocked_ns;
	}
	return 0;
}

static void remark_on(const struct lock *lock, const struct claim *holder)
{
	char *text;
	size_t size;
	FILE *out = must(open_memstream(&text, &size));

	format_thread(out, holder);
	fputs(holder->role == MARKLOCK_READER ? " reads " : " holds ", out);
	format_lock(out, lock);
	fclose(out);
	remark("%s, and may be blocked %s", text,
	       lock->is_mutex ? "on a lock that stays with glibc" :
				"on a private lock or in another region");
	free(text);
}

/* Remark on those that have lasted SETTLED_NS. Sets @longest to the longest time of any. */
static int look(struct targets *targets, uint64_t *longest)
{
	struct snapshot snapshot;
	int status = collect_snapshot(targets, &snapshot, COLLECT_NO_EXTRA);

	*longest = 0;
	for (size_t i = 0; i < snapshot.nr_locks; i++) {
		const struct lock *lock = snapshot.locks[i];

		for (size_t j = 0, end = lock_nr_inside(lock); j < end; j++) {
			uint64_t ns = loose_for(targets, &snapshot, lock, &lock->claims[j]);

			if (ns >= SETTLED_NS)
				remark_on(lock, &lock->claims[j]);
			if (ns > *longest)
				*longest = ns;
		}
	}
	snapshot_free(&snapshot);
	return status;
}

int loose_ends_report(struct targets *targets, bool *found)
{
	uint64_t longest;
	int status = look(targets, &longest);

	if (!status && longest && longest < SETTLED_NS) {
		let_settle(longest);
		status = look(targets, &longest);
	}
	*found = longest >= SETTLED_NS;
	return status;
}
