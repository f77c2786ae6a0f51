// SPDX-License-Identifier: MIT
/*
 * Whether a thread is in a tight loop: it comes back to a contended lock so soon that overlapping with
 * others costs more than it gains. While threads overlap, each hold starts with the lock's data on
 * another CPU, and the lock serves one thread in the time of such a hold at best. A thread that has the
 * lock to itself needs its pace: a hold with no cache miss, and the gap until its next.
 *
 * The inline paths keep no time, so now and then one exit and the enter after it are sent down the slow
 * paths, which time a hold and a gap. Only a timeslice shows the pace. Until then the gap stands in.
 */
#include "contend/policy.h"
#include "queue/queue.h"

/* In marklock_bucket.pace: ns, below the low bits of the time. 0 is no pace. */
#define PACE_BITS 12
#define PACE_MAX  MARKLOCK_FIELD_MAX(PACE_BITS)

static u16 pace_time(u64 now)
{
	return (u16)(now / ML_PACE_LIFE << PACE_BITS);
}

bool ml_in_tight_loop(const struct ml_thread *thread)
{
	/* A real-time thread wants the lock soon, whatever that costs the others. */
	return thread->policy.tight_loop_score >= ML_TIGHT_SCORE && !thread->policy.realtime;
}

/* For a caller that is about to contend: now and then, have its exit take a sample. */
void ml_tight_loop_watch(struct ml_op *op)
{
	struct ml_thread *thread = op->me->thread;

	if (!thread->policy.tight_loop_score &&
	    thread->policy.contended_holds++ % ML_TIGHT_SAMPLE_RATE)
		return;
	thread->policy.sampling = true;
	ml_request_exit(op->me->domain, op->me->id, op->offset);
}

/* The sampled hold is about to end. The estimate rises slowly, so that no interrupt counts for much. */
void ml_tight_loop_time_hold(struct ml_policy *policy)
{
	policy->held_for = min_u64(ml_now() - policy->held_since,
				   policy->held_for * 5 / 4 + policy->clock_cost);
}

/* Begin to time the gap, just after an exit, and send the next enter down the slow path. */
void ml_tight_loop_sample(struct ml_thread *thread)
{
	u64 before = ml_now();

	ml_view_suspend();
	thread->policy.sampling = false;
	thread->policy.left_at = ml_now();
	thread->policy.clock_cost = min_u64(thread->policy.left_at - before,
					    thread->policy.clock_cost ?: ML_NEVER);
}

/* The caller has had its lock to itself until @now, with a hold every @pace ns. */
void ml_tight_loop_note_pace(struct ml_op *op, u64 pace, u64 now)
{
	store_relaxed(&ml_bucket(op->me->domain, op->offset)->pace,
		      (u16)(pace_time(now) | min_u64(pace + 1, PACE_MAX)));
	if (pace < ML_TIGHT_GAP)
		op->me->thread->policy.tight_loop_score = 2 * ML_TIGHT_SCORE;
}

/* End a sample at an enter of @lock. It counts, and reads the clock, only under contention. */
void ml_tight_loop_judge(const marklock_t *lock)
{
	struct ml_policy *policy = &ml_self->policy;
	u64 left_at = policy->left_at, overhead = 2 * policy->clock_cost, now, gap, pace;
	struct ml_op op;

	policy->left_at = 0;
	if (ml_op_begin(&op, lock) || ml_word_biasable(ml_word(&op)) ||
	    (!marklock_word_holder(ml_word(&op)) &&
	     !ml_lock_may_be_wanted(op.me, op.offset, MARKLOCK_STATE_ENTERING)))
		return;

	now = ml_now();
	gap = now - left_at;
	pace = load_relaxed(&ml_bucket(op.me->domain, op.offset)->pace) ^ pace_time(now);
	pace = pace && pace <= PACE_MAX ? pace + overhead : gap;
	/* The word's own way to the next holder, about one miss, is no part of a hold. */
	if (gap < ML_TIGHT_GAP + overhead ||
	    (gap < ML_TIGHT_GAP_MOST && pace < policy->held_for + ML_TIGHT_GAP / 2))
		policy->tight_loop_score += policy->tight_loop_score < 2 * ML_TIGHT_SCORE;
	else
		policy->tight_loop_score -= policy->tight_loop_score > 0;
}
