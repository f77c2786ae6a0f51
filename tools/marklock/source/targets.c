// SPDX-License-Identifier: MIT
#include <errno.h>
#include <limits.h>
#include <marklock/domain.h>
#include <marklock/ioctl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "source/proc_marklock.h"
#include "source/procfs.h"
#include "source/targets.h"
#include "util/array.h"
#include "util/fail.h"
#include "util/text.h"

#define PID_SEPARATORS ", \t\r\n"

/* It comes from a load in the survey, which is inside no call of the C library's that has a lock. */
static void on_truncation(int signal __attribute__((unused)))
{
	exit(fail(STATUS_FAILED, "a region's file was cut short while it was being read"));
}

/* Add the region that opens as @file, and is known as @path. Returns 0 or the library's error. */
static int add_region(struct targets *targets, const char *file, const char *path, bool whole)
{
	static const struct marklock_region_options options = { .read_only = true };
	struct region region = { .whole = whole };
	struct stat status;
	int err = marklock_region_open_with(file, &options, &region.handle);

	if (err)
		return err;

	/* The library has one handle for each file. */
	for (size_t i = 0; i < targets->nr_regions; i++) {
		if (targets->regions[i].handle == region.handle) {
			targets->regions[i].whole |= whole;
			return marklock_region_close(region.handle);
		}
	}
	region.inode = stat(file, &status) ? 0 : status.st_ino;
	region.path = must(strdup(path));
	array_push(targets->regions, targets->nr_regions, region);
	return 0;
}

static int add_path(struct targets *targets, const char *path)
{
	char real[PATH_MAX];
	int err = add_region(targets, path, realpath(path, real) ?: path, true);

	return err ? fail_region(path, err) : STATUS_OK;
}

/* A search of one process for the regions that it has open. */
struct inquiry {
	struct targets *targets;
	pid_t tid;
	struct mappings mappings; /* by inode; the path of one that has been seen to is NULL */
	size_t nr_regions;
	bool uses_module;
};

static int by_inode(const void *left, const void *right)
{
	return compare(((const struct mapping *)left)->inode,
		       ((const struct mapping *)right)->inode);
}

/* A region's header is the start of its file. */
static void keep_starts_of_files(struct mappings *mappings)
{
	size_t kept = 0;

	array_sort(mappings->at, mappings->count, sizeof(struct mapping), by_inode);
	for (size_t i = 0; i < mappings->count; i++) {
		struct mapping mapping = mappings->at[i];

		mappings->at[i].path = NULL;
		if (!mapping.shared || mapping.offset ||
		    (kept && mappings->at[kept - 1].inode == mapping.inode))
			free(mapping.path);
		else
			mappings->at[kept++] = mapping;
	}
	mappings->count = kept;
}

/* Only a regular file that the process maps is opened: opening a device can have effects. */
static void try_file(struct inquiry *inquiry, const char *file, const char *path)
{
	struct mapping key, *mapping;
	struct stat status;
	int err;

	if (!inquiry->mappings.count || stat(file, &status) || !S_ISREG(status.st_mode))
		return;
	key.inode = status.st_ino;
	mapping = bsearch(&key, inquiry->mappings.at, inquiry->mappings.count, sizeof(key),
			  by_inode);
	if (!mapping || !mapping->path)
		return;

	err = add_region(inquiry->targets, file, path, false);
	if (!err) {
		inquiry->nr_regions++;
	} else if (err != EINVAL && err != ENOENT) {
		remark("left out %s: %s", path, marklock_error());
		inquiry->targets->partial = true;
	}
	free(mapping->path);
	mapping->path = NULL;
}

/* A descriptor leads to a file that is deleted, or that never had a name. */
static void try_descriptors(struct inquiry *inquiry)
{
	size_t count;
	int *fds = procfs_list(&count, "/proc/%d/fd", inquiry->tid);

	for (size_t i = 0; i < count; i++) {
		char link[64], target[PATH_MAX] = "";

		snprintf(link, sizeof(link), "/proc/%d/fd/%d", inquiry->tid, fds[i]);
		if (readlink(link, target, sizeof(target) - 1) < 0)
			continue;
		inquiry->uses_module |= !strcmp(target, MARKLOCK_DEVICE);
		try_file(inquiry, link, target);
	}
	free(fds);
}

/* For a program that has closed its descriptors. */
static void try_paths(struct inquiry *inquiry)
{
	for (size_t i = 0; i < inquiry->mappings.count; i++) {
		const char *path = inquiry->mappings.at[i].path;
		char file[PATH_MAX + 64];

		if (!path)
			continue;
		snprintf(file, sizeof(file), "/proc/%d/root%s", inquiry->tid, path);
		try_file(inquiry, file, path);
	}
}

/* A region that has neither a descriptor nor a path can still be told by its first bytes. */
static void note_lost_regions(struct inquiry *inquiry, struct memory *memory)
{
	for (size_t i = 0; i < inquiry->mappings.count; i++) {
		const struct mapping *mapping = &inquiry->mappings.at[i];
		char magic[sizeof(MARKLOCK_MAGIC)] = "";

		if (!mapping->path || mapping_is_of_device(mapping) ||
		    memory_read(memory, mapping->start, magic, strlen(MARKLOCK_MAGIC)) ||
		    strcmp(magic, MARKLOCK_MAGIC) != 0)
			continue;
		remark("left out %s: neither a descriptor nor a path leads to it", mapping->path);
		inquiry->targets->partial = true;
	}
}

static void keep_process(struct targets *targets, struct process *process)
{
	targets->processes = array_grow(targets->processes, targets->nr_processes,
					sizeof(struct process *));
	targets->processes[targets->nr_processes++] = process;
}

