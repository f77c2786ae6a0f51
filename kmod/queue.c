// SPDX-License-Identifier: GPL-2.0
/*
 * Queues: the entry queue of a lock, which is also its monitor, and wait sets.
 *
 *	PARK_WAIT --> wait set --NOTIFY--> entry queue --WAKE--> successor
 *	                                       ^
 *	PARK ----------------------------------'
 *
 * A member stays queued when a signal or a timeout ends its PARK, so a queue has two trees in one
 * order: the members that are asleep in PARK, and the rest. However many threads are stopped, the
 * first one that can run is found at once.
 */
#include <linux/sched/task.h>
#include <linux/slab.h>

#include "trace.h"

struct queue_key {
	u32 kind;
	u64 offset;
};

static struct ml_queue *queue_at(const struct rb_node *node)
{
	return rb_entry_safe(node, struct ml_queue, node);
}

static int queue_cmp_key(const void *data, const struct rb_node *node)
{
	const struct queue_key *key = data;

	return ml_cmp(key->kind, queue_at(node)->kind) ?:
							 ml_cmp(key->offset, queue_at(node)->offset);
}

static int queue_cmp_from(const void *key, const struct rb_node *node)
{
	return queue_cmp_key(key, node) > 0;
}

static bool queue_before(struct rb_node *new, const struct rb_node *node)
{
	const struct queue_key key = { queue_at(new)->kind, queue_at(new)->offset };

	return queue_cmp_key(&key, node) < 0;
}

/* Returns the queue of @kind at @offset, or NULL. */
struct ml_queue *ml_queue_find(struct ml_bucket *bucket, u32 kind, u64 offset)
{
	const struct queue_key key = { kind, offset };

	lockdep_assert_held(&bucket->lock);

	return queue_at(rb_find(&key, &bucket->queues, queue_cmp_key));
}

/* Returns the first queue of @kind at @offset or beyond, or NULL. */
struct ml_queue *ml_queue_from(struct ml_bucket *bucket, u32 kind, u64 offset)
{
	const struct queue_key key = { kind, offset };
	struct ml_queue *queue;

	lockdep_assert_held(&bucket->lock);

	queue = queue_at(rb_find_first(&key, &bucket->queues, queue_cmp_from));
	return queue && queue->kind == kind ? queue : NULL;
}

/* Returns the queue of the same kind that follows @queue in its bucket, or NULL. */
struct ml_queue *ml_queue_next(const struct ml_queue *queue)
{
	struct ml_queue *next = queue_at(rb_next(&queue->node));

	return next && next->kind == queue->kind ? next : NULL;
}

/*
 * Find or make the queue of @kind that @args names, and keep it for the caller's @member. Returns
 * NULL if there is no memory.
 */
struct ml_queue *ml_queue_get(struct ml_member *member, u32 kind, const struct marklock_park *args)
{
	u64 offset = kind == MARKLOCK_QUEUE_WAIT ? args->set : args->lock;
	struct ml_bucket *bucket = ml_bucket_of(member->domain, offset);
	struct ml_queue *queue;

	if (!member->spare)
		member->spare = kmalloc(sizeof(*member->spare), GFP_KERNEL_ACCOUNT);
	if (!member->spare)
		return NULL;

	spin_lock(&bucket->lock);
	queue = ml_queue_find(bucket, kind, offset);
	if (!queue) {
		queue = member->spare;
		member->spare = NULL;
		*queue = (struct ml_queue){ .bucket = bucket, .offset = offset, .kind = kind };
		rb_add(&queue->node, &bucket->queues, queue_before);
		atomic_inc(&member->domain->nr_queues);
		if (kind == MARKLOCK_QUEUE_ENTRY) {
			ml_stat_add(ML_STAT_INFLATIONS, 1);
			trace_marklock_inflate(args);
		}
	}
	queue->users++;
	spin_unlock(&bucket->lock);
	return queue;
}

/* Undo ml_queue_get(), unless @queue is NULL. The caller's @member must not be in it. */
void ml_queue_put(struct ml_member *member, struct ml_queue *queue)
{
	bool last;

	if (!queue)
		return;

	spin_lock(&queue->bucket->lock);
	last = !--queue->users;
	if (last)
		rb_erase(&queue->node, &queue->bucket->queues);
	spin_unlock(&queue->bucket->lock);
	if (!last)
		return;

	atomic_dec(&member->domain->nr_queues);
	if (queue->kind == MARKLOCK_QUEUE_ENTRY)
		trace_marklock_deflate(member->domain, queue);
	kfree(member->spare);
	member->spare = queue;
}

/*
 * Lock the bucket of the queue that the caller's @member is in. Returns that queue, for
 * ml_queue_unlock_own(), or NULL. Sparse cannot follow that, so the pair hides the lock from it.
 */
struct ml_queue *ml_queue_lock_own(struct ml_member *member)
{
	for (;;) {
		/* Pairs with the release in ml_queue_remove(). */
		struct ml_queue *queue = smp_load_acquire(&member->queue);

		if (!queue)
			return NULL;
		/* A notify can move it meanwhile, but only to another queue that it keeps. */
		spin_lock(&queue->bucket->lock);
		if (READ_ONCE(member->queue) == queue) {
			__release(&queue->bucket->lock);
			return queue;
		}
		spin_unlock(&queue->bucket->lock);
	}
}

