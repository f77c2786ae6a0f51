// SPDX-License-Identifier: MIT
/*
 * Waiting on a condition of glibc's, which can unlock no mutex but its own. The waiter holds the
 * bridge from before it unlocks its mutex until glibc has it queued, and a signaller crosses the
 * bridge first. Another process need not: it cannot lock a mutex of ours.
 */
#include "preload/preload.h"

#define STAND_IN_BITS 6

static pthread_mutex_t bridge = PTHREAD_MUTEX_INITIALIZER;
static u32 bridge_used;
/* Unattached threads wait on these. A signal wakes them all: POSIX allows spurious wake-ups. */
static pthread_cond_t stand_ins[1U << STAND_IN_BITS];

static int glibc_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, const struct limit *limit)
{
	if (limit->time)
		return glibc.cond_clockwait(cond, mutex, limit->clock, limit->time);
	return glibc.cond_wait(cond, mutex);
}

static int cross_back(pthread_mutex_t *mutex)
{
	int err;

	glibc.mutex_unlock(&bridge);
	err = mutex_lock(mutex);
	mutex_count_waiter(mutex, -1);
	return err;
}

static void cancelled(void *mutex)
{
	cross_back(mutex);
}

/* Set @flag, unlock @mutex, wait on glibc's @cond, and lock @mutex again. */
static int wait_across(pthread_cond_t *cond, u32 *flag, pthread_mutex_t *mutex,
		       const struct limit *limit)
{
	int err;

	glibc.mutex_lock(&bridge);
	store_relaxed(flag, 1);
	mutex_count_waiter(mutex, 1);
	err = mutex_unlock(mutex);
	if (err) {
		mutex_count_waiter(mutex, -1);
		glibc.mutex_unlock(&bridge);
		return err;
	}

	pthread_cleanup_push(cancelled, mutex);
	err = glibc_wait(cond, &bridge, limit);
	pthread_cleanup_pop(0);
	return cross_back(mutex) ?: err;
}

/* Wait on a process-shared condition, with a mutex of any kind. */
int bridge_wait(pthread_cond_t *shared, pthread_mutex_t *mutex, const struct limit *limit)
{
	if (!mutex_of(mutex))
		return glibc_wait(shared, mutex, limit);
	return wait_across(shared, &bridge_used, mutex, limit);
}

/* Signal a process-shared condition, or with @all broadcast it. */
int bridge_signal(pthread_cond_t *shared, bool all)
{
	if (load_relaxed(&bridge_used)) {
		glibc.mutex_lock(&bridge);
		glibc.mutex_unlock(&bridge);
	}
	return all ? glibc.cond_broadcast(shared) : glibc.cond_signal(shared);
}

static pthread_cond_t *stand_in_for(const u32 *flag)
{
	return &stand_ins[ml_hash((uintptr_t)flag, STAND_IN_BITS)];
}

/* Wait on a private condition without a slot. @flag lies in it, and is set to say so. */
int bridge_wait_unattached(u32 *flag, pthread_mutex_t *mutex, const struct limit *limit)
{
	return wait_across(stand_in_for(flag), flag, mutex, limit);
}

/* Clear a private condition's @flag, and wake every thread that has set it. */
void bridge_wake_unattached(u32 *flag)
{
	glibc.mutex_lock(&bridge);
	store_relaxed(flag, 0);
	glibc.mutex_unlock(&bridge);
	glibc.cond_broadcast(stand_in_for(flag));
}

/* In the child of a fork: forget the threads that were left behind. */
void bridge_forked(void)
{
	bridge = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	memset(stand_ins, 0, sizeof(stand_ins));
}
