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
	u64 until;  /* by ml_now() */
	u64 holder; /* an identity whose death ends the sleep, or 0 */
	bool brief; /* the caller will soon give up, so it is no part of a deadlock */
};

/*
 * marklock_header.backend_flags. Each is set when some user of the domain loses a way into the
 * kernel, and stays until the domain has no users.
 */
#define ML_DOMAIN_FUTEXES 1U /* sleep on a futex, though the back end is the module */
#define ML_DOMAIN_POLLED  2U /* a futex wake was refused, so look at the slot now and then */

/* marklock_slot.backend_flags. Only the slot's thread writes them. */
#define ML_SLOT_ATTACHED    1U /* the module knows the thread */
#define ML_SLOT_LOOKS_SHIFT 8  /* its looks at a holder that is marked dead and still alive */

/*
 * A member with no thread is a stand-in for one that has no slot. It has not attached, and may call
 * all but attach(), detach() and park().
 */
struct ml_backend {
	const char *name;
	enum marklock_backend_id id;

	/* Before the slot goes live, and again in the child of a fork. Returns 0 or an errno. */
	int (*attach)(struct ml_member *me);
	/* After the slot has been given up. Touches neither the slot nor the header. */
	void (*detach)(struct ml_member *me);
	/*
	 * The process has closed the region, whose header is still mapped: let go of its file.
	 * Members that remain hold nothing, and may only detach. Optional.
	 */
	void (*close)(struct ml_domain *domain);
	/*
	 * Sleep in the queue that the caller's slot names. Returns 0 if chosen as the successor,
	 * ETIMEDOUT, EOWNERDEAD if a thread may have died, or EAGAIN to look at the slot again.
	 */
	int (*park)(struct ml_member *me, const struct ml_sleep *sleep);
	/* Wake a thread whose state has been changed. True if it was asleep and has been woken. */
	bool (*unpark)(struct ml_member *me, struct marklock_slot *slot);
	/* Choose and wake a successor among the sleepers, and return its identity or 0. Optional. */
	u64 (*choose)(struct ml_member *me, u64 lock);
	/* Move the sleepers of @set, up to @ticket, to the entry queue. Optional. */
	void (*requeue)(struct ml_member *me, u64 lock, u64 set, u64 ticket);
	/* Run a full barrier on one thread, or for 0 on all of the domain. False if it cannot. */
	bool (*barrier)(struct ml_member *me, u64 identity);
	/* False only for a thread that is proven to have gone. True proves nothing. Optional. */
	bool (*alive)(struct ml_member *me, u64 identity);
	/* True only for a thread that is known to be on a CPU now. Optional. */
	bool (*running)(struct ml_member *me, u64 identity);
	/* Tell of an event that only the library sees. Optional. */
	void (*report)(struct ml_member *me, struct marklock_report *event);
};

extern const struct ml_backend ml_futex_backend, ml_module_backend;

/*
 * A sleeper and its waker each change the sleeper's state by a compare-and-swap, and then call
 * this. So if the waker misses a flag that the sleeper sees, the sleeper also sees the waker's
 * state, and does not sleep. Pairs with ml_domain_flag().
 */
static inline bool ml_domain_flagged(const struct ml_domain *domain, u32 flag)
{
	return unlikely(load_acquire(&domain->header->backend_flags) & flag);
}

static inline void ml_domain_flag(const struct ml_domain *domain, u32 flag)
{
	__atomic_fetch_or(&domain->header->backend_flags, flag, __ATOMIC_SEQ_CST);
	fence_after_atomic();
}

/* Whether the caller's slot is still as it was when @sleep began. */
static inline bool ml_sleep_undisturbed(const struct ml_member *me, const struct ml_sleep *sleep)
{
	return load_relaxed(&me->slot->state) == sleep->state;
}

/* backend.c */
int ml_backend_choose(u32 in_use, struct ml_domain *domain);

/* handshake.c */
bool ml_try_handshake(struct ml_member *me, u32 thread);
void ml_handshake(struct ml_member *me, u32 thread);

/* membarrier.c */
bool ml_membarrier_works(void);
bool ml_membarrier_expected(void);
bool ml_membarrier_process(void);
bool ml_membarrier_machine(void);

/* device.c */
int ml_device_open(void);
long ml_device_request(unsigned long command, void *args);

#endif /* ML_BACKEND_H */
