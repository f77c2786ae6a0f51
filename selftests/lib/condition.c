// SPDX-License-Identifier: GPL-2.0
/* Further conditions on a lock, and interrupts. */
#include <kselftest_harness.h>
#include <stdatomic.h>

#include "support/actor.h"
#include "support/support.h"

#define ROUNDS 500

static struct monitor {
	marklock_t lock;
	marklock_cond_t conds[2];
	unsigned int turn;
} * monitor;

static int enter_twice(marklock_t *lock)
{
	return marklock_enter(lock) ?: marklock_enter(lock);
}

/* However a wait ends, it has both levels back. */
static int leave(marklock_t *lock, int outcome)
{
	require(marklock_depth(lock) == 2 && !marklock_exit(lock) && !marklock_exit(lock));
	return outcome;
}

static int wait_first(marklock_t *lock)
{
	return leave(lock, enter_twice(lock) ?: marklock_cond_wait(&monitor->conds[0], lock));
}

static int wait_second_realtime(marklock_t *lock)
{
	struct timespec deadline = after_ms(CLOCK_REALTIME, 1000000);

	require(!enter_twice(lock));
	return leave(lock,
		     marklock_cond_wait_until(&monitor->conds[1], lock, CLOCK_REALTIME, &deadline));
}

static int wait_plain(marklock_t *lock)
{
	return leave(lock, enter_twice(lock) ?: marklock_wait(lock));
}

static int wait_interruptible(marklock_t *lock)
{
	return leave(lock, enter_twice(lock) ?: marklock_wait_interruptible(lock, NULL));
}

static int notify(marklock_t *lock)
{
	return marklock_enter(lock) ?: marklock_notify(lock) ?: marklock_exit(lock);
}

static marklock_region_t *region;

static int consume_interrupt(marklock_t *unused __attribute__((unused)))
{
	return marklock_interrupted(region);
}

static int interrupt(struct actor *actor)
{
	return marklock_interrupt(region, actor_identity(actor));
}

FIXTURE(condition)
{
	marklock_t *lock;
	struct actor *a, *b, *c;
};

FIXTURE_VARIANT(condition)
{
	bool shared;
};

FIXTURE_VARIANT_ADD(condition, private){ .shared = false };
FIXTURE_VARIANT_ADD(condition, region){ .shared = true };

FIXTURE_SETUP(condition)
{
	enum actor_kind kind = variant->shared ? ACTOR_PROCESS : ACTOR_THREAD;

	region = arena_open(variant->shared, sizeof(*monitor), &monitor);
	self->lock = &monitor->lock;
	self->a = actor_start(region, kind);
	self->b = actor_start(region, kind);
	self->c = actor_start(region, kind);
}

FIXTURE_TEARDOWN(condition)
{
}

TEST_F(condition, wait_sets_are_separate)
{
	ASSERT_EQ(WAITING, actor_call(self->a, wait_first, self->lock));
	ASSERT_EQ(WAITING, actor_call(self->b, wait_second_realtime, self->lock));
	ASSERT_EQ(WAITING, actor_call(self->c, wait_plain, self->lock));

	ASSERT_EQ(0, marklock_cond_notify_all(&monitor->conds[1]));
	EXPECT_EQ(0, actor_result(self->b));
	EXPECT_EQ(WAITING, actor_status(self->c));
	ASSERT_EQ(0, notify(self->lock));
	EXPECT_EQ(0, actor_result(self->c));
	EXPECT_EQ(WAITING, actor_status(self->a));
}

TEST_F(condition, notify_without_the_lock_wakes_the_oldest)
{
	ASSERT_EQ(0, marklock_cond_notify(monitor->conds));
	ASSERT_EQ(WAITING, actor_call(self->b, wait_first, self->lock));
	ASSERT_EQ(WAITING, actor_call(self->a, wait_first, self->lock));
	ASSERT_EQ(WAITING, actor_call(self->c, wait_first, self->lock));

	ASSERT_EQ(0, marklock_cond_notify(monitor->conds));
	EXPECT_EQ(0, actor_result(self->b));
	EXPECT_EQ(2, info_of(self->lock).waiters);
	ASSERT_EQ(0, marklock_cond_notify_all(monitor->conds));
	EXPECT_EQ(0, actor_result(self->a));
	EXPECT_EQ(0, actor_result(self->c));
}

