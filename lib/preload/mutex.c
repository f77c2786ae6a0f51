// SPDX-License-Identifier: MIT
/* The pthread_mutex_*() calls: their fast paths, and what each type of mutex allows. */
#include <assert.h>

#include "preload/preload.h"

static_assert(sizeof(struct mutex) <= sizeof(pthread_mutex_t), "the mutex fits");

/* A process with one thread needs no domain, no record and no atomic instruction. */
#define HELD_ALONE ml_hold(FIRST_THREAD, MARKLOCK_MODE_ATOMIC)

static always_inline bool lock_alone(struct mutex *mutex)
{
	u32 tid = caller.tid;

	if (unlikely(mutex->lock.word || tid == NO_TID || !mutex_is_ours(mutex)))
		return false;
	mutex->lock.low = HELD_ALONE;
	mutex_set_owner(mutex, tid);
	return true;
}

static always_inline bool unlock_alone(struct mutex *mutex)
{
	if (unlikely(mutex->lock.low != HELD_ALONE))
		return false;
	mutex_set_owner(mutex, 0);
	store_release(&mutex->lock.word, 0);
	return true;
}

/* Lock a recursive mutex once more, if its @owner is the caller. */
static always_inline bool relock(struct mutex *mutex, u32 owner)
{
	if ((mutex->kind & ~KIND_NO_ELISION) != PTHREAD_MUTEX_RECURSIVE || owner != caller.tid ||
	    mutex->nested == UINT32_MAX - 1 || (uintptr_t)mutex % sizeof(marklock_t))
		return false;
	mutex->nested++;
	return true;
}

/* hold_make_home() for a mutex that has never had one, and so no bias. False for any other. */
static always_inline bool make_first_home(struct mutex *mutex)
{
	if (unlikely(((mutex->kind & ~KIND_OURS) | preload_off) |
		     (uintptr_t)load_relaxed(&mutex->home)))
		return false;
	store_relaxed(&mutex->home, mutex);
	return true;
}

/*
 * Lock @mutex if that takes no call. It may yet turn out to be glibc's: no view has an address that
 * is not aligned, and a caller has neither a view nor a thread ID while the preload is off.
 * @begun is set as by marklock_fast_enter().
 */
static always_inline bool lock_fast(struct mutex *mutex, struct marklock_record **begun)
{
	u32 owner = mutex_owner(mutex);

	*begun = NULL;
	if (unlikely(owner))
		return relock(mutex, owner);
	if (unlikely(__libc_single_threaded) && likely(lock_alone(mutex)))
		return true;
	if (unlikely(!mutex_at_home(mutex)) && !make_first_home(mutex))
		return false;
	if (unlikely(!marklock_fast_enter(&mutex->lock, begun, MARKLOCK_OUTERMOST)))
		return false;
	mutex_set_owner(mutex, caller.tid);
	return true;
}

/* The general lock of a mutex that is on marklock. @limit is NULL to try. */
static out_of_line int lock_ours(struct mutex *mutex, const struct limit *limit, const void *site)
{
	u32 tid = caller_tid();
	u32 owner = mutex_owner(mutex);
	int err;

	if (owner == tid && (mutex->kind & KIND_TYPE) == PTHREAD_MUTEX_RECURSIVE)
		return relock(mutex, owner) ? 0 : EAGAIN;
	if (owner && !limit)
		return EBUSY;
	if (owner == tid && mutex_checked(mutex))
		return EDEADLK;
	if (__libc_single_threaded && lock_alone(mutex))
		return 0;

	hold_make_home(mutex);
	err = limit ? hold_await(mutex, limit, site) : hold_try(mutex, site);
	if (!err)
		mutex_set_owner(mutex, tid);
	return err;
}

/* Go on from lock_fast(), for a first use, a lapsed bias, or an inflated mutex that is free. */
static always_inline bool lock_semifast(struct mutex *mutex, struct marklock_record *begun,
					const void *site)
{
	if (unlikely(!begun || ml_semifast_enter(&mutex->lock, begun, ML_SEMIFAST_ONLY, site)))
		return false;
	mutex_set_owner(mutex, caller.tid);
	return true;
}

static out_of_line int lock_slowly(pthread_mutex_t *mutex, struct marklock_record *begun,
				   const void *site)
{
	static const struct limit never;

	if (lock_semifast((struct mutex *)mutex, begun, site))
		return 0;
	return mutex_of(mutex) ? lock_ours(mutex_of(mutex), &never, site) : glibc.mutex_lock(mutex);
}

static out_of_line int trylock_slowly(pthread_mutex_t *mutex, struct marklock_record *begun,
				      const void *site)
{
	if (lock_semifast((struct mutex *)mutex, begun, site))
		return 0;
	return mutex_of(mutex) ? lock_ours(mutex_of(mutex), NULL, site) :
				 glibc.mutex_trylock(mutex);
}

/* The preload must be on. */
static int lock_until(pthread_mutex_t *pthread_mutex, clockid_t clock, const struct timespec *time,
		      const void *site)
{
	struct mutex *mutex = (struct mutex *)pthread_mutex;
	struct marklock_record *begun;

	if (!mutex_is_ours(mutex))
		return glibc.mutex_clocklock(pthread_mutex, clock, time);
	if (!clock_supported(clock))
		return EINVAL;
	if (lock_fast(mutex, &begun) || lock_semifast(mutex, begun, site))
		return 0;
	return lock_ours(mutex, &(struct limit){ clock, time }, site);
}

