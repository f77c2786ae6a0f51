/* SPDX-License-Identifier: GPL-2.0 */
/* The processes, mounts and limits that real programs have. What fails here aborts the test. */
#ifndef SELFTESTS_HOST_H
#define SELFTESTS_HOST_H

#include "support.h"

#define UNUSED __attribute__((unused))

/* A child that has run @fn, and stays until it is killed. */
pid_t process_start(void (*fn)(void *arg), void *arg);
/* SIGKILL, and wait for it. */
void process_kill(pid_t child);
/* Run @fn in a child, which must return from it. */
void in_child(void (*fn)(void *arg), void *arg);
void in_thread(void *(*fn)(void *arg), void *arg);

/* Give the caller mounts of its own, with an empty /dev/shm that goes with the test. */
void private_mounts(void);
/* These two follow private_mounts(). */
void hide_proc(void);
void mount_overlay(void);

#define OVERLAY "/dev/shm/overlay"

/* All but the standard ones. */
void close_descriptors(void);
/* A shared mapping of the file at @path, which is made or grown to @size. */
void *map_file(const char *path, size_t size);
unsigned int count_descriptors(void);
/* Of any process, on the file at @path. */
unsigned int count_file_locks(const char *path);
/* A line of /proc/thread-self/status, such as "VmSize:", in KiB. */
long memory_status(const char *name);

#define NOT_TOLD (-1)

/* Open a region with a first-open callback. Returns what that was told, or NOT_TOLD. */
int open_and_tell(const char *path, struct marklock_region_options options,
		  marklock_region_t **region);
/* Enter a lock whose holder must have died, repair it, and exit. */
void inherit(marklock_t *lock);

#endif /* SELFTESTS_HOST_H */