TEST_F(condition, notified_waiter_needs_the_lock)
{
	ASSERT_EQ(WAITING, actor_call(self->a, wait_first, self->lock));
	ASSERT_EQ(0, actor_call(self->b, marklock_enter, self->lock));
	ASSERT_EQ(0, marklock_cond_notify(monitor->conds));
	EXPECT_EQ(ENTERING, actor_status(self->a));
	ASSERT_EQ(0, actor_call(self->b, marklock_exit, self->lock));
	EXPECT_EQ(0, actor_result(self->a));
}

TEST_F(condition, times_out_on_either_clock)
{
	ASSERT_EQ(0, enter_twice(self->lock));
	for (int i = 0; i < 2; i++) {
		int clock = i ? CLOCK_REALTIME : CLOCK_MONOTONIC;
		struct timespec deadline = after_ms(clock, 20), now;

		EXPECT_EQ(ETIMEDOUT,
			  marklock_cond_wait_until(monitor->conds, self->lock, clock, &deadline));
		now = after_ms(clock, 0);
		EXPECT_TRUE(now.tv_sec > deadline.tv_sec ||
			    (now.tv_sec == deadline.tv_sec && now.tv_nsec >= deadline.tv_nsec));
		EXPECT_EQ(2, marklock_depth(self->lock));
	}
}

TEST_F(condition, bad_arguments)
{
	struct timespec good = { 0 }, bad = { .tv_nsec = 1000000000 };
	marklock_cond_t *cond = monitor->conds, *elsewhere;

	arena_open(!variant->shared, sizeof(*elsewhere), &elsewhere);
	EXPECT_EQ(EPERM, marklock_cond_wait(cond, self->lock));
	EXPECT_EQ(EPERM, marklock_wait_interruptible(self->lock, NULL));
	ASSERT_EQ(0, marklock_enter(self->lock));
	EXPECT_EQ(EXDEV, marklock_cond_wait(elsewhere, self->lock));
	EXPECT_EQ(EINVAL, marklock_cond_wait(NULL, self->lock));
	EXPECT_EQ(EINVAL, marklock_cond_notify(NULL));
	EXPECT_EQ(EINVAL, marklock_cond_wait_until(cond, self->lock, CLOCK_BOOTTIME, &good));
	EXPECT_EQ(EINVAL, marklock_cond_wait_until(cond, self->lock, CLOCK_REALTIME, &bad));
	EXPECT_EQ(EINVAL, marklock_wait_interruptible(self->lock, &bad));
	EXPECT_EQ(1, marklock_depth(self->lock));
}

static void take_turns(void *arg, unsigned int index)
{
	marklock_t *lock = arg;

	for (int i = 0; i < ROUNDS; i++) {
		require(!marklock_enter(lock));
		while (monitor->turn % 2 != index)
			require(!marklock_cond_wait(&monitor->conds[index], lock));
		monitor->turn++;
		require(!marklock_exit(lock) && !marklock_cond_notify(&monitor->conds[!index]));
	}
}

TEST_F(condition, no_notify_after_an_exit_is_lost)
{
	run_together(2, variant->shared, take_turns, self->lock);
	EXPECT_EQ(2 * ROUNDS, monitor->turn);
}

TEST_F(condition, interrupt_ends_a_wait_once_the_lock_is_free)
{
	ASSERT_EQ(WAITING, actor_call(self->a, wait_interruptible, self->lock));
	ASSERT_EQ(0, marklock_enter(self->lock));
	ASSERT_EQ(0, interrupt(self->a));
	AWAIT(actor_status(self->a) == ENTERING);
	ASSERT_EQ(0, marklock_exit(self->lock));
	EXPECT_EQ(EINTR, actor_result(self->a));
	EXPECT_EQ(false, actor_call(self->a, consume_interrupt, NULL));
}

