/* SPDX-License-Identifier: MIT */
/* Cycles of threads in a snapshot, each of which is kept from a lock by the next one. */
#ifndef MODEL_CYCLES_H
#define MODEL_CYCLES_H

#include "model/snapshot.h"

/* A thread that is blocked on a lock which the next one in its cycle holds, reads or is closing. */
struct link {
	struct claim thread;
	const struct lock *lock;
	enum marklock_role behind; /* the next one's part in @lock */
};

struct cycle {
	struct link *links;
	size_t nr_links;
};

struct deadlocks {
	struct cycle *cycles;
	size_t nr_cycles;
	struct snapshot snapshot; /* has the locks */
	bool partial;		  /* the module could not tell all the readers of some lock */
};

/* Set @deadlocks to cycles in its own sorted snapshot, of which no two share a thread. */
void cycles_find(struct deadlocks *deadlocks);
/* Keep out of later cycles each thread that is not in the same enter in @other, a sorted one. */
void cycles_need_blocked_in(struct deadlocks *deadlocks, const struct snapshot *other);
void deadlocks_free(struct deadlocks *deadlocks);

#endif /* MODEL_CYCLES_H */
