// SPDX-License-Identifier: MIT
#include <string.h>

#include "source/collect.h"
#include "source/pidns.h"
#include "source/proc_marklock.h"
#include "util/status.h"

struct survey {
	struct snapshot *snapshot;
	const struct region *region;
	int64_t domain;
};

static struct lock *add_lock(const struct survey *survey, int64_t offset, uint64_t word,
			     const char *name, const char *class)
{
	struct marklock_fields fields;
	struct lock lock = {
		.domain = survey->domain,
		.offset = offset,
		.region = survey->region->path,
		.inode = survey->region->inode,
		.name = name,
		.class = class,
	};

	if (word && !marklock_decode(word, &fields))
		lock.state = marklock_state_name(fields.state);
	return snapshot_add(survey->snapshot, &lock);
}

static int add_claim(const struct marklock_claim *found, void *survey)
{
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
		.depth = found->depth,
		.identity = found->thread.thread,
		.ticket = found->ticket,
		.address = found->address,
	};

	memcpy(claim.command, found->thread.command, sizeof(claim.command));
	snprintf(claim.state, sizeof(claim.state), "%s", found->thread.alive ? "alive" : "dead");
	lock_add_claim(lock, &claim);
	return 0;
}

static bool in_targets(const struct lock *lock, const void *arg)
{
	const struct targets *targets = arg;

	if (lock->domain >= FILE_DOMAINS && targets->regions[lock->domain - FILE_DOMAINS].whole)
		return true;
	if (lock->domain < FILE_DOMAINS && lock->region && !targets->partial)
		return false;
	for (size_t i = 0; i < lock->nr_claims; i++) {
		if (!lock->claims[i].own_ids && targets_has_pid(targets, lock->claims[i].pid))
			return true;
	}
	return false;
}

/* Where a file and the module tell of the same lock, the file's account gets the totals. */
static void merge_monitor(const struct targets *targets, struct snapshot *snapshot,
			  struct lock *monitor)
{
	const struct region *region = targets_region_of(targets, monitor);
	struct lock *lock;

	if (!region)
		return;
	lock = snapshot_find(snapshot, FILE_DOMAINS + (region - targets->regions), monitor->offset);
	if (lock) {
		lock->has_totals = true;
		lock->totals = monitor->totals;
	}
	monitor->nr_claims = 0;
}

int collect_snapshot(const struct targets *targets, struct snapshot *snapshot, bool totals)
{
	int status = STATUS_OK;
	size_t nr_monitors;

	*snapshot = (struct snapshot){};
	if (!targets->named || ((totals || targets->nr_pids) && module_loaded()))
		status = module_monitors(snapshot);
	nr_monitors = snapshot->nr_locks;

	for (size_t i = 0; i < targets->nr_regions; i++) {
		struct survey survey = { snapshot, &targets->regions[i],
					 FILE_DOMAINS + (int64_t)i };

		marklock_survey(targets->regions[i].handle, add_claim, &survey);
	}
	pidns_translate(snapshot);
	for (size_t i = 0; i < nr_monitors; i++)
		merge_monitor(targets, snapshot, snapshot->locks[i]);

	if (targets->named)
		snapshot_filter(snapshot, in_targets, targets);
	snapshot_sort(snapshot);
	return status;
}

static int add_if_unrecoverable(const struct marklock_listing *found, void *survey)
{
	if (found->unrecoverable)
		add_lock(survey, found->offset, found->word, found->name, found->class_name)
			->unrecoverable = true;
	return 0;
}

void collect_unrecoverable(const struct targets *targets, struct snapshot *snapshot)
{
	for (size_t i = 0; i < targets->nr_regions; i++) {
		struct survey survey = { snapshot, &targets->regions[i],
					 FILE_DOMAINS + (int64_t)i };

		marklock_list(targets->regions[i].handle, add_if_unrecoverable, &survey);
	}
	snapshot_sort(snapshot);
}