void ml_queue_unlock_own(struct ml_queue *queue)
{
	__acquire(&queue->bucket->lock);
	spin_unlock(&queue->bucket->lock);
}

static struct ml_member *member_at(const struct rb_node *node)
{
	return rb_entry_safe(node, struct ml_member, queued);
}

static bool member_before(struct rb_node *new, const struct rb_node *node)
{
	return ml_place_before(&member_at(new)->place, &member_at(node)->place);
}

static int member_cmp_ceiling(const void *priority, const struct rb_node *node)
{
	return member_at(node)->place.priority > *(const u32 *)priority;
}

/* Returns the first member of @queue whose priority is at most @ceiling, or NULL. */
struct ml_member *ml_queue_first(const struct ml_queue *queue, u32 ceiling)
{
	struct rb_node *asleep = rb_find_first(&ceiling, &queue->asleep, member_cmp_ceiling);
	struct rb_node *awake = rb_find_first(&ceiling, &queue->awake, member_cmp_ceiling);

	lockdep_assert_held(&queue->bucket->lock);

	return member_at(!asleep || (awake && member_before(awake, asleep)) ? awake : asleep);
}

/*
 * Returns the first member that is asleep in @queue and is not being killed, or NULL. After ML_BATCH
 * that are being killed it returns one of those, whose death will alert the queue.
 */
struct ml_member *ml_queue_first_asleep(const struct ml_queue *queue)
{
	struct rb_node *node = rb_first(&queue->asleep);
	unsigned int left = ML_BATCH;

	lockdep_assert_held(&queue->bucket->lock);

	while (node && ml_member_dying(member_at(node)) && --left)
		node = rb_next(node);
	return member_at(node);
}

static void queue_link(struct ml_queue *queue, struct ml_member *member, bool asleep)
{
	lockdep_assert_held(&queue->bucket->lock);

	rb_add(&member->queued, asleep ? &queue->asleep : &queue->awake, member_before);
	queue->bucket->queued[queue->kind]++;
	WRITE_ONCE(member->asleep, asleep);
	WRITE_ONCE(member->queue, queue);
	if (asleep)
		ml_domain_patrol(member->domain);
	if (asleep && queue->kind == MARKLOCK_QUEUE_ENTRY)
		ml_domain_watch(member->domain, queue->bucket);
}

static void queue_unlink(struct ml_member *member)
{
	struct ml_queue *queue = member->queue;

	lockdep_assert_held(&queue->bucket->lock);

	rb_erase(&member->queued, member->asleep ? &queue->asleep : &queue->awake);
	queue->bucket->queued[queue->kind]--;
}

/* Put @member at @place in @queue. It must be in that queue already, or in none. */
void ml_queue_add(struct ml_queue *queue, struct ml_member *member, struct ml_place place,
		  bool asleep)
{
	if (member->queue)
		queue_unlink(member);
	member->place = place;
	queue_link(queue, member, asleep);
}

/* Note that the queued @member is no longer asleep. It keeps its place. */
void ml_queue_rouse(struct ml_member *member)
{
	if (!member->asleep)
		return;
	queue_unlink(member);
	queue_link(member->queue, member, false);
}

static void queue_leave(struct ml_member *member)
{
	queue_unlink(member);
	if (RB_EMPTY_ROOT(&member->queue->asleep) && RB_EMPTY_ROOT(&member->queue->awake))
		member->queue->suspect = false;
}

/* Move @member from its wait set to its monitor, at the time @now. Both buckets must be locked. */
void ml_queue_move(struct ml_member *member, u64 now)
{
	queue_leave(member);

	spin_lock(&member->lock);
	member->blocking.waiting = false;
	member->entering_since = now;
	spin_unlock(&member->lock);

	queue_link(member->monitor, member, member->asleep);
}

/* Take @member out of its queue. Unless it is the caller's own, it may be gone on return. */
void ml_queue_remove(struct ml_member *member)
{
	queue_leave(member);
	WRITE_ONCE(member->asleep, false);
	/* Hands the member back to its task. Pairs with the acquire in ml_queue_lock_own(). */
	smp_store_release(&member->queue, NULL);
}

/*
 * If @member is in PARK and has no verdict yet, give it @verdict, add it to @wakeups, which must
 * have room, and return true. The caller holds the lock of its bucket, or is an RCU reader.
 */
bool ml_wakeups_add(struct ml_wakeups *wakeups, struct ml_member *member, int verdict)
{
	if (cmpxchg(&member->verdict, -EINPROGRESS, verdict) != -EINPROGRESS)
		return false;

	trace_marklock_wake(member, verdict);
	wakeups->tasks[wakeups->count++] = get_task_struct(member->task);
	return true;
}

/* Wake the tasks in @wakeups, and empty it. Call this with no bucket locked. Does not sleep. */
void ml_wakeups_flush(struct ml_wakeups *wakeups)
{
	unsigned int i;

	ml_stat_add(ML_STAT_WAKES, wakeups->count);
	for (i = 0; i < wakeups->count; i++) {
		wake_up_process(wakeups->tasks[i]);
		put_task_struct(wakeups->tasks[i]);
	}
	wakeups->count = 0;
}
