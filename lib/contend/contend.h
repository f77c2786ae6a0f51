/* SPDX-License-Identifier: MIT */
/* One thread's wait for a busy lock. contend.c decides when it sleeps, and sleep.c how. */
#ifndef ML_CONTEND_H
#define ML_CONTEND_H

#include "contend/park.h"

struct contention {
	struct ml_op *op;
	u64 deadline;
	u64 now;
	u64 successor_since; /* 0 until it has been the successor */
	u64 armed;	     /* the word for whose hold it has last requested a wake-up */
	bool unsure;	     /* whether that request has been seen */
	bool loan_refused;   /* as in a deadlock, which may end: it tries again later */
	bool insists;	     /* it has lent its priority, and the lock is to be left for it */
	bool woken; /* and so responsible for the sleepers, until it has requested a wake-up again */
	bool deferred; /* it comes from a wait, and leaves the lock to threads that are using it */
};

/* Whether others have overtaken the caller, as the successor, for a whole timeslice. */
static inline bool starving(const struct contention *c)
{
	return c->successor_since && c->now - c->successor_since >= ML_TIMESLICE;
}

/* What the caller asks of the holder's exit. */
static inline u32 flags_for(const struct contention *c)
{
	return MARKLOCK_CONTENDED | (starving(c) || c->insists ? MARKLOCK_HANDOFF : 0);
}

static inline enum ml_outcome attempt(struct ml_op *op, enum ml_holder_check check)
{
	op->check = check;
	return ml_try_acquire(op);
}

/* sleep.c */
u32 ml_publish(struct ml_op *op, u32 role, u32 *old);
bool ml_behind_successor(const struct ml_op *op);
u32 ml_become_successor(struct contention *c, u32 flags);
enum ml_outcome ml_sleep_in_queue(struct contention *c);

#endif /* ML_CONTEND_H */
