/* SPDX-License-Identifier: MIT */
/* Cycles of threads in a snapshot, each of which wants a lock that the next one holds. */
#ifndef MODEL_CYCLES_H
#define MODEL_CYCLES_H

#include "model/snapshot.h"

/* A thread that is blocked on a lock which the next one in its cycle holds. */
struct link {
	struct claim thread;
	const struct lock *lock;
};

struct cycle {
	struct link *links;
	size_t nr_links;
};

struct deadlocks {
	struct cycle *cycles;
	size_t nr_cycles;
	struct snapshot snapshot; /* has the locks */
};

/* Add to @deadlocks each cycle in its own snapshot, which must be sorted. */
void cycles_find(struct deadlocks *deadlocks);
/* Drop each cycle that has a thread which is not in the same enter in @snapshot, a sorted one. */
void cycles_keep_blocked_in(struct deadlocks *deadlocks, const struct snapshot *snapshot);
void deadlocks_free(struct deadlocks *deadlocks);

#endif /* MODEL_CYCLES_H */
