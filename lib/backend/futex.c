// SPDX-License-Identifier: MIT
/*
 * The futex back end: each thread sleeps on the state in its own slot, and the slots are the
 * queues. A waker always changes that state first, so any other early end of a sleep is a signal
 * or a refusal. After a refusal the sleeper goes on by the next means that it has.
 */
#include <limits.h>

#include "backend/backend.h"

/* Looks at something that sends no wake-up start this far apart, and each waits twice as long. */
#define FIRST_LOOK     (50 * NSEC_PER_USEC)
#define MAX_DOUBLINGS  16U
#define POLL_DOUBLINGS 8U /* 12.8 ms */

enum means {
	BY_WAITV, /* on the state and on the holder's robust word */
	BY_WAIT,  /* on the state; the caller's recheck finds a death */
	BY_POLLING,
};

static bool waitv_refused;

static int private_flag(const struct ml_member *me)
{
	return me->domain->region ? 0 : FUTEX_PRIVATE_FLAG;
}

static long futex(u32 *word, int op, u32 value, const struct __kernel_timespec *until)
{
	return ml_syscall(ML_NR_FUTEX, (long)word, op, value, (long)until, 0,
			  FUTEX_BITSET_MATCH_ANY);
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

static long wait_on_state(struct ml_member *me, const struct ml_sleep *sleep,
			  const struct __kernel_timespec *until)
{
	return futex(&me->slot->state, FUTEX_WAIT_BITSET | private_flag(me), sleep->state, until);
}

static long wait_on_both(struct ml_member *me, const struct ml_sleep *sleep,
			 const struct __kernel_timespec *until)
{
	u32 *robust = &ml_slot(me->domain, sleep->holder)->robust.word;
	struct futex_waitv words[] = {
		{ .val = sleep->state,
		  .uaddr = (uintptr_t)&me->slot->state,
		  .flags = FUTEX_32 | private_flag(me) },
		{ .val = robust_word_watch(robust), .uaddr = (uintptr_t)robust, .flags = FUTEX_32 },
	};
	long result;

	if (!words[1].val && holder_may_be_dead(me, sleep))
		return -EAGAIN;
	result = ml_syscall(__NR_futex_waitv, (long)words, words[1].val ? 2 : 1, 0, (long)until,
			    CLOCK_MONOTONIC, 0);
	/* The kernel wakes only one of those who watch. */
	if (result == 1)
		futex(robust, FUTEX_WAKE, INT_MAX, NULL);
	return result;
}

static long wait_by(enum means means, struct ml_member *me, const struct ml_sleep *sleep,
		    struct __kernel_timespec until)
{
	return (means == BY_WAITV ? wait_on_both : wait_on_state)(me, sleep, &until);
}

static enum means best_means(const struct ml_member *me, const struct ml_sleep *sleep)
{
	if (ml_domain_flagged(me->domain, ML_DOMAIN_POLLED))
		return BY_POLLING;
	if (sleep->holder && !load_relaxed(&waitv_refused) && ml_may_call(ML_CALL_FUTEX_WAITV))
		return BY_WAITV;
	return BY_WAIT;
}

/* Why @sleep is over, as park() gives it; or 0. */
static int reason_to_wake(const struct ml_member *me, const struct ml_sleep *sleep)
{
	if (holder_may_be_dead(me, sleep))
		return EOWNERDEAD;
	if (!ml_sleep_undisturbed(me, sleep))
		return EAGAIN;
	return ml_now() >= sleep->until ? ETIMEDOUT : 0;
}

static int sleep_polling(struct ml_member *me, const struct ml_sleep *sleep)
{
	for (u32 looks = 0;; looks += looks < POLL_DOUBLINGS) {
		u64 now = ml_now();
		int reason = reason_to_wake(me, sleep);

		if (reason)
			return reason;
		ml_pause(min_u64(FIRST_LOOK << looks, sleep->until - now));
	}
}

static int sleep_until_reason(struct ml_member *me, const struct ml_sleep *sleep)
{
	const struct __kernel_timespec invalid = { .tv_nsec = -1 };
	enum means means = best_means(me, sleep);

	while (means != BY_POLLING) {
		long result = wait_by(means, me, sleep, ml_kernel_time(sleep->until));
		int reason = reason_to_wake(me, sleep);

		if (reason)
			return reason;
		if (ml_sleep_was_real(result, wait_by(means, me, sleep, invalid)))
			continue;
		if (means == BY_WAITV && result != -ENOMEM && !holder_may_be_dead(me, sleep))
			store_relaxed(&waitv_refused, true);
		means++;
	}
	return sleep_polling(me, sleep);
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
	};
	int reason = sleep_until_reason(me, &nap);

	if (reason != ETIMEDOUT || nap.until == sleep->until)
		return reason;
	if (looks < MAX_DOUBLINGS)
		store_relaxed(&me->slot->backend_flags, flags + (1U << ML_SLOT_LOOKS_SHIFT));
	return EOWNERDEAD;
}

static int futex_park(struct ml_member *me, const struct ml_sleep *sleep)
{
	u32 flags = load_relaxed(&me->slot->backend_flags);

	if (holder_may_be_dead(me, sleep))
		return ml_alive(me->domain, ml_id(sleep->holder)) ?
			       sleep_until_next_look(me, sleep) :
			       EOWNERDEAD;
	if (flags >> ML_SLOT_LOOKS_SHIFT)
		store_relaxed(&me->slot->backend_flags, flags & ML_SLOT_ATTACHED);
	return sleep_until_reason(me, sleep);
}

static bool futex_unpark(struct ml_member *me, struct marklock_slot *slot)
{
	long woken = futex(&slot->state, FUTEX_WAKE | private_flag(me), 1, NULL);

	if (unlikely(woken < 0))
		ml_domain_flag(me->domain, ML_DOMAIN_POLLED);
	return woken > 0;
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
	.park = futex_park,
	.unpark = futex_unpark,
	.barrier = futex_barrier,
};
