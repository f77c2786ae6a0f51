/* SPDX-License-Identifier: MIT */
#ifndef ML_POLICY_H
#define ML_POLICY_H

#include "state/op.h"

/* contend.c */
int ml_contend(struct ml_op *op, u64 deadline);

/* turn.c */
void ml_turn_begin(struct ml_op *op, u64 now);
void ml_turn_look(struct ml_op *op);

/* Count an exit. True if it is time for ml_turn_look(). */
static inline bool ml_turn_due(struct ml_thread *thread)
{
	return --thread->policy.turn.exits_left <= 0;
}

/* Its next slow exit clears the poll. */
static inline void ml_turn_end(struct ml_thread *thread)
{
	thread->policy.turn.record = NULL;
}

/* greed.c */
bool ml_greedy(const struct ml_thread *thread);
void ml_greed_watch(struct ml_op *op);
void ml_greed_sample(struct ml_thread *thread);
void ml_greed_note_pace(struct ml_thread *thread, u64 holds, u64 ns);
void ml_greed_judge(const marklock_t *lock);

/* linger.c */
u32 ml_policy_wait_state(struct ml_thread *thread);
void ml_linger(struct ml_op *op, u64 most);
bool ml_should_defer(struct ml_op *op);
void ml_linger_end(struct ml_member *me);
void ml_relay(struct ml_member *me, u64 lock);

/* Returns whether the notify is likely to be one of a burst. */
static inline bool ml_policy_notify(struct ml_thread *thread)
{
	thread->policy.notifies++;
	return thread->policy.bursts;
}

/* park.c */
#define ML_WATCHDOG_FIRST (50 * NSEC_PER_MSEC)
#define ML_WATCHDOG_LONGEST	 (200 * NSEC_PER_MSEC)

int ml_park(struct ml_op *op, u32 state, u64 until, u32 holder);

/* recheck.c */
u64 ml_next_recheck(const struct ml_domain *domain, u64 interval);
bool ml_recheck_shared(const struct ml_domain *domain);
bool ml_recheck_done(const struct ml_domain *domain, u64 key, bool waiting);

#endif /* ML_POLICY_H */
