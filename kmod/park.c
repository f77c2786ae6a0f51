// SPDX-License-Identifier: GPL-2.0
/*
 * Parking. A thread must not sleep through a wake-up that came just before it was queued:
 *
 *	sleeper					waker
 *	  lock; enqueue; unlock		(A)	  change the sleeper's guard word
 *	  read the guard word			  lock; dequeue or move; unlock	(B)
 *	  sleep if it is unchanged
 *
 * If (B) comes first, the lock orders the waker's store before the sleeper's read. Otherwise the
 * waker finds the sleeper. The guard is read with no lock held, so it may fault.
 */
#include <linux/hrtimer.h>
#include <linux/nsproxy.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/time_namespace.h>
#include <linux/uaccess.h>

#include "trace.h"

static int check_guard(const struct marklock_park *args)
{
	u32 __user *guard = u64_to_user_ptr(args->guard);
	u32 value;

	if (get_user(value, guard))
		return -EFAULT;
	return value == args->expected ? 0 : -EAGAIN;
}

/* Convert from the caller's time namespace, as timens_ktime_to_host() would if it were exported. */
static ktime_t host_deadline(u64 deadline)
{
	struct timespec64 offset = {};
	s64 shift;

	timens_add_monotonic(&offset);
	shift = timespec64_to_ns(&offset);
	if (shift >= 0)
		return max_t(s64, (s64)deadline - shift, 0);
	return ktime_add_safe(deadline, -shift);
}

static int park_verdict(const struct ml_member *member)
{
	/* Pairs with the release in ml_monitor_dequeue(). */
	return smp_load_acquire(&member->verdict);
}

/*
 * Sleep until a waker has given a verdict (returns 0), a signal is pending (-ERESTARTSYS) or the
 * deadline passes (-ETIMEDOUT). The sleep is not TASK_FREEZABLE: that would freeze the thread in
 * its queue, where a waker could choose it. The freezer's fake signal takes it out instead.
 */
static int park_sleep(struct ml_member *member, const struct marklock_park *args)
{
	ktime_t deadline = host_deadline(args->deadline);
	ktime_t *timeout = args->flags & MARKLOCK_PARK_TIMED ? &deadline : NULL;
	int err = 0;

	while (!err) {
		/* Its barrier pairs with the one in wake_up_process(). */
		set_current_state(TASK_INTERRUPTIBLE);
		if (park_verdict(member) != -EINPROGRESS)
			break;
		if (signal_pending(current))
			err = -ERESTARTSYS;
		else if (!schedule_hrtimeout_range(timeout, current->timer_slack_ns,
						   HRTIMER_MODE_ABS))
			err = -ETIMEDOUT;
	}
	__set_current_state(TASK_RUNNING);
	return err;
}

static bool holder_gone(struct ml_domain *domain, u64 id)
{
	struct ml_member *holder = ml_domain_member(domain, id);

	return !holder || ml_member_exiting(holder);
}

/* Queue the caller's @member and sleep. Returns PARK's result, with @member in no queue. */
int ml_park(struct ml_member *member, const struct marklock_park *args)
{
	struct ml_domain *domain = member->domain;
	int err;

	/* Not needed for ordering: it keeps a bad or stale request out of the queues. */
	err = check_guard(args);
	if (err)
		return err;

	if (!member->spare_monitor) {
		member->spare_monitor = kmalloc(sizeof(*member->spare_monitor), GFP_KERNEL_ACCOUNT);
		if (!member->spare_monitor)
			return -ENOMEM;
	}

	spin_lock(&domain->lock);
	if (args->holder && holder_gone(domain, args->holder)) {
		spin_unlock(&domain->lock);
		return -EOWNERDEAD;
	}
	ml_monitor_enqueue(member, args); /* (A) */
	spin_unlock(&domain->lock);
	trace_marklock_park(args, args->lock - member->data_offset, member);

	err = check_guard(args);
	if (!err)
		err = park_sleep(member, args);

	/* A waker's verdict outranks a signal or a timeout, or its wake-up would be lost. */
	if (park_verdict(member) == -EINPROGRESS) {
		spin_lock(&domain->lock);
		if (ml_member_queued(member))
			ml_monitor_dequeue(member, err);
		spin_unlock(&domain->lock);
	}

	err = park_verdict(member);
	ml_stat_add(ML_STAT_TIMEOUTS, err == -ETIMEDOUT);
	trace_marklock_unpark(args, args->lock - member->data_offset, member, err);
	return err;
}
