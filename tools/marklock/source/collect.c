// SPDX-License-Identifier: MIT
#include <string.h>

#include "source/collect.h"
#include "source/pidns.h"
#include "source/proc_marklock.h"
#include "util/status.h"

struct survey {
	struct snapshot *snapshot;
	int64_t domain;
	const struct region *region;   /* or NULL */
	const struct process *process; /* otherwise */
	bool mutexes;
};

static struct lock *add_lock(const struct survey *survey, int64_t offset, uint64_t word,
			     const char *name, const char *class)
{
	struct marklock_fields fields;
	struct lock lock = {
		.domain = survey->domain,
		.offset = offset,
		.region = survey->region ? survey->region->path : NULL,
		.inode = survey->region ? survey->region->inode : 0,
		.process = survey->region ? 0 : survey->process->pid,
		.is_mutex = survey->mutexes,
		.name = name,
		.class = class,
	};

	if (word && !marklock_decode(word, &fields))
		lock.state = marklock_state_name(fields.state);
	return snapshot_add(survey->snapshot, &lock);
}

/* A core has no threads to look up, and so its IDs stand. */
static void place_in_process(struct claim *claim, const struct process *process)
{
	if (!claim->pid)
		claim->pid = process->own_pid;
	claim->own_ids = !process->core;
	if (process->core && !claim->identity)
		snprintf(claim->state, sizeof(claim->state), "unknown");
}

static int add_claim(const struct marklock_claim *found, void *arg)
{
	const struct survey *survey = arg;
	struct lock *lock = add_lock(survey, found->offset, found->word, found->name,
				     found->class_name);
	struct claim claim = {
		.role = found->role,
		.pid = found->thread.pid,
		.tid = found->thread.tid,
		.blocked_ns = found->blocked_ns,
		.priority = found->priority,
		.lends = found->lends,
		.own_ids = true,
		.closing = found->closing,
		.depth = found->depth,
		.shared_depth = found->shared_depth,
		.identity = found->thread.thread,
		.ticket = found->ticket,
		.address = found->address,
	};

	memcpy(claim.command, found->thread.command, sizeof(claim.command));
	snprintf(claim.state, sizeof(claim.state), "%s", found->thread.alive ? "alive" : "dead");
	if (survey->process)
		place_in_process(&claim, survey->process);
	lock_add_claim(lock, &claim);
	return 0;
}

static struct survey survey_of_region(const struct targets *targets, size_t index,
				      struct snapshot *snapshot)
{
	return (struct survey){ snapshot, FILE_DOMAINS + (int64_t)index,
				.region = &targets->regions[index] };
}

static int64_t domain_of_copy(size_t process, size_t copy)
{
	return MEMORY_DOMAINS + (int64_t)(process * MAX_COPIES + copy);
}

static void add_private(struct targets *targets, size_t index, struct snapshot *snapshot)
{
	struct process *process = targets->processes[index];

	for (size_t i = 0; i < process->nr_copies; i++) {
		struct survey survey = { snapshot, domain_of_copy(index, i), .process = process };
		int err = ml_image_survey(&process->copies[i], &survey.mutexes, add_claim, &survey);

		if (err)
			targets_lose_sight(targets, process, err);
	}
}

static int add_if_unrecoverable(const struct marklock_listing *found, void *survey)
{
	if (found->unrecoverable)
		add_lock(survey, found->offset, found->word, found->name, found->class_name)
			->unrecoverable = true;
	return 0;
}

static bool in_targets(const struct lock *lock, const void *arg)
{
	const struct targets *targets = arg;

	if (lock->domain >= MEMORY_DOMAINS || lock->unrecoverable)
		return true;
	if (lock->domain >= FILE_DOMAINS && targets->regions[lock->domain - FILE_DOMAINS].whole)
		return true;
	if (lock->domain < FILE_DOMAINS && lock->region && !targets->partial)
		return false;
	for (size_t i = 0; i < lock->nr_claims; i++) {
		if (!lock->claims[i].own_ids && targets_process(targets, lock->claims[i].pid))
			return true;
	}
	return false;
}

/* The lock that the module calls @monitor, as a file or a process's memory has shown it; or NULL. */
static struct lock *twin_of(const struct targets *targets, const struct snapshot *snapshot,
			    const struct lock *monitor)
{
	const struct region *region = targets_region_of(targets, monitor);
	struct lock *twin = NULL;

	if (region)
		return snapshot_find(snapshot, FILE_DOMAINS + (region - targets->regions),
				     monitor->offset);
	for (size_t i = 0; !monitor->region && i < targets->nr_processes; i++) {
		const struct process *process = targets->processes[i];

		if (process->core || process->pid != monitor->process)
			continue;
		for (size_t j = 0; !twin && j < process->nr_copies; j++)
			twin = snapshot_find(snapshot, domain_of_copy(i, j), monitor->offset);
	}
	return twin;
}

/* Where the module tells of the same lock as another source, the other's account gets the totals. */
static void merge_monitor(const struct targets *targets, struct snapshot *snapshot,
			  struct lock *monitor)
{
	struct lock *twin = twin_of(targets, snapshot, monitor);

	if (twin) {
		twin->has_totals = true;
		twin->totals = monitor->totals;
	}
	if (twin || targets_covers(targets, monitor))
		monitor->nr_claims = 0;
}

int collect_snapshot(struct targets *targets, struct snapshot *snapshot, enum collect_extra extra)
{
	int status = STATUS_OK;
	size_t nr_monitors;

	*snapshot = (struct snapshot){};
	if (!targets->named ||
	    ((extra == COLLECT_TOTALS || targets->nr_processes) && module_loaded()))
		status = module_monitors(snapshot);
	nr_monitors = snapshot->nr_locks;

	/* Each survey reads the clock anew, so they follow each other closely. */
	for (size_t i = 0; i < targets->nr_regions; i++) {
		struct survey survey = survey_of_region(targets, i, snapshot);

		marklock_survey(survey.region->handle, add_claim, &survey);
	}
	for (size_t i = 0; i < targets->nr_processes; i++)
		add_private(targets, i, snapshot);
	for (size_t i = 0; extra == COLLECT_UNRECOVERABLE && i < targets->nr_regions; i++) {
		struct survey survey = survey_of_region(targets, i, snapshot);

		marklock_list(survey.region->handle, add_if_unrecoverable, &survey);
	}
	pidns_translate(snapshot);
	for (size_t i = 0; i < nr_monitors; i++)
		merge_monitor(targets, snapshot, snapshot->locks[i]);

	if (targets->named)
		snapshot_filter(snapshot, in_targets, targets);
	snapshot_sort(snapshot);
	return status;
}
