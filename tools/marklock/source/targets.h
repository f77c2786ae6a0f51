/* SPDX-License-Identifier: MIT */
/* What a command is asked about: regions' files, processes, or with neither all the module sees. */
#ifndef SOURCE_TARGETS_H
#define SOURCE_TARGETS_H

#include "model/snapshot.h"

struct region {
	marklock_region_t *handle;
	char *path; /* for display */
	ino_t inode;
	bool whole; /* it was named, and not only mapped by a process that was */
};

struct targets {
	struct region *regions;
	size_t nr_regions;
	pid_t *pids;
	size_t nr_pids;
	bool named;	     /* there were arguments */
	bool partial;	     /* some of a process's regions can be seen only through the module */
	bool private_hidden; /* some process does not use the module */
	bool any_read;
	int failure; /* the status for the first argument that could not be read, and is left out */
};

/*
 * Fill @targets from a command's arguments. Each is a list of PIDs if it has only numbers, and else
 * a region's path. Returns a status, which is a failure only if none could be read. targets_close()
 * must follow, even then.
 */
int targets_open(struct targets *targets, char **arguments, int count);
void targets_close(struct targets *targets);

bool targets_has_pid(const struct targets *targets, pid_t pid);
/* Returns the target region that has the path of @lock's, or NULL. */
const struct region *targets_region_of(const struct targets *targets, const struct lock *lock);

/* Add the whole region at @path to @targets, which may be all zero. Returns a status. */
int targets_add_path(struct targets *targets, const char *path);

#endif /* SOURCE_TARGETS_H */
