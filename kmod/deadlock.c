// SPDX-License-Identifier: GPL-2.0
/*
 * Finding deadlocks. A task enters one lock at a time, and a lock has one holder, so each task has
 * at most one edge, and one pass finds every cycle, whichever domains it runs through.
 *
 * A snapshot is not of one instant, so its cycles are only candidates. One is confirmed by:
 *
 *	1. each thread is entering its lock, with some ticket
 *	2. then each word names the next thread
 *	3. then each thread is still entering, with the same ticket
 *
 * A thread releases nothing while it enters. So all those holds lasted throughout step 2, together.
 */
#include <linux/bsearch.h>
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/sort.h>

#include "snapshot.h"

static int task_order(const void *a, const void *b)
{
	cond_resched(); /* as in entry_order() */
	return ml_cmp((unsigned long)(*(struct ml_thread_snapshot *const *)a)->task,
		      (unsigned long)(*(struct ml_thread_snapshot *const *)b)->task);
}

static bool has_edge(const struct ml_thread_snapshot *thread)
{
	return !thread->blocking.waiting && !thread->blocking.brief && thread->holder;
}

/* Link each entry to the one in which its lock's holder is blocked. @threads is scratch space. */
static void link_threads(const struct ml_snapshot *snapshot, struct ml_thread_snapshot **threads)
{
	size_t i, count = 0;

	for (i = 0; i < snapshot->nr_entries; i++) {
		if (has_edge(snapshot->entries[i]))
			threads[count++] = snapshot->entries[i];
	}
	sort(threads, count, sizeof(struct ml_thread_snapshot *), task_order, NULL);

	for (i = 0; i < count; i++) {
		struct ml_thread_snapshot **next = bsearch(&threads[i]->holder, threads, count,
							   sizeof(struct ml_thread_snapshot *),
							   task_order);

		threads[i]->next = next ? *next : NULL;
	}
}

/* Returns a thread of the cycle that @start leads to, or NULL if none or if it was found before. */
static struct ml_thread_snapshot *cycle_from(struct ml_thread_snapshot *start)
{
	struct ml_thread_snapshot *thread = start;

	for (; thread && !thread->reached_from; thread = thread->next)
		thread->reached_from = start;
	return thread && thread->reached_from == start ? thread : NULL;
}

static bool is_entering(struct ml_thread_snapshot *thread)
{
	return ml_peek_blocked(thread) && !thread->blocking.waiting;
}

/*
 * Whether the lock's word still names @thread->holder. A thread that has just got its lock is still
 * entering, and so seems to wait for itself: it really does only if it is asleep.
 */
static bool is_behind_holder(struct ml_thread_snapshot *thread)
{
	return ml_peek_holds(thread->holder, thread->blocking.lock, ml_peek_word(thread)) ==
		       ML_YES &&
	       (thread->holder != thread || ml_peek_asleep(thread));
}

static bool all_in_cycle(struct ml_thread_snapshot *first,
			 bool (*test)(struct ml_thread_snapshot *thread))
{
	struct ml_thread_snapshot *thread = first;

	do {
		if (!test(thread) || ml_yield())
			return false;
		thread = thread->next;
	} while (thread != first);
	return true;
}

static size_t list_cycle(struct ml_thread_snapshot *first, struct ml_thread_snapshot **entries)
{
	struct ml_thread_snapshot *thread = first;
	size_t count = 0;

	do {
		thread->group_size = 0;
		entries[count++] = thread;
		thread = thread->next;
	} while (thread != first);
	first->group_size = count;
	return count;
}

/*
 * Keep as entries only the threads of confirmed cycles, each followed by the holder of its lock.
 * The snapshot must still be pinned. Returns 0, -ENOMEM or -EINTR.
 */
int ml_snapshot_keep_cycles(struct ml_snapshot *snapshot)
{
	struct ml_thread_snapshot **threads;
	size_t i, count = 0;

	threads = kvmalloc_array(snapshot->nr_entries, sizeof(struct ml_thread_snapshot *),
				 GFP_KERNEL_ACCOUNT);
	if (!threads)
		return -ENOMEM;
	link_threads(snapshot, threads);

	/* Go by monitor: the order of @threads would leak that of kernel addresses. */
	for (i = 0; i < snapshot->nr_entries; i++) {
		struct ml_thread_snapshot *first = cycle_from(snapshot->entries[i]);

		if (first && all_in_cycle(first, is_entering) &&
		    all_in_cycle(first, is_behind_holder) && all_in_cycle(first, is_entering))
			count += list_cycle(first, threads + count);
	}

	kvfree(snapshot->entries);
	snapshot->entries = threads;
	snapshot->nr_entries = count;
	return ml_yield();
}
