// SPDX-License-Identifier: MIT
/*
 * Waiting on a condition of glibc's, which can unlock no mutex but its own. The waiter holds the
 * bridge from before it unlocks its mutex until glibc has it queued, and a signaller crosses the
 * bridge first. Another process need not: it cannot lock a mutex of ours.
 */
#include "preload/preload.h"

#define GUEST_COND_BITS 6

static pthread_mutex_t bridge = PTHREAD_MUTEX_INITIALIZER;
static u32 bridge_used;
/* Guests wait on these, and a signal wakes them all. POSIX allows the spurious wake-ups. */
static pthread_cond_t guest_conds[1U << GUEST_COND_BITS];

static int glibc_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, const struct limit *limit)
{
	if (limit->time)
		return glibc()->cond_clockwait(cond, mutex, limit->clock, limit->time);
	return glibc()->cond_wait(cond, mutex);
}

static int cross_back(pthread_mutex_t *mutex)
{
	int err;

	glibc()->mutex_unlock(&bridge);
	err = mutex_lock(mutex);
	mutex_count_waiter(mutex, -1);
	return err;
}

static void cancelled(void *mutex)
{
	cross_back(mutex);
}

static int wait_across(pthread_cond_t *cond, u32 *flag, pthread_mutex_t *mutex,
		       const struct limit *limit)
{
	int err;

	glibc()->mutex_lock(&bridge);
	store_relaxed(flag, 1);
	mutex_count_waiter(mutex, 1);
	err = mutex_unlock(mutex);
	if (err) {
		mutex_count_waiter(mutex, -1);
		glibc()->mutex_unlock(&bridge);
		return err;
	}

	pthread_cleanup_push(cancelled, mutex);
	err = glibc_wait(cond, &bridge, limit);
	pthread_cleanup_pop(0);
	return cross_back(mutex) ?: err;
}

int bridge_wait(pthread_cond_t *shared, pthread_mutex_t *mutex, const struct limit *limit)
{
	if (!mutex_of(mutex))
		return glibc_wait(shared, mutex, limit);
	return wait_across(shared, &bridge_used, mutex, limit);
}

int bridge_signal(pthread_cond_t *shared, bool all)
{
	if (load_relaxed(&bridge_used)) {
		glibc()->mutex_lock(&bridge);
		glibc()->mutex_unlock(&bridge);
	}
	return all ? glibc()->cond_broadcast(shared) : glibc()->cond_signal(shared);
}

static pthread_cond_t *guest_cond(const u32 *flag)
{
	return &guest_conds[ml_hash((uintptr_t)flag, GUEST_COND_BITS)];
}

/* @flag lies in the private condition, and says that it has a guest. */
int bridge_guest_wait(u32 *flag, pthread_mutex_t *mutex, const struct limit *limit)
{
	return wait_across(guest_cond(flag), flag, mutex, limit);
}

void bridge_wake_guests(u32 *flag)
{
	glibc()->mutex_lock(&bridge);
	store_relaxed(flag, 0);
	glibc()->mutex_unlock(&bridge);
	glibc()->cond_broadcast(guest_cond(flag));
}

void bridge_forked(void)
{
	bridge = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	memset(guest_conds, 0, sizeof(guest_conds));
}
