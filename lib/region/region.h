/* SPDX-License-Identifier: MIT */
#ifndef ML_REGION_H
#define ML_REGION_H

#include <sys/types.h>

#include "thread/thread.h"

/* One for each file, however often the process opens it. */
struct marklock_region {
	struct ml_domain domain;
	void *data;
	bool read_only;
	dev_t device;
	ino_t inode;

	/*
	 * Mappings keep an open file description alive, and children inherit them. So the file is
	 * mapped and probed through one description, and this process's locks are on another.
	 */
	int fd;
	int lock_fd;
	void *anchor;	   /* a mapping of lock_fd that no child inherits */
	bool shares_locks; /* with a parent or a child, since the file could not be opened again */
	int child_lock_fd; /* during a fork */

	u32 opens;	/* changes under both ml_regions_lock and ml_threads_lock */
	u32 references; /* under ml_threads_lock: one while it is open, and one for each member */

	/* Under ml_regions_lock. */
	struct marklock_region *next; /* from the start of its open until its close */
	bool opening;
	pthread_t opener;
};

/* Taken before ml_threads_lock, and never held while waiting for a process or a callback. */
extern pthread_mutex_t ml_regions_lock;

/* region.c */
void ml_region_put(struct marklock_region *region);
void ml_regions_fork(void);
void ml_regions_forked(bool child);

/* file.c */
int ml_file_open(struct marklock_region *region, const char *path,
		 const struct marklock_region_options *options);
int ml_file_map(struct marklock_region *region, const char *path,
		const struct marklock_region_options *options, bool alone);
int ml_file_matches(const struct marklock_region *region, const char *path,
		    const struct marklock_region_options *options);
int ml_file_allocate(const struct marklock_region *region, u64 offset, u64 size);
bool ml_file_is(const struct marklock_region *region, int fd);
void ml_file_unmap_data(struct marklock_region *region);

/* presence.c; the last five take NULL for the private domain, where they have nothing to do */
int ml_presence_start(struct marklock_region *region, const char *path);
void ml_presence_end(struct marklock_region *region);
void ml_presence_fork(struct marklock_region *region);
void ml_presence_forked(struct marklock_region *region, bool child);
int ml_gate_enter(struct marklock_region *region, bool *alone);
void ml_gate_leave(struct marklock_region *region);
bool ml_gate_enter_last(struct marklock_region *region);
int ml_claim_begin(struct marklock_region *region, u32 slot);
void ml_claim_end(struct marklock_region *region, u32 slot);
int ml_pulse_start(struct marklock_region *region, u64 identity);
void ml_pulse_stop(struct marklock_region *region, u64 identity);
bool ml_pulse_beats(const struct marklock_region *region, u64 identity);

#endif /* ML_REGION_H */