TEST_F(condition, interrupt_is_sticky_and_not_counted)
{
	struct timespec past = { 0 };

	ASSERT_EQ(0, interrupt(self->a) ?: interrupt(self->a));
	EXPECT_FALSE(marklock_interrupted(region));
	EXPECT_EQ(EINTR, actor_call(self->a, wait_interruptible, self->lock));
	EXPECT_EQ(WAITING, actor_call(self->a, wait_interruptible, self->lock));

	ASSERT_EQ(0, marklock_enter(self->lock));
	EXPECT_EQ(ETIMEDOUT, marklock_wait_interruptible(self->lock, &past));
}

TEST_F(condition, interrupt_leaves_other_calls_alone)
{
	ASSERT_EQ(WAITING, actor_call(self->a, wait_plain, self->lock));
	ASSERT_EQ(0, marklock_enter(self->lock));
	ASSERT_EQ(ENTERING, actor_call(self->b, touch, self->lock));
	ASSERT_EQ(0, interrupt(self->a) ?: interrupt(self->b));
	EXPECT_EQ(WAITING, actor_status(self->a));
	EXPECT_EQ(ENTERING, actor_status(self->b));

	ASSERT_EQ(0, marklock_notify(self->lock) ?: marklock_exit(self->lock));
	EXPECT_EQ(0, actor_result(self->a));
	EXPECT_EQ(0, actor_result(self->b));
	EXPECT_EQ(true, actor_call(self->a, consume_interrupt, NULL));
	EXPECT_EQ(false, actor_call(self->a, consume_interrupt, NULL));
}

/* Either the first waiter has the notify and keeps its interrupt, or the second has the notify. */
TEST_F(condition, interrupt_swallows_no_notify)
{
	for (int i = 0; i < 40; i++) {
		ASSERT_EQ(WAITING, actor_call(self->a, wait_interruptible, self->lock));
		ASSERT_EQ(WAITING, actor_call(self->b, wait_plain, self->lock));
		ASSERT_EQ(0, interrupt(self->a) ?: notify(self->lock));
		if (actor_result(self->a) != EINTR) {
			EXPECT_EQ(true, actor_call(self->a, consume_interrupt, NULL));
			ASSERT_EQ(WAITING, actor_status(self->b));
			ASSERT_EQ(0, notify(self->lock));
		}
		ASSERT_EQ(0, actor_result(self->b));
	}
}

static void hold_up(void *gate)
{
	AWAIT(!*(atomic_bool *)gate);
}

/* The interrupted waiter cannot run until the notify has met it. */
TEST(a_notify_outranks_an_interrupt_that_has_not_been_seen)
{
	static atomic_bool gate;
	static const struct marklock_hooks hooks = { .after = hold_up, .arg = &gate };
	struct actor *waiter = actor_start(NULL, ACTOR_THREAD);

	arena_open(false, sizeof(*monitor), &monitor);
	marklock_set_hooks(&hooks);
	gate = true;
	actor_begin(waiter, wait_interruptible, &monitor->lock);
	AWAIT(stats_of(NULL).parks);
	ASSERT_EQ(0, interrupt(waiter) ?: notify(&monitor->lock));
	gate = false;
	EXPECT_EQ(0, actor_result(waiter));
	EXPECT_EQ(true, actor_call(waiter, consume_interrupt, NULL));
}

TEST_F(condition, interrupt_dies_with_its_thread)
{
	marklock_thread_t dead = actor_identity(self->a);

	ASSERT_EQ(0, interrupt(self->a));
	actor_kill(self->a);
	EXPECT_EQ(ESRCH, marklock_interrupt(region, dead));
	EXPECT_EQ(ESRCH, marklock_interrupt(region, 0));
	EXPECT_EQ(ESRCH, marklock_interrupt(region, ~0ULL));
	EXPECT_EQ(false, actor_call(actor_start(region, ACTOR_THREAD), consume_interrupt, NULL));
}

TEST_HARNESS_MAIN
