/* SPDX-License-Identifier: MIT */
/* Enter and exit beyond the inline paths. A @deadline is on the clock of ml_now(); 0 only tries. */
#ifndef ML_LOCK_H
#define ML_LOCK_H

#include "contend/policy.h"

/* Added to a deadline before ML_NEVER: it is on the program's CLOCK_MONOTONIC instead. */
#define ML_PROGRAM_CLOCK (1ULL << 63)
/* As a deadline for ml_semifast_enter(): return ML_RETRY, and do not go on to ml_enter(). */
#define ML_SEMIFAST_ONLY UINT64_MAX

static inline int ml_check_deadline(const struct timespec *deadline)
{
	if (marklock_deadline_valid(deadline))
		return 0;
	return ml_fail(EINVAL, "a deadline needs a time with tv_nsec from 0 to 999999999");
}

/* A valid @deadline of the program's, as the calls below take it. */
static inline u64 ml_program_deadline(const struct timespec *deadline)
{
	u64 ns = ml_nanoseconds(deadline);

	return ns < ML_NEVER ? ns | ML_PROGRAM_CLOCK : ML_NEVER;
}

static inline int ml_not_holder(const struct ml_op *op, const char *call)
{
	return ml_fail(EPERM, "%s by a thread that does not hold the lock at %p", call,
		       (void *)op->lock);
}

static inline int ml_interrupted_itself(const struct ml_op *op)
{
	return ml_fail(EDEADLK, "a hook or a signal handler entered the lock at %p",
		       (void *)op->lock);
}

int ml_nest(struct ml_op *op);
int ml_acquire(struct ml_op *op, u64 deadline);
int ml_enter_shared(marklock_t *lock, u64 deadline);
int ml_exit_outermost(struct ml_op *op);
int ml_semifast_enter(marklock_t *lock, struct marklock_record *begun, u64 deadline,
		      const void *site);
int ml_enter_as(marklock_t *lock, u64 deadline, const void *site, bool interruptible);
int ml_exit(marklock_t *lock);

static inline int ml_enter(marklock_t *lock, u64 deadline, const void *site)
{
	return ml_enter_as(lock, deadline, site, false);
}

/* repair.c */
int ml_repair(const struct ml_op *taken);
bool ml_exit_repairable(struct ml_op *op);
void ml_inconsistency_ends(struct ml_member *me);
void ml_note_unrecoverable(const struct ml_op *op, bool unrecoverable);

#endif /* ML_LOCK_H */
