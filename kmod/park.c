// SPDX-License-Identifier: GPL-2.0
/*
 * Parking. WAKE and NOTIFY change a queued thread's state under its bucket's lock, under which the
 * thread checks it. But the library can also change a state itself, and the thread must not sleep
 * through that:
 *
 *	sleeper					waker
 *	  verdict = -EINPROGRESS		  change the state
 *	  smp_mb()			(A)	  smp_mb() in WAKE_THREAD	(B)
 *	  sleep if the state is unchanged	  wake it if verdict == -EINPROGRESS
 *
 * At least one of them sees the other's store. The task's bell is a second such state. Likewise for
 * a death:
 *
 *	  make the queue			  leave the domain
 *	  lock; smp_mb()		(A)	  smp_mb() in ml_alert()	(C)
 *	  sleep if nobody has died		  lock and alert each bucket that has queues
 *
 * Within this file -ESTALE means that the state has changed, and -EAGAIN that a step must be repeated.
 */
#include <linux/hrtimer.h>
#include <linux/nsproxy.h>
#include <linux/sched/signal.h>
#include <linux/time_namespace.h>

#include "trace.h"

static bool joins(const struct marklock_park *args)
{
	return !(args->flags & MARKLOCK_PARK_NO_QUEUE);
}

static bool sleeps(const struct marklock_park *args)
{
	return !(args->flags & MARKLOCK_PARK_NO_SLEEP);
}

static bool waits(const struct marklock_park *args)
{
	return args->flags & MARKLOCK_PARK_WAIT;
}

static bool is_at(const struct ml_queue *queue, u64 offset)
{
	return queue && queue->offset == offset;
}

/* Whether the queued @member can stay where it is for the PARK @args. */
static bool may_stay(const struct ml_member *member, const struct marklock_park *args)
{
	if (!is_at(member->monitor, args->lock))
		return false;
	if (!joins(args))
		return true;
	if (!waits(args))
		return member->queue == member->monitor;
	return member->queue == member->wait_set && is_at(member->wait_set, args->set);
}

/*
 * Check the caller's state, and leave a queue that @args has no use for. The check is under that
 * queue's lock, since a notify may just have moved the caller there. Returns 0, -ESTALE or -EFAULT.
 */
static int leave_other_queue(struct ml_access *access, const struct marklock_park *args)
{
	struct ml_member *member = access->caller;
	struct ml_queue *queue = ml_queue_lock_own(member);
	int err = ml_slot_expect(access, args->state);

	if (!queue)
		return err;
	if (!err && !may_stay(member, args)) {
		ml_queue_remove(member);
		err = ml_bucket_publish(access, queue->bucket);
	}
	ml_queue_unlock_own(queue);
	return err;
}

/*
 * Make the caller's @member keep the queues of @args, and note what it is blocked on. The same lock
 * and ticket as last time continue the same enter or wait. Returns 0 or -ENOMEM.
 */
static int note_blocking(struct ml_member *member, const struct marklock_park *args, u64 now)
{
	struct ml_queue *old = member->monitor, *monitor = old;
	bool resumed = is_at(old, args->lock) && member->blocking.ticket == args->ticket;

	if (joins(args) && waits(args) && !is_at(member->wait_set, args->set)) {
		ml_queue_put(member, member->wait_set);
		member->wait_set = ml_queue_get(member, MARKLOCK_QUEUE_WAIT, args);
		if (!member->wait_set)
			return -ENOMEM;
	}
	if (!is_at(old, args->lock)) {
		monitor = ml_queue_get(member, MARKLOCK_QUEUE_ENTRY, args);
		if (!monitor)
			return -ENOMEM;
	}

	spin_lock(&member->lock);
	if (monitor != old)
		member->monitor = monitor;
	member->blocking = (struct ml_blocking){
		.lock = args->lock,
		.ticket = args->ticket,
		.since = resumed ? member->blocking.since : now,
		.word = args->word,
		.name = args->name,
		.class_name = args->class_name,
		.priority = args->priority,
		.waiting = waits(args),
		.brief = args->flags & MARKLOCK_PARK_BRIEF,
	};
	member->entering_since = now;
	spin_unlock(&member->lock);

	member->counted &= resumed;
	if (monitor != old)
		ml_queue_put(member, old);
	return 0;
}

static bool holder_gone(struct ml_domain *domain, u64 id)
{
	struct ml_member *holder;
	bool gone;

	if (!id)
		return false;

	rcu_read_lock();
	holder = ml_domain_member(domain, id);
	gone = !holder || ml_member_exiting(holder);
	rcu_read_unlock();
	return gone;
}

