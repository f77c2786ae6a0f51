// SPDX-License-Identifier: MIT
/*
 * Whether a thread is greedy: it comes back to a contended lock so soon that it cannot be doing
 * anything worth overlapping. The fast paths keep no time, so now and then one exit and the enter
 * after it are sent down the slow paths, which do.
 */
#include "contend/policy.h"
#include "queue/queue.h"

#define GREEDY_NS   150 /* a cache miss, in looking at the lock */
#define GREEDY	    2
#define GREED_MOST  4
#define MANY_HOLDS  16
#define SAMPLE_RATE 8 /* one contended hold in so many, for a thread that shows no greed */

bool ml_greedy(const struct ml_thread *thread)
{
	/* A real-time thread wants the lock soon, whatever that costs the others. */
	return thread->policy.greed >= GREEDY && !thread->policy.realtime;
}

/* The caller is about to contend for a lock. */
void ml_greed_watch(struct ml_op *op)
{
	struct ml_thread *thread = op->me->thread;

	if (!thread->policy.greed && thread->policy.contended_holds++ % SAMPLE_RATE)
		return;
	thread->policy.sampling = true;
	ml_request_exit(op->me->domain, op->me->id, op->offset);
}

/* At the end of the hold that follows. */
void ml_greed_sample(struct ml_thread *thread)
{
	u64 before = ml_now();

	ml_view_suspend();
	thread->policy.sampling = false;
	thread->policy.left_at = ml_now();
	thread->policy.clock_cost = min_u64(thread->policy.left_at - before,
					    thread->policy.clock_cost ?: ML_NEVER);
}

/* One sample meets cold caches. Many @holds in a row within @ns leave no doubt. */
void ml_greed_note_pace(struct ml_thread *thread, u64 holds, u64 ns)
{
	if (holds >= MANY_HOLDS && ns < holds * GREEDY_NS)
		thread->policy.greed = GREED_MOST;
}

/* At the next enter. A clock can need a system call, so it is read only under contention. */
void ml_greed_judge(const marklock_t *lock)
{
	struct ml_thread *thread = ml_self;
	u64 left_at = thread->policy.left_at;
	struct ml_op op;

	thread->policy.left_at = 0;
	if (ml_op_begin(&op, lock) || ml_word_biasable(ml_word(&op)) ||
	    (!marklock_word_holder(ml_word(&op)) && ml_queue_empty(op.me->domain, op.offset)))
		return;

	if (ml_now() - left_at < GREEDY_NS + 2 * thread->policy.clock_cost)
		thread->policy.greed += thread->policy.greed < GREED_MOST;
	else
		thread->policy.greed -= thread->policy.greed > 0;
}
