// SPDX-License-Identifier: MIT
/*
 * Who has a reader-writer lock next, in glibc's order. Of (WRITING, CLAIMED, count):
 *
 *	(0, 0, n) -> (0, 1, n)	a writer claims it. Readers still come in, unless the kind bars them
 *	(0, 1, 0) -> (1, 1, 0)	the claimant holds it, by its own swap or by the last reader's
 *	(1, 1, n) -> (0, 0, n)	it unlocks, and the n readers that have waited hold it
 *	(1, 1, n) -> (1, 0, n)	or, where writers are preferred, leaves it to one that is queued
 *	(1, 0, n) -> (1, 1, n)	a writer takes it
 *
 * An unlock is one swap, after which the lock may be freed. A sleeper sets its group's flag in the
 * futex, and whoever clears that flag wakes the group: all readers, or one writer. So a writer that
 * leaves the queue sets the flag again for the rest, and never leaves a lock that is unclaimed.
 */
#include <limits.h>

#include "contend/spin.h"
#include "preload/rwlock.h"

/* Spin for as long as any of @flags is set, within the caller's budget. */
static void spin_while(const struct rwlock *lock, u64 flags)
{
	struct ml_member *me = __libc_single_threaded ? NULL : caller_enter();
	struct ml_spin spin;
	bool set = true;

	if (!me)
		return;
	ml_spin_begin(&spin, &me->thread->policy.lock_spinner, ml_now(), ML_LOCK_SPIN);
	while (set && !me->thread->policy.realtime && ml_spin_more(&spin, 0))
		set = rw_state(lock) & flags;
	ml_spin_end(&spin, !set);
	caller_leave();
}

/* Sleep as one of the group with @flag, if the state is still @state. False once @limit has passed. */
static bool sleep_as(struct rwlock *lock, u64 state, u64 flag, const struct limit *limit)
{
	if (!(state & flag) && !rw_swap(lock, state, state | flag))
		return true;
	log_sleep(lock, flag == RW_CLAIMANT_SLEEPS);
	return futex_sleep(&lock->state, (u32)(state | flag), (u32)flag, limit);
}

/* rw_swap(), which also wakes each group whose flag it clears. */
static bool swap_and_wake(struct rwlock *lock, u64 old, u64 new)
{
	u32 cleared = (u32)(old & ~new);

	if (!rw_swap(lock, old, new))
		return false;
	if (cleared & (RW_READERS_SLEEP | RW_CLAIMANT_SLEEPS))
		futex_wake(&lock->state, cleared & (RW_READERS_SLEEP | RW_CLAIMANT_SLEEPS),
			   INT_MAX);
	if (cleared & RW_WRITERS_SLEEP)
		futex_wake(&lock->state, RW_WRITERS_SLEEP, 1);
	return true;
}

/* For a reader that is in the count. Returns 0, or ETIMEDOUT when it is no longer. */
int phase_await_read(struct rwlock *lock, const struct limit *limit)
{
	bool in_time = true;

	for (u64 state; (state = rw_state(lock)) & RW_WRITING;) {
		if (in_time)
			in_time = sleep_as(lock, state, RW_READERS_SLEEP, limit);
		else if (rw_swap(lock, state, state - RW_READER))
			return ETIMEDOUT;
	}
	return 0;
}

/* Take a hold in the count. */
int phase_read(struct rwlock *lock, const struct limit *limit)
{
	bool spun = false;

	for (;;) {
		u64 state = rw_state(lock);
		bool barred = rw_bars_readers(lock, state);

		if (rw_count(state) >= RW_MAX_COUNT)
			return EAGAIN;
		if (!barred && !(state & RW_WRITING)) {
			if (rw_swap(lock, state, state + RW_READER))
				return 0;
		} else if (!limit) {
			return EBUSY;
		} else if (!spun) {
			spin_while(lock, barred ? RW_CLAIMED : RW_WRITING);
			spun = true;
		} else if (barred) {
			if (!sleep_as(lock, state, RW_READERS_SLEEP, limit))
				return ETIMEDOUT;
		} else if (rw_swap(lock, state, state + RW_READER)) {
			return phase_await_read(lock, limit);
		}
	}
}

