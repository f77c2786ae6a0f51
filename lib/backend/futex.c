// SPDX-License-Identifier: MIT
/*
 * The futex back end: each thread sleeps on the state in its own slot, and index.c keeps the queues.
 * A waker always changes that state first, so any other early end of a sleep is a signal or a
 * refusal. After a refusal the sleeper goes on by the next means that it has.
 *
 * The futexes are not private ones, even in private memory. Since Linux 6.17 those hash into a table
 * of as few as 16 buckets, where thousands of sleepers would slow each of the program's own wake-ups.
 */
#include <limits.h>

#include "backend/backend.h"
#include "domain/robust.h"

/* Looks at something that sends no wake-up start this far apart, and each waits twice as long. */
#define FIRST_LOOK     (50 * NSEC_PER_USEC)
#define MAX_DOUBLINGS  16U
#define POLL_DOUBLINGS 8U /* 12.8 ms */

/* Not a reason to wake. */
#define SLEEP_ON (-1)

enum means {
	BY_WAITV, /* on the state and on the signs of a death */
	BY_WAIT,  /* on the state; the process's watch finds a death */
	BY_POLLING,
};

static bool waitv_refused;

static long futex(const u32 *word, int op, u32 value, const struct __kernel_timespec *until)
{
	return ml_syscall(ML_NR_FUTEX, (long)word, op, value, (long)until, 0,
			  FUTEX_BITSET_MATCH_ANY);
}

/* Whether a sleep that asks for it is ended by any death in the process: see ml_death_bell. */
bool ml_futex_hears_deaths(void)
{
	return !load_relaxed(&waitv_refused) && !ml_sandbox_tightened() && ml_bell_works();
}

/* Have the kernel wake a sleeper on @word when it marks it. Returns its value, or 0 if it cannot. */
static u32 robust_word_watch(u32 *word)
{
	for (;;) {
		u32 value = load_relaxed(word);

		if (!(value & FUTEX_TID_MASK))
			return 0;
		if ((value & FUTEX_WAITERS) || cas32(word, value, value | FUTEX_WAITERS))
			return value | FUTEX_WAITERS;
	}
}

/* The thread in @slot is ending with a hold. Have the bell's listeners sleep on its robust word. */
void ml_futex_expect_death(struct marklock_slot *slot)
{
	robust_word_watch(&slot->robust.word);
	futex(&ml_death_bell, FUTEX_WAKE, INT_MAX, NULL);
}

/* Whether the thread's robust word says that it has gone. Without robust lists it never does. */
static bool marked(const struct marklock_slot *slot)
{
	u32 value = load_relaxed(&slot->robust.word);

	return (value & FUTEX_OWNER_DIED) ||
	       (!(value & FUTEX_TID_MASK) && (load_relaxed(&slot->flags) & MARKLOCK_SLOT_ROBUST));
}

static bool holder_may_be_dead(const struct ml_member *me, const struct ml_sleep *sleep)
{
	return sleep->holder && (marked(ml_slot(me->domain, sleep->holder)) ||
				 !ml_alive(me->domain, ml_id(sleep->holder)));
}

static struct futex_waitv waiter_for(const u32 *word, u32 value)
{
	return (struct futex_waitv){ .val = value, .uaddr = (uintptr_t)word, .flags = FUTEX_32 };
}

/* Sleep on every word that @sleep has. Sets @rang if the bell has ended that. */
static long wait_on_all(struct ml_member *me, const struct ml_sleep *sleep, int clock,
			const struct __kernel_timespec *until, bool *rang)
{
	struct futex_waitv words[4 + ML_MAX_ALARMS] = { waiter_for(&me->slot->state,
								   sleep->state) };
	u32 *robust = &ml_slot(me->domain, sleep->holder)->robust.word;
	u32 count = 1, value = 0;
	long result;

	for (u32 i = 0; i < ML_MAX_ALARMS && sleep->alarms[i].word; i++)
		words[count++] = waiter_for(sleep->alarms[i].word, sleep->alarms[i].value);

	/* A waiter would be woken when a thread that held its lock long ago ends. It has the bell. */
	if (sleep->holder && sleep->word && (sleep->state & MARKLOCK_STATE_WAITING))
		value = load_relaxed(robust);
	else if (sleep->holder)
		value = robust_word_watch(robust);
	if (holder_may_be_dead(me, sleep))
		return -EAGAIN;

	/* Of several words that are woken at once, the kernel tells the last. */
	if (sleep->word)
		words[count++] = waiter_for(sleep->word, sleep->low);
	if (value)
		words[count++] = waiter_for(robust, value);
	if (sleep->word)
		words[count++] = waiter_for(&ml_death_bell, 0);
	result = ml_syscall(__NR_futex_waitv, (long)words, count, 0, (long)until, clock, 0);

	/* A death wakes only one of those who listen. */
	if (result > 0 && result < (long)count) {
		*rang = words[result].uaddr == (uintptr_t)&ml_death_bell;
		if (*rang || words[result].uaddr == (uintptr_t)robust)
			futex(*rang ? &ml_death_bell : robust, FUTEX_WAKE, INT_MAX, NULL);
	}
	return result;
}

