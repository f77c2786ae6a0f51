// SPDX-License-Identifier: MIT
/*
 * A region records each thread's IDs as the thread sees them. In another PID namespace those mean
 * other threads, or none, and the first process of every container is number 1. So a thread is
 * looked for among the tasks that have those IDs as their own, by the mappings that it must have.
 * One that is not found, or found twice, keeps its own IDs and is marked so.
 */
#include <stdio.h>
#include <string.h>

#include "source/pidns.h"
#include "source/procfs.h"
#include "util/array.h"

struct wanted {
	struct claim *claim;
	const struct lock *lock;
};

struct candidate {
	struct task task;
	size_t process; /* an index into struct search's */
};

struct process {
	struct mappings mappings;
	bool hidden; /* we may not read them */
};

struct search {
	struct wanted *wanted;
	size_t nr_wanted;
	struct candidate *candidates;
	size_t nr_candidates;
	struct process *processes;
	size_t nr_processes;
};

enum evidence {
	NO_EVIDENCE,
	SAME_COMMAND,
	SAME_MAPPING
};

static int by_thread(const void *left, const void *right)
{
	const struct wanted *a = left, *b = right;

	if (a->claim->pid != b->claim->pid)
		return compare(a->claim->pid, b->claim->pid);
	if (a->claim->tid != b->claim->tid)
		return compare(a->claim->tid, b->claim->tid);
	if (a->lock->domain != b->lock->domain)
		return compare(a->lock->domain, b->lock->domain);
	return compare(a->claim->identity, b->claim->identity);
}

static int by_pid(const void *pid, const void *wanted)
{
	return compare(*(const pid_t *)pid, ((const struct wanted *)wanted)->claim->pid);
}

static int task_order(const struct task *task, pid_t own_pid, pid_t own_tid)
{
	return compare(task->own_pid, own_pid) ?: compare(task->own_tid, own_tid);
}

static int by_own_ids(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return task_order(&a->task, b->task.own_pid, b->task.own_tid);
}

static void list_wanted(struct search *search, const struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->nr_locks; i++) {
		const struct lock *lock = snapshot->locks[i];

		for (size_t j = 0; j < lock->nr_claims; j++) {
			struct wanted wanted = { &lock->claims[j], lock };

			if (wanted.claim->own_ids && !claim_dead(wanted.claim))
				array_push(search->wanted, search->nr_wanted, wanted);
		}
	}
	array_sort(search->wanted, search->nr_wanted, sizeof(struct wanted), by_thread);
}

static void add_process(struct search *search, pid_t pid)
{
	struct candidate candidate = { .process = search->nr_processes };
	struct process process;
	size_t count;
	pid_t *tids = procfs_list(&count, "/proc/%d/task", pid);

	process.hidden = mappings_read(task_live_in(pid), &process.mappings);
	array_push(search->processes, search->nr_processes, process);
	for (size_t i = 0; i < count; i++) {
		if (task_read(tids[i], &candidate.task))
			array_push(search->candidates, search->nr_candidates, candidate);
	}
	free(tids);
}

static void list_candidates(struct search *search)
{
	size_t count;
	pid_t *pids = procfs_list(&count, "/proc");
	struct task task;

	for (size_t i = 0; i < count; i++) {
		if (task_read(pids[i], &task) &&
		    bsearch(&task.own_pid, search->wanted, search->nr_wanted, sizeof(struct wanted),
			    by_pid))
			add_process(search, pids[i]);
	}
	free(pids);
	array_sort(search->candidates, search->nr_candidates, sizeof(struct candidate), by_own_ids);
}

/* The lock itself may lie in another file than the region's tables. */
static enum evidence evidence(const struct search *search, const struct candidate *candidate,
			      const struct wanted *wanted)
{
	const struct process *process = &search->processes[candidate->process];
	bool has_region = false, has_lock = false;
	char command[16];

	if (!wanted->lock->region)
		return candidate->task.pid == wanted->lock->process &&
				       candidate->task.state != 'Z' ?
			       SAME_MAPPING :
			       NO_EVIDENCE;
	if (process->hidden) {
		bool same = task_command(candidate->task.tid, command) &&
			    !strcmp(command, wanted->claim->command);

		return same ? SAME_COMMAND : NO_EVIDENCE;
	}
	for (size_t i = 0; i < process->mappings.count; i++) {
		const struct mapping *mapping = &process->mappings.at[i];

		if (!mapping->shared)
			continue;
		has_region |= mapping->inode == wanted->lock->inode;
		has_lock |= wanted->claim->address - mapping->start < mapping->end - mapping->start;
	}
	return has_region && has_lock ? SAME_MAPPING : NO_EVIDENCE;
}

/* Among the candidates from *@next on, which this advances past those with lower IDs. */
static const struct task *identify(const struct search *search, const struct wanted *wanted,
				   size_t *next)
{
	enum evidence best = NO_EVIDENCE;
	const struct task *found = NULL;

	for (size_t i = *next; i < search->nr_candidates; i++) {
		const struct candidate *candidate = &search->candidates[i];
		int order = task_order(&candidate->task, wanted->claim->pid, wanted->claim->tid);
		enum evidence against;

		if (order > 0)
			break;
		if (order < 0) {
			*next = i + 1;
			continue;
		}
		against = evidence(search, candidate, wanted);
		if (against >= best) {
			found = against > best ? &candidate->task : NULL;
			best = against;
		}
	}
	return found;
}

static const char *state_name(char state)
{
	if (state == 'R')
		return "running";
	return state == 'T' || state == 't' ? "stopped" : "sleeping";
}

/* The claims from @first to before @end are one thread. */
static void rename_thread(const struct wanted *first, const struct wanted *end,
			  const struct task *task)
{
	char command[16];

	memcpy(command, first->claim->command, sizeof(command));
	task_command(task->tid, command);
	for (const struct wanted *wanted = first; wanted < end; wanted++) {
		struct claim *claim = wanted->claim;

		claim->pid = task->pid;
		claim->tid = task->tid;
		claim->own_ids = false;
		memcpy(claim->command, command, sizeof(command));
		snprintf(claim->state, sizeof(claim->state), "%s", state_name(task->state));
	}
}

/* Every thread of a private lock's process is in sight, so one that is not found has ended. */
static void bury_if_private(const struct wanted *first, const struct wanted *end)
{
	for (const struct wanted *wanted = first; wanted < end && !wanted->lock->region; wanted++) {
		snprintf(wanted->claim->state, sizeof(wanted->claim->state), "dead");
		wanted->claim->blocked_ns = 0;
	}
}

void pidns_translate(struct snapshot *snapshot)
{
	struct search search = {};
	size_t next = 0;

	list_wanted(&search, snapshot);
	if (search.nr_wanted)
		list_candidates(&search);

	for (size_t first = 0, end = 0; first < search.nr_wanted; first = end) {
		const struct task *task = identify(&search, &search.wanted[first], &next);

		while (end < search.nr_wanted &&
		       !by_thread(&search.wanted[first], &search.wanted[end]))
			end++;
		if (task)
			rename_thread(&search.wanted[first], &search.wanted[end], task);
		else
			bury_if_private(&search.wanted[first], &search.wanted[end]);
	}

	for (size_t i = 0; i < search.nr_processes; i++)
		mappings_free(&search.processes[i].mappings);
	free(search.processes);
	free(search.candidates);
	free(search.wanted);
}
