/* SPDX-License-Identifier: MIT */
/* Enter and exit beyond the inline paths. A @deadline is in ns on CLOCK_MONOTONIC; 0 only tries. */
#ifndef ML_LOCK_H
#define ML_LOCK_H

#include "contend/policy.h"

/* As a deadline for ml_semifast_enter(): return ML_RETRY, and do not go on to ml_enter(). */
#define ML_SEMIFAST_ONLY UINT64_MAX

int ml_semifast_enter(marklock_t *lock, struct marklock_record *begun, u64 deadline,
		      const void *site);
int ml_enter(marklock_t *lock, u64 deadline, const void *site);
int ml_exit(marklock_t *lock);

#endif /* ML_LOCK_H */
