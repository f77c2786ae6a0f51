// SPDX-License-Identifier: GPL-2.0
/*
 * Choosing sleepers: WAKE and NOTIFY. A choice is a compare-and-swap on the thread's state, under its
 * bucket's lock, so the thread's own timeout and the choice never both win. Both requests work in
 * batches, and wake threads between them, with no lock held.
 */
#include <marklock/slot.h>

#include "trace.h"

/* What both requests carry from batch to batch. */
struct choice {
	struct ml_access access;
	struct marklock_bound before;
	bool done;
	struct ml_wakeups wakeups;
};

static bool in_bound(const struct ml_member *member, const struct marklock_bound *before)
{
	const struct ml_place bound = { .ticket = before->ticket, .priority = before->priority };

	return !bound.ticket || ml_place_before(&member->place, &bound);
}

/* Take @member out of its queue, and wake it with @verdict if it is in PARK. */
static void release(struct choice *choice, struct ml_member *member, int verdict)
{
	ml_wakeups_add(&choice->wakeups, member, verdict);
	ml_queue_remove(member);
}

/*
 * Take @member out of its entry queue. If it can take the lock now, it becomes the successor and
 * *@successor is its id. Returns 0, -EAGAIN or -EFAULT.
 */
static int wake_member(struct choice *choice, struct ml_member *member, u64 *successor)
{
	bool fit = member->asleep && !ml_member_dying(member);
	u32 state;
	int err;

	err = ml_slot_read(&choice->access, member, &state) ?:
		      ml_slot_change(&choice->access, member, state, MARKLOCK_STATE_PARKED,
				     fit ? MARKLOCK_STATE_SUCCESSOR : 0);
	if (err && err != -ESTALE)
		return err;

	choice->done = fit && !err;
	if (choice->done)
		*successor = member->id;
	release(choice, member, choice->done ? 0 : -EAGAIN);
	return 0;
}

/* Returns 0 once there is a successor or nobody is left; otherwise -EAGAIN or -EFAULT. */
static int wake_batch(struct choice *choice, struct ml_queue *queue, u64 *successor)
{
	unsigned int left = ML_BATCH;
	int err = 0;

	queue->suspect = false;
	queue->blind_looks = 0;
	while (!err && !choice->done) {
		struct ml_member *member = ml_queue_first(queue, MARKLOCK_PRIORITY_MAX);

		if (!member || !in_bound(member, &choice->before))
			choice->done = true;
		else
			err = left-- ? wake_member(choice, member, successor) : -EAGAIN;
	}
	return err;
}

/*
 * Make the first sleeper of @lock that goes @before the bound its successor. *@successor becomes its
 * id, or 0. Returns 0, -EFAULT or -EINTR.
 */
int ml_wake(struct ml_member *caller, u64 lock, const struct marklock_bound *before, u64 *successor)
{
	struct choice choice = { .access.caller = caller, .before = *before };
	struct ml_bucket *bucket = ml_bucket_of(caller->domain, lock);

	*successor = 0;
	for (;;) {
		struct ml_queue *queue;
		int err;

		spin_lock(&bucket->lock);
		queue = ml_queue_find(bucket, MARKLOCK_QUEUE_ENTRY, lock);
		err = queue ? wake_batch(&choice, queue, successor) : 0;
		err = ml_bucket_publish(&choice.access, bucket) ?: err;
		spin_unlock(&bucket->lock);
		ml_wakeups_flush(&choice.wakeups);

		if (!err)
			return 0;
		err = ml_access_retry(&choice.access, err);
		if (err)
			return err;
	}
}

/*
 * Wake the member @id, whose state the caller has changed; or if @anywhere, ring the bell of its task.
 * Returns whether that ended a sleep.
 */
bool ml_wake_thread(struct ml_domain *domain, u64 id, bool anywhere)
{
	struct ml_wakeups wakeups = {};
	struct ml_member *member;
	bool woken;

	smp_mb(); /* (B) in park.c */

	rcu_read_lock();
	member = ml_domain_member(domain, id);
	if (member && anywhere) {
		smp_store_mb(member->bell->rung, true); /* likewise */
		member = rcu_dereference(member->bell->parking);
	}
	woken = member && ml_wakeups_add(&wakeups, member, -EAGAIN);
	rcu_read_unlock();

	ml_wakeups_flush(&wakeups);
	return woken;
}

struct notify {
	struct choice choice;
	const struct marklock_notify *args;
	u32 ceiling; /* no waiter of a higher priority is old enough */
	unsigned int ended;
	unsigned int moved;

	/* A batch moves waiters to one lock, whose bucket it holds. */
	u64 lock;
	unsigned int moved_to_lock;
	u64 next_lock;
};

/* Returns the first waiter of @set that the request may choose, or NULL. */
static struct ml_member *next_waiter(struct notify *notify, const struct ml_queue *set)
{
	struct ml_member *member;

	while ((member = ml_queue_first(set, notify->ceiling))) {
		if (!in_bound(member, &notify->choice.before))
			return NULL;
		if (member->place.ticket < notify->args->ticket)
			break;
		if (!member->place.priority)
			return NULL;
		notify->ceiling = member->place.priority - 1;
	}
	return member;
}

