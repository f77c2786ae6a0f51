// SPDX-License-Identifier: MIT
/* The pthread_rwlock_*() calls: their fast paths and their errors. rwlock.h has the rules. */
#include <assert.h>

#include "preload/rwlock.h"

/* A prime, so that a loop over several locks samples each. */
#define SAMPLE_PERIOD 61

static_assert(sizeof(struct rwlock) <= sizeof(pthread_rwlock_t), "the lock fits");

static const struct limit never;

/* Whether @lock is not glibc's. False, too, while the preload is off. */
static always_inline bool is_ours(const struct rwlock *lock)
{
	return !(lock->shared | preload_off | (u32)((uintptr_t)lock % sizeof(marklock_t)));
}

/* NULL for a lock that stays with glibc. */
static struct rwlock *rwlock_of(pthread_rwlock_t *pthread_lock)
{
	struct rwlock *lock = (struct rwlock *)pthread_lock;

	if (!preload_on() || !is_ours(lock))
		return NULL;
	gate_drop_copied(lock);
	return lock;
}

static always_inline bool has_gate(const struct rwlock *lock)
{
	/* Pairs with the release in gate_open(). */
	return load_acquire(&lock->home) == lock;
}

/*
 * The holds that a thread has added to the count while @record named the lock. It ends these first,
 * so that a signal handler leaves the record to the call that it has interrupted.
 */
static always_inline u16 *rereads(struct marklock_record *record)
{
	return &record->in_slot.displaced;
}

static out_of_line int ring(const struct rwlock *lock)
{
	gate_ring(lock);
	return 0;
}

/* Returns 0. The lock may be freed as soon as the record is clear. */
static always_inline int clear_record(const struct rwlock *lock, struct marklock_record *record)
{
	/* Pairs with the acquire in count_records(). */
	store_release(&record->key, marklock_key(&lock->gate, MARKLOCK_KEY_IDLE));
	compiler_barrier(); /* (A) of gate.c */
	return unlikely(load_relaxed(&gates_closing)) ? ring(lock) : 0;
}

/* Read a lock that has a gate. @begun is set as by marklock_fast_enter_shared(). */
static always_inline bool read_by_record(struct rwlock *lock, struct marklock_record **begun)
{
	if (unlikely(!marklock_fast_enter_shared(&lock->gate, begun)) ||
	    unlikely(load_relaxed(&(*begun)->key) != rw_key(lock)))
		return false;
	*rereads(*begun) = 0;
	return true;
}

static out_of_line int sample_read(struct rwlock *lock)
{
	u32 reads = load_relaxed(&lock->reads) + SAMPLE_PERIOD;

	caller.unsampled = SAMPLE_PERIOD - 1;
	if (!__libc_single_threaded)
		caller_show();
	store_relaxed(&lock->reads, reads);
	if (reads >= RW_READS_TO_OPEN + load_relaxed(&lock->patience))
		gate_open(lock);
	return 0;
}

/* Note a read that has gone into the count. A store to the lock each time would slow other CPUs. */
static always_inline int note_read(struct rwlock *lock)
{
	log_read(lock);
	return unlikely(--caller.unsampled < 0) ? sample_read(lock) : 0;
}

/* The same where the caller's own record, or its lack of a view, may have kept it from the gate. */
static out_of_line int after_counted_read(struct rwlock *lock)
{
	struct marklock_record *record = marklock_record_of(&lock->gate);
	struct ml_member *me;

	if (load_relaxed(&record->key) == rw_key(lock)) {
		++*rereads(record);
	} else if (has_gate(lock) && !marklock_in_view(&ml_view()->fast, lock) && caller_enter()) {
		ml_view_switch(lock, &me);
		caller_leave();
	}
	return note_read(lock);
}

static always_inline void note_writer(struct rwlock *lock, u32 tid)
{
	store_relaxed(&lock->writer, tid);
	store_relaxed(&lock->reads, 0);
}

typedef int phase_fn(struct rwlock *lock, const struct limit *limit);

/* Call @wait, which may log a sleep, and count that for the report. */
static int reported(phase_fn *wait, struct rwlock *lock, const struct limit *limit,
		    const void *site)
{
	/* A signal handler may have interrupted another. */
	struct ml_rwlock_wait outer = caller.log.wait;
	struct report_entry *entry = report ? report_begin((const struct mutex *)lock, site) : NULL;
	u64 start = report ? ml_now() : 0;
	int err = wait(lock, limit);

	static_assert(offsetof(struct rwlock, writer) == offsetof(struct mutex, owner),
		      "the report and the tools find a writer where they find an owner");
	caller.log.wait = outer;
	if (report)
		report_end(entry, ml_now() - start);
	return err;
}

/* Lock by @take. @limit is NULL to try. */
static int acquire(phase_fn *take, struct rwlock *lock, const struct limit *limit, const void *site)
{
	int err;

	if (!limit)
		return take(lock, NULL);
	if (limit->time && !(clock_supported(limit->clock) && marklock_deadline_valid(limit->time)))
		return EINVAL;
	if (load_relaxed(&lock->writer) == caller_tid())
		return EDEADLK;
	err = report ? take(lock, NULL) : EBUSY;
	return err == EBUSY ? reported(take, lock, limit, site) : err;
}

