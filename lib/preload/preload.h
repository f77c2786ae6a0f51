/* SPDX-License-Identifier: MIT */
/*
 * pthread locks and conditions on marklock, for LD_PRELOAD. docs/run.md says what a user sees.
 *
 * This library has a copy of the core to itself, so a program that uses libmarklock too shares
 * nothing with it. A pthread mutex may be unlocked by any thread, moved, or freed while it is held,
 * so here a lock record is only the means to a cheap unlock. A mutex is held while its word names a
 * holder, or while it is biased and has a record or an owner. So:
 *
 *  - A hold outlives its thread, and a thread may drop a record whenever it needs the place.
 *    A reader's record is another matter: see rwlock.h.
 *  - Any thread can end any hold, by compare-and-swap. The holder's record is then stale, as it is
 *    when the mutex is overwritten or freed.
 *  - A stale record does nothing. A lock drops the record that it finds and never counts it as a
 *    hold, an unlock uses a record only if the mutex says that the caller is its owner, and a bias
 *    that was copied to the address is dropped before anybody looks for its record.
 *
 * A thread is attached while it can use a slot of the domain. One that gets no slot, or that locks
 * from a signal handler which has interrupted a slow path, is unattached: it polls for mutexes, and
 * waits on conditions of glibc's.
 */
#ifndef PRELOAD_H
#define PRELOAD_H

#include <sys/single_threaded.h>

#include "api/lock.h"
#include "domain/rwlock_log.h"
#include "preload/glibc.h"

#define EXPORT	      __attribute__((visibility("default")))
#define always_inline inline __attribute__((always_inline))
#define out_of_line   __attribute__((noinline))
#define FAST	      EXPORT __attribute__((aligned(64)))

#pragma GCC visibility push(hidden)

/* start.c */
extern u32 preload_off; /* not 0 until the library has started, and for ever if it stood aside */
extern const struct link_map *preload_libc;

bool preload_start(void);

/* Start the library if it has not started. False if it leaves everything to glibc. */
static inline bool preload_on(void)
{
	return likely(!preload_off) || preload_start();
}

/* A pthread_mutex_t. glibc initialises it, and layout.c checks that it does so as is assumed here. */
struct mutex {
	marklock_t lock;
	u32 owner;   /* a thread ID, from just after the word is taken to just before its release */
	u32 waiters; /* on conditions */
	u32 kind;
	u32 nested; /* locks of a recursive mutex beyond the first */
	/* Its address when it was last locked, or NULL. A bias is valid only at that address. */
	const struct mutex *home;
} __attribute__((may_alias));

/* Any other bit of a kind makes a mutex shared, robust, of a priority protocol, or destroyed. */
#define KIND_TYPE	3U
#define KIND_NO_ELISION 512U
#define KIND_OURS	(KIND_TYPE | KIND_NO_ELISION)
#define KIND_DESTROYED	UINT32_MAX

/* The holder that a word names when an unattached thread has taken it. No slot has this number. */
#define UNATTACHED   ML_MAX_THREADS
/* The name that a process's only thread will get when it attaches. */
#define FIRST_THREAD ML_FIRST_PRIVATE_ID

/* For a caller that knows the preload to be on: whether @mutex is on marklock. */
static inline bool mutex_is_ours(const struct mutex *mutex)
{
	return !((uintptr_t)mutex % sizeof(marklock_t)) && !(mutex->kind & ~KIND_OURS);
}

