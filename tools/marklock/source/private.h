/* SPDX-License-Identifier: MIT */
/* The private locks of one process, as its memory or its core shows them. */
#ifndef SOURCE_PRIVATE_H
#define SOURCE_PRIVATE_H

#include "inspect/image.h"
#include "source/memory.h"

/* A process can have the shared library, static copies in several objects, and the preload. */
#define MAX_COPIES 64

struct process {
	pid_t pid;
	pid_t own_pid;	  /* in its own PID namespace */
	const char *core; /* its path, or NULL if the process runs */
	struct memory memory;
	struct ml_remote copies[MAX_COPIES]; /* of the library, that can be read */
	size_t nr_copies;
	int error; /* why some of its private locks cannot be seen, or 0 */
};

/* Each returns a process for private_close(). This finds the library among @tid's @mappings. */
struct process *private_open(const struct task *task, pid_t tid, const struct mappings *mappings);
/* NULL if @path, which must outlive the process, is no core. */
struct process *private_open_core(const char *path);
void private_close(struct process *process);

/* Say what the error of @process is. Returns the status for it. */
int private_explain(const struct process *process);

#endif /* SOURCE_PRIVATE_H */
