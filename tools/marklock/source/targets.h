/* SPDX-License-Identifier: MIT */
/* What a command is asked about: regions' files, processes, cores, or with none all the module sees. */
#ifndef SOURCE_TARGETS_H
#define SOURCE_TARGETS_H

#include "model/snapshot.h"
#include "source/private.h"

struct region {
	marklock_region_t *handle;
	char *path; /* for display */
	ino_t inode;
	bool whole; /* it was named, and not only mapped by a process that was */
};

struct targets {
	/* The command sets these two. */
	bool takes_cores;
	bool needs_memory; /* of a process: neither its regions nor the module will do */

	struct region *regions;
	size_t nr_regions;
	struct process **processes;
	size_t nr_processes;
	bool named;	     /* there were arguments */
	bool partial;	     /* some of a process's regions can be seen only through the module */
	bool private_hidden; /* neither its memory nor the module shows some process's private locks */
	bool any_read;
	int failure; /* the status for the first argument that could not be read, and is left out */
};

/*
 * Fill @targets from a command's arguments. Each is a list of PIDs if it has only numbers, and else
 * the path of a region or a core. Returns a status, which is a failure only if none could be read.
 * @targets must be all zero but for its options, and targets_close() must follow even a failure.
 */
int targets_open(struct targets *targets, char **arguments, int count);
void targets_close(struct targets *targets);

/* Whether an argument is a list of PIDs. */
bool targets_are_pids(const char *argument);
/* Whether some lock of @targets may be out of sight. The cause has been printed. */
bool targets_incomplete(const struct targets *targets);
/* Note that a read of @process has failed with @err, and say so unless an earlier one has. */
void targets_lose_sight(struct targets *targets, struct process *process, int err);

/* Returns the running process with @pid among @targets, or NULL. */
const struct process *targets_process(const struct targets *targets, pid_t pid);
/* Whether @pid is a target whose memory shows all its private locks. */
bool targets_sees_into(const struct targets *targets, pid_t pid);
/* Returns the target region that has the path of @lock's, or NULL. */
const struct region *targets_region_of(const struct targets *targets, const struct lock *lock);
/* Whether @lock, of which the module tells, lies in a file or in memory that is read too. */
bool targets_covers(const struct targets *targets, const struct lock *lock);

#endif /* SOURCE_TARGETS_H */
