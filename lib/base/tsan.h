/* SPDX-License-Identifier: MIT */
/*
 * ThreadSanitizer cannot see a handshake, or into a library that it did not build. In a process
 * that has it, the inline paths stay closed and the slow paths tell it what a lock orders.
 */
#ifndef ML_TSAN_H
#define ML_TSAN_H

#include "base/base.h"

__attribute__((weak, visibility("default"))) void __tsan_acquire(void *address);
__attribute__((weak, visibility("default"))) void __tsan_release(void *address);
__attribute__((weak, visibility("default"))) void __tsan_mutex_pre_lock(void *mutex,
									unsigned int flags);
__attribute__((weak, visibility("default"))) void __tsan_mutex_post_lock(void *mutex,
									 unsigned int flags,
									 int recursion);
__attribute__((weak, visibility("default"))) int __tsan_mutex_pre_unlock(void *mutex,
									 unsigned int flags);
__attribute__((weak, visibility("default"))) void __tsan_mutex_post_unlock(void *mutex,
									   unsigned int flags);

#define ML_TSAN_TRY_LOCK (1U << 4)

static inline bool ml_tsan_present(void)
{
	return unlikely(__tsan_acquire != NULL);
}

static inline void ml_tsan_acquire(void *address)
{
	if (ml_tsan_present())
		__tsan_acquire(address);
}

static inline void ml_tsan_release(void *address)
{
	if (ml_tsan_present())
		__tsan_release(address);
}

/* ThreadSanitizer takes a mutex whose holder died to be held for ever, so hide that it is held. */
static inline void ml_tsan_hide_hold(void *mutex)
{
	if (ml_tsan_present()) {
		__tsan_mutex_pre_unlock(mutex, 0);
		__tsan_mutex_post_unlock(mutex, 0);
	}
}

/* Undo that, before the unlock. */
static inline void ml_tsan_show_hold(void *mutex)
{
	if (ml_tsan_present()) {
		__tsan_mutex_pre_lock(mutex, ML_TSAN_TRY_LOCK);
		__tsan_mutex_post_lock(mutex, ML_TSAN_TRY_LOCK, 0);
	}
}

#endif /* ML_TSAN_H */
