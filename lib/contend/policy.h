/* SPDX-License-Identifier: MIT */
/*
 * The points at which the public calls consult the contention policy. It decides who spins, who
 * sleeps and who goes next. Whatever it decides, there is one holder and no wake-up is lost.
 */
#ifndef ML_POLICY_H
#define ML_POLICY_H

#include "base/tuning.h"
#include "state/op.h"

/* contend.c */
enum ml_outcome ml_contend(struct ml_op *op, u64 deadline, bool deferred);
enum ml_outcome ml_try_past_handoff(struct ml_op *op);

/* drain.c */
enum ml_outcome ml_drain(struct ml_op *op, u64 deadline);

/* timeslice.c */
void ml_timeslice_begin(struct ml_op *op, u64 now);
void ml_timeslice_look(struct ml_op *op);
void ml_timeslice_after_read(struct ml_member *me, const struct marklock_record *record, u64 lock);

/* Count an exit in the thread's timeslice. True if it is time for ml_timeslice_look(). */
static inline bool ml_timeslice_due(struct ml_thread *thread)
{
	return --thread->policy.timeslice.exits_left <= 0;
}

/* Stop timing. The thread's next slow exit clears the exit request that counted for it. */
static inline void ml_timeslice_end(struct ml_thread *thread)
{
	thread->policy.timeslice.record = NULL;
}

/* tight_loop.c */
bool ml_in_tight_loop(const struct ml_thread *thread);
void ml_tight_loop_watch(struct ml_op *op);
void ml_tight_loop_sample(struct ml_thread *thread);
void ml_tight_loop_note_pace(struct ml_thread *thread, u64 holds, u64 ns);
void ml_tight_loop_judge(const marklock_t *lock);

/* batch.c */
u32 ml_policy_wait_state(struct ml_member *me);
void ml_policy_wait_begin(struct ml_op *op, u64 most);
bool ml_policy_should_defer(struct ml_op *op);
void ml_policy_wait_end(struct ml_member *me, bool of_all);
void ml_cascade_wake(struct ml_member *me, u64 lock);

/* The caller is about to enter @lock by the slow path. It may not have joined a domain yet. */
static inline void ml_policy_enter(const marklock_t *lock)
{
	if (unlikely(ml_self && ml_self->policy.left_at))
		ml_tight_loop_judge(lock);
}

/* An enter has ended without the lock. */
static inline void ml_policy_gave_up(struct ml_thread *thread)
{
	thread->policy.sampling = false;
}

/* The caller is about to release its lock by the slow path. */
static inline void ml_policy_before_exit(struct ml_op *op)
{
	if (op->record == op->me->thread->policy.timeslice.record &&
	    ml_timeslice_due(op->me->thread))
		ml_timeslice_look(op);
}

/* The caller has released its lock by the slow path, and the lock may have been freed. */
static inline void ml_policy_after_exit(struct ml_op *op)
{
	if (op->me->thread->policy.cascades)
		ml_cascade_wake(op->me, op->offset);
	if (unlikely(op->me->thread->policy.sampling))
		ml_tight_loop_sample(op->me->thread);
}

/* Count a notify. Returns whether it is likely to be one of a batch. */
static inline bool ml_policy_notify(struct ml_thread *thread)
{
	thread->policy.notifies++;
	return thread->policy.batching;
}

/* A notify of the caller's has ended a wait, so an answer may come as soon as that thread runs. */
static inline void ml_policy_notified(struct ml_thread *thread)
{
	thread->policy.expects_answer = true;
}

/* Another class has the place of the caller's bias in its slot. Returns whether to take it. */
static inline bool ml_policy_bias_missed(struct ml_thread *thread)
{
	return ++thread->policy.bias_misses % ML_BIAS_MISSES_TO_SWAP == 0;
}

#endif /* ML_POLICY_H */
