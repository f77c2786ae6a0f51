// SPDX-License-Identifier: MIT
/*
 * Whether a thread is greedy: it comes back to a contended lock so soon that it cannot be doing
 * anything worth overlapping. The fast paths keep no time, so now and then one exit and the enter
 * after it are sent down the slow paths, which do.
 */
#include "lock.h"

#define GREEDY_NS   120 /* less time away than two cache misses take */
#define GREEDY	    2
#define GREED_MOST  4
#define SAMPLE_RATE 8 /* one contended hold in so many, for a thread that shows no greed */

bool ml_greedy(const struct ml_thread *thread)
{
	/* A real-time thread wants the lock soon, whatever that costs the others. */
	return thread->greed >= GREEDY && !thread->realtime;
}

/* The caller has just got a lock after contending for it. */
void ml_greed_watch(struct ml_op *op)
{
	struct ml_thread *thread = op->me->thread;

	if (!thread->greed && thread->contended_holds++ % SAMPLE_RATE)
		return;
	thread->sampling = true;
	ml_record_poll(op->me->domain, op->me->id, op->offset);
}

/* At the end of that hold. */
void ml_greed_sample(struct ml_thread *thread)
{
	u64 before = ml_now();

	ml_view_suspend();
	thread->sampling = false;
	thread->left_at = ml_now();
	thread->clock_cost = thread->left_at - before;
}

/* At the next enter. */
void ml_greed_judge(struct ml_thread *thread)
{
	if (ml_now() - thread->left_at < GREEDY_NS + 2 * thread->clock_cost)
		thread->greed += thread->greed < GREED_MOST;
	else
		thread->greed -= thread->greed > 0;
	thread->left_at = 0;
}
