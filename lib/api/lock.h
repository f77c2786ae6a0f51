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

static inline int ml_not_holder(const struct ml_op *op, const char *call)
{
	return ml_fail(EPERM, "%s by a thread that does not hold the lock at %p", call,
		       (void *)op->lock);
}

int ml_semifast_enter(marklock_t *lock, struct marklock_record *begun, u64 deadline,
		      const void *site);
int ml_enter(marklock_t *lock, u64 deadline, const void *site);
int ml_exit(marklock_t *lock);

#endif /* ML_LOCK_H */