/*
 * After check_state(), whether there is news that must keep the caller from sleeping. Returns
 * -EOWNERDEAD, -ESTALE for its bell, or 0.
 */
static int check_news(const struct ml_member *member, const struct marklock_park *args)
{
	if (!sleeps(args))
		return 0;
	if ((joins(args) && READ_ONCE(member->domain->deaths) != member->deaths) ||
	    holder_gone(member->domain, args->holder))
		return -EOWNERDEAD;
	return READ_ONCE(member->bell->rung) ? -ESTALE : 0;
}

/* From here on a waker can give the caller a verdict. Returns 0, -ESTALE or -EFAULT. */
static int check_state(struct ml_access *access, const struct marklock_park *args)
{
	if (sleeps(args))
		smp_store_mb(access->caller->verdict, -EINPROGRESS); /* (A) */
	return ml_slot_expect(access, args->state);
}

/* As join(), with the bucket of @queue locked. */
static int join_locked(struct ml_access *access, struct ml_queue *queue,
		       const struct marklock_park *args)
{
	const struct ml_place place = { .ticket = args->ticket, .priority = args->priority };
	struct ml_member *member = access->caller;
	/* A notify may have moved it, and the state been put back. Pairs with ml_queue_remove(). */
	struct ml_queue *present = smp_load_acquire(&member->queue);
	int err;

	if (present && present != queue)
		return -ESTALE;

	err = check_state(access, args) ?: ml_bucket_publish(access, queue->bucket);
	if (!err && !present)
		err = ml_bucket_announce(access, queue);
	if (!err && args->cell)
		err = ml_bucket_clear_cell(access, queue->bucket, args->cell - 1);
	if (err)
		return err;

	err = check_news(member, args);
	ml_queue_add(queue, member, place, sleeps(args) && !err);
	return err;
}

/*
 * Check the caller's state, and join the queue of @args unless it says not to. Returns 0;
 * -EOWNERDEAD or -ESTALE if the caller must not sleep; or -EAGAIN or -EFAULT.
 */