/* Change the @state of the waiter @member to a notified one. Returns 0, -EAGAIN or -EFAULT. */
static int end_wait(struct notify *notify, struct ml_member *member, u32 state, bool sleeps_on)
{
	u32 clear = MARKLOCK_STATE_WAITING, set = MARKLOCK_STATE_ENTERING | MARKLOCK_STATE_NOTIFIED;
	const struct marklock_notify *args = notify->args;
	struct ml_access *access = &notify->choice.access;

	if (!sleeps_on)
		clear |= MARKLOCK_STATE_PARKED;
	else if (ml_bucket_announce(access, member->monitor))
		return -EFAULT;
	else if (args->flags & MARKLOCK_NOTIFY_DEFERRED)
		set |= MARKLOCK_STATE_DEFERRED;

	if (!(args->flags & MARKLOCK_NOTIFY_ALL)) {
		set |= MARKLOCK_STATE_NOTIFY_ONE;
		if (ml_slot_raise_notify_ticket(access, member, args->ticket))
			return -EFAULT;
	}
	return ml_slot_change(access, member, state, clear, set);
}

/* Take @member out of its wait set, with a notify if it can use one. Gives 0, -EAGAIN or -EFAULT. */
static int notify_member(struct notify *notify, struct ml_member *member, u64 now)
{
	struct choice *choice = &notify->choice;
	bool sleeps_on;
	u32 state;
	int err;

	err = ml_member_dying(member) ? -ESTALE : ml_slot_read(&choice->access, member, &state);
	if (err == -ESTALE) {
		release(choice, member, -EAGAIN);
		return 0;
	}
	if (err)
		return err;

	sleeps_on = (state & MARKLOCK_STATE_PARKED) && !(state & MARKLOCK_STATE_PROMPT);
	if (sleeps_on && member->monitor->offset != notify->lock) {
		notify->next_lock = member->monitor->offset;
		return -EAGAIN;
	}
	err = end_wait(notify, member, state, sleeps_on);
	if (err)
		return err;

	if (sleeps_on) {
		ml_queue_move(member, now);
		notify->moved_to_lock++;
	} else {
		release(choice, member, -EAGAIN);
	}
	/* There is a limit, because threads can wait again with old tickets between batches. */
	choice->done = ++notify->ended == MARKLOCK_MAX_THREADS_PER_DOMAIN ||
		       !(notify->args->flags & MARKLOCK_NOTIFY_ALL);
	return 0;
}

static void lock_pair(struct ml_bucket *a, struct ml_bucket *b) __acquires(&a->lock)
	__acquires(&b->lock)
{
	spin_lock(&min(a, b)->lock);
	if (a != b)
		spin_lock_nested(&max(a, b)->lock, SINGLE_DEPTH_NESTING);
	else
		__acquire(&b->lock);
}

static void unlock_pair(struct ml_bucket *a, struct ml_bucket *b) __releases(&a->lock)
	__releases(&b->lock)
{
	if (a != b)
		spin_unlock(&b->lock);
	else
		__release(&b->lock);
	spin_unlock(&a->lock);
}

/* Returns 0 once the request has no more to do; otherwise -EAGAIN or -EFAULT. */
static int notify_batch(struct notify *notify)
{
	struct choice *choice = &notify->choice;
	struct ml_domain *domain = choice->access.caller->domain;
	struct ml_bucket *from = ml_bucket_of(domain, notify->args->set);
	struct ml_bucket *to = ml_bucket_of(domain, notify->lock);
	unsigned int left = ML_BATCH;
	u64 now = ktime_get_ns();
	struct ml_queue *set;
	int err = 0;

	lock_pair(from, to);
	set = ml_queue_find(from, MARKLOCK_QUEUE_WAIT, notify->args->set);
	while (!err && !choice->done) {
		struct ml_member *member = set ? next_waiter(notify, set) : NULL;

		if (!member)
			choice->done = true;
		else
			err = left-- ? notify_member(notify, member, now) : -EAGAIN;
	}
	err = ml_bucket_publish(&choice->access, from) ?: err;
	if (to != from)
		err = ml_bucket_publish(&choice->access, to) ?: err;
	unlock_pair(from, to);

	ml_wakeups_flush(&choice->wakeups);
	return err;
}

/*
 * See to it that the waiters which have been moved to notify->lock get a successor: either the
 * caller's exit will wake one, and they count in *@held, or this does. Returns as ml_wake() does.
 */
static int hand_over(struct notify *notify, u32 *held)
{
	static const struct marklock_bound unbounded;
	unsigned int moved = notify->moved_to_lock;
	u64 successor;

	notify->moved += moved;
	notify->moved_to_lock = 0;
	if ((notify->args->flags & MARKLOCK_NOTIFY_HELD) && notify->lock == notify->args->lock)
		*held += moved;
	else if (moved)
		return ml_wake(notify->choice.access.caller, notify->lock, &unbounded, &successor);
	return 0;
}

/* Carry out NOTIFY, and set args->moved. Returns the number of waits ended, -EFAULT or -EINTR. */
int ml_notify(struct ml_member *caller, struct marklock_notify *args)
{
	struct notify notify = {
		.choice = { .access.caller = caller, .before = args->before },
		.args = args,
		.ceiling = MARKLOCK_PRIORITY_MAX,
		.lock = args->lock,
		.next_lock = args->lock,
	};
	int err;

	args->moved = 0;
	while ((err = notify_batch(&notify))) {
		err = ml_access_retry(&notify.choice.access, err);
		if (!err && notify.next_lock != notify.lock) {
			err = hand_over(&notify, &args->moved);
			notify.lock = notify.next_lock;
		}
		if (err)
			break;
	}
	err = hand_over(&notify, &args->moved) ?: err;

	ml_stat_add(ML_STAT_NOTIFIES, notify.moved);
	trace_marklock_notify(args, notify.moved, notify.ended);
	return err ?: notify.ended;
}
