/* SPDX-License-Identifier: MIT */
/*
 * ThreadSanitizer cannot see a handshake, or into a library that it did not build. In a process
 * that has it, the inline paths stay closed and the slow paths tell it what a lock orders.
 */
#ifndef ML_SANITIZER_H
#define ML_SANITIZER_H

#include "base.h"

__attribute__((weak, visibility("default"))) void __tsan_acquire(void *address);
__attribute__((weak, visibility("default"))) void __tsan_release(void *address);

static inline bool ml_sanitizing(void)
{
	return unlikely(__tsan_acquire != NULL);
}

static inline void ml_sanitizer_acquire(void *address)
{
	if (ml_sanitizing())
		__tsan_acquire(address);
}

static inline void ml_sanitizer_release(void *address)
{
	if (ml_sanitizing())
		__tsan_release(address);
}

#endif /* ML_SANITIZER_H */
