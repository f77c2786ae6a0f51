/* SPDX-License-Identifier: MIT */
/*
 * Who gets a lease. The inline path counts a thread's thin holds of all locks in a view. After each
 * ML_STREAK_PERIOD the thread sets MARKLOCK_STREAK in the lock that it has come to. That sends enters
 * to the library, where its own keep the bit and are counted, and anybody else's erase it.
 *
 * So a thread gets one lease in a period at most. One that has to lease the same lock again has been
 * disturbed, and may be so at once, so its next period is long enough to pay for a revocation.
 */
#ifndef ML_STREAK_H
#define ML_STREAK_H

#include "state/bias.h"

/* How to enter an unlocked lock. */
enum ml_streak_step {
	ML_STREAK_NONE,
	ML_STREAK_GOES_ON,
	ML_STREAK_EARNED,
};

/* Count an enter of @lock, whose @word is unlocked. */
static inline enum ml_streak_step ml_streak_count(const struct ml_member *me,
						  const marklock_t *lock, u64 word)
{
	struct ml_streak *streak = &me->thread->policy.streak;
	bool due = marklock_current_v2.view->countdown < 0;

	if (due)
		marklock_current_v2.view->countdown = ML_STREAK_PERIOD;
	if (streak->lock == lock && streak->holds >= ML_STREAK) {
		if (streak->leased == lock)
			marklock_current_v2.view->countdown = ML_STREAK_PERIOD_AGAIN;
		*streak = (struct ml_streak){ .leased = lock };
		return ML_STREAK_EARNED;
	}
	if (word & MARKLOCK_STREAK) {
		streak->holds += streak->lock == lock;
		return streak->lock == lock ? ML_STREAK_GOES_ON : ML_STREAK_NONE;
	}
	if (!due || !ml_leasable(me->domain, word))
		return ML_STREAK_NONE;
	streak->lock = lock;
	streak->holds = 0;
	return ML_STREAK_GOES_ON;
}

/* Let the caller lease @lock as soon as it finds it unlocked. */
static inline void ml_streak_credit(struct ml_thread *thread, const marklock_t *lock)
{
	thread->policy.streak.lock = lock;
	thread->policy.streak.holds = ML_STREAK;
	marklock_current_v2.view->countdown = 0;
}

#endif /* ML_STREAK_H */
