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
#define LONGEST_WAIT  (200 * NSEC_PER_MSEC)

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

/* Whether @word names a thread that may or may not hold the mutex: a bias, or a revoked one. */
static bool has_bias_owner(u64 word)
{
	return ml_word_biasable(word) ? marklock_word_thread(word) : ml_word_revoked(word);
}

static bool names_holder(u64 word)
{
	return marklock_word_thread(word) && !has_bias_owner(word);
}

/* Replace @word, which names no holder, with a hold that needs no record. False if it has changed. */
static bool acquire(struct mutex *mutex, u64 word)
{
	u64 free = ml_word_revoked(word) ? ml_word_settled(word) : word;

	return ml_word_swap(&mutex->lock, word,
			    ml_word_acquired(free, ml_hold(UNATTACHED, MARKLOCK_MODE_ATOMIC)));
}

/* Take the word if that needs no waiting. A bias is revoked, as there is no record to hold it by. */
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
			if (acquire(mutex, word))
				return true;
		} else if (ml_word_biasable(word)) {
			ml_bias_revoke(&op, word);
		} else if (ml_revoked_settle(&op, word) == ML_BUSY) {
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
		if (waited >= LONGEST_WAIT)
			break;
		ml_pause(pause);
		waited += pause;
	}
	return true;
}

static void release(struct mutex *mutex)
{
	u64 word;

	/* Clearing the owner would end a biased hold at once, and the mutex could then be freed. */
	do
		word = load_acquire(&mutex->lock.word);
	while (!names_holder(word) && !acquire(mutex, word));

	mutex_set_owner(mutex, 0);
	do
		word = load_relaxed(&mutex->lock.word);
	while (!ml_word_swap(&mutex->lock, word, ml_word_released(word, 0)));
}

/* The word's flags cannot say who sleeps: an exit request went with the record, and a signal sets none. */
static void release_and_wake(struct ml_member *me, struct mutex *mutex)
{
	ml_waking_begin(me);
	release(mutex);
	ml_wake(me, (uintptr_t)mutex, ML_IN_ANY_CASE);
	ml_waking_end(me);
}

/* Unlock @mutex without its holder's record. Does nothing if it is not locked. */
void unattached_exit(struct mutex *mutex)
{
	struct ml_member stand_in, *me;

	if (!is_held(mutex))
		return;

	me = __libc_single_threaded ? NULL : caller_enter();
	if (me) {
		release_and_wake(me, mutex);
		caller_leave();
		return;
	}
	release(mutex);
	/* After the release: until then, another thread could start the domain and go to sleep. */
	if (!__libc_single_threaded && unattached_member(&stand_in))
		ml_wake(&stand_in, (uintptr_t)mutex, ML_IN_ANY_CASE);
}