/* Make one call that sleeps. With @invalid it is one that the kernel refuses with EINVAL. */
static long wait_by(enum means means, struct ml_member *me, const struct ml_sleep *sleep,
		    bool invalid, bool *rang)
{
	struct __kernel_timespec time = ml_kernel_time(sleep->until_real ?: sleep->until);
	const struct __kernel_timespec *until = sleep->until != ML_NEVER || invalid ? &time : NULL;
	int type = ml_cancel_begin(sleep);
	long result;

	if (invalid)
		time.tv_nsec = -1;
	if (means == BY_WAITV)
		result = wait_on_all(me, sleep,
				     sleep->until_real ? CLOCK_REALTIME : CLOCK_MONOTONIC, until,
				     rang);
	else
		result = futex(&me->slot->state,
			       FUTEX_WAIT_BITSET | (sleep->until_real ? FUTEX_CLOCK_REALTIME : 0),
			       sleep->state, until);
	ml_cancel_end(sleep, type);
	return result;
}

static enum means best_means(const struct ml_member *me, const struct ml_sleep *sleep)
{
	if (ml_domain_flagged(me->domain, ML_DOMAIN_POLLED))
		return BY_POLLING;
	if ((!sleep->holder && !sleep->word && !sleep->alarms[0].word) ||
	    load_relaxed(&waitv_refused))
		return BY_WAIT;
	/* The caller has just read its priority. */
	if (ml_may_still_call(ML_CALL_FUTEX_WAITV))
		return BY_WAITV;
	store_relaxed(&waitv_refused, true);
	return BY_WAIT;
}

/* Why @sleep is over, as park() gives it; or SLEEP_ON. */
static int reason_to_wake(const struct ml_member *me, const struct ml_sleep *sleep)
{
	if (holder_may_be_dead(me, sleep))
		return MARKLOCK_WOKE_DEATH;
	if (!ml_sleep_undisturbed(me, sleep))
		return MARKLOCK_WOKE_CHANGED;
	for (u32 i = 0; i < ML_MAX_ALARMS && sleep->alarms[i].word; i++) {
		if (load_relaxed(sleep->alarms[i].word) != sleep->alarms[i].value)
			return MARKLOCK_WOKE_CHANGED;
	}
	return ml_sleep_expired(sleep) ? MARKLOCK_WOKE_TIMEOUT : SLEEP_ON;
}

static int sleep_polling(struct ml_member *me, const struct ml_sleep *sleep)
{
	for (u32 looks = 0;; looks += looks < POLL_DOUBLINGS) {
		u64 now = ml_now();
		int reason = reason_to_wake(me, sleep), type;

		if (reason != SLEEP_ON)
			return reason;
		type = ml_cancel_begin(sleep);
		ml_pause(min_u64(FIRST_LOOK << looks, sleep->until - now));
		ml_cancel_end(sleep, type);
	}
}

static int sleep_until_reason(struct ml_member *me, const struct ml_sleep *sleep)
{
	enum means means = best_means(me, sleep);

	/* A caller that counts on the bell has to learn that it cannot. */
	while (means == BY_WAITV || (means == BY_WAIT && !sleep->word)) {
		bool rang = false;
		long result = wait_by(means, me, sleep, false, &rang);
		int reason = rang ? MARKLOCK_WOKE_DEATH : reason_to_wake(me, sleep);

		if (reason != SLEEP_ON)
			return reason;
		if (ml_sleep_was_real(result, wait_by(means, me, sleep, true, &rang))) {
			/* The word may have changed. A collector may be moving it, so it is not read. */
			if (sleep->word && result != -EINTR)
				return MARKLOCK_WOKE_CHANGED;
			continue;
		}
		if (sleep->word && result == -EFAULT &&
		    wait_by(means, me, sleep, true, &rang) == -EINVAL)
			return MARKLOCK_WOKE_CHANGED;
		if (means == BY_WAITV && (result != -ENOMEM || sleep->word) &&
		    !holder_may_be_dead(me, sleep))
			store_relaxed(&waitv_refused, true);
		means++;
	}
	return sleep->word ? MARKLOCK_WOKE_CHANGED : sleep_polling(me, sleep);
}

/*
 * A marked robust word comes shortly before the proof of a death, and that sends no wake-up. But a
 * process that was restored from a checkpoint lives on with it. So have the caller look again soon,
 * and less often each time. The count of its looks is in its slot.
 */