/* Say what is hidden of @process. That is a failure if nothing else of it can be seen. */
static int report_reach(struct targets *targets, const struct process *process, bool has_regions)
{
	int status;

	if (!process->error)
		return STATUS_OK;
	targets->private_hidden = true;
	status = private_explain(process);
	if (process->nr_copies) {
		targets->any_read = true;
	} else if (has_regions) {
		remark("so only its regions are shown");
		return STATUS_OK;
	}
	return status;
}

/* Add a process, and the regions that it maps. Returns a status. */
static int add_process(struct targets *targets, pid_t pid)
{
	struct inquiry inquiry = { .targets = targets };
	struct process *process;
	struct task task;
	int err;

	if (!task_read(pid, &task))
		return fail(STATUS_USAGE, "there is no process %d; for a file, write ./%d", pid,
			    pid);
	if (targets_process(targets, task.pid))
		return STATUS_OK;

	inquiry.tid = task_live_in(task.pid);
	err = mappings_read(inquiry.tid, &inquiry.mappings);
	if (err == EACCES || err == EPERM) {
		char action[64];

		snprintf(action, sizeof(action), "look into process %d", pid);
		return fail_no_privilege(action, "as that process's user");
	}
	if (err)
		return fail(STATUS_FAILED, "process %d: %s", pid, strerror(err));

	process = private_open(&task, inquiry.tid, &inquiry.mappings);
	keep_process(targets, process);
	keep_starts_of_files(&inquiry.mappings);
	try_descriptors(&inquiry);
	try_paths(&inquiry);
	note_lost_regions(&inquiry, &process->memory);
	mappings_free(&inquiry.mappings);

	/* The module then stands in for memory that cannot be read. */
	if (inquiry.uses_module && !process->nr_copies && !targets->needs_memory)
		return STATUS_OK;
	return report_reach(targets, process, inquiry.nr_regions && !targets->needs_memory);
}

/* One argument that cannot be read must not hide what the others show. */
static void count_outcome(struct targets *targets, int status)
{
	targets->any_read |= !status;
	targets->failure = targets->failure ?: status;
}

/* A list as pidof or pgrep prints it, in one argument. */
static void add_processes(struct targets *targets, const char *list)
{
	char *copy = must(strdup(list)), *rest, *word = strtok_r(copy, PID_SEPARATORS, &rest);

	do {
		uint64_t pid;
		int status;

		if (word && count_parse(word, INT_MAX, &pid))
			status = add_process(targets, (pid_t)pid);
		else
			status = fail(STATUS_USAGE, "'%s' is neither a PID nor a path",
				      word ?: list);
		count_outcome(targets, status);
	} while ((word = strtok_r(NULL, PID_SEPARATORS, &rest)));
	free(copy);
}

static int add_core(struct targets *targets, struct process *process)
{
	const char *path = process->core;

	if (!targets->takes_cores) {
		private_close(process);
		return fail(STATUS_USAGE, "%s is a core, which only `marklock who` reads", path);
	}
	keep_process(targets, process);
	if (process->nr_copies)
		remark("a core shows private locks only; for a region, name its file");
	return report_reach(targets, process, false);
}

static void add_file(struct targets *targets, const char *path)
{
	struct process *core = private_open_core(path);
	int status = core ? add_core(targets, core) : add_path(targets, path);

	if (status && !strchr(path, '/') && access(path, F_OK))
		remark("if that is a program, give its PIDs: $(pidof NAME)");
	count_outcome(targets, status);
}

bool targets_are_pids(const char *argument)
{
	return !argument[strspn(argument, "0123456789" PID_SEPARATORS)];
}

int targets_open(struct targets *targets, char **arguments, int count)
{
	targets->named = count;
	sigaction(SIGBUS, &(struct sigaction){ .sa_handler = on_truncation }, NULL);
	for (int i = 0; i < count; i++) {
		if (!targets_are_pids(arguments[i]))
			add_file(targets, arguments[i]);
		else
			add_processes(targets, arguments[i]);
	}
	return targets->any_read ? STATUS_OK : targets->failure;
}

void targets_close(struct targets *targets)
{
	for (size_t i = 0; i < targets->nr_regions; i++) {
		marklock_region_close(targets->regions[i].handle);
		free(targets->regions[i].path);
	}
	free(targets->regions);
	for (size_t i = 0; i < targets->nr_processes; i++)
		private_close(targets->processes[i]);
	free(targets->processes);
}

bool targets_incomplete(const struct targets *targets)
{
	return targets->failure || targets->partial || targets->private_hidden;
}

void targets_lose_sight(struct targets *targets, struct process *process, int err)
{
	int status;

	if (process->error)
		return;
	process->error = err;
	targets->private_hidden = true;
	status = private_explain(process);
	if (err != ESRCH)
		targets->failure = targets->failure ?: status;
}

const struct process *targets_process(const struct targets *targets, pid_t pid)
{
	for (size_t i = 0; i < targets->nr_processes; i++) {
		if (targets->processes[i]->pid == pid && !targets->processes[i]->core)
			return targets->processes[i];
	}
	return NULL;
}

bool targets_sees_into(const struct targets *targets, pid_t pid)
{
	const struct process *process = targets_process(targets, pid);

	return process && !process->error;
}

const struct region *targets_region_of(const struct targets *targets, const struct lock *lock)
{
	for (size_t i = 0; lock->region && i < targets->nr_regions; i++) {
		if (!strcmp(targets->regions[i].path, lock->region))
			return &targets->regions[i];
	}
	return NULL;
}

bool targets_covers(const struct targets *targets, const struct lock *lock)
{
	return lock->region ? targets_region_of(targets, lock) != NULL :
			      targets_sees_into(targets, lock->process);
}
