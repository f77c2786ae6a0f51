/* SPDX-License-Identifier: MIT */
/*
 * The timed loops: a template, valid as C and as C++, that defines `loops` for one lock.
 *
 * The including file first defines struct object { volatile uint64_t count; LOCK lock; },
 * struct monitor { struct object object; ... } and these, all static inline:
 *
 *	void enter(struct object *);		void init_condition(void *monitor);
 *	bool try_enter(struct object *);	void await(struct monitor *);
 *	void leave(struct object *);		void notify(struct monitor *);
 *						void notify_all(struct monitor *);
 *
 * The count is volatile so that each critical section is one load and one store for every lock,
 * however much of the lock the compiler can see.
 *
 * parking_lot/lib.rs repeats these loops in Rust: change both together.
 */
#include "peer.h"
#include "work.h"

static void loop_pairs(void *memory, uint64_t rounds)
{
	struct object *object = (struct object *)memory;

	while (rounds--) {
		enter(object);
		object->count++;
		leave(object);
	}
}

static void loop_try_pairs(void *memory, uint64_t rounds)
{
	struct object *object = (struct object *)memory;

	while (rounds--) {
		if (try_enter(object)) {
			object->count++;
			leave(object);
		}
	}
}

/* Hold @depth locks at once: consecutive ones if @step is 1, the same one again if it is 0. */
static void loop_nest(void *memory, size_t step, size_t depth, uint64_t rounds)
{
	struct object *objects = (struct object *)memory;

	while (rounds--) {
		for (size_t level = 0; level < depth; level++) {
			enter(&objects[level * step]);
			objects[level * step].count++;
		}
		for (size_t level = depth; level--;)
			leave(&objects[level * step]);
	}
}

static void loop_work(void *memory, uint64_t *state, uint64_t rounds)
{
	struct object *object = (struct object *)memory;

	while (rounds--) {
		enter(object);
		object->count++;
		work_inside(state);
		leave(object);
		work_outside();
	}
}

static void loop_visit(void *memory, const uint32_t *order, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct object *object = (struct object *)memory + order[i];

		enter(object);
		object->count++;
		leave(object);
	}
}

/* Take every other turn, as @side 0 or 1, until the channel closes. Returns the turns taken. */
static uint64_t loop_volley(void *memory, struct channel *channel, uint64_t side)
{
	struct monitor *monitor = (struct monitor *)memory;

	for (uint64_t turns = 0;; turns++) {
		enter(&monitor->object);
		while (!channel->closed && channel->put % 2 != side)
			await(monitor);
		if (channel->closed) {
			leave(&monitor->object);
			return turns;
		}
		channel->put++;
		notify(monitor);
		leave(&monitor->object);
	}
}

/* Put 1, 2, 3... until the channel closes. */
static struct tally loop_produce(void *memory, struct channel *channel)
{
	struct monitor *monitor = (struct monitor *)memory;
	struct tally tally = { 0, 0 };

	for (;;) {
		enter(&monitor->object);
		while (!channel->closed && channel->put - channel->taken == CHANNEL_SLOTS)
			await(monitor);
		if (channel->closed) {
			leave(&monitor->object);
			return tally;
		}
		channel->slots[channel->put++ % CHANNEL_SLOTS] = ++tally.count;
		tally.sum += tally.count;
		notify_all(monitor);
		leave(&monitor->object);
	}
}

/* Take items until the channel is closed and empty. */
static struct tally loop_consume(void *memory, struct channel *channel)
{
	struct monitor *monitor = (struct monitor *)memory;
	struct tally tally = { 0, 0 };

	for (;;) {
		enter(&monitor->object);
		while (!channel->closed && channel->put == channel->taken)
			await(monitor);
		if (channel->put == channel->taken) {
			leave(&monitor->object);
			return tally;
		}
		tally.sum += channel->slots[channel->taken++ % CHANNEL_SLOTS];
		tally.count++;
		notify_all(monitor);
		leave(&monitor->object);
	}
}

static void loop_close(void *memory, struct channel *channel)
{
	struct monitor *monitor = (struct monitor *)memory;

	enter(&monitor->object);
	channel->closed = true;
	notify_all(monitor);
	leave(&monitor->object);
}

/* The two halves of a pair, for what has to happen between them. */
static void loop_hold(void *memory)
{
	enter((struct object *)memory);
}

static void loop_release(void *memory)
{
	struct object *object = (struct object *)memory;

	object->count++;
	leave(object);
}

static const struct loops loops = {
	.object_size = sizeof(struct object),
	.monitor_size = sizeof(struct monitor),
	.init_condition = init_condition,
	.pairs = loop_pairs,
	.try_pairs = loop_try_pairs,
	.nest = loop_nest,
	.work = loop_work,
	.visit = loop_visit,
	.volley = loop_volley,
	.produce = loop_produce,
	.consume = loop_consume,
	.close = loop_close,
	.hold = loop_hold,
	.release = loop_release,
};
