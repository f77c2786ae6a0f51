/* SPDX-License-Identifier: MIT */
/* What the library needs from the kernel: sleep, wake-ups, barriers and signs of life. */
#ifndef ML_BACKEND_H
#define ML_BACKEND_H

#include <marklock/ioctl.h>

#include "domain/slot.h"

struct ml_sleep {
	u32 state; /* of the caller's slot; any change ends the sleep before it starts */
	u64 lock;
	const char *name; /* of the lock and of its class, for display; or NULL */
	const char *class_name;
	u64 until;  /* on CLOCK_MONOTONIC */
	u64 holder; /* an identity whose death ends the sleep, or 0 */
	bool brief; /* the caller will soon give up, so it is no part of a deadlock */
};

struct ml_backend {
	const char *name;
	enum marklock_backend_id id;

	int (*attach)(struct ml_member *me);
	void (*detach)(struct ml_member *me);
	/*
	 * Sleep in the queue that the caller's slot names. Returns 0 if chosen as the successor,
	 * ETIMEDOUT, EOWNERDEAD if a thread has died, or EAGAIN to look at the slot again.
	 */
	int (*park)(struct ml_member *me, const struct ml_sleep *sleep);
	/* Wake a thread whose state has been changed. True if it was asleep. */
	bool (*unpark)(struct ml_member *me, struct marklock_slot *slot);
	/* Choose and wake a successor among the sleepers, and return its identity or 0. Optional. */
	u64 (*choose)(struct ml_member *me, u64 lock);
	/* Move the sleepers of @set, up to @ticket, to the entry queue. Optional. */
	void (*requeue)(struct ml_member *me, u64 lock, u64 set, u64 ticket);
	/* Run a full barrier on one thread, or for 0 on every thread of the domain. */
	void (*barrier)(struct ml_member *me, u64 identity);
	/* False only for a thread that is proven to have gone. Optional. */
	bool (*alive)(struct ml_member *me, u64 identity);
	/* Whether a thread is on a CPU now. Optional. */
	bool (*running)(struct ml_member *me, u64 identity);
	/* Tell of an event that only the library sees. Optional. */
	void (*report)(struct ml_member *me, struct marklock_report *event);
};

extern const struct ml_backend ml_futex_backend, ml_module_backend;

/* backend.c */
int ml_backend_choose(u32 in_use, struct ml_domain *domain);
void ml_handshake(struct ml_member *me, u32 thread);

/* futex.c */
bool ml_membarrier_works(void);

/* module.c */
int ml_module_open(void);

#endif /* ML_BACKEND_H */
