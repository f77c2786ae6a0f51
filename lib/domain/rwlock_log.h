/* SPDX-License-Identifier: MIT */
/*
 * What a thread under the preload does with reader-writer locks, for display alone. Such a lock only
 * counts most of its readers, and its sleepers are in no queue of the core's. The thread writes its
 * log, in its own storage, and its slot leads a reader of the process's memory there.
 */
#ifndef ML_RWLOCK_LOG_H
#define ML_RWLOCK_LOG_H

#include "base/base.h"

#define ML_LOGGED_READS 28U

/* Where a lock has its count of readers, as an int. */
#define ML_RWLOCK_COUNT_OFFSET 20

struct ml_rwlock_wait {
	u64 lock; /* or 0 */
	u64 since;
	u64 closing; /* not 0 for the writer that waits for the readers */
};

struct ml_rwlock_log {
	struct ml_rwlock_wait wait;
	u32 nr_reads;
	u32 nr_unlogged; /* reads for which there was no room */
	/* From 1 on, oldest first. One that another thread has ended stays. */
	u64 reads[1 + ML_LOGGED_READS];
};

#endif /* ML_RWLOCK_LOG_H */
