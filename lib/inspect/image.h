/* SPDX-License-Identifier: MIT */
/*
 * Reading the private domain of another process, or of a core. This is for the marklock command,
 * which takes it from the static library. Nothing that is read is trusted.
 */
#ifndef ML_IMAGE_H
#define ML_IMAGE_H

#include <marklock.h>

/* One copy of the library in somebody else's memory. */
struct ml_remote {
	/* Copy all @size bytes at @address to @to. Returns 0 or an errno value. */
	int (*read)(void *memory, uint64_t address, void *to, size_t size);
	void *memory;
	uint64_t beacon;
	unsigned int pointer_size; /* 4 or 8 */
	bool is_core;		   /* there is no clock, and memory may have been left out */
};

/* A survey gives up after so many looks at words, which bounds its time and its visitor's memory. */
#define ML_IMAGE_MAX_LOOKS (1U << 21)

/*
 * Each returns 0, an error of @remote's read(), or:
 *
 *  ENOENT	there is no beacon at that address
 *  EPROTO	the library has another layout
 *  ENOTSUP	it is a preload that left the mutexes to glibc
 *  EUCLEAN	its tables are damaged
 */
int ml_image_check(const struct ml_remote *remote);
int ml_image_stats(const struct ml_remote *remote, struct marklock_stats *stats);
/*
 * As marklock_survey(). It may also return ENOMEM, E2BIG, or ENOLINK for a blocked thread that has no
 * ID, and may fail after some visits.
 *
 * Before any visit, it sets @mutexes to whether the locks are the preload's pthread locks. Their
 * threads have only a TID, and a holder may come several times, and with no identity.
 */
int ml_image_survey(const struct ml_remote *remote, bool *mutexes, marklock_visit_t visit,
		    void *arg);

#endif /* ML_IMAGE_H */
