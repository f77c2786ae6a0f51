// SPDX-License-Identifier: GPL-2.0
/*
 * Monitors: the entry queue and the wait sets of one inflated lock.
 *
 *	PARK_WAIT --> wait set --NOTIFY--> entry queue --WAKE--> successor
 *	                                       ^
 *	PARK ----------------------------------'
 *
 * A member is queued only while it is inside PARK, so a stopped or frozen thread is never chosen.
 * Queues are ordered by ticket, which gives it its old place back when it parks again after a signal
 * or a timeout.
 */
#include <linux/slab.h>

#include "trace.h"

static struct ml_member *queued_member(const struct rb_node *node)
{
	return rb_entry_safe(node, struct ml_member, queued);
}

static int monitor_cmp_lock(const void *lock, const struct rb_node *node)
{
	return ml_cmp(*(const u64 *)lock, rb_entry(node, struct ml_monitor, node)->lock);
}

static int monitor_cmp_from(const void *lock, const struct rb_node *node)
{
	return monitor_cmp_lock(lock, node) > 0;
}

static int monitor_cmp(struct rb_node *new, const struct rb_node *node)
{
	return monitor_cmp_lock(&rb_entry(new, struct ml_monitor, node)->lock, node);
}

static int member_cmp_set(const void *set, const struct rb_node *node)
{
	return ml_cmp(*(const u64 *)set, queued_member(node)->set);
}

static bool member_before(struct rb_node *new, const struct rb_node *node)
{
	const struct ml_member *a = queued_member(new), *b = queued_member(node);

	return a->set != b->set ? a->set < b->set : a->blocking.ticket < b->blocking.ticket;
}

static struct ml_monitor *monitor_find(struct ml_domain *domain, u64 lock)
{
	lockdep_assert_held(&domain->lock);

	return rb_entry_safe(rb_find(&lock, &domain->monitors, monitor_cmp_lock), struct ml_monitor,
			     node);
}

static struct rb_root *queue_of(const struct ml_member *member)
{
	return member->blocking.waiting ? &member->monitor->waiting : &member->monitor->entering;
}

static bool monitor_idle(const struct ml_monitor *monitor)
{
	return RB_EMPTY_ROOT(&monitor->entering) && RB_EMPTY_ROOT(&monitor->waiting);
}

static void queue_add(struct ml_member *member, bool waiting, u64 set, u64 now)
{
	member->blocking.waiting = waiting;
	member->set = set;
	member->queued_at = now;
	rb_add(&member->queued, queue_of(member), member_before);
}

/* Drop the monitor that @member keeps, if any. Only its own task may call this, while not queued. */
void ml_monitor_leave(struct ml_member *member)
{
	struct ml_monitor *monitor = member->monitor;

	lockdep_assert_held(&member->domain->lock);

	member->monitor = NULL;
	if (!monitor || --monitor->users)
		return;
	trace_marklock_deflate(member->domain, monitor);
	rb_erase(&monitor->node, &member->domain->monitors);
	member->domain->nr_monitors--;
	kfree(monitor);
}

/* Make @member keep the monitor of args->lock. If there is none yet, its spare one becomes that. */
static void monitor_join(struct ml_member *member, const struct marklock_park *args)
{
	struct ml_domain *domain = member->domain;
	struct rb_node *old;

	*member->spare_monitor = (struct ml_monitor){ .lock = args->lock };
	old = rb_find_add(&member->spare_monitor->node, &domain->monitors, monitor_cmp);
	if (old) {
		member->monitor = rb_entry(old, struct ml_monitor, node);
	} else {
		member->monitor = member->spare_monitor;
		member->spare_monitor = NULL;
		domain->nr_monitors++;
		ml_stat_add(ML_STAT_INFLATIONS, 1);
		trace_marklock_inflate(args);
	}
	member->monitor->users++;
}

/*
 * Queue the caller's @member as @args says. It must have a spare monitor. A park with the same lock
 * and ticket as the last one continues the same enter or wait, which the totals count once.
 */
void ml_monitor_enqueue(struct ml_member *member, const struct marklock_park *args)
{
	bool same_lock = member->monitor && member->monitor->lock == args->lock;
	bool resumed = same_lock && member->blocking.ticket == args->ticket;
	bool waiting = args->flags & MARKLOCK_PARK_WAIT;
	u64 now = ktime_get_ns();

	lockdep_assert_held(&member->domain->lock);

	if (!same_lock) {
		ml_monitor_leave(member);
		monitor_join(member, args);
	}
	if (monitor_idle(member->monitor))
		ml_stat_add(ML_STAT_MONITORS, 1);
	ml_stat_add(waiting ? ML_STAT_WAITS : ML_STAT_PARKS, 1);
	member->monitor->totals.waits += waiting && !resumed;
	member->monitor->totals.parks += !waiting && !resumed;

	member->blocking = (struct ml_blocking){
		.lock = args->lock,
		.ticket = args->ticket,
		.since = resumed ? member->blocking.since : now,
		.word = args->word,
		.name = args->name,
		.class_name = args->class_name,
		.brief = args->flags & MARKLOCK_PARK_BRIEF,
	};
	member->parked_at = now;
	WRITE_ONCE(member->verdict, -EINPROGRESS);
	queue_add(member, waiting, args->set, now);
}