static int sleep_until_next_look(struct ml_member *me, const struct ml_sleep *sleep)
{
	u32 flags = load_relaxed(&me->slot->backend_flags);
	u32 looks = (u32)min_u64(flags >> ML_SLOT_LOOKS_SHIFT, MAX_DOUBLINGS);
	struct ml_sleep nap = {
		.state = sleep->state,
		.until = min_u64(ml_now() + (FIRST_LOOK << looks), sleep->until),
		.cancellable = sleep->cancellable,
	};
	int reason = sleep_until_reason(me, &nap);

	if (reason != MARKLOCK_WOKE_TIMEOUT || nap.until == sleep->until)
		return reason;
	if (looks < MAX_DOUBLINGS)
		store_relaxed(&me->slot->backend_flags, flags + (1U << ML_SLOT_LOOKS_SHIFT));
	return MARKLOCK_WOKE_DEATH;
}

/* Sleep, without joining a queue. */
enum marklock_wakeup ml_futex_sleep(struct ml_member *me, const struct ml_sleep *sleep)
{
	u32 flags = load_relaxed(&me->slot->backend_flags);

	if (holder_may_be_dead(me, sleep))
		return ml_alive(me->domain, ml_id(sleep->holder)) ?
			       sleep_until_next_look(me, sleep) :
			       MARKLOCK_WOKE_DEATH;
	if (flags >> ML_SLOT_LOOKS_SHIFT)
		store_relaxed(&me->slot->backend_flags, flags & ML_SLOT_ATTACHED);
	return sleep_until_reason(me, sleep);
}

static bool wake_slot(const struct ml_domain *domain, struct marklock_slot *slot)
{
	long woken = futex(&slot->state, FUTEX_WAKE, 1, NULL);

	if (unlikely(woken < 0))
		ml_domain_flag(domain, ML_DOMAIN_POLLED);
	return woken > 0;
}

static bool futex_unpark(struct ml_member *me, struct marklock_slot *slot)
{
	return wake_slot(me->domain, slot);
}

/* End the ml_futex_await_any() of a thread that has the state of @slot among its words. */
void ml_futex_rouse(const struct ml_domain *domain, struct marklock_slot *slot)
{
	/* Follows the caller's news. Pairs with the acquire by which that thread reads the state. */
	__atomic_fetch_add(&slot->state, MARKLOCK_STATE_STEP, __ATOMIC_SEQ_CST);
	wake_slot(domain, slot);
}

/* Whether a sleep on @words that gave @result has been refused. A filter can give any errno. */
static bool await_refused(long result, const struct futex_waitv *words, u32 count, u64 until)
{
	for (u32 i = 0; result < 0 && i < count; i++) {
		if (load_relaxed((const u32 *)(uintptr_t)words[i].uaddr) != words[i].val)
			return false;
	}
	return result < 0 && ml_now() < until;
}

/*
 * Sleep until one of @words changes, or @until. It may end early. Without futex_waitv(2) only the first
 * word ends it, and without futexes it is short.
 */
void ml_futex_await_any(const struct futex_waitv *words, u32 count, u64 until)
{
	const struct __kernel_timespec time = ml_kernel_time(until);
	long result;

	if (count > 1 && !load_relaxed(&waitv_refused) && ml_may_call(ML_CALL_FUTEX_WAITV)) {
		result = ml_syscall(__NR_futex_waitv, (long)words, count, 0, (long)&time,
				    CLOCK_MONOTONIC, 0);
		if (!await_refused(result, words, count, until))
			return;
	}
	result = futex((const u32 *)(uintptr_t)words->uaddr, FUTEX_WAIT_BITSET, (u32)words->val,
		       &time);
	if (await_refused(result, words, count, until))
		ml_pause(FIRST_LOOK << POLL_DOUBLINGS);
}

static void futex_alert(struct ml_member *me unused_arg, struct marklock_slot *slot)
{
	futex(&slot->boosts, FUTEX_WAKE, 1, NULL);
}

/* Between processes, the expedited membarrier(2) can skip a CPU. */
static bool futex_barrier(struct ml_member *me, u64 identity unused_arg)
{
	return !me->domain->region && ml_membarrier_process();
}

static int futex_attach(struct ml_member *me unused_arg)
{
	return 0;
}

static void futex_detach(struct ml_member *me unused_arg)
{
}

const struct ml_backend ml_futex_backend = {
	.name = "futex",
	.id = MARKLOCK_BACKEND_FUTEX,
	.attach = futex_attach,
	.detach = futex_detach,
	.enqueue = ml_index_enqueue,
	.park = ml_futex_sleep,
	.unpark = futex_unpark,
	.wake = ml_index_wake,
	.notify = ml_index_notify,
	.alert = futex_alert,
	.barrier = futex_barrier,
};