static int join(struct ml_access *access, const struct marklock_park *args)
{
	struct ml_member *member = access->caller;
	struct ml_queue *queue = waits(args) ? member->wait_set : member->monitor;
	int err;

	if (joins(args)) {
		spin_lock(&queue->bucket->lock);
		err = join_locked(access, queue, args);
		spin_unlock(&queue->bucket->lock);
	} else {
		err = check_state(access, args) ?: check_news(member, args);
	}
	if (err)
		WRITE_ONCE(member->verdict, err);
	return err;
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

/*
 * Sleep until a waker has given a verdict (returns 0), a signal is pending (-ERESTARTSYS) or the
 * deadline passes (-ETIMEDOUT). The sleep is not TASK_FREEZABLE: that would freeze the thread in
 * PARK, where a waker could choose it. The freezer's fake signal takes it out instead.
 */
static int sleep(struct ml_member *member, const struct marklock_park *args)
{
	bool realtime = args->flags & MARKLOCK_PARK_REALTIME;
	ktime_t deadline = realtime ? args->deadline : host_deadline(args->deadline);
	ktime_t *timeout = args->flags & MARKLOCK_PARK_TIMED ? &deadline : NULL;
	int err = 0;

	while (!err) {
		/* Its barrier pairs with the one in wake_up_process(). */
		set_current_state(TASK_INTERRUPTIBLE);
		if (!ml_member_parked(member))
			break;
		if (signal_pending(current))
			err = -ERESTARTSYS;
		else if (!schedule_hrtimeout_range_clock(
				 timeout, current->timer_slack_ns, HRTIMER_MODE_ABS,
				 realtime ? CLOCK_REALTIME : CLOCK_MONOTONIC))
			err = -ETIMEDOUT;
	}
	__set_current_state(TASK_RUNNING);
	return err;
}

/* After a sleep, stay queued only if the slot may still say so. A fault leaves a stale count. */
static void get_up(struct ml_access *access)
{
	struct ml_member *member = access->caller;
	struct ml_queue *queue = ml_queue_lock_own(member);
	u32 state;

	if (!queue)
		return;
	if (ml_slot_read(access, member, &state) == -ESTALE) {
		ml_queue_remove(member);
		ml_bucket_publish(access, queue->bucket);
	} else {
		ml_queue_rouse(member);
	}
	ml_queue_unlock_own(queue);
}

/* Count the caller's enter or wait in the totals of its monitor, unless it is there already. */
static void count_blocking(struct ml_member *member, const struct marklock_park *args)
{
	struct ml_queue *monitor = member->monitor;

	if (!member->counted)
		atomic64_inc(waits(args) ? &monitor->waits : &monitor->parks);
	member->counted = true;
}

/* Sleep after join(), and keep the counts. Returns the verdict. */
static int park_joined(struct ml_access *access, const struct marklock_park *args, u64 now)
{
	struct ml_member *member = access->caller;
	struct ml_queue *monitor = member->monitor;
	s64 offset = args->lock - member->data_offset;
	int verdict;

	count_blocking(member, args);
	ml_stat_add(waits(args) ? ML_STAT_WAITS : ML_STAT_PARKS, 1);
	if (atomic_inc_return(&monitor->sleepers) == 1)
		ml_stat_add(ML_STAT_MONITORS, 1);
	member->parked_at = now;
	trace_marklock_park(args, offset, member->slot, member);

	verdict = sleep(member, args);
	get_up(access);
	/* A waker's verdict outranks a signal or a timeout. */
	if (cmpxchg(&member->verdict, -EINPROGRESS, verdict) != -EINPROGRESS) {
		verdict = READ_ONCE(member->verdict);
		atomic64_inc(&monitor->wakes);
	}

	spin_lock(&member->lock);
	if (!member->blocking.waiting)
		atomic64_add(ktime_get_ns() - member->entering_since, &monitor->blocked_ns);
	spin_unlock(&member->lock);
	if (atomic_dec_and_test(&monitor->sleepers))
		ml_stat_add(ML_STAT_MONITORS, -1);
	ml_stat_add(ML_STAT_TIMEOUTS, verdict == -ETIMEDOUT);
	trace_marklock_unpark(args, offset, member->slot, member, verdict);
	return verdict;
}

static int answer(int verdict)
{
	switch (verdict) {
	case 0:
	case -EAGAIN:
	case -ESTALE:
		return MARKLOCK_ANSWER | MARKLOCK_WOKE_CHANGED;
	case -ETIMEDOUT:
		return MARKLOCK_ANSWER | MARKLOCK_WOKE_TIMEOUT;
	case -EOWNERDEAD:
		return MARKLOCK_ANSWER | MARKLOCK_WOKE_DEATH;
	case -ETIME:
		return MARKLOCK_ANSWER | MARKLOCK_WOKE_STALLED;
	default:
		return verdict;
	}
}

/* Carry out PARK for the caller's @member, which has a slot. Returns the request's result. */
int ml_park(struct ml_member *member, const struct marklock_park *args)
{
	struct ml_access access = { .caller = member };
	u64 now = ktime_get_ns();
	int err;

	if ((args->flags & MARKLOCK_PARK_ORDINARY) && READ_ONCE(current->rt_priority))
		return answer(-ESTALE);

	rcu_assign_pointer(member->bell->parking, member);
	for (;;) {
		err = leave_other_queue(&access, args) ?: note_blocking(member, args, now);
		if (!err)
			err = join(&access, args);
		if (err != -EAGAIN && err != -EFAULT)
			break;
		err = ml_access_retry(&access, err);
		if (err)
			break;
	}

	if (!err && sleeps(args))
		err = park_joined(&access, args, now);
	else if (!err && !joins(args))
		count_blocking(member, args);
	RCU_INIT_POINTER(member->bell->parking, NULL);

	/* The caller will now look for deaths. Pairs with the release in ml_member_leave(). */
	if (err == -EOWNERDEAD)
		member->deaths = smp_load_acquire(&member->domain->deaths);
	/* Or for why the bell rang, after this. Pairs with the barrier in ml_wake_thread(). */
	if ((err == -EAGAIN || err == -ESTALE) && sleeps(args) && READ_ONCE(member->bell->rung))
		smp_store_mb(member->bell->rung, false);
	return answer(err);
}

/* Take the caller's @member out of its queue for good. This writes no user memory, nor sleeps. */
void ml_park_forget(struct ml_member *member)
{
	struct ml_queue *queue = ml_queue_lock_own(member);

	if (queue) {
		ml_queue_remove(member);
		ml_queue_unlock_own(queue);
	}
	ml_queue_put(member, member->wait_set);
	ml_queue_put(member, member->monitor);
}
