// SPDX-License-Identifier: MIT
/*
 * Holding a mutex without a lock record: the lock of an unattached thread, and the unlock of a hold
 * whose record is gone or is another thread's. Each step is a compare-and-swap on the word.
 */
#include "preload/preload.h"
#include "queue/queue.h"
#include "state/bias.h"

#define FIRST_PAUSE   (10 * NSEC_PER_USEC)
#define LONGEST_PAUSE (10 * NSEC_PER_MSEC)

/*
 * Make @stand_in a member that has no slot of its own, and return it. It is good for barriers and for
 * waking others. Returns NULL while there is no domain.
 */
struct ml_member *unattached_member(struct ml_member *stand_in)
{
	/* Pairs with the release in domain_start(). */
	if (!load_acquire(&domain_ready))
		return NULL;

	*stand_in = (struct ml_member){
		.domain = &ml_private,
		.slot = ml_slot(&ml_private, 0),
		.id = UNATTACHED,
	};
	return stand_in;
}

static u64 longer(u64 pause)
{
	return min_u64(2 * pause, LONGEST_PAUSE);
}

static u64 held_unattached(u64 word)
{
	u32 low = UNATTACHED << MARKLOCK_HOLDER_SHIFT | MARKLOCK_MODE_ATOMIC;

	if (ml_word_inflated(word))
		low |= MARKLOCK_TAG_INFLATED | ((u32)word & MARKLOCK_CONTENDED);
	return low;
}

/* Whether it takes more than the word to tell if the mutex is held. */
static bool has_bias_owner(u64 word)
{
	if (ml_word_biasable(word))
		return marklock_word_owner(word);
	return marklock_word_holder(word) && marklock_word_mode(word) == MARKLOCK_MODE_REVOKED;
}

static bool names_holder(u64 word)
{
	return !ml_word_biasable(word) && marklock_word_holder(word) && !has_bias_owner(word);
}

static bool try_enter(struct mutex *mutex)
{
	struct ml_op op = { .lock = &mutex->lock, .offset = (uintptr_t)mutex };
	struct ml_member stand_in;

	for (;;) {
		u64 word = ml_word(&op);

		if (names_holder(word) || mutex_owner(mutex))
			return false;
		op.me = has_bias_owner(word) ? unattached_member(&stand_in) : NULL;
		if (!op.me) {
			if (cas64(op.lock, word, held_unattached(word)))
				return true;
		} else if (ml_word_biasable(word)) {
			ml_bias_revoke(&op, word);
		} else if (ml_revoked_settle(&op, word) == EBUSY) {
			return false;
		}
	}
}

/* Poll for @mutex until ml_now() reaches @deadline; 0 only tries. Returns 0 or EBUSY. */
int unattached_enter(struct mutex *mutex, u64 deadline)
{
	for (u64 pause = FIRST_PAUSE; !try_enter(mutex); pause = longer(pause)) {
		u64 now = deadline ? ml_now() : 0;

		if (now >= deadline)
			return EBUSY;
		ml_pause(min_u64(pause, deadline - now));
	}
	return 0;
}

/*
 * Whether there is a hold to end. A word with a holder and no owner is just being locked or
 * unlocked. If that never ends, the thread was left behind by a fork.
 */
static bool is_held(const struct mutex *mutex)
{
	for (u64 pause = FIRST_PAUSE, waited = 0; !mutex_owner(mutex); pause = longer(pause)) {
		if (!names_holder(load_acquire(&mutex->lock.word)))
			return false;
		if (waited >= ML_WATCHDOG_LONGEST)
			break;
		ml_pause(pause);
		waited += pause;
	}
	return true;
}

/* Without a record, clearing the owner would end a biased hold, and the mutex could be freed. */
static void take_over(struct mutex *mutex)
{
	u64 word;

	do
		word = load_acquire(&mutex->lock.word);
	while (!names_holder(word) && !cas64(&mutex->lock, word, held_unattached(word)));
}

static void release(struct mutex *mutex)
{
	u64 word, left;

	mutex_set_owner(mutex, 0);
	do {
		word = load_relaxed(&mutex->lock.word);
		left = ml_word_inflated(word) ?
			       MARKLOCK_TAG_INFLATED | ((u32)word & MARKLOCK_HANDOFF) :
			       MARKLOCK_TAG_UNLOCKED;
	} while (!cas64(&mutex->lock, word, left));
}

/* The word's flags are not enough: an exit request went with the record, and a signal sets no flag. */
static void wake(u64 lock)
{
	struct ml_member stand_in;
	struct ml_member *me;

	if (__libc_single_threaded)
		return;
	me = caller_enter();
	if (me) {
		ml_wake(me, lock);
		caller_leave();
	} else if (unattached_member(&stand_in)) {
		ml_wake(&stand_in, lock);
	}
}

/* Unlock @mutex without its holder's record. Does nothing if it is not locked. */
void unattached_exit(struct mutex *mutex)
{
	if (!is_held(mutex))
		return;
	take_over(mutex);
	release(mutex);
	wake((uintptr_t)mutex);
}
