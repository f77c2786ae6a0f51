// SPDX-License-Identifier: GPL-2.0
/*
 * The patrol: a worker that runs now and then while a domain has any sleeper. It wakes them all, once,
 * if they have to learn of something that no request can tell the module:
 *
 *  - A process has lost the device, and has said in the header that the domain must use futexes.
 *  - A tracer has come, which knows a thread only by its own park and unpark.
 */
#include <marklock/domain.h>

#include "snapshot.h"

/* A look can also fail because the mmap lock is busy, which is no reason to wake anybody. */
#define MIN_BLIND_PATROLS 8

static enum ml_step pin_sleeper(struct ml_queue *queue, struct ml_wakeups *wakeups, void *sleeper)
{
	struct ml_member *member = ml_queue_first_asleep(queue);

	if (!member)
		return ML_NEXT;
	ml_peek_pin(sleeper, member);
	return ML_STOP;
}

static enum ml_step wake_all(struct ml_queue *queue, struct ml_wakeups *wakeups, void *unused)
{
	struct ml_member *member = ml_queue_first_asleep(queue);

	if (!member)
		return ML_NEXT;
	ml_wakeups_add(wakeups, member, -EAGAIN);
	ml_queue_rouse(member);
	return ML_AGAIN;
}

static enum ml_step wake_one(struct ml_queue *queue, struct ml_wakeups *wakeups, void *unused)
{
	return wake_all(queue, wakeups, NULL) == ML_AGAIN ? ML_STOP : ML_NEXT;
}

static void patrol(struct ml_domain *domain, const struct ml_thread_snapshot *sleeper)
{
	u32 flags = 0;

	/* The header may be swapped out. A sleeper that wakes reads it, and so brings it back. */
	if (ml_peek_backend_flags(sleeper, &flags))
		domain->blind_patrols = 0;
	else if (++domain->blind_patrols >= MIN_BLIND_PATROLS &&
		 is_power_of_2(domain->blind_patrols))
		ml_walk_queues(domain, wake_one, NULL, true);

	if (ml_tracer_is_new(&domain->tracer_came_at) || (flags & MARKLOCK_DOMAIN_FUTEXES))
		ml_walk_queues(domain, wake_all, NULL, true);
}

/* The function of ml_domain.patrol. */
void ml_patrol_work(struct work_struct *work)
{
	struct ml_domain *domain = container_of(to_delayed_work(work), struct ml_domain, patrol);
	struct ml_thread_snapshot sleeper = { .impatient = true };

	ml_walk_queues(domain, pin_sleeper, &sleeper, true);
	if (sleeper.task) {
		patrol(domain, &sleeper);
		ml_peek_unpin(&sleeper);
		ml_domain_patrol_again(domain);
	}
	ml_domain_unref(domain);
}
