// SPDX-License-Identifier: GPL-2.0
/* Wraps one call of a pair. dlvsym() passes over a function that has no version. */
#include <dlfcn.h>
#include <pthread.h>

#ifdef __x86_64__
#define FIRST_VERSION "GLIBC_2.2.5"
#else
#define FIRST_VERSION "GLIBC_2.17"
#endif

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
	static __typeof__(pthread_mutex_lock) *_Atomic next;

	if (!next)
		next = dlvsym(RTLD_NEXT, "pthread_mutex_lock", FIRST_VERSION);
	return next(mutex);
}
