// SPDX-License-Identifier: GPL-2.0
/* Ages, marks, moves and deflation. */
#include <kselftest_harness.h>
#include <stdatomic.h>

#include "support/actor.h"
#include "support/support.h"

#define MANY 500

struct heap {
	marklock_t from[MANY];
	marklock_t to[MANY];
	marklock_cond_t conds[2];
	atomic_int blocked; /* threads between the hooks */
	atomic_bool stopping;
};

static struct heap *heap;

static const enum marklock_state holds[] = { MARKLOCK_BIASED, MARKLOCK_THIN, MARKLOCK_INFLATED };

static void before_blocking(void *arg)
{
	((struct heap *)arg)->blocked++;
}

static void after_blocking(void *unused __attribute__((unused)))
{
	for (heap->blocked--; heap->stopping; heap->blocked--) {
		heap->blocked++;
		AWAIT(!heap->stopping);
	}
}

static void stop_world(int blocked)
{
	heap->stopping = true;
	AWAIT(heap->blocked == blocked);
}

/* The old word is marked, so any later use of it is an error. */
static int evacuate(marklock_t *from, marklock_t *to)
{
	return marklock_move(from, to) ?: marklock_mark(from, to);
}

static int enter_twice_and_wait(marklock_t *lock)
{
	return marklock_enter(lock) ?: marklock_enter(lock) ?: marklock_wait(lock);
}

static int enter_and_cond_wait(marklock_t *lock)
{
	return marklock_enter(lock) ?: marklock_cond_wait(&heap->conds[0], lock);
}

static int enter_many(marklock_t *locks)
{
	for (size_t i = 0; i < MANY; i++) {
		prepare(&locks[i], holds[i % 3]);
		for (size_t depth = 0; depth <= i % 2; depth++)
			require(!marklock_enter(&locks[i]));
	}
	return 0;
}

static int exit_many(marklock_t *locks)
{
	for (size_t i = 0; i < MANY; i++) {
		for (size_t depth = 0; depth <= i % 2; depth++)
			require(!marklock_exit(&locks[i]));
		require(!marklock_depth(&locks[i]));
	}
	return 0;
}

FIXTURE(collector)
{
	marklock_region_t *region;
	marklock_t *from, *to;
	struct actor *a, *b;
};

FIXTURE_VARIANT(collector)
{
	bool shared;
};

FIXTURE_VARIANT_ADD(collector, private){ .shared = false };
FIXTURE_VARIANT_ADD(collector, region){ .shared = true };

FIXTURE_SETUP(collector)
{
	static struct marklock_hooks hooks = { .before = before_blocking, .after = after_blocking };
	enum actor_kind kind = variant->shared ? ACTOR_PROCESS : ACTOR_THREAD;

	self->region = arena_open(variant->shared, sizeof(*heap), &heap);
	self->from = heap->from;
	self->to = heap->to;
	hooks.arg = heap;
	marklock_set_hooks(&hooks);
	self->a = actor_start(self->region, kind);
	self->b = actor_start(self->region, kind);
}

FIXTURE_TEARDOWN(collector)
{
}

TEST_F(collector, age_saturates)
{
	for (unsigned int i = 1; i < 20; i++) {
		unsigned int age = 99;

		ASSERT_EQ(0, marklock_grow_older(self->from, &age));
		EXPECT_EQ(i < 15 ? i : 15, age);
		EXPECT_EQ(age, info_of(self->from).age);
		EXPECT_EQ(MARKLOCK_ANONYMOUS, info_of(self->from).state);
	}
	ASSERT_EQ(0, touch(self->from));
	ASSERT_EQ(0, actor_call(self->a, touch, self->from));
	EXPECT_EQ(15, info_of(self->from).age);
}

TEST_F(collector, ages_in_every_state)
{
	for (size_t i = 0; i < ARRAY_SIZE(holds); i++) {
		marklock_t *lock = &self->from[i];
		struct marklock_info before;

		prepare(lock, holds[i]);
		ASSERT_EQ(0, marklock_grow_older(lock, NULL));
		ASSERT_EQ(0, actor_call(self->a, marklock_enter, lock));
		before = info_of(lock);
		ASSERT_EQ(held_state(self->region, holds[i]), before.state);
		ASSERT_EQ(0, marklock_grow_older(lock, NULL));
		EXPECT_EQ(before.state, info_of(lock).state);
		ASSERT_EQ(0, actor_call(self->a, marklock_exit, lock));
		EXPECT_EQ(2, info_of(lock).age);
		ASSERT_EQ(0, marklock_grow_older(lock, NULL));
		ASSERT_EQ(0, touch(lock) ?: marklock_deflate(lock));
		EXPECT_EQ(3, info_of(lock).age);
		EXPECT_EQ(before.hash, info_of(lock).hash);
	}
}