/* NULL for a mutex that stays with glibc. */
static inline struct mutex *mutex_of(pthread_mutex_t *pthread_mutex)
{
	struct mutex *mutex = (struct mutex *)pthread_mutex;

	return preload_on() && mutex_is_ours(mutex) ? mutex : NULL;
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

/* Whether @mutex is of a kind for marklock, and has no bias that was given at another address. */
static inline bool mutex_at_home(const struct mutex *mutex)
{
	/* Pairs with the release in hold_make_home(). On x86 a plain load folds into the test. */
#ifdef __x86_64__
	if (unlikely(mutex->home != mutex))
		return false;
	compiler_barrier();
	return true;
#else
	return load_acquire(&mutex->home) == mutex;
#endif
}

/* Whether only its owner may unlock it. */
static inline bool mutex_checked(const struct mutex *mutex)
{
	u32 type = mutex->kind & KIND_TYPE;

	return type == PTHREAD_MUTEX_RECURSIVE || type == PTHREAD_MUTEX_ERRORCHECK;
}

/* As in glibc, a mutex of any kind cannot be destroyed while a waiter is due to lock it again. */
static inline void mutex_count_waiter(pthread_mutex_t *mutex, int change)
{
	__atomic_fetch_add(&((struct mutex *)mutex)->waiters, change, __ATOMIC_RELAXED);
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

/* caller.c */
#define NO_TID UINT32_MAX /* no mutex has this owner */

struct caller {
	u32 tid;       /* NO_TID until it is needed, which is before the thread attaches */
	bool inside;   /* a slow path: a signal handler that locks now does so unattached */
	bool refused;  /* a slot, and so unattached for good */
	int unsampled; /* its reads until one counts towards opening a word */
	u64 crowded;   /* the places of records in which it no longer reads: see place_bit() */
	struct ml_rwlock_log log;
};

extern ML_TLS struct caller caller;
/* Far from that of any other process. It is set with the domain. */
extern u32 process_salt;
/* Until it is, there is neither a bias nor a sleeper. */
extern bool domain_ready;

u32 caller_find_tid(void);
struct ml_member *caller_attach(void);
void caller_in_child(void);

static inline u32 caller_tid(void)
{
	if (unlikely(caller.tid == NO_TID))
		caller.tid = caller_find_tid();
	return caller.tid;
}

/* Begin a slow path, which caller_leave() ends. Returns NULL, and begins none, if unattached. */
static inline struct ml_member *caller_enter(void)
{
	if (unlikely(caller.inside || (!ml_self && !caller_attach())))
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

/* Attach the caller if it can be, so that the tools can see it. */
static inline void caller_show(void)
{
	if (!ml_self && !caller.inside)
		caller_attach();
}

/* A bit for the place of the record for @lock. Several places have the same. */
static inline u64 place_bit(const void *lock)
{
	return 1ULL << marklock_record_index((uintptr_t)lock) % 64;
}

/*
 * Whether the caller has a reader's record in the place of one for @object. That record is the hold
 * itself and must stay, so the caller is unattached for @object.
 */
static inline bool caller_reads_in_place_of(const void *object)
{
	return ml_self &&
	       marklock_kind_reads(ml_record_kind(
		       &ml_self->private.slot->records[marklock_record_index((uintptr_t)object)]));
}

/* unattached.c */
struct ml_member *unattached_member(struct ml_member *stand_in);
int unattached_enter(struct mutex *mutex, u64 deadline);
void unattached_exit(struct mutex *mutex);

/* hold.c */
void hold_make_home(struct mutex *mutex);
int hold_try(struct mutex *mutex, const void *site);
int hold_await(struct mutex *mutex, const struct limit *limit, const void *site);
void hold_end(struct mutex *mutex);

/* bridge.c */
int bridge_wait(pthread_cond_t *shared, pthread_mutex_t *mutex, const struct limit *limit);
int bridge_signal(pthread_cond_t *shared, bool all);
int bridge_wait_unattached(u32 *flag, pthread_mutex_t *mutex, const struct limit *limit);
void bridge_wake_unattached(u32 *flag);
void bridge_forked(void);

/* gate.c */
void gate_forked(void);

/* report.c */
extern struct report *report; /* NULL unless `marklock run --report` is listening */

void report_start(void);
void report_map_all(void);
struct report_entry *report_begin(const struct mutex *mutex, const void *site);
void report_end(struct report_entry *entry, u64 ns);
void report_forked(void);

/*
 * What libc's symbols are redirected to. Each does what the pthread call of that name does, for a
 * lock or a condition of any kind, and passes nothing on to the libraries after this one.
 */
int mutex_lock(pthread_mutex_t *mutex);
int mutex_trylock(pthread_mutex_t *mutex);
int mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *time);
int mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock, const struct timespec *time);
int mutex_unlock(pthread_mutex_t *mutex);
int mutex_destroy(pthread_mutex_t *mutex);

int cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex);
int cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *time);
int cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
		   const struct timespec *time);
int cond_signal(pthread_cond_t *cond);
int cond_broadcast(pthread_cond_t *cond);
int cond_destroy(pthread_cond_t *cond);

int rwlock_rdlock(pthread_rwlock_t *lock);
int rwlock_tryrdlock(pthread_rwlock_t *lock);
int rwlock_wrlock(pthread_rwlock_t *lock);
int rwlock_trywrlock(pthread_rwlock_t *lock);
int rwlock_unlock(pthread_rwlock_t *lock);
int rwlock_destroy(pthread_rwlock_t *lock);
int rwlock_timedrdlock(pthread_rwlock_t *lock, const struct timespec *time);
int rwlock_timedwrlock(pthread_rwlock_t *lock, const struct timespec *time);
int rwlock_clockrdlock(pthread_rwlock_t *lock, clockid_t clock, const struct timespec *time);
int rwlock_clockwrlock(pthread_rwlock_t *lock, clockid_t clock, const struct timespec *time);

int process_pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*fn)(void *),
			   void *arg);
int process_thrd_create(thrd_t *thread, thrd_start_t fn, void *arg);
void *namespace_dlmopen(Lmid_t namespace, const char *file, int mode);

/* process.c */
const char *process_watch_forks(void);

#pragma GCC visibility pop

/* The same for the versions of x86-64 from before glibc 2.3.2. preload.map hides these names. */
EXPORT int old_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex);
EXPORT int old_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
			      const struct timespec *time);
EXPORT int old_cond_signal(pthread_cond_t *cond);
EXPORT int old_cond_broadcast(pthread_cond_t *cond);
EXPORT int old_cond_destroy(pthread_cond_t *cond);

#endif /* PRELOAD_H */
