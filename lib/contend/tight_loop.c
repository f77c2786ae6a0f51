// SPDX-License-Identifier: MIT
/*
 * Whether a thread is in a tight loop: it comes back to a contended lock so soon that it cannot be
 * doing anything worth overlapping. The inline paths keep no time, so now and then one exit and the
 * enter after it are sent down the slow paths, which do.
 */
#include "contend/policy.h"
#include "queue/queue.h"

bool ml_in_tight_loop(const struct ml_thread *thread)
{
	/* A real-time thread wants the lock soon, whatever that costs the others. */
	return thread->policy.tight_loop_score >= ML_TIGHT_SCORE && !thread->policy.realtime;
}

/* For a caller that is about to contend: now and then, have its exit start a measurement. */
void ml_tight_loop_watch(struct ml_op *op)
{
	struct ml_thread *thread = op->me->thread;

	if (!thread->policy.tight_loop_score &&
	    thread->policy.contended_holds++ % ML_TIGHT_SAMPLE_RATE)
		return;
	thread->policy.sampling = true;
	ml_request_exit(op->me->domain, op->me->id, op->offset);
}

/* Start a measurement, just after an exit, and send the next enter down the slow path. */
void ml_tight_loop_sample(struct ml_thread *thread)
{
	u64 before = ml_now();

	ml_view_suspend();
	thread->policy.sampling = false;
	thread->policy.left_at = ml_now();
	thread->policy.clock_cost = min_u64(thread->policy.left_at - before,
					    thread->policy.clock_cost ?: ML_NEVER);
}

/* The thread has made @holds in a row within @ns. If that is many and fast, it needs no sample. */
void ml_tight_loop_note_pace(struct ml_thread *thread, u64 holds, u64 ns)
{
	if (holds >= ML_TIGHT_HOLDS && ns < holds * ML_TIGHT_GAP)
		thread->policy.tight_loop_score = 2 * ML_TIGHT_SCORE;
}

/* End a measurement at an enter of @lock. It counts, and reads the clock, only under contention. */
void ml_tight_loop_judge(const marklock_t *lock)
{
	struct ml_thread *thread = ml_self;
	u64 left_at = thread->policy.left_at;
	struct ml_op op;

	thread->policy.left_at = 0;
	if (ml_op_begin(&op, lock) || ml_word_biasable(ml_word(&op)) ||
	    (!marklock_word_holder(ml_word(&op)) &&
	     !ml_lock_may_be_wanted(op.me, op.offset, MARKLOCK_STATE_ENTERING)))
		return;

	if (ml_now() - left_at < ML_TIGHT_GAP + 2 * thread->policy.clock_cost)
		thread->policy.tight_loop_score += thread->policy.tight_loop_score <
						   2 * ML_TIGHT_SCORE;
	else
		thread->policy.tight_loop_score -= thread->policy.tight_loop_score > 0;
}
