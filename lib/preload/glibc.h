/* SPDX-License-Identifier: MIT */
/* The functions that this library stands in for, and what it has learned of their objects. */
#ifndef PRELOAD_GLIBC_H
#define PRELOAD_GLIBC_H

#include <dlfcn.h>
#include <pthread.h>
#include <threads.h>

#include "base/base.h"
#include "preload/symbols.h"

#define LIBC_SONAME "libc.so.6"

#pragma GCC visibility push(hidden)

typedef void fork_fn(void);

struct functions {
	int (*mutex_lock)(pthread_mutex_t *mutex);
	int (*mutex_trylock)(pthread_mutex_t *mutex);
	int (*mutex_timedlock)(pthread_mutex_t *mutex, const struct timespec *time);
	int (*mutex_clocklock)(pthread_mutex_t *mutex, clockid_t clock,
			       const struct timespec *time);
	int (*mutex_unlock)(pthread_mutex_t *mutex);
	int (*mutex_destroy)(pthread_mutex_t *mutex);
	int (*cond_init)(pthread_cond_t *cond, const pthread_condattr_t *attr);
	int (*cond_wait)(pthread_cond_t *cond, pthread_mutex_t *mutex);
	int (*cond_timedwait)(pthread_cond_t *cond, pthread_mutex_t *mutex,
			      const struct timespec *time);
	int (*cond_clockwait)(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
			      const struct timespec *time);
	int (*cond_signal)(pthread_cond_t *cond);
	int (*cond_broadcast)(pthread_cond_t *cond);
	int (*cond_destroy)(pthread_cond_t *cond);
	int (*rwlock_rdlock)(pthread_rwlock_t *lock);
	int (*rwlock_tryrdlock)(pthread_rwlock_t *lock);
	int (*rwlock_wrlock)(pthread_rwlock_t *lock);
	int (*rwlock_trywrlock)(pthread_rwlock_t *lock);
	int (*rwlock_unlock)(pthread_rwlock_t *lock);
	int (*rwlock_destroy)(pthread_rwlock_t *lock);
	int (*rwlock_timedrdlock)(pthread_rwlock_t *lock, const struct timespec *time);
	int (*rwlock_timedwrlock)(pthread_rwlock_t *lock, const struct timespec *time);
	int (*rwlock_clockrdlock)(pthread_rwlock_t *lock, clockid_t clock,
				  const struct timespec *time);
	int (*rwlock_clockwrlock)(pthread_rwlock_t *lock, clockid_t clock,
				  const struct timespec *time);
	int (*pthread_create)(pthread_t *thread, const pthread_attr_t *attr, void *(*fn)(void *),
			      void *arg);
	int (*thrd_create)(thrd_t *thread, thrd_start_t fn, void *arg);
	int (*clock_gettime)(clockid_t clock, struct timespec *time);
	void *(*dlmopen)(Lmid_t namespace, const char *file, int mode);
	int (*prctl)(int option, ...);
	int (*register_atfork)(fork_fn *prepare, fork_fn *parent, fork_fn *child, void *object);
};

/*
 * glibc.c. All three are valid after preload_on().
 *
 * @glibc serves the mutexes and conditions that are not on marklock: it has libc's own functions,
 * or while the preload is off those of the next library. @next is where a call goes that the
 * libraries after this one must see. It may come back through libc's symbol table.
 * @glibc_old has the versions from before glibc 2.3.2, where there are any.
 */
extern struct functions glibc, next, glibc_old;

void glibc_find(const struct symbols *libc);
const char *glibc_redirect(const struct symbols *libc, bool own_namespace);
void glibc_find_next(bool on);

/* layout.c */
struct cond_flag {
	size_t word; /* the index of a 32-bit word in a pthread_cond_t */
	u32 mask;
};

extern struct cond_flag cond_shared, cond_monotonic;

const char *layout_learn(const struct symbols *libc);

static inline u32 cond_flag(const pthread_cond_t *cond, const struct cond_flag *flag)
{
	typedef u32 __attribute__((may_alias)) word_t;

	return load_relaxed((const word_t *)cond + flag->word) & flag->mask;
}

#pragma GCC visibility pop

#endif /* PRELOAD_GLIBC_H */