static int read_ours(struct rwlock *lock, const struct limit *limit, const void *site)
{
	return acquire(phase_read, lock, limit, site) ?: after_counted_read(lock);
}

static int write_ours(struct rwlock *lock, const struct limit *limit, const void *site)
{
	int err = acquire(phase_write, lock, limit, site);

	if (!err)
		note_writer(lock, caller_tid());
	return err;
}

/* Go on from a fast path, which may have @begun with a record. @limit is NULL or never. */
static out_of_line int read_slowly(pthread_rwlock_t *pthread_lock, struct marklock_record *begun,
				   const struct limit *limit, const void *site)
{
	struct rwlock *lock = rwlock_of(pthread_lock);

	if (!lock)
		return limit ? glibc.rwlock_rdlock(pthread_lock) :
			       glibc.rwlock_tryrdlock(pthread_lock);
	if (begun)
		clear_record(lock, begun);
	return read_ours(lock, limit, site);
}

/* For a reader that has joined the count just after a writer has come. */
static out_of_line int read_after_write(struct rwlock *lock, const void *site)
{
	return reported(phase_await_read, lock, &never, site) ?: after_counted_read(lock);
}

/* Whether a reader may simply join the count. With @gated, records are known to be the lock's own. */
static always_inline bool may_join(const struct rwlock *lock, u64 state, bool gated)
{
	if (likely(!(state & ~((RW_MAX_COUNT - 1) * RW_READER))))
		return true;
	return !(state & RW_WRITING) && (gated || !(state & RW_RECORDS)) &&
	       rw_count(state) < RW_MAX_COUNT && !rw_bars_readers(lock, state);
}

/* @limit is NULL or never. */
static always_inline int read_lock(struct rwlock *lock, const struct limit *limit, const void *site)
{
	struct marklock_record *begun = NULL;
	bool gated = has_gate(lock);
	u64 state;

	if (gated && likely(ml_word_shared(load_relaxed(&lock->gate.low))) &&
	    likely(!caller.crowded || !(caller.crowded & place_bit(lock)))) {
		if (likely(read_by_record(lock, &begun)))
			return 0;
		if (begun)
			goto slowly;
	}
	if (unlikely(!is_ours(lock)))
		goto slowly;
	state = load_relaxed(&lock->state);
	if (unlikely(!may_join(lock, state, gated)))
		goto slowly;

	if (!limit) {
		if (unlikely(!rw_swap(lock, state, state + RW_READER)))
			goto slowly;
	} else if (unlikely(rw_add_reader(lock) & RW_WRITING)) {
		return read_after_write(lock, site);
	}
	return unlikely(gated) ? after_counted_read(lock) : note_read(lock);
slowly:
	return read_slowly((pthread_rwlock_t *)lock, begun, limit, site);
}

FAST int pthread_rwlock_rdlock(pthread_rwlock_t *lock)
{
	return read_lock((struct rwlock *)lock, &never, __builtin_return_address(0));
}

FAST int pthread_rwlock_tryrdlock(pthread_rwlock_t *lock)
{
	return read_lock((struct rwlock *)lock, NULL, NULL);
}

static always_inline bool write_fast(struct rwlock *lock)
{
	u32 tid = caller.tid;

	if (unlikely(!is_ours(lock) || tid == NO_TID || !rw_swap(lock, 0, RW_WRITTEN)))
		return false;
	note_writer(lock, tid);
	return true;
}

/* @limit is NULL or never. */
static out_of_line int write_slowly(pthread_rwlock_t *pthread_lock, const struct limit *limit,
				    const void *site)
{
	struct rwlock *lock = rwlock_of(pthread_lock);

	if (lock)
		return write_ours(lock, limit, site);
	return limit ? glibc.rwlock_wrlock(pthread_lock) : glibc.rwlock_trywrlock(pthread_lock);
}

FAST int pthread_rwlock_wrlock(pthread_rwlock_t *lock)
{
	if (likely(write_fast((struct rwlock *)lock)))
		return 0;
	return write_slowly(lock, &never, __builtin_return_address(0));
}

EXPORT int pthread_rwlock_trywrlock(pthread_rwlock_t *lock)
{
	return likely(write_fast((struct rwlock *)lock)) ? 0 : write_slowly(lock, NULL, NULL);
}

static int read_until(pthread_rwlock_t *pthread_lock, clockid_t clock, const struct timespec *time,
		      const void *site)
{
	struct rwlock *lock = rwlock_of(pthread_lock);

	return lock ? read_ours(lock, &(struct limit){ clock, time }, site) :
		      glibc.rwlock_clockrdlock(pthread_lock, clock, time);
}

static int write_until(pthread_rwlock_t *pthread_lock, clockid_t clock, const struct timespec *time,
		       const void *site)
{
	struct rwlock *lock = rwlock_of(pthread_lock);

	return lock ? write_ours(lock, &(struct limit){ clock, time }, site) :
		      glibc.rwlock_clockwrlock(pthread_lock, clock, time);
}

