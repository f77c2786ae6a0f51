/* SPDX-License-Identifier: MIT */
/* The one lock that a command changes, in a region of which the command becomes a user. */
#ifndef SOURCE_NAMED_LOCK_H
#define SOURCE_NAMED_LOCK_H

#include <marklock.h>

/*
 * Open the region at @path, and find the @lock that has the name or else the offset @name. Returns a
 * status. After STATUS_OK the caller closes @region.
 */
int named_lock_open(const char *path, const char *name, marklock_region_t **region,
		    marklock_t **lock);

#endif /* SOURCE_NAMED_LOCK_H */
