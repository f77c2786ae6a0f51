// SPDX-License-Identifier: MIT
/* Taking and releasing a mutex's word where the fast paths cannot. preload.h has the rules. */
#include "state/bias.h"
#include "queue/queue.h"
#include "domain/slot.h"
#include "preload/preload.h"

#define FIRST_PAUSE    (10 * NSEC_PER_USEC)
#define LONGEST_PAUSE  (10 * NSEC_PER_MSEC)
/* The core's deadlines are monotonic, so it waits in slices for a clock that can be set. */
#define REALTIME_SLICE NSEC_PER_SEC

static u64 longer(u64 pause)
{
	return min_u64(2 * pause, LONGEST_PAUSE);
}

static u64 held_by_guest(u64 word)
{
	u32 low = GUEST << MARKLOCK_HOLDER_SHIFT | MARKLOCK_MODE_ATOMIC;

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

static bool guest_try(struct mutex *mutex)
{
	struct ml_op op = { .lock = &mutex->lock, .offset = (uintptr_t)mutex };
	struct ml_member guest;

	for (;;) {
		u64 word = ml_word(&op);

		if (names_holder(word) || mutex_owner(mutex))
			return false;
		op.me = has_bias_owner(word) ? caller_as_guest(&guest) : NULL;
		if (!op.me) {
			if (cas64(op.lock, word, held_by_guest(word)))
				return true;
		} else if (ml_word_biasable(word)) {
			ml_bias_revoke(&op, word);
		} else if (ml_revoked_settle(&op, word) == EBUSY) {
			return false;
		}
	}
}

static int guest_enter(struct mutex *mutex, u64 deadline)
{
	for (u64 pause = FIRST_PAUSE; !guest_try(mutex); pause = longer(pause)) {
		u64 now = deadline ? ml_now() : 0;

		if (now >= deadline)
			return EBUSY;
		ml_pause(min_u64(pause, deadline - now));
	}
	return 0;
}

static struct marklock_record *own_home(const struct mutex *mutex)
{
	return &ml_self->private.slot->records[marklock_record_index((uintptr_t)mutex)];
}

/* Returns 0 or EBUSY. A @deadline of 0 only tries. */
static int enter(struct mutex *mutex, u64 deadline, const void *site)
{
	int err;

	if (!caller_enter())
		return guest_enter(mutex, deadline);

	/* After the owner of the mutex that it was for. Pairs with the acquire in ml_record_find(). */
	store_release(&own_home(mutex)->key, 0);
	err = ml_enter(&mutex->lock, deadline, site);
	caller_leave();

	if (!err || err == EOWNERDEAD)
		return 0;
	/* The core refuses a word that it could not have made. A guest only asks who holds it. */
	return err == EBUSY || err == ETIMEDOUT ? EBUSY : guest_enter(mutex, deadline);
}

int hold_try(struct mutex *mutex, const void *site)
{
	return enter(mutex, 0, site);
}

static int enter_until(struct mutex *mutex, const struct limit *limit, const void *site)
{
	if (!limit->time)
		return enter(mutex, ML_NEVER, site);

	for (;;) {
		u64 end = ml_nanoseconds(limit->time), now = ml_clock(limit->clock);

		if (now >= end)
			return ETIMEDOUT;
		if (limit->clock == CLOCK_REALTIME)
			end = ml_now() + min_u64(end - now, REALTIME_SLICE);
		if (!enter(mutex, end, site))
			return 0;
	}
}

int hold_await(struct mutex *mutex, const struct limit *limit, const void *site)
{
	struct tally_entry *entry;
	u64 start;
	int err;

	if (!limit->time && !tally)
		return enter_until(mutex, limit, site);

	/* A mutex that is free is locked whatever the deadline, and does not count as contended. */
	if (!mutex_owner(mutex) && !hold_try(mutex, site))
		return 0;
	if (limit->time && !marklock_deadline_valid(limit->time))
		return EINVAL;

	entry = tally_begin(mutex, site);
	start = ml_now();
	err = enter_until(mutex, limit, site);
	tally_end(entry, ml_now() - start);
	return err;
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
	while (!names_holder(word) && !cas64(&mutex->lock, word, held_by_guest(word)));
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

/* The word's flags are not enough: a poll went with the record, and a signal sets no flag. */
static void wake(u64 lock)
{
	struct ml_member guest;
	struct ml_member *me;

	if (__libc_single_threaded)
		return;
	me = caller_enter();
	if (me) {
		ml_wake(me, lock);
		caller_leave();
	} else if (caller_as_guest(&guest)) {
		ml_wake(&guest, lock);
	}
}

/* Unlock @mutex, whoever has locked it. */
void hold_end(struct mutex *mutex)
{
	if (mutex_owner(mutex) == caller.tid && ml_self &&
	    marklock_kind_holds(marklock_kind_for(&mutex->lock, own_home(mutex)))) {
		mutex_set_owner(mutex, 0);
		ml_exit(&mutex->lock);
	} else if (is_held(mutex)) {
		take_over(mutex);
		release(mutex);
		wake((uintptr_t)mutex);
	}
}
