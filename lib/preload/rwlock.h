/* SPDX-License-Identifier: MIT */
/*
 * pthread reader-writer locks. glibc's read holds belong to no thread: any thread may end one, and
 * it outlives the thread that took it. So a lock has
 *
 *	holds = its count + the readers' records that name it
 *
 * and an unlock may take from either term. phase.c keeps the count, and decides who goes next.
 * A lock that has long been only read opens its mark word, and is then read by the core's inline
 * path: see gate.c.
 */
#ifndef PRELOAD_RWLOCK_H
#define PRELOAD_RWLOCK_H

#include "base/tuning.h"
#include "preload/preload.h"

#pragma GCC visibility push(hidden)

/* A pthread_rwlock_t. glibc initialises it, and layout.c checks that it does so as is assumed here. */
struct rwlock {
	marklock_t gate;
	u32 writer; /* the thread ID of the one that holds it, or 0 */
	u32 reads;  /* roughly, counted ones since the last write */
	u64 state;
	u32 patience;		   /* further reads that it takes to open the word */
	u32 shared;		   /* between processes, and so glibc's */
	const struct rwlock *home; /* the address that its records name, or NULL */
	u64 opened;		   /* when the word last was */
	u32 kind;
} __attribute__((may_alias));

/* The state. Its low half is the futex, and its high half the count, which is signed. */
#define RW_WRITING	   0x01ULL /* no reader holds it: those in the count are waiting */
#define RW_CLAIMED	   0x02ULL /* by the one writer that holds it, or is next to */
#define RW_RECORDS	   0x04ULL /* records count. Never with RW_WRITING */
#define RW_OPENING	   0x08ULL /* a reader is setting RW_RECORDS and opening the word */
#define RW_READERS_SLEEP   0x10ULL
#define RW_CLAIMANT_SLEEPS 0x20ULL
#define RW_WRITERS_SLEEP   0x40ULL
#define RW_QUEUED	   0x100ULL /* one writer that waits to claim it */
#define RW_QUEUED_MASK	   0xffffff00ULL
#define RW_READER	   (1ULL << 32)

#define RW_WRITTEN   (RW_WRITING | RW_CLAIMED)
#define RW_MAX_COUNT (1 << 28)

/* As many as the core's readers make before they need no fence. */
#define RW_READS_TO_OPEN (3 * ML_QUIET_READS)

static inline int rw_count(u64 state)
{
	return (int)(state >> 32);
}

static inline u64 rw_state(const struct rwlock *lock)
{
	/* Pairs with every change of it: the critical sections before that one are over. */
	return load_acquire(&lock->state);
}

/* Change the state from @old to @new, with a full fence. False if it was another. */
static inline bool rw_swap(struct rwlock *lock, u64 old, u64 new)
{
	if (!__libc_single_threaded)
		return cas64(&lock->state, old, new);
	if (unlikely(lock->state != old))
		return false;
	store_relaxed(&lock->state, new);
	compiler_barrier(); /* for a signal handler */
	return true;
}

/* Count one more reader, and return the state that it finds. */
static inline u64 rw_add_reader(struct rwlock *lock)
{
	u64 old;

	/* Pairs with the swap that ended the last write. */
	if (!__libc_single_threaded)
		return __atomic_fetch_add(&lock->state, RW_READER, __ATOMIC_ACQUIRE);
	old = lock->state;
	store_relaxed(&lock->state, old + RW_READER);
	compiler_barrier(); /* for a signal handler */
	return old;
}

/* Whether a new reader has to wait for a writer that itself waits. */
static inline bool rw_bars_readers(const struct rwlock *lock, u64 state)
{
	return lock->kind == PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP &&
	       !(state & RW_WRITING) && (state & (RW_CLAIMED | RW_QUEUED_MASK));
}

/* Whether the unlock of a reader in the count of @state gives the lock to the claimant. */
static inline bool rw_hands_over(u64 state)
{
	return rw_count(state) == 1 && (state & (RW_CLAIMED | RW_RECORDS)) == RW_CLAIMED;
}

/* The key of a record that holds @lock. */
static inline u64 rw_key(const struct rwlock *lock)
{
	return marklock_key(&lock->gate, MARKLOCK_KIND_SHARED);
}

/* phase.c. The locks return 0 or an errno. phase_read() and phase_write() try if @limit is NULL. */
int phase_read(struct rwlock *lock, const struct limit *limit);
int phase_await_read(struct rwlock *lock, const struct limit *limit);
int phase_write(struct rwlock *lock, const struct limit *limit);
void phase_end_read(struct rwlock *lock);
void phase_end_write(struct rwlock *lock);

/* log.c */
int log_remove(const struct rwlock *lock);
void log_sleep(const struct rwlock *lock, bool closing);

/* The caller has taken a hold in the count of @lock. */
static always_inline void log_read(const struct rwlock *lock)
{
	u32 index = caller.log.nr_reads + 1;

	if (unlikely(index > ML_LOGGED_READS)) {
		caller.log.nr_unlogged++;
		return;
	}
	caller.log.nr_reads = index;
	compiler_barrier(); /* for a signal handler */
	caller.log.reads[index] = (uintptr_t)lock;
}

/* It has ended one. Returns 0. */
static always_inline int log_end_read(const struct rwlock *lock)
{
	if (unlikely(caller.log.reads[caller.log.nr_reads] != (uintptr_t)lock))
		return log_remove(lock);
	caller.log.nr_reads--;
	return 0;
}

/* futex.c */
bool futex_sleep(const void *word, u32 value, u32 group, const struct limit *limit);
void futex_wake(const void *word, u32 group, int count);

/* gate.c */
extern u32 gates_closing;

void gate_open(struct rwlock *lock);
void gate_shut(struct rwlock *lock);
void gate_drop_copied(struct rwlock *lock);
bool gate_shows_readers(const struct rwlock *lock);
bool gate_close(struct rwlock *lock, const struct limit *limit);
void gate_ring(const struct rwlock *lock);

#pragma GCC visibility pop

#endif /* PRELOAD_RWLOCK_H */