TEST_F(collector, marked_word_forwards_and_refuses)
{
	void *forwardee = self;

	EXPECT_FALSE(marklock_marked(self->from, &forwardee));
	EXPECT_EQ(EINVAL, marklock_mark(self->from, (char *)self->to + 4));
	EXPECT_EQ(0, self->from->word);
	ASSERT_EQ(0, marklock_mark(self->from, self->to));
	EXPECT_TRUE(marklock_marked(self->from, &forwardee));
	EXPECT_EQ((void *)self->to, forwardee);

	EXPECT_EQ(ESTALE, marklock_enter(self->from));
	EXPECT_EQ(ESTALE, marklock_grow_older(self->from, NULL));
	EXPECT_EQ(ESTALE, marklock_move(self->from, self->to));
	ASSERT_EQ(0, marklock_mark(self->from, NULL));
	EXPECT_TRUE(marklock_marked(self->from, NULL));
}

TEST_F(collector, moves_idle_words_unchanged)
{
	for (size_t i = 0; i < ARRAY_SIZE(holds); i++) {
		uint64_t word;

		prepare(&self->from[i], holds[i]);
		ASSERT_EQ(0, actor_call(self->a, touch, &self->from[i]));
		word = self->from[i].word;
		ASSERT_EQ(0, marklock_move(&self->from[i], &self->from[i]));
		ASSERT_EQ(0, evacuate(&self->from[i], &self->to[i]));
		EXPECT_EQ(word, self->to[i].word);
		EXPECT_EQ(0, touch(&self->to[i]));
	}
}

TEST_F(collector, moves_held_and_nested)
{
	for (size_t i = 0; i < 2 * ARRAY_SIZE(holds); i++) {
		marklock_t *from = &self->from[i], *to = &self->to[i];
		unsigned int depth = i < 3 ? 1 : 3;
		uint64_t word;

		prepare(from, holds[i % 3]);
		for (unsigned int n = 0; n < depth; n++)
			ASSERT_EQ(0, actor_call(self->a, marklock_enter, from));
		ASSERT_EQ(held_state(self->region, holds[i % 3]), info_of(from).state);
		word = from->word;
		ASSERT_EQ(0, evacuate(from, to));
		EXPECT_EQ(word, to->word);
		EXPECT_EQ(depth, info_of(to).depth);
		EXPECT_EQ(EPERM, actor_call(self->a, marklock_exit, from));

		while (depth--) {
			EXPECT_EQ(EBUSY, marklock_try_enter(to));
			EXPECT_EQ(0, actor_call(self->a, marklock_exit, to));
		}
		EXPECT_EQ(0, touch(to));
	}
}

TEST_F(collector, moves_contended)
{
	for (size_t i = 0; i < ARRAY_SIZE(holds); i++) {
		marklock_t *from = &self->from[i], *to = &self->to[i];

		prepare(from, holds[i]);
		ASSERT_EQ(0, actor_call(self->a, marklock_enter, from));
		ASSERT_EQ(ENTERING, actor_call(self->b, marklock_enter, from));
		stop_world(1);
		ASSERT_EQ(0, evacuate(from, to));
		EXPECT_EQ(1, info_of(to).contenders);
		heap->stopping = false;

		ASSERT_EQ(0, actor_call(self->a, marklock_exit, to));
		ASSERT_EQ(0, actor_result(self->b));
		EXPECT_EQ(0, actor_call(self->b, marklock_exit, to));
	}
}

TEST_F(collector, moves_a_contender_that_has_been_woken)
{
	ASSERT_EQ(0, marklock_enter(self->from));
	ASSERT_EQ(ENTERING, actor_call(self->a, marklock_enter, self->from));
	stop_world(1);
	ASSERT_EQ(0, marklock_exit(self->from));
	ASSERT_EQ(0, evacuate(self->from, self->to));
	heap->stopping = false;
	ASSERT_EQ(0, actor_result(self->a));
	EXPECT_EQ(0, actor_call(self->a, marklock_exit, self->to));
}

TEST_F(collector, moves_waiters_in_order)
{
	ASSERT_EQ(WAITING, actor_call(self->a, enter_twice_and_wait, self->from));
	ASSERT_EQ(WAITING, actor_call(self->b, enter_twice_and_wait, self->from));
	stop_world(2);
	ASSERT_EQ(0, evacuate(self->from, self->to));
	ASSERT_EQ(0, evacuate(self->to, self->from));
	ASSERT_EQ(0, evacuate(self->from, self->to));
	heap->stopping = false;

	for (int i = 0; i < 2; i++) {
		struct actor *oldest = i ? self->b : self->a;

		EXPECT_EQ(2 - i, info_of(self->to).waiters);
		ASSERT_EQ(0, marklock_enter(self->to) ?: marklock_notify(self->to));
		ASSERT_EQ(0, marklock_exit(self->to));
		ASSERT_EQ(0, actor_result(oldest));
		EXPECT_EQ(2, info_of(self->to).depth);
		ASSERT_EQ(0, actor_call(oldest, marklock_exit, self->to));
		ASSERT_EQ(0, actor_call(oldest, marklock_exit, self->to));
	}
}

