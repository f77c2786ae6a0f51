// SPDX-License-Identifier: GPL-2.0
/*
 * Alerts: telling a domain's sleepers that one of its members has died. Locks change hands in user
 * space, so the module cannot know what the dead thread held, or whether it owed a wake-up or a
 * notify. It wakes one contender and one waiter of every monitor, and the library finds out.
 */
#include "internal.h"

static struct workqueue_struct *alert_queue;

/*
 * The function of ml_domain.alert. The number of rounds is limited, because the threads that it
 * wakes can park again on monitors that it has yet to reach.
 */
void ml_alert_work(struct work_struct *work)
{
	struct ml_domain *domain = container_of(work, struct ml_domain, alert);
	unsigned int rounds = 2 * MARKLOCK_MAX_THREADS_PER_DOMAIN / ML_BATCH;
	u64 from = 0;
	bool more;

	do {
		spin_lock(&domain->lock);
		more = ml_monitors_alert(domain, &from);
		spin_unlock(&domain->lock);
		cond_resched();
	} while (more && --rounds);

	ml_domain_unref(domain);
}

/*
 * Alert every monitor of @domain. The dying task runs in a tracepoint and cannot be preempted, so
 * it does that itself only if the monitors fit in *@budget, which this reduces. Otherwise a worker
 * does it.
 */
void ml_alert(struct ml_domain *domain, unsigned int *budget)
{
	u64 from = 0;

	lockdep_assert_held(&domain->lock);

	if (domain->nr_monitors <= *budget) {
		*budget -= domain->nr_monitors;
		ml_monitors_alert(domain, &from);
		return;
	}
	refcount_inc(&domain->refs);
	if (!queue_work(alert_queue, &domain->alert))
		refcount_dec(&domain->refs);
}

int __init ml_alerts_init(void)
{
	alert_queue = alloc_workqueue("marklock", WQ_UNBOUND, 0);
	return alert_queue ? 0 : -ENOMEM;
}

void ml_alerts_exit(void)
{
	destroy_workqueue(alert_queue);
}
