// SPDX-License-Identifier: GPL-2.0
/* Visiting all the queues of a domain, in batches. */
#include "internal.h"

/* Threads that a walk wakes can make queues ahead of it. This is enough for those that it found. */
#define MAX_BATCHES (4 * MARKLOCK_MAX_THREADS_PER_DOMAIN / ML_BATCH)

/*
 * Make up to ML_BATCH visits to the queues of @kind in @bucket, from the offset *@from on. If more
 * remain, it advances *@from and returns ML_AGAIN.
 */
static enum ml_step walk_batch(struct ml_bucket *bucket, u32 kind, u64 *from, ml_visit_t visit,
			       void *data)
{
	struct ml_wakeups wakeups = {};
	unsigned int left = ML_BATCH;
	enum ml_step step = ML_NEXT;
	struct ml_queue *queue;

	spin_lock(&bucket->lock);
	queue = ml_queue_from(bucket, kind, *from);
	while (queue && step != ML_STOP && left--) {
		step = visit(queue, &wakeups, data);
		if (step == ML_NEXT)
			queue = ml_queue_next(queue);
	}
	if (queue && step != ML_STOP) {
		*from = queue->offset;
		step = ML_AGAIN;
	}
	spin_unlock(&bucket->lock);

	ml_wakeups_flush(&wakeups);
	return step;
}

/*
 * Call @visit on each queue of @domain, under its bucket's lock. A visit may add one wake-up. Unless
 * the caller @may_sleep, a bucket gets one batch of each kind. Returns false if that left some out.
 */
bool ml_walk_queues(struct ml_domain *domain, ml_visit_t visit, void *data, bool may_sleep)
{
	struct ml_bucket *bucket;
	bool all = true;
	u32 kind;

	for (bucket = domain->buckets; bucket < domain->buckets + MARKLOCK_BUCKETS; bucket++) {
		for (kind = 0; kind < ML_KINDS && !RB_EMPTY_ROOT(&bucket->queues); kind++) {
			unsigned int batches = may_sleep ? MAX_BATCHES : 1;
			enum ml_step step;
			u64 from = 0;

			do {
				step = walk_batch(bucket, kind, &from, visit, data);
				if (may_sleep)
					cond_resched();
			} while (step == ML_AGAIN && --batches);
			if (step == ML_STOP)
				return all;
			all &= step == ML_NEXT;
		}
	}
	return all;
}
