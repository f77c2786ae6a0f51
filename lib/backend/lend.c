// SPDX-License-Identifier: MIT
/*
 * Lending a priority, with either back end. The kernel boosts whichever thread a priority-inheritance
 * futex names, even if that thread never took it. So a contender writes the holder's ID into a futex
 * in its own slot and sleeps there, and the holder's exit unlocks it. contend/inherit.c says when.
 */
#include "backend/backend.h"

#define BOOST (1U << MARKLOCK_BOOST_SHIFT)

/* Name @holder, whose ID in the kernel is @tid, in the caller's futex. Ends with a full fence. */
void ml_lend_offer(struct ml_member *me, u32 holder, pid_t tid)
{
	u32 *boosts = &ml_slot(me->domain, holder)->boosts;
	u32 priority = load_relaxed(&me->slot->priority) & ML_BOOST_PRIORITY, old, highest;

	store_relaxed(&me->slot->lending, (u32)tid);
	store_relaxed(&me->slot->borrower, holder);
	do {
		old = load_relaxed(boosts);
		highest = (old & ML_BOOST_PRIORITY) > priority ? old & ML_BOOST_PRIORITY : priority;
	} while (!cas32(boosts, old, (old & ~ML_BOOST_PRIORITY) + BOOST + highest));
}

/* Undo that for the thread in @slot, which is the caller or is dead. */
void ml_lend_withdraw(const struct ml_domain *domain, struct marklock_slot *slot)
{
	u32 holder = __atomic_exchange_n(&slot->borrower, 0, __ATOMIC_RELAXED), old;
	struct marklock_slot *borrower = ml_slot(domain, holder);

	if (!holder)
		return;
	store_relaxed(&slot->lending, 0);
	do
		old = load_relaxed(&borrower->boosts);
	while (ml_id(ml_identity(domain, borrower)) == holder &&
	       !cas32(&borrower->boosts, old, old >= 2 * BOOST ? old - BOOST : 0));
}

/*
 * Sleep on the caller's futex until the thread that it names unlocks it. Returns 0 then, EOWNERDEAD
 * if that thread has ended, ETIMEDOUT at the time @until, or the errno of a refusal.
 */
int ml_lend_sleep(struct ml_member *me, u64 until)
{
	const struct __kernel_timespec time = ml_kernel_time(until);
	long result = ml_syscall(ML_NR_FUTEX, (long)&me->slot->lending, FUTEX_LOCK_PI2, 0,
				 until == ML_NEVER ? 0 : (long)&time, 0, 0);

	if (result == -ESRCH || (!result && (load_relaxed(&me->slot->lending) & FUTEX_OWNER_DIED)))
		return EOWNERDEAD;
	return (int)-result;
}

/* Whether the thread in @slot lends its priority to the caller, which alone can wake it. */
bool ml_lends_to(const struct ml_member *me, const struct marklock_slot *slot)
{
	u32 borrower = load_relaxed(&slot->lending) & FUTEX_TID_MASK;

	return borrower && borrower == (u32)load_relaxed(&me->slot->who.tid);
}

/* If the thread in @slot lends its priority to the caller, give it back, wake it and return true. */
bool ml_lend_end(struct ml_member *me, struct marklock_slot *slot)
{
	return ml_lends_to(me, slot) && ml_may_call(ML_CALL_FUTEX_PI) &&
	       !ml_syscall(ML_NR_FUTEX, (long)&slot->lending, FUTEX_UNLOCK_PI, 0, 0, 0, 0);
}
