// SPDX-License-Identifier: GPL-2.0
/*
 * Finding deadlocks. A task enters one lock at a time. If it is the writer that is closing that lock,
 * it has an edge to each reader. Otherwise it has one at most: to the holder, or to that writer. One
 * search in depth finds cycles that share no task, whichever domains they run through.
 *
 * A snapshot is not of one instant, so its cycles are only candidates. One is confirmed by:
 *
 *	1. each thread is entering its lock, with some ticket
 *	2. then each word names the next thread, or is being closed while that one reads it
 *	3. then each thread is still entering, with the same ticket
 *
 * A thread releases nothing while it enters. So all those holds lasted throughout step 2, together.
 */
#include <linux/bsearch.h>
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/sort.h>

#include "snapshot.h"

struct search {
	struct ml_thread_snapshot **by_task; /* the entries that have an edge */
	size_t nr_by_task;
	struct ml_thread_snapshot **found;
	size_t nr_found;
	struct ml_records records; /* scratch space */
};

static int task_order(const void *a, const void *b)
{
	cond_resched(); /* as in entry_order() */
	return ml_cmp((unsigned long)(*(struct ml_thread_snapshot *const *)a)->task,
		      (unsigned long)(*(struct ml_thread_snapshot *const *)b)->task);
}

static bool has_edge(const struct ml_thread_snapshot *thread)
{
	return !thread->blocking.waiting && !thread->blocking.brief && !thread->admitted &&
	       thread->holder;
}

/* Returns the next thread that @thread waits for, or NULL if there is no other. */
static struct ml_thread_snapshot *next_edge(struct ml_thread_snapshot *thread)
{
	const struct ml_reading *reading;

	if (!ml_is_closing(thread))
		return thread->behind ? NULL : thread->holder;

	reading = thread->behind ? thread->untried : thread->monitor->readers;
	if (!reading)
		return NULL;
	thread->untried = reading->next;
	return reading->thread;
}

/* Point @thread at the next of those that is blocked itself. Returns false if there is no other. */
static bool advance(const struct search *search, struct ml_thread_snapshot *thread)
{
	struct ml_thread_snapshot *behind, **next;

	while ((behind = next_edge(thread))) {
		thread->behind = behind;
		next = bsearch(&behind, search->by_task, search->nr_by_task,
			       sizeof(struct ml_thread_snapshot *), task_order);
		if (next) {
			thread->next = *next;
			return true;
		}
	}
	return false;
}

static bool is_entering(struct search *search, struct ml_thread_snapshot *thread)
{
	return ml_peek_blocked(thread) && !thread->blocking.waiting;
}

/* Whether @reader reads the lock on which @thread is blocked. */
static enum ml_finding reads(struct search *search, const struct ml_thread_snapshot *reader,
			     const struct ml_thread_snapshot *thread)
{
	ml_peek_records(reader, &search->records);
	return ml_records_read(&search->records, thread->blocking.lock,
			       ml_peek_awaited(thread->holder));
}

/*
 * Whether @thread->behind still keeps the thread from its lock. A thread that has just got its lock is
 * still entering, and so seems to wait for itself or for a later writer: it does only if it is asleep.
 */
static bool is_behind(struct search *search, struct ml_thread_snapshot *thread)
{
	u32 word = ml_peek_word(thread);

	if (ml_peek_holds(thread->holder, thread->blocking.lock, word) != ML_YES ||
	    thread->shared != (marklock_word_tag(word) == MARKLOCK_TAG_SHARED))
		return false;
	if (ml_is_closing(thread))
		return reads(search, thread->behind, thread) == ML_YES;
	if (thread->shared ? reads(search, thread, thread) == ML_NO : thread->holder != thread)
		return true;
	return ml_peek_asleep(thread);
}

static bool all_in_cycle(struct search *search, struct ml_thread_snapshot *first,
			 bool (*test)(struct search *search, struct ml_thread_snapshot *thread))
{
	struct ml_thread_snapshot *thread = first;

	do {
		if (!test(search, thread) || ml_yield())
			return false;
		thread = thread->next;
	} while (thread != first);
	return true;
}

static bool is_confirmed(struct search *search, struct ml_thread_snapshot *first)
{
	return all_in_cycle(search, first, is_entering) && all_in_cycle(search, first, is_behind) &&
	       all_in_cycle(search, first, is_entering);
}

static void list_cycle(struct search *search, struct ml_thread_snapshot *first)
{
	struct ml_thread_snapshot *thread;
	size_t start = search->nr_found;

	for (thread = first; thread->mark != ML_IN_CYCLE; thread = thread->next) {
		thread->mark = ML_IN_CYCLE;
		thread->group_size = 0;
		search->found[search->nr_found++] = thread;
	}
	first->group_size = search->nr_found - start;
}

static void search_from(struct search *search, struct ml_thread_snapshot *thread)
{
	while (thread && !ml_yield()) {
		thread->mark = ML_ON_PATH;
		if (!advance(search, thread)) {
			thread->mark = ML_SEARCHED;
			thread = thread->previous;
		} else if (thread->next->mark == ML_UNSEEN) {
			thread->next->previous = thread;
			thread = thread->next;
		} else if (thread->next->mark == ML_ON_PATH && is_confirmed(search, thread->next)) {
			list_cycle(search, thread->next);
			thread = thread->next->previous;
		}
	}
}

static void search_all(struct search *search, const struct ml_snapshot *snapshot)
{
	struct ml_thread_snapshot **entry, **end = snapshot->entries + snapshot->nr_entries;

	for (entry = snapshot->entries; entry < end; entry++) {
		if (has_edge(*entry))
			search->by_task[search->nr_by_task++] = *entry;
	}
	sort(search->by_task, search->nr_by_task, sizeof(struct ml_thread_snapshot *), task_order,
	     NULL);

	/* Go by monitor: the order of tasks would leak that of kernel addresses. */
	for (entry = snapshot->entries; entry < end; entry++) {
		if (has_edge(*entry) && (*entry)->mark == ML_UNSEEN)
			search_from(search, *entry);
	}
	for (entry = snapshot->entries; entry < end; entry++) {
		if ((*entry)->mark == ML_SEARCHED && ml_is_closing(*entry) &&
		    (*entry)->monitor->nr_unsure)
			search->found[search->nr_found++] = *entry;
	}
}

/*
 * Keep as entries only the threads of confirmed cycles, each followed by the one that it waits for,
 * and then the other writers that may have an edge which could not be seen. The snapshot must still
 * be pinned. Returns 0, -ENOMEM or -EINTR.
 */
int ml_snapshot_keep_cycles(struct ml_snapshot *snapshot)
{
	struct search *search = kzalloc(sizeof(*search), GFP_KERNEL_ACCOUNT);
	int err = -ENOMEM;

	if (!search)
		return err;
	search->by_task = kvmalloc_array(snapshot->nr_entries, sizeof(struct ml_thread_snapshot *),
					 GFP_KERNEL_ACCOUNT);
	search->found = kvmalloc_array(snapshot->nr_entries, sizeof(struct ml_thread_snapshot *),
				       GFP_KERNEL_ACCOUNT);
	if (search->by_task && search->found) {
		search_all(search, snapshot);
		swap(snapshot->entries, search->found);
		snapshot->nr_entries = search->nr_found;
		err = ml_yield();
	}
	kvfree(search->by_task);
	kvfree(search->found);
	kfree(search);
	return err;
}
