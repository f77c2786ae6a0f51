// SPDX-License-Identifier: MIT
/*
 * The mark word of a reader-writer lock, which lets readers in by a record alone. A counted reader
 * opens it, and only the claimant ends RW_RECORDS. The handshake is that of <marklock/shared.h>:
 *
 *	reader, entering	reader, leaving		claimant
 *	  store its record	  clear its record	  count itself in gates_closing; close the word
 *	  (A)			  (A)			  (B), on all
 *	  load the word		  load gates_closing	  load the records, and then swap the state
 *
 * From then on records only go, but for those of readers that are about to find the word closed. So
 * the claimant never counts too few holds. A reader that has left may not touch the lock, and so
 * wakes it by a bell outside.
 *
 * A record is stale if another thread has ended its hold, or if the lock was freed or initialised
 * again. Stale records are wiped while RW_RECORDS is clear, and always before it is set. That may hit
 * a reader that is entering, which therefore looks at its record again once it has seen an open word.
 */
#include <limits.h>
#include <linux/futex.h>

#include "backend/backend.h"
#include "domain/class.h"
#include "preload/rwlock.h"

#define BELL_BITS  6
#define BELL_ARMED 1U /* adding 1 clears it, and makes a new value */

/* A word that is open for less than some tens of barriers has not paid for the one that closes it. */
#define WORTH_OPENING (200 * NSEC_PER_USEC)
#define MAX_PATIENCE  (64ULL * RW_READS_TO_OPEN)

u32 gates_closing __attribute__((aligned(64)));

static u32 bells[1U << BELL_BITS] __attribute__((aligned(64)));

static u32 *bell_of(const struct rwlock *lock)
{
	return &bells[ml_hash((uintptr_t)lock, BELL_BITS)];
}

/* Have the claimant of @lock, which may have been freed, look at the records again. */
void gate_ring(const struct rwlock *lock)
{
	u32 *bell = bell_of(lock), value;

	full_fence(); /* pairs with the one in arm() */
	value = load_relaxed(bell);
	if ((value & BELL_ARMED) && cas32(bell, value, value + 1))
		futex_wake(bell, FUTEX_BITSET_MATCH_ANY, INT_MAX);
}

/* Returns the value to sleep on. */
static u32 arm(u32 *bell)
{
	u32 value = __atomic_or_fetch(bell, BELL_ARMED, __ATOMIC_SEQ_CST);

	fence_after_atomic(); /* pairs with the fence in gate_ring() */
	return value;
}

static struct marklock_record *place_in(struct marklock_slot *slot, const struct rwlock *lock)
{
	return &slot->records[marklock_record_index((uintptr_t)lock)];
}

/* Those of dead threads count too: their slots are not reclaimed. */
static int count_records(const struct rwlock *lock)
{
	int count = 0;

	ml_for_each_slot(slot, &ml_private) {
		/* Pairs with the release that ends a reader's hold. */
		count += load_acquire(&place_in(slot, lock)->key) == rw_key(lock);
	}
	return count;
}

/* Wipe the records of a lock that has no hold by any. */
static void wipe_records(const struct rwlock *lock)
{
	ml_for_each_slot(slot, &ml_private) {
		struct marklock_record *record = place_in(slot, lock);

		if (load_relaxed(&record->key) == rw_key(lock))
			cas64(&record->key, rw_key(lock), 0);
	}
}

static void set_word(struct rwlock *lock, u64 word)
{
	/* Pairs with the acquire in marklock_fast_enter_shared(). */
	store_release(&lock->gate.word, word);
}

/* Make the word 0, and return what it was. */
static u64 close_word(struct rwlock *lock)
{
	return __atomic_exchange_n(&lock->gate.word, 0, __ATOMIC_SEQ_CST);
}