FAST int pthread_mutex_lock(pthread_mutex_t *mutex)
{
	struct marklock_record *begun;

	if (likely(lock_fast((struct mutex *)mutex, &begun)))
		return 0;
	return lock_slowly(mutex, begun, __builtin_return_address(0));
}

FAST int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
	struct marklock_record *begun;

	if (likely(lock_fast((struct mutex *)mutex, &begun)))
		return 0;
	return trylock_slowly(mutex, begun, __builtin_return_address(0));
}

int mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *time)
{
	return lock_until(mutex, CLOCK_REALTIME, time, __builtin_return_address(0));
}

int mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock, const struct timespec *time)
{
	return lock_until(mutex, clock, time, __builtin_return_address(0));
}

EXPORT int pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *time)
{
	if (preload_on() && likely(next.mutex_timedlock == mutex_timedlock))
		return lock_until(mutex, CLOCK_REALTIME, time, __builtin_return_address(0));
	return next.mutex_timedlock(mutex, time);
}

EXPORT int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock,
				   const struct timespec *time)
{
	if (preload_on() && likely(next.mutex_clocklock == mutex_clocklock))
		return lock_until(mutex, clock, time, __builtin_return_address(0));
	return next.mutex_clocklock(mutex, clock, time);
}

static out_of_line int unlock_slowly(pthread_mutex_t *pthread_mutex)
{
	struct mutex *mutex = mutex_of(pthread_mutex);

	if (!mutex)
		return glibc.mutex_unlock(pthread_mutex);
	if (mutex_owner(mutex) != caller_tid() && mutex_checked(mutex))
		return EPERM;
	if (mutex->nested)
		mutex->nested--;
	else
		hold_end(mutex);
	return 0;
}

/* The caller is the owner, so it has a thread ID, and so the preload is on. */
static always_inline int unlock_nested(pthread_mutex_t *mutex)
{
	if (unlikely(!mutex_is_ours((struct mutex *)mutex)))
		return unlock_slowly(mutex);
	((struct mutex *)mutex)->nested--;
	return 0;
}

static out_of_line int exit_slowly(struct mutex *mutex)
{
	marklock_slow_exit(&mutex->lock);
	return 0;
}

static always_inline int unlock_by(struct mutex *mutex, struct marklock_record *record, u64 kind)
{
	mutex_set_owner(mutex, 0);
	return likely(marklock_release(&mutex->lock, record, marklock_key(&mutex->lock, kind),
				       kind)) ?
		       0 :
		       exit_slowly(mutex);
}

/* marklock_fast_exit(), but the owner is cleared only once the record is known to be there. */
FAST int pthread_mutex_unlock(pthread_mutex_t *pthread_mutex)
{
	struct mutex *mutex = (struct mutex *)pthread_mutex;
	struct marklock_record *record;
	u64 kind;

	if (unlikely(mutex_owner(mutex) != caller.tid))
		return unlock_slowly(pthread_mutex);
	/* One wide load of both would have to wait for the narrow store in relock(). */
	if (unlikely((mutex->kind & ~KIND_OURS) | load_relaxed(&mutex->nested)))
		return unlock_nested(pthread_mutex);
	if (unlikely(__libc_single_threaded) && likely(unlock_alone(mutex)))
		return 0;

	record = marklock_current_v2.last_record;
	if (likely(record->key == marklock_key(&mutex->lock, MARKLOCK_KIND_BIASED)))
		return unlock_by(mutex, record, MARKLOCK_KIND_BIASED);

	record = marklock_record_of(&mutex->lock);
	kind = marklock_kind_for(&mutex->lock, record);
	if (unlikely(!marklock_kind_holds(kind)))
		return unlock_slowly(pthread_mutex);
	return unlock_by(mutex, record, kind);
}

EXPORT int pthread_mutex_destroy(pthread_mutex_t *pthread_mutex)
{
	struct mutex *mutex = mutex_of(pthread_mutex);

	if (unlikely(!mutex))
		return glibc.mutex_destroy(pthread_mutex);
	if (mutex_owner(mutex) || load_relaxed(&mutex->waiters))
		return EBUSY;
	mutex->kind = KIND_DESTROYED;
	mutex->home = NULL;
	return 0;
}

#define ALIAS(name, of) \
	int name(pthread_mutex_t *mutex) __attribute__((alias(#of), nonnull, nothrow))

ALIAS(mutex_lock, pthread_mutex_lock);
ALIAS(mutex_trylock, pthread_mutex_trylock);
ALIAS(mutex_unlock, pthread_mutex_unlock);
ALIAS(mutex_destroy, pthread_mutex_destroy) __attribute__((leaf));

/* Programs that were linked before glibc 2.34 may use these names. */
EXPORT ALIAS(__pthread_mutex_lock, pthread_mutex_lock);
EXPORT ALIAS(__pthread_mutex_trylock, pthread_mutex_trylock);
EXPORT ALIAS(__pthread_mutex_unlock, pthread_mutex_unlock);
EXPORT ALIAS(__pthread_mutex_destroy, pthread_mutex_destroy) __attribute__((leaf));
