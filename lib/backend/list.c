// SPDX-License-Identifier: MIT
/*
 * The lists are only an index: the slots say who is blocked. Nobody waits for long for a bucket's
 * lock, since its holder may be stopped or have a low priority, and a scan of the slots will do
 * instead. Whoever finds the holder dead builds the lists again from the nodes.
 */
#include "backend/list.h"
#include "base/tuning.h"

static struct marklock_node *node_of(const struct ml_lists *lists, u32 number)
{
	return &ml_slot(lists->domain, number)->node;
}

static u32 bucket_number(const struct ml_lists *lists)
{
	return (u32)(lists->bucket - lists->domain->header->buckets) + 1;
}

/* Enough for any one operation on sound lists. */
static void allow_steps(struct ml_lists *lists)
{
	lists->steps = (4 + 3 * ML_INDEX_BATCH) * (ml_nr_slots(lists->domain) + 1);
}

static bool take_step(struct ml_lists *lists)
{
	return lists->steps && --lists->steps;
}

/* The link that leads to the first node of @queue, or else the one that ends the bucket's queues. */
static u16 *find(struct ml_lists *lists, u64 queue)
{
	u16 *link = &lists->bucket->first;

	while (*link && node_of(lists, *link)->queue != queue && take_step(lists))
		link = &node_of(lists, *link)->next_queue;
	return link;
}

/* The first thread of @queue, or NULL. */
struct marklock_slot *ml_list_first(struct ml_lists *lists, u64 queue)
{
	u16 first = *find(lists, queue);

	return first && take_step(lists) ? ml_slot(lists->domain, first) : NULL;
}

/* The thread behind @slot, or NULL. */
struct marklock_slot *ml_list_next(struct ml_lists *lists, const struct marklock_slot *slot)
{
	u16 next = slot->node.next;

	return next != *find(lists, slot->node.queue) && take_step(lists) ?
		       ml_slot(lists->domain, next) :
		       NULL;
}

static bool node_before(const struct marklock_node *node, const struct marklock_node *other)
{
	return ml_goes_before(
		node->priority, node->ticket,
		(struct marklock_bound){ .ticket = other->ticket, .priority = other->priority });
}

/* The node behind which @node belongs, in a ring that begins at @first. Most belong near an end. */
static u16 place_for(struct ml_lists *lists, const struct marklock_node *node, u16 first)
{
	u16 front = first, back = node_of(lists, first)->previous;

	while (node_before(node, node_of(lists, back)) && take_step(lists)) {
		if (node_before(node, node_of(lists, front)))
			return node_of(lists, front)->previous;
		front = node_of(lists, front)->next;
		back = node_of(lists, back)->previous;
	}
	return back;
}

static void link_node(struct ml_lists *lists, struct marklock_slot *slot)
{
	u16 number = (u16)ml_slot_number(lists->domain, slot);
	struct marklock_node *node = &slot->node;
	u16 *link = find(lists, node->queue);
	u16 first = *link;

	node->next = number;
	node->previous = number;
	node->next_queue = first ? node_of(lists, first)->next_queue : 0;
	if (first) {
		node->previous = place_for(lists, node, first);
		node->next = node_of(lists, node->previous)->next;
		node_of(lists, node->previous)->next = number;
		node_of(lists, node->next)->previous = number;
	}
	if (!first || node_before(node, node_of(lists, first)))
		*link = number;
}

static void count(struct ml_lists *lists, const struct marklock_node *node, int change)
{
	u32 *sleepers = &lists->bucket->sleepers[node->queue & MARKLOCK_QUEUE_WAIT];

	store_relaxed(sleepers, load_relaxed(sleepers) + (u32)change);
}

static void unlink_node(struct ml_lists *lists, const struct marklock_slot *slot)
{
	u16 number = (u16)ml_slot_number(lists->domain, slot);
	const struct marklock_node *node = &slot->node;
	u16 *link = find(lists, node->queue);

	node_of(lists, node->previous)->next = node->next;
	node_of(lists, node->next)->previous = node->previous;
	if (*link == number && node->next == number) {
		*link = node->next_queue;
	} else if (*link == number) {
		node_of(lists, node->next)->next_queue = node->next_queue;
		*link = node->next;
	}
	count(lists, node, -1);
}

void ml_list_remove(struct ml_lists *lists, struct marklock_slot *slot)
{
	unlink_node(lists, slot);
	/* Gives the node back to its thread. Pairs with the acquire in leave_old_queue(). */
	store_release(&slot->node.bucket, 0);
}

/*
 * Give @slot the queue, lock, ticket and priority of @place, in @to. It leaves @from, unless that is
 * NULL. Its thread never finds the node free on the way, and no waker finds a count without it.
 */
void ml_list_put(struct ml_lists *from, struct ml_lists *to, struct marklock_slot *slot,
		 struct marklock_node place)
{
	struct marklock_node *node = &slot->node;

	count(to, &place, 1);
	if (from)
		unlink_node(from, slot);
	node->queue = place.queue;
	node->lock = place.lock;
	node->ticket = place.ticket;
	node->priority = place.priority;
	/* After the rest of the node, for rebuild(). */
	store_release(&node->bucket, bucket_number(to));
	link_node(to, slot);
}

static void rebuild(struct ml_lists *lists)
{
	u32 sleepers[2] = { 0, 0 };

	lists->bucket->first = 0;
	ml_for_each_slot(slot, lists->domain) {
		if (load_relaxed(&slot->node.bucket) != bucket_number(lists))
			continue;
		allow_steps(lists);
		link_node(lists, slot);
		sleepers[slot->node.queue & MARKLOCK_QUEUE_WAIT]++;
	}
	store_relaxed(&lists->bucket->sleepers[0], sleepers[0]);
	store_relaxed(&lists->bucket->sleepers[1], sleepers[1]);
	allow_steps(lists);
}

/* Lock the lists of the bucket with the index @bucket. False if that would take too long. */
bool ml_lists_lock(struct ml_lists *lists, struct ml_member *me, u32 bucket)
{
	u32 *lock, holder = 0;

	*lists = (struct ml_lists){ me->domain,
				    &me->domain->header->buckets[bucket % MARKLOCK_BUCKETS], 0 };
	lock = &lists->bucket->index_lock;
	/* Nobody could tell whether a stand-in lives. */
	if (!me->thread)
		return false;

	for (u32 tries = 0; tries < ML_INDEX_TRIES; tries++) {
		holder = load_relaxed(lock);
		if (!holder && cas32(lock, 0, (u32)me->identity)) {
			allow_steps(lists);
			return true;
		}
		cpu_relax();
	}
	if (!holder || (u32)ml_occupant(me->domain, ml_slot(me->domain, holder)) == holder ||
	    !cas32(lock, holder, (u32)me->identity))
		return false;
	rebuild(lists);
	return true;
}

void ml_lists_unlock(struct ml_lists *lists)
{
	if (unlikely(!lists->steps))
		rebuild(lists);
	/* Pairs with the compare-and-swap in ml_lists_lock(). */
	store_release(&lists->bucket->index_lock, 0);
}
