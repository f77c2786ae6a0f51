// SPDX-License-Identifier: MIT
/* Taking and releasing a mutex's word where the fast paths cannot. preload.h has the rules. */
#include "preload/preload.h"
#include "state/bias.h"

/* The core's deadlines are monotonic, so it waits in slices for a clock that can be set. */
#define REALTIME_SLICE NSEC_PER_SEC

/* Unlock @word, unless the mutex has got a home since. Its thread could lease the same word there. */
static void drop_copied_bias(struct ml_op *op, u64 word)
{
	u32 settling = op->me ? ml_settling_begin(op->me, marklock_word_owner(word)) : 0;

	if (!mutex_at_home((struct mutex *)op->lock))
		ml_word_swap(op->lock, word, ml_word_unlocked(word));
	if (op->me)
		ml_settling_end(op->me, settling);
}

/*
 * Make the address of @mutex its home, which must come before any attempt to lock it.
 *
 * A bias that came with a copy must go, or a record of whatever was held at this address before would
 * pass for a hold. No thread can be entering by that bias, as none does so away from home.
 */
void hold_make_home(struct mutex *mutex)
{
	struct ml_op op = { .lock = &mutex->lock, .offset = (uintptr_t)mutex };
	struct ml_member stand_in;

	for (;;) {
		/* The word first: a bias that is given here comes after the home. */
		u64 word = ml_word(&op);

		if (mutex_at_home(mutex))
			return;
		if (!ml_word_biasable(word) || !marklock_word_thread(word))
			break;
		op.me = unattached_member(&stand_in);
		if (op.me && mutex_owner(mutex))
			ml_bias_revoke(&op, word);
		else
			drop_copied_bias(&op, word);
	}
	/* Pairs with the acquire in mutex_at_home(). */
	store_release(&mutex->home, mutex);
}

static struct marklock_record *own_record(const struct mutex *mutex)
{
	return &ml_self->private.slot->records[marklock_record_index((uintptr_t)mutex)];
}

/* As enter(), with no record. A caller that has to poll reads by the count there from now on. */
static int enter_beside_reader(struct mutex *mutex, u64 deadline)
{
	int err = unattached_enter(mutex, 0);

	if (!err || !deadline)
		return err;
	caller.crowded |= place_bit(mutex);
	return unattached_enter(mutex, deadline);
}

/* Take the word by the time that ml_now() reaches @deadline; 0 only tries. Returns 0 or EBUSY. */
static int enter(struct mutex *mutex, u64 deadline, const void *site)
{
	int err;

	if (caller_reads_in_place_of(mutex))
		return enter_beside_reader(mutex, deadline);
	if (!caller_enter())
		return unattached_enter(mutex, deadline);

	/*
	 * Drop whatever record has the place. Its mutex, if still held, has had its owner set by now.
	 * Pairs with the acquire in ml_record_find().
	 */
	store_release(&own_record(mutex)->key, 0);
	err = ml_enter(&mutex->lock, deadline, site);
	caller_leave();

	if (!err || err == EOWNERDEAD)
		return 0;
	/* The core refuses a word that it could not have made. Unattached, only its holder counts. */
	return err == EBUSY || err == ETIMEDOUT ? EBUSY : unattached_enter(mutex, deadline);
}

/* Take the word if that needs no waiting. Returns 0 or EBUSY. @site is the program's call. */
int hold_try(struct mutex *mutex, const void *site)
{
	return enter(mutex, 0, site);
}

static int enter_until(struct mutex *mutex, const struct limit *limit, const void *site)
{
	if (!limit->time)
		return enter(mutex, ML_NEVER, site);

	for (;;) {
		u64 end = ml_own_deadline(limit->clock, ml_nanoseconds(limit->time));

		if (!end)
			return ETIMEDOUT;
		if (limit->clock == CLOCK_REALTIME)
			end = min_u64(end, ml_now() + REALTIME_SLICE);
		if (!enter(mutex, end, site))
			return 0;
	}
}

/* Take the word, and count the wait for the report. Returns 0, ETIMEDOUT or EINVAL. */
int hold_await(struct mutex *mutex, const struct limit *limit, const void *site)
{
	struct report_entry *entry;
	u64 start;
	int err;

	if (!limit->time && !report)
		return enter_until(mutex, limit, site);

	/* A mutex that is free is locked whatever the deadline, and does not count as contended. */
	if (!mutex_owner(mutex) && !hold_try(mutex, site))
		return 0;
	if (limit->time && !marklock_deadline_valid(limit->time))
		return EINVAL;

	entry = report_begin(mutex, site);
	start = ml_now();
	err = enter_until(mutex, limit, site);
	report_end(entry, ml_now() - start);
	return err;
}

/* Unlock @mutex, whoever has locked it. */
void hold_end(struct mutex *mutex)
{
	if (mutex_owner(mutex) == caller.tid && ml_self &&
	    marklock_kind_holds(marklock_kind_for(&mutex->lock, own_record(mutex)))) {
		mutex_set_owner(mutex, 0);
		ml_exit(&mutex->lock);
	} else {
		unattached_exit(mutex);
	}
}
