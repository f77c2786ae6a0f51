/* SPDX-License-Identifier: MIT */
/*
 * The futex back end's queues of one bucket, under that bucket's lock. Each queue is a ring of the
 * nodes in its threads' slots, in the order of their turn, and its first node leads to the next queue.
 */
#ifndef ML_LIST_H
#define ML_LIST_H

#include "backend/backend.h"

/* A bucket that the caller has locked. */
struct ml_lists {
	const struct ml_domain *domain;
	struct marklock_bucket *bucket;
	u32 steps; /* that walks may still take; another process can have tied the links in a knot */
};

bool ml_lists_lock(struct ml_lists *lists, struct ml_member *me, u32 bucket);
void ml_lists_unlock(struct ml_lists *lists);
struct marklock_slot *ml_list_first(struct ml_lists *lists, u64 queue);
struct marklock_slot *ml_list_next(struct ml_lists *lists, const struct marklock_slot *slot);
void ml_list_put(struct ml_lists *from, struct ml_lists *to, struct marklock_slot *slot,
		 struct marklock_node place);
void ml_list_remove(struct ml_lists *lists, struct marklock_slot *slot);

#endif /* ML_LIST_H */
