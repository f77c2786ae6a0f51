// SPDX-License-Identifier: GPL-2.0
/*
 * Alerts: telling a domain's sleepers that one of its members has died. Locks change hands in user
 * space, so the module cannot know what the dead thread held, or whether it owed a wake-up or a
 * notify. It wakes one sleeper of every queue, and the library finds out.
 */
#include "internal.h"

/*
 * Make one sleeper of @queue return -EOWNERDEAD. One that has been woken, and has yet to get up,
 * serves for any number of deaths. Those that are not asleep will see domain->deaths.
 */
static enum ml_step alert_queue(struct ml_queue *queue, struct ml_wakeups *wakeups, void *unused)
{
	struct ml_member *member = ml_queue_first_asleep(queue);

	if (member && !ml_wakeups_add(wakeups, member, -EOWNERDEAD))
		WRITE_ONCE(member->verdict, -EOWNERDEAD);
	return ML_NEXT;
}

/* The function of ml_domain.alert. */
void ml_alert_work(struct work_struct *work)
{
	struct ml_domain *domain = container_of(work, struct ml_domain, alert);

	ml_walk_queues(domain, alert_queue, NULL, true);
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
		if (!nr_queues || ml_walk_queues(domain, alert_queue, NULL, false))
			return;
	}
	ml_domain_alert_later(domain);
}
