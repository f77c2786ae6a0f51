// SPDX-License-Identifier: GPL-2.0
/*
 * Alerts: telling a domain's sleepers that one of its members has died. Locks change hands in user
 * space, so the module cannot know what the dead thread held, or whether it owed a wake-up or a
 * notify. It wakes one sleeper of every queue, and the library finds out.
 */
#include "internal.h"

/*
 * Make one member of @queue return from PARK with -EOWNERDEAD; if none is asleep, the next that would
 * sleep. One that has been woken, and has yet to get up, serves for any number of deaths.
 */
static void alert_queue(struct ml_queue *queue, struct ml_wakeups *wakeups)
{
	struct ml_member *member = ml_queue_first_asleep(queue);

	if (!member)
		queue->alerted = !ml_queue_empty(queue);
	else if (!ml_wakeups_add(wakeups, member, -EOWNERDEAD))
		WRITE_ONCE(member->verdict, -EOWNERDEAD);
}

/*
 * Alert up to ML_BATCH queues of @kind in @bucket, from the offset *@from on. If more remain, it
 * advances *@from and returns true.
 */
static bool alert_batch(struct ml_bucket *bucket, u32 kind, u64 *from)
{
	struct ml_wakeups wakeups = {};
	unsigned int left = ML_BATCH;
	struct ml_queue *queue;

	spin_lock(&bucket->lock);
	for (queue = ml_queue_from(bucket, kind, *from); queue && left; left--) {
		alert_queue(queue, &wakeups);
		queue = ml_queue_next(queue);
	}
	if (queue)
		*from = queue->offset;
	spin_unlock(&bucket->lock);

	ml_wakeups_flush(&wakeups);
	return queue;
}

/*
 * Alert the queues of @domain. A bucket gets a limited number of batches, because the threads that
 * this wakes can make queues that it has yet to reach. Unless it @may_sleep, that is one of each
 * kind. Returns false if it has left some out.
 */
static bool alert_domain(struct ml_domain *domain, bool may_sleep)
{
	struct ml_bucket *bucket;
	bool all = true;
	u32 kind;

	for (bucket = domain->buckets; bucket < domain->buckets + MARKLOCK_BUCKETS; bucket++) {
		for (kind = 0; kind < ML_KINDS && !RB_EMPTY_ROOT(&bucket->queues); kind++) {
			unsigned int rounds = 2 * MARKLOCK_MAX_THREADS_PER_DOMAIN / ML_BATCH;
			u64 from = 0;
			bool more;

			do {
				more = alert_batch(bucket, kind, &from);
				if (may_sleep)
					cond_resched();
			} while (more && may_sleep && --rounds);
			all &= !more;
		}
	}
	return all;
}

/* The function of ml_domain.alert. */
void ml_alert_work(struct work_struct *work)
{
	struct ml_domain *domain = container_of(work, struct ml_domain, alert);

	alert_domain(domain, true);
	ml_domain_unref(domain);
}

/*
 * Alert every queue of @domain, which the caller has just left. The dying task runs in a tracepoint
 * and cannot be preempted, so it does that itself only if the queues fit in *@budget, which this
 * reduces. Otherwise a worker does it.
 */
void ml_alert(struct ml_domain *domain, unsigned int *budget)
{
	unsigned int nr_queues;

	smp_mb(); /* (C) in park.c */
	nr_queues = atomic_read(&domain->nr_queues);
	if (nr_queues <= *budget) {
		*budget -= nr_queues;
		if (!nr_queues || alert_domain(domain, false))
			return;
	}
	ml_domain_alert_later(domain);
}