TEST_F(collector, moves_a_condition_and_its_lock)
{
	ASSERT_EQ(WAITING, actor_call(self->a, enter_and_cond_wait, self->from));
	stop_world(1);
	ASSERT_EQ(0, marklock_cond_move(&heap->conds[0], &heap->conds[1]));
	ASSERT_EQ(0, evacuate(self->from, self->to));
	heap->stopping = false;

	ASSERT_EQ(0, marklock_cond_notify_all(&heap->conds[0]));
	EXPECT_EQ(WAITING, actor_status(self->a));
	ASSERT_EQ(0, marklock_cond_notify(&heap->conds[1]));
	ASSERT_EQ(0, actor_result(self->a));
	EXPECT_EQ(0, actor_call(self->a, marklock_exit, self->to));
}

TEST_F(collector, moves_hundreds_that_are_held)
{
	ASSERT_EQ(0, actor_call(self->a, enter_many, self->from));
	for (size_t i = 0; i < MANY; i++)
		ASSERT_EQ(0, evacuate(&self->from[i], &self->to[i]));
	for (size_t i = 0; i < MANY; i++)
		ASSERT_EQ(EBUSY, marklock_try_enter(&self->to[i]));
	ASSERT_EQ(0, actor_call(self->a, exit_many, self->to));
	for (size_t i = 0; i < MANY; i++)
		ASSERT_EQ(0, touch(&self->to[i]));
}

TEST_F(collector, moves_what_the_dead_hold)
{
	ASSERT_EQ(0, actor_call(self->a, enter_many, self->from));
	actor_kill(self->a);
	for (size_t i = 0; i < MANY; i++) {
		/* Half way, a new thread may take the dead one's slot. */
		if (i == MANY / 2)
			actor_start(self->region, ACTOR_THREAD);
		ASSERT_EQ(0, evacuate(&self->from[i], &self->to[i]));
	}
	for (size_t i = 0; i < MANY; i++) {
		ASSERT_EQ(EOWNERDEAD, marklock_enter(&self->to[i]));
		ASSERT_EQ(0, marklock_consistent(&self->to[i]) ?: marklock_exit(&self->to[i]));
	}
}

TEST_F(collector, moves_the_name)
{
	ASSERT_EQ(0, marklock_set_name(self->from, "live"));
	ASSERT_EQ(0, marklock_set_name(self->to, "garbage"));
	ASSERT_EQ(0, marklock_move(self->from, self->to));
	EXPECT_EQ(0, strcmp("live", info_of(self->to).name));
	EXPECT_EQ(0, strcmp("", info_of(self->from).name));
}

TEST_F(collector, moves_who_died_last)
{
	marklock_thread_t dead = actor_identity(self->a);

	ASSERT_EQ(0, actor_call(self->a, marklock_enter, self->from));
	actor_kill(self->a);
	ASSERT_EQ(EOWNERDEAD, marklock_enter(self->from));
	ASSERT_EQ(0, marklock_move(self->from, self->to));
	EXPECT_TRUE(info_of(self->to).inconsistent);
	EXPECT_EQ(dead, info_of(self->to).last_dead.thread);
	EXPECT_EQ(0, info_of(self->from).last_dead.thread);
}

TEST_F(collector, nothing_moves_between_domains)
{
	struct heap *other;

	arena_open(!variant->shared, sizeof(*other), &other);
	ASSERT_EQ(0, marklock_enter(self->from));
	EXPECT_EQ(EXDEV, marklock_move(self->from, other->to));
	EXPECT_EQ(EXDEV, marklock_cond_move(heap->conds, other->conds));
	EXPECT_EQ(0, marklock_exit(self->from));
}

TEST_F(collector, deflates_only_the_idle)
{
	marklock_t *lock = self->from;

	EXPECT_EQ(0, marklock_deflate(lock));
	EXPECT_EQ(0, lock->word);
	ASSERT_EQ(WAITING, actor_call(self->a, enter_twice_and_wait, lock));
	EXPECT_EQ(EBUSY, marklock_deflate(lock));
	ASSERT_EQ(0, marklock_enter(lock) ?: marklock_notify(lock) ?: marklock_exit(lock));
	ASSERT_EQ(0, actor_result(self->a));
	EXPECT_EQ(EBUSY, marklock_deflate(lock));
	ASSERT_EQ(0, actor_call(self->a, marklock_exit, lock));
	ASSERT_EQ(0, actor_call(self->a, marklock_exit, lock));
	EXPECT_EQ(0, marklock_deflate(lock));
	EXPECT_EQ(MARKLOCK_UNLOCKED, info_of(lock).state);
	EXPECT_EQ(1, stats_of(self->region).deflations);
}

TEST_HARNESS_MAIN
