/* SPDX-License-Identifier: MIT */
/*
 * pthread mutexes and conditions on marklock, for LD_PRELOAD. docs/run.md says what a user sees.
 *
 * This library has a copy of libmarklock to itself, so a program that uses libmarklock too shares
 * nothing with it. In this copy a lock record is only the means to a cheap exit. A mutex is held
 * while its word names a holder, or while a bias has a record or the mutex an owner. So:
 *
 *  - A hold outlives its thread, and a thread may drop a record whenever it needs the place.
 *  - Any thread can end any hold, by compare-and-swap. The holder's record is then stale, as it is
 *    when the mutex is overwritten or freed.
 *  - A stale record does nothing. A lock drops the record that it finds and never counts it as a
 *    hold, and an unlock uses a record only if the mutex says that the caller is its owner.
 */
#ifndef PRELOAD_H
#define PRELOAD_H

#include <pthread.h>
#include <sys/single_threaded.h>

#include "api/lock.h"
#include "preload/tally.h"

#define EXPORT __attribute__((visibility("default")))

/* A pthread_mutex_t. glibc initialises it, and @owner, @waiters and @kind are where it has them. */
struct mutex {
	marklock_t lock;
	u32 owner;   /* a thread ID, from just after the word is taken to just before its release */
	u32 waiters; /* on conditions */
	u32 kind;
	u32 nested; /* locks of a recursive mutex beyond the first */
} __attribute__((may_alias));

/* Any other bit of a kind makes a mutex shared, robust, of a priority protocol, or destroyed. */
#define KIND_TYPE	3U
#define KIND_NO_ELISION 512U
#define KIND_OURS	(KIND_TYPE | KIND_NO_ELISION)
#define KIND_DESTROYED	UINT32_MAX

/* The holder of a word that a thread took with no slot: none has this one. */
#define GUEST	     ML_MAX_THREADS
/* The name that a process's only thread will get when it starts a second. */
#define FIRST_THREAD ML_FIRST_PRIVATE_ID

/* NULL for a mutex that stays with glibc. */
static inline struct mutex *mutex_of(pthread_mutex_t *pthread_mutex)
{
	if ((uintptr_t)pthread_mutex % sizeof(marklock_t) ||
	    ((u32)pthread_mutex->__data.__kind & ~KIND_OURS))
		return NULL;
	return (struct mutex *)pthread_mutex;
}

static inline u32 mutex_owner(const struct mutex *mutex)
{
	/* Pairs with the release in mutex_set_owner(). */
	return load_acquire(&mutex->owner);
}

static inline void mutex_set_owner(struct mutex *mutex, u32 tid)
{
	/* Shows the word that was taken, or taken over, first. */
	store_release(&mutex->owner, tid);
}

/* Whether only its owner may unlock it. */
static inline bool mutex_checked(const struct mutex *mutex)
{
	u32 type = mutex->kind & KIND_TYPE;

	return type == PTHREAD_MUTEX_RECURSIVE || type == PTHREAD_MUTEX_ERRORCHECK;
}

/* As in glibc, a mutex cannot be destroyed while a waiter is due to lock it again. */
static inline void mutex_count_waiter(pthread_mutex_t *mutex, int change)
{
	__atomic_fetch_add(&mutex->__data.__nusers, change, __ATOMIC_RELAXED);
}

/* When a call gives up. */
struct limit {
	clockid_t clock;
	const struct timespec *time; /* NULL for never */
};

static inline bool clock_supported(clockid_t clock)
{
	return clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC;
}

/* glibc.c: the functions that this library hides */
struct glibc {
	int (*mutex_lock)(pthread_mutex_t *mutex);
	int (*mutex_trylock)(pthread_mutex_t *mutex);
	int (*mutex_clocklock)(pthread_mutex_t *mutex, clockid_t clock,
			       const struct timespec *time);
	int (*mutex_unlock)(pthread_mutex_t *mutex);
	int (*mutex_destroy)(pthread_mutex_t *mutex);
	int (*cond_wait)(pthread_cond_t *cond, pthread_mutex_t *mutex);
	int (*cond_clockwait)(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
			      const struct timespec *time);
	int (*cond_signal)(pthread_cond_t *cond);
	int (*cond_broadcast)(pthread_cond_t *cond);
};

const struct glibc *glibc(void);

/* caller.c */
struct caller {
	u32 tid;     /* 0 until it is needed; never 0 while the thread has a view */
	bool inside; /* a slow path: what a signal handler or an allocator locks now is a guest's */
	bool refused; /* a slot, and so a guest for good */
};

extern ML_TLS struct caller caller;
/* Far from that of any other process. It is set with the domain. */
extern u32 process_salt;

void caller_identify(void);
struct ml_member *caller_join(void);
struct ml_member *caller_as_guest(struct ml_member *guest);
void caller_in_child(void);

static inline u32 caller_tid(void)
{
	if (unlikely(!caller.tid))
		caller_identify();
	return caller.tid;
}

/* The caller as a member, until caller_leave(). NULL if it has to do as a guest. */
static inline struct ml_member *caller_enter(void)
{
	if (unlikely(caller.inside || !caller.tid || (!ml_self && !caller_join())))
		return NULL;
	caller.inside = true;
	compiler_barrier(); /* for a signal handler */
	return &ml_self->private;
}

static inline void caller_leave(void)
{
	compiler_barrier(); /* likewise */
	caller.inside = false;
}

/* mutex.c: for a mutex of any kind */
int mutex_lock(pthread_mutex_t *mutex);
int mutex_unlock(pthread_mutex_t *mutex);

/* hold.c */
int hold_try(struct mutex *mutex, const void *site);
int hold_await(struct mutex *mutex, const struct limit *limit, const void *site);
void hold_end(struct mutex *mutex);

/* bridge.c: waits that are glibc's */
int bridge_wait(pthread_cond_t *shared, pthread_mutex_t *mutex, const struct limit *limit);
int bridge_signal(pthread_cond_t *shared, bool all);
int bridge_guest_wait(u32 *flag, pthread_mutex_t *mutex, const struct limit *limit);
void bridge_wake_guests(u32 *flag);
void bridge_forked(void);

/* tally.c */
extern struct tally *tally;

struct tally_entry *tally_begin(const struct mutex *mutex, const void *site);
void tally_end(struct tally_entry *entry, u64 ns);
void tally_forked(void);

#endif /* PRELOAD_H */