/* Take @member out of its queue, and make its PARK return @verdict. This does not wake it. */
void ml_monitor_dequeue(struct ml_member *member, int verdict)
{
	struct ml_monitor *monitor = member->monitor;

	lockdep_assert_held(&member->domain->lock);

	rb_erase(&member->queued, queue_of(member));
	if (!member->blocking.waiting)
		monitor->totals.blocked_ns += ktime_get_ns() - member->queued_at;
	if (monitor_idle(monitor))
		ml_stat_add(ML_STAT_MONITORS, -1);

	/* Hands the member back to its task. Pairs with the acquire in park_verdict(). */
	smp_store_release(&member->verdict, verdict);
}

/*
 * Dequeue and wake @member, and return its id; or return 0 if it is NULL. The task may see the
 * verdict before the wake-up, but cannot exit meanwhile: leaving the domain takes its lock.
 */
static u64 member_wake(struct ml_member *member, int verdict)
{
	if (!member)
		return 0;

	trace_marklock_wake(member, verdict);
	member->monitor->totals.wakes++;
	ml_monitor_dequeue(member, verdict);
	wake_up_process(member->task);
	ml_stat_add(ML_STAT_WAKES, 1);
	return member->id;
}

/*
 * Returns the oldest member in @queue that is not being killed, and so can use a wake-up; or NULL.
 * After ML_BATCH that are being killed it returns one of those. No wake-up is lost by that, since
 * its death alerts the monitor.
 */
static struct ml_member *queue_first(const struct rb_root *queue)
{
	struct rb_node *node = rb_first(queue);
	unsigned int left = ML_BATCH;

	while (node && fatal_signal_pending(queued_member(node)->task) && --left)
		node = rb_next(node);
	return queued_member(node);
}

/* Wake the oldest contender for @lock, whose PARK returns 0. Returns its id, or 0 for none. */
u64 ml_monitor_wake_successor(struct ml_domain *domain, u64 lock)
{
	struct ml_monitor *monitor = monitor_find(domain, lock);

	return monitor ? member_wake(queue_first(&monitor->entering), 0) : 0;
}

/* Wake the member @id, whose PARK returns -EAGAIN. Returns @id, or 0 if it is not queued. */
u64 ml_monitor_wake_member(struct ml_domain *domain, u64 id)
{
	struct ml_member *member = ml_domain_member(domain, id);

	return member && ml_member_queued(member) ? member_wake(member, -EAGAIN) : 0;
}

/*
 * Move the waiters of args->set with tickets up to args->ticket to the entry queue, oldest first.
 * Returns how many it moved, which is at most ML_BATCH. Nobody is woken: the notifier still holds
 * the lock, and its exit chooses a successor.
 */
int ml_monitor_notify(struct ml_domain *domain, const struct marklock_notify *args)
{
	struct ml_monitor *monitor = monitor_find(domain, args->lock);
	struct ml_member *member;
	u64 now = ktime_get_ns();
	int moved = 0;

	if (!monitor)
		return 0;

	member = queued_member(rb_find_first(&args->set, &monitor->waiting, member_cmp_set));
	while (member && member->set == args->set && member->blocking.ticket <= args->ticket &&
	       moved < ML_BATCH) {
		struct ml_member *next = queued_member(rb_next(&member->queued));

		rb_erase(&member->queued, &monitor->waiting);
		queue_add(member, false, 0, now);
		moved++;
		member = next;
	}
	ml_stat_add(ML_STAT_NOTIFIES, moved);
	return moved;
}

/*
 * Wake the first contender and the first waiter, with -EOWNERDEAD, of up to ML_BATCH monitors from
 * the lock *@from on. If more monitors remain, it advances *@from and returns true.
 */
bool ml_monitors_alert(struct ml_domain *domain, u64 *from)
{
	struct rb_node *node = rb_find_first(from, &domain->monitors, monitor_cmp_from);
	unsigned int left;

	lockdep_assert_held(&domain->lock);

	for (left = ML_BATCH; node && left; left--) {
		struct ml_monitor *monitor = rb_entry(node, struct ml_monitor, node);
		struct ml_member *contender = queue_first(&monitor->entering);
		struct ml_member *waiter = queue_first(&monitor->waiting);

		node = rb_next(node);
		member_wake(contender, -EOWNERDEAD);
		member_wake(waiter, -EOWNERDEAD);
	}
	if (node)
		*from = rb_entry(node, struct ml_monitor, node)->lock;
	return node;
}