/* Let readers in by their records, unless a writer waits. The caller has a hold in the count. */
void gate_open(struct rwlock *lock)
{
	u64 state = rw_state(lock), next;

	store_relaxed(&lock->reads, 0);
	if (__libc_single_threaded || !caller_enter())
		return;
	caller_leave();
	if (!ml_may_bias(&ml_private) || (u32)state || !rw_swap(lock, state, state | RW_OPENING))
		return;

	set_word(lock, 0);
	wipe_records(lock);
	store_relaxed(&lock->opened, ml_now());
	do {
		state = rw_state(lock);
		next = state & RW_CLAIMED ? state & ~RW_OPENING : state | RW_RECORDS;
		/* After the word, which may have been copied while open. Pairs with has_gate(). */
		store_release(&lock->home, next & RW_RECORDS ? lock : NULL);
	} while (!rw_swap(lock, state, next));
	if (!(next & RW_RECORDS))
		return;

	set_word(lock, ml_word_opened(0, ml_origin(&ml_private), MARKLOCK_TRUST_UNFENCED));
	/* Pairs with rw_state() in settle(). */
	if (__atomic_fetch_and(&lock->state, ~RW_OPENING, __ATOMIC_RELEASE) & RW_CLAIMED)
		gate_ring(lock);
}

/* Let in no more readers by records until the next write. The caller has a hold. */
void gate_shut(struct rwlock *lock)
{
	/* Not 0, which would tell a claimant that the word has had its handshake. */
	set_word(lock, MARKLOCK_TAG_UNLOCKED);
}

/* If @lock was copied with RW_RECORDS, clear that, and what the count owed to those records. */
void gate_drop_copied(struct rwlock *lock)
{
	while (rw_state(lock) & RW_RECORDS) {
		const struct rwlock *home = load_relaxed(&lock->home);
		u64 state;

		if (home == lock)
			return;
		if (!home || !cas64(&lock->home, (uintptr_t)home, 0)) {
			ml_pause(NSEC_PER_USEC); /* another thread is at it */
			continue;
		}
		do
			state = rw_state(lock);
		while (!rw_swap(lock, state,
				(rw_count(state) < 0 ? (u32)state : state) & ~RW_RECORDS));
	}
}

/* Whether a lock with RW_RECORDS is seen to be read, with no handshake. False proves nothing. */
bool gate_shows_readers(const struct rwlock *lock)
{
	return count_records(lock) + rw_count(rw_state(lock)) > 0;
}

/*
 * End RW_RECORDS unless a record may be a hold, and take the lock if it has no hold at all. @was gets
 * any word that this closes.
 */
static bool settle(struct rwlock *lock, u64 *was)
{
	struct ml_member stand_in;
	u64 state, next, word;
	int records;

	do {
		state = rw_state(lock);
		if (state & RW_OPENING)
			return false;
		word = close_word(lock);
		if (word) {
			*was = word;
			ml_handshake(unattached_member(&stand_in), 0); /* (B) */
		}
		records = count_records(lock);
		if (records + rw_count(state) <= 0)
			next = (u32)state | RW_WRITING;
		else if (!records)
			next = state;
		else
			return false;
	} while (!rw_swap(lock, state, next & ~RW_RECORDS));

	store_relaxed(&lock->home, NULL);
	if (records)
		wipe_records(lock);
	return true;
}

static void adjust_patience(struct rwlock *lock)
{
	u64 patience = load_relaxed(&lock->patience);

	if (ml_now() - load_relaxed(&lock->opened) < WORTH_OPENING)
		patience = min_u64(2 * patience + RW_READS_TO_OPEN, MAX_PATIENCE);
	else
		patience /= 2;
	store_relaxed(&lock->patience, (u32)patience);
}

/*
 * For the claimant of a lock with RW_RECORDS: wait until it has none. False, with the word as it was,
 * if @limit passes first or is NULL.
 */
bool gate_close(struct rwlock *lock, const struct limit *limit)
{
	u32 *bell = bell_of(lock);
	bool closed;
	u64 was = 0;

	adjust_patience(lock);
	__atomic_fetch_add(&gates_closing, 1, __ATOMIC_SEQ_CST);
	closed = settle(lock, &was);
	for (bool in_time = limit; !closed && in_time;) {
		u32 value = arm(bell);

		closed = settle(lock, &was);
		log_sleep(lock, true);
		in_time = closed || futex_sleep(bell, value, FUTEX_BITSET_MATCH_ANY, limit);
	}
	__atomic_fetch_sub(&gates_closing, 1, __ATOMIC_RELAXED);

	if (!closed && was)
		set_word(lock, was);
	return closed;
}

/* In the child of a fork: forget the claimants that were left behind. */
void gate_forked(void)
{
	gates_closing = 0;
}
