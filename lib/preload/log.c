// SPDX-License-Identifier: MIT
/* The uncommon changes to a thread's log of reader-writer locks. */
#include <assert.h>

#include "preload/rwlock.h"

static_assert(offsetof(struct rwlock, state) + sizeof(u32) == ML_RWLOCK_COUNT_OFFSET, "the count");

/* End the caller's latest read of @lock, which may have been freed. Returns 0. */
int log_remove(const struct rwlock *lock)
{
	struct ml_rwlock_log *log = &caller.log;
	u32 i = log->nr_reads;

	while (i && log->reads[i] != (uintptr_t)lock)
		i--;
	if (!i) {
		log->nr_unlogged -= !!log->nr_unlogged;
		return 0;
	}
	for (; i < log->nr_reads; i++)
		log->reads[i] = log->reads[i + 1];
	compiler_barrier(); /* for a signal handler */
	log->nr_reads--;
	return 0;
}

/* The caller is about to sleep for @lock. Whoever began the wait puts back what was there before. */
void log_sleep(const struct rwlock *lock, bool closing)
{
	struct ml_rwlock_wait *wait = &caller.log.wait;

	caller_show();
	wait->closing = closing;
	if (wait->lock == (uintptr_t)lock)
		return;
	wait->since = ml_now();
	/* Pairs with a reader's copy, which goes by address. */
	store_release(&wait->lock, (uintptr_t)lock);
}