/* Take one from the count. Does nothing if there is no hold. */
void phase_end_read(struct rwlock *lock)
{
	u64 state, next;

	do {
		state = rw_state(lock);
		next = state - RW_READER;
		if (state & RW_RECORDS) {
			/* The hold is another thread's record. No more may be left behind so. */
			if (rw_count(next) < 0)
				gate_shut(lock);
		} else if (rw_count(next) < 0 || (state & RW_WRITING)) {
			return;
		} else if (rw_hands_over(state)) {
			next = (next | RW_WRITING) & ~RW_CLAIMANT_SLEEPS;
		}
	} while (!swap_and_wake(lock, state, next));

	if (rw_count(next) < 0 && (state & RW_CLAIMED))
		gate_ring(lock);
}

/* Drop the claim that @state has, and the hold with it. False if the state has changed. */
static bool unclaim(struct rwlock *lock, u64 state)
{
	u64 next = state & ~(RW_CLAIMED | RW_CLAIMANT_SLEEPS | RW_WRITERS_SLEEP);

	if (lock->kind == PTHREAD_RWLOCK_PREFER_READER_NP || !(state & RW_QUEUED_MASK))
		next &= ~(RW_WRITING | RW_READERS_SLEEP);
	return swap_and_wake(lock, state, next);
}

void phase_end_write(struct rwlock *lock)
{
	while (!unclaim(lock, rw_state(lock)))
		;
}

/* @state with a claim, which is a hold if there is no reader. */
static u64 claimed(u64 state)
{
	return state | (rw_count(state) || (state & RW_RECORDS) ? RW_CLAIMED : RW_WRITTEN);
}

static u64 dequeued(u64 state)
{
	state -= RW_QUEUED;
	return state & RW_QUEUED_MASK ? state | RW_WRITERS_SLEEP : state & ~RW_WRITERS_SLEEP;
}

/* Returns false if @limit passes first. */
static bool claim_from_queue(struct rwlock *lock, const struct limit *limit)
{
	for (bool in_time = true;;) {
		u64 state = rw_state(lock);

		if (!(state & RW_CLAIMED)) {
			if (rw_swap(lock, state, claimed(dequeued(state))))
				return true;
		} else if (in_time) {
			in_time = sleep_as(lock, state, RW_WRITERS_SLEEP, limit);
		} else if (rw_swap(lock, state, dequeued(state))) {
			return false;
		}
	}
}

/* Become the claimant. False if @limit passes first, or if a caller that only tries would wait. */
static bool claim(struct rwlock *lock, const struct limit *limit)
{
	for (bool spun = false;;) {
		u64 state = rw_state(lock), next = claimed(state);

		if (!(state & RW_CLAIMED)) {
			if (!limit && !(next & RW_WRITING) &&
			    (!(state & RW_RECORDS) || gate_shows_readers(lock)))
				return false;
			if (rw_swap(lock, state, next))
				return true;
		} else if (!limit) {
			return false;
		} else if (!spun) {
			spin_while(lock, RW_CLAIMED);
			spun = true;
		} else if (rw_swap(lock, state, state + RW_QUEUED)) {
			return claim_from_queue(lock, limit);
		}
	}
}

/* For the claimant: wait for the readers, or else drop the claim and return false. */
static bool await_readers(struct rwlock *lock, const struct limit *limit)
{
	bool in_time = !(rw_state(lock) & RW_RECORDS) || gate_close(lock, limit);
	bool spun = false;

	for (u64 state; !((state = rw_state(lock)) & RW_WRITING);) {
		if (!limit || !in_time) {
			if (unclaim(lock, state))
				return false;
		} else if (!spun) {
			spin_while(lock, ~(RW_READER - 1));
			spun = true;
		} else {
			in_time = sleep_as(lock, state, RW_CLAIMANT_SLEEPS, limit);
		}
	}
	return true;
}

int phase_write(struct rwlock *lock, const struct limit *limit)
{
	if (claim(lock, limit) && await_readers(lock, limit))
		return 0;
	return limit ? ETIMEDOUT : EBUSY;
}
