// SPDX-License-Identifier: GPL-2.0
/*
 * A user's program for selftests/tools/tsan.sh. Its argument picks what two threads do to one variable.
 * They take turns by relaxed atomics, which order nothing in ThreadSanitizer's eyes, so only the
 * lock can make their accesses safe, and a race does not depend on luck.
 */
#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "support/support.h"

#define ROUNDS 200U

struct guarded {
	marklock_t lock;
	marklock_t other_lock;
	marklock_cond_t cond;
	unsigned long count;
};

static struct guarded in_private;
static struct guarded *data = &in_private;
static marklock_class_t *klass;
static unsigned int turn;

static void await_turn(unsigned int mine)
{
	AWAIT(__atomic_load_n(&turn, __ATOMIC_RELAXED) == mine);
}

static void end_turn(void)
{
	__atomic_add_fetch(&turn, 1, __ATOMIC_RELAXED);
}

static void add_under(marklock_t *lock)
{
	require(!marklock_enter(lock));
	data->count++;
	require(!marklock_exit(lock));
}

static void add_entered(unsigned int index)
{
	(void)index;
	add_under(&data->lock);
}

static void add_tried(unsigned int index)
{
	(void)index;
	AWAIT(!marklock_try_enter(&data->lock));
	data->count++;
	require(!marklock_exit(&data->lock));
}

static void add_synchronized(unsigned int index)
{
	MARKLOCK_SYNCHRONIZED(&data->lock);

	add_entered(index);
	sched_yield();
}

static void add_under_class_lock(unsigned int index)
{
	(void)index;
	add_under(marklock_class_lock(klass));
}

static void *add_and_end(void *arg)
{
	add_under(&data->lock);
	end_turn();
	return arg;
}

static void *add_and_end_holding(void *arg)
{
	int err = marklock_enter(&data->lock);

	require(!err || (err == EOWNERDEAD && !marklock_consistent(&data->lock)));
	data->count++;
	end_turn();
	return arg;
}

static void add_unlocked(unsigned int index)
{
	if (index)
		data->count++;
	else
		add_under(&data->lock);
}

static void add_under_own_lock(unsigned int index)
{
	add_under(index ? &data->other_lock : &data->lock);
}

static void add_after_wait(unsigned int index)
{
	MARKLOCK_SYNCHRONIZED(&data->lock);

	while (data->count % 2 != index)
		require(!marklock_wait(&data->lock));
	data->count++;
	require(!marklock_notify(&data->lock));
}

static void add_after_cond_wait(unsigned int index)
{
	MARKLOCK_SYNCHRONIZED(&data->lock);

	while (data->count % 2 != index)
		require(!marklock_cond_wait(&data->cond, &data->lock));
	data->count++;
	require(!marklock_cond_notify(&data->cond));
}

static void use_class(void)
{
	require(!marklock_class_open(NULL, "guarded", &klass));
	require(!marklock_init(&data->lock, klass));
}

static void use_region(void)
{
	arena_open(true, sizeof(*data), &data);
}

static const struct scenario {
	const char *name;
	void (*add)(unsigned int index); /* by two threads; or else */
	void *(*visit)(void *arg);	 /* by a new thread each time */
	void (*set_up)(void);
	bool at_once; /* and not in turns */
} scenarios[] = {
	{ "enter", .add = add_entered },
	{ "contend", .add = add_synchronized, .at_once = true },
	{ "try", .add = add_tried },
	{ "synchronized", .add = add_synchronized },
	{ "wait", .add = add_after_wait, .at_once = true },
	{ "condition", .add = add_after_cond_wait, .at_once = true },
	{ "class", .add = add_entered, .set_up = use_class },
	{ "class_lock", .add = add_under_class_lock, .set_up = use_class },
	{ "region", .add = add_entered, .set_up = use_region },
	{ "region_wait", .add = add_after_wait, .set_up = use_region, .at_once = true },
	{ "short_threads", .visit = add_and_end },
	{ "region_short_threads", .visit = add_and_end, .set_up = use_region },
	{ "end_holding", .visit = add_and_end_holding },
	{ "region_end_holding", .visit = add_and_end_holding, .set_up = use_region },
	{ "no_lock", .add = add_unlocked },
	{ "two_locks", .add = add_under_own_lock },
	{ "region_two_locks", .add = add_under_own_lock, .set_up = use_region },
};

static const struct scenario *scenario;

static void add_often(void *arg, unsigned int index)
{
	(void)arg;
	for (unsigned int round = 0; round < ROUNDS; round++) {
		if (!scenario->at_once)
			await_turn(2 * round + index);
		scenario->add(index);
		end_turn();
	}
}

/* A join would order each thread before the next, so none is joined until all have run. */
static void visit_often(void)
{
	pthread_t threads[ROUNDS / 10];
	const unsigned int count = sizeof(threads) / sizeof(*threads);

	for (unsigned int i = 0; i < count; i++) {
		require(!pthread_create(&threads[i], NULL, scenario->visit, NULL));
		await_turn(i + 1);
	}
	for (unsigned int i = 0; i < count; i++)
		require(!pthread_join(threads[i], NULL));
}

int main(int argc, char **argv)
{
	require(argc == 2);
	for (size_t i = 0; i < sizeof(scenarios) / sizeof(*scenarios); i++) {
		if (!strcmp(scenarios[i].name, argv[1]))
			scenario = &scenarios[i];
	}
	require(scenario);

	if (scenario->set_up)
		scenario->set_up();
	if (scenario->add)
		run_together(2, false, add_often, NULL);
	else
		visit_often();
	require(data->count == turn);
	return 0;
}
