/* SPDX-License-Identifier: MIT */
/* Processes and threads, as /proc shows them. Any of them may be gone by the time it is asked for. */
#ifndef SOURCE_PROCFS_H
#define SOURCE_PROCFS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct task {
	pid_t pid;
	pid_t tid;
	pid_t own_pid; /* in the task's own PID namespace */
	pid_t own_tid;
	char state; /* as ps shows it */
};

struct mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	ino_t inode;
	char *path;
	bool shared;
};

struct mappings {
	struct mapping *at; /* in order of address */
	size_t count;
};

/* Returns the numeric entries of the directory that @format names, for the caller to free. */
pid_t *procfs_list(size_t *count, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Fill @task from /proc/@tid/status. Returns false if there is no such task. */
bool task_read(pid_t tid, struct task *task);
/* Copy the task's name. Returns false, and leaves @command alone, if there is no such task. */
bool task_command(pid_t tid, char command[static 16]);
/* False if the task sleeps on something other than a futex, or is busy for a whole second. */
bool task_may_be_on_futex(pid_t tid);
/* A thread through which to see the memory and files of @pid, whose first thread may have ended. */
pid_t task_live_in(pid_t pid);
/*
 * Fill @mappings with the mappings of files and of shared memory in @tid's process.
 * Returns 0 or an errno value.
 */
int mappings_read(pid_t tid, struct mappings *mappings);
void mappings_free(struct mappings *mappings);
/* Whether @mapping may be of a device, where a read can have effects. */
bool mapping_is_of_device(const struct mapping *mapping);

#endif /* SOURCE_PROCFS_H */