/* Define a timed call, and what libc's symbol for it is redirected to. */
#define TIMED(name, until, clock, arguments, ...)                                     \
	int name(__VA_ARGS__)                                                         \
	{                                                                             \
		return until(lock, clock, time, __builtin_return_address(0));         \
	}                                                                             \
                                                                                      \
	EXPORT int pthread_##name(__VA_ARGS__)                                        \
	{                                                                             \
		if (preload_on() && likely(next.name == (name)))                      \
			return until(lock, clock, time, __builtin_return_address(0)); \
		return next.name arguments;                                           \
	}

TIMED(rwlock_timedrdlock, read_until, CLOCK_REALTIME, (lock, time), pthread_rwlock_t *lock,
      const struct timespec *time)
TIMED(rwlock_timedwrlock, write_until, CLOCK_REALTIME, (lock, time), pthread_rwlock_t *lock,
      const struct timespec *time)
TIMED(rwlock_clockrdlock, read_until, clock, (lock, clock, time), pthread_rwlock_t *lock,
      clockid_t clock, const struct timespec *time)
TIMED(rwlock_clockwrlock, write_until, clock, (lock, clock, time), pthread_rwlock_t *lock,
      clockid_t clock, const struct timespec *time)

static out_of_line int unlock_slowly(pthread_rwlock_t *pthread_lock)
{
	struct rwlock *lock = rwlock_of(pthread_lock);

	if (!lock)
		return glibc.rwlock_unlock(pthread_lock);
	if ((rw_state(lock) & RW_WRITTEN) == RW_WRITTEN) {
		store_relaxed(&lock->writer, 0);
		phase_end_write(lock);
		return 0;
	}
	phase_end_read(lock);
	return log_end_read(lock);
}

/* phase_end_read(), where that has nobody to wake. @state is a recent one. */
static always_inline int unlock_counted(struct rwlock *lock, u64 state)
{
	while (likely(rw_count(state) > 0) &&
	       (likely(!(u32)state) || !((state & RW_WRITING) || rw_hands_over(state)))) {
		if (likely(rw_swap(lock, state, state - RW_READER)))
			return log_end_read(lock);
		state = rw_state(lock);
	}
	return unlock_slowly((pthread_rwlock_t *)lock);
}

/* Unlock a lock whose @state has RW_RECORDS. */
static always_inline int unlock_by_record(struct rwlock *lock, u64 state)
{
	struct marklock_record *record = marklock_current_v2.last_record;

	if (!MARKLOCK_OFTEN(load_relaxed(&record->key) == rw_key(lock))) {
		record = marklock_record_of(&lock->gate);
		if (unlikely(load_relaxed(&record->key) != rw_key(lock)))
			return unlock_counted(lock, state);
	}
	if (unlikely(*rereads(record))) {
		--*rereads(record);
		return unlock_counted(lock, state);
	}
	return clear_record(lock, record);
}

FAST int pthread_rwlock_unlock(pthread_rwlock_t *pthread_lock)
{
	struct rwlock *lock = (struct rwlock *)pthread_lock;
	u64 state;

	if (unlikely((uintptr_t)lock % sizeof(marklock_t)))
		return unlock_slowly(pthread_lock);
	state = rw_state(lock);
	if ((state & RW_RECORDS) && likely(has_gate(lock)))
		return unlock_by_record(lock, state);
	if (unlikely(!is_ours(lock)))
		return unlock_slowly(pthread_lock);

	if (state == RW_WRITTEN) {
		store_relaxed(&lock->writer, 0);
		return likely(rw_swap(lock, state, 0)) ? 0 : unlock_slowly(pthread_lock);
	}
	return unlock_counted(lock, state);
}

/* Like glibc's, it never fails. A write wipes stale records, which keep places from mutexes. */
EXPORT int pthread_rwlock_destroy(pthread_rwlock_t *pthread_lock)
{
	struct rwlock *lock = (struct rwlock *)pthread_lock;

	if (unlikely(!is_ours(lock)))
		return preload_on() && is_ours(lock) ? 0 : glibc.rwlock_destroy(pthread_lock);
	if (has_gate(lock) && rw_count(rw_state(lock)) < 0 && !phase_write(lock, NULL))
		phase_end_write(lock);
	return 0;
}

#define ALIAS(name, of) \
	int name(pthread_rwlock_t *lock) __attribute__((alias(#of), nonnull, nothrow))

/* Programs that were linked before glibc 2.34 may use the second name. */
#define ALIASES(name, ...)                       \
	ALIAS(name, pthread_##name) __VA_ARGS__; \
	EXPORT ALIAS(__pthread_##name, pthread_##name) __VA_ARGS__

ALIASES(rwlock_rdlock);
ALIASES(rwlock_tryrdlock);
ALIASES(rwlock_wrlock);
ALIASES(rwlock_trywrlock);
ALIASES(rwlock_unlock);
ALIASES(rwlock_destroy, __attribute__((leaf)));
