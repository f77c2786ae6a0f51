// SPDX-License-Identifier: MIT
#include <errno.h>
#include <limits.h>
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

int targets_add_path(struct targets *targets, const char *path)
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
		if (mapping.offset || (kept && mappings->at[kept - 1].inode == mapping.inode))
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

static int report_reach(const struct inquiry *inquiry, pid_t pid)
{
	if (inquiry->uses_module)
		return STATUS_OK;
	if (inquiry->nr_regions) {
		inquiry->targets->private_hidden = true;
		remark("process %d does not use the module, so only its regions are shown", pid);
		return STATUS_OK;
	}

	remark("process %d has no region open, and only the module or gdb can show private locks",
	       pid);
	if (!module_loaded())
		return fail_no_module();
	return fail(
		STATUS_NO_MODULE,
		"it does not use the module: it has used no marklock, or began before the module was loaded, or has MARKLOCK_BACKEND=futex");
}

/* Add a process, and the regions that it maps. Returns a status. */
static int add_process(struct targets *targets, pid_t pid)
{
	struct inquiry inquiry = { .targets = targets };
	struct task task;
	int err;

	if (!task_read(pid, &task))
		return fail(STATUS_USAGE, "there is no process %d; for a file, write ./%d", pid,
			    pid);
	array_push(targets->pids, targets->nr_pids, task.pid);

	inquiry.tid = task_live_in(task.pid);
	err = mappings_read(inquiry.tid, &inquiry.mappings);
	if (err == EACCES || err == EPERM) {
		char action[64];

		snprintf(action, sizeof(action), "look into process %d", pid);
		return fail_no_privilege(action, "as that process's user");
	}
	if (err)
		return fail(STATUS_FAILED, "process %d: %s", pid, strerror(err));

	keep_starts_of_files(&inquiry.mappings);
	try_descriptors(&inquiry);
	try_paths(&inquiry);
	mappings_free(&inquiry.mappings);
	return report_reach(&inquiry, task.pid);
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

static void add_file(struct targets *targets, const char *path)
{
	int status = targets_add_path(targets, path);

	if (status && !strchr(path, '/') && access(path, F_OK))
		remark("if that is a program, give its PIDs: $(pidof NAME)");
	count_outcome(targets, status);
}

int targets_open(struct targets *targets, char **arguments, int count)
{
	*targets = (struct targets){ .named = count };
	sigaction(SIGBUS, &(struct sigaction){ .sa_handler = on_truncation }, NULL);
	for (int i = 0; i < count; i++) {
		if (arguments[i][strspn(arguments[i], "0123456789" PID_SEPARATORS)])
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
	free(targets->pids);
}

bool targets_has_pid(const struct targets *targets, pid_t pid)
{
	for (size_t i = 0; i < targets->nr_pids; i++) {
		if (targets->pids[i] == pid)
			return true;
	}
	return false;
}

const struct region *targets_region_of(const struct targets *targets, const struct lock *lock)
{
	for (size_t i = 0; lock->region && i < targets->nr_regions; i++) {
		if (!strcmp(targets->regions[i].path, lock->region))
			return &targets->regions[i];
	}
	return NULL;
}
