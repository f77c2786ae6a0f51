/* SPDX-License-Identifier: MIT */
/* One thread's wait for a busy lock. contend.c keeps it awake, and sleep.c lets it sleep. */
#ifndef ML_CONTEND_H
#define ML_CONTEND_H

#include "contend/policy.h"

#define TURN (400 * NSEC_PER_USEC)

struct contention {
	struct ml_op *op;
	u64 deadline;
	u64 now;
	u64 heir_since; /* 0 until it has been the heir */
	u64 recheck;
	bool woken; /* and so answers for the sleepers, until it has armed the word again */
};

static inline bool starving(const struct contention *c)
{
	return c->heir_since && c->now - c->heir_since >= TURN;
}

static inline u32 flags_for(const struct contention *c)
{
	return MARKLOCK_CONTENDED | (starving(c) ? MARKLOCK_HANDOFF : 0);
}

static inline int attempt(struct ml_op *op, enum ml_holder_check check)
{
	op->check = check;
	return ml_try_acquire(op);
}

/* sleep.c */
bool ml_flag_holder(struct ml_op *op, u32 flags);
u32 ml_become_heir(struct contention *c, u32 patient);
int ml_sleep_in_queue(struct contention *c);

#endif /* ML_CONTEND_H */
