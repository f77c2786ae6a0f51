// SPDX-License-Identifier: GPL-2.0
/* A deadline on CLOCK_REALTIME follows that clock when it is set. This sets it, so only in a guest. */
#include "kselftest_harness.h"
#include "support/actor.h"
#include "support/support.h"

#define HOUR 3600L

static struct {
	marklock_t lock;
	marklock_cond_t cond;
} * arena;

FIXTURE(wall_clock){};

FIXTURE_VARIANT(wall_clock)
{
	const char *backend;
	bool shared;
};

FIXTURE_VARIANT_ADD(wall_clock, futex_private){ "futex", false };
FIXTURE_VARIANT_ADD(wall_clock, futex_region){ "futex", true };
FIXTURE_VARIANT_ADD(wall_clock, module_private){ "module", false };
FIXTURE_VARIANT_ADD(wall_clock, module_region){ "module", true };

FIXTURE_SETUP(wall_clock)
{
	/* selftests/vm/init sets this. */
	ASSERT_NE(NULL, getenv("MARKLOCK_KO"));
	ASSERT_EQ(0, setenv("MARKLOCK_BACKEND", variant->backend, true));
}

FIXTURE_TEARDOWN(wall_clock)
{
}

static void step_clock(long seconds)
{
	struct timespec time = after_ms(CLOCK_REALTIME, 0);

	time.tv_sec += seconds;
	require(!clock_settime(CLOCK_REALTIME, &time));
}

static int wait_an_hour(marklock_t *lock, int clock)
{
	struct timespec deadline = after_ms(clock, HOUR * 1000);
	int err = marklock_enter(lock) ?:
			  marklock_cond_wait_until(&arena->cond, lock, clock, &deadline);

	return marklock_exit(lock) ?: err;
}

static int wait_by_the_wall_clock(marklock_t *lock)
{
	return wait_an_hour(lock, CLOCK_REALTIME);
}

static int wait_by_the_steady_clock(marklock_t *lock)
{
	return wait_an_hour(lock, CLOCK_MONOTONIC);
}

TEST_F(wall_clock, a_step_past_the_deadline_ends_the_wait)
{
	marklock_region_t *region = arena_open(variant->shared, sizeof(*arena), &arena);
	struct actor *steady = actor_start(region, ACTOR_THREAD);
	struct actor *wall = actor_start(region, ACTOR_THREAD);

	ASSERT_EQ(WAITING, actor_call(steady, wait_by_the_steady_clock, &arena->lock));
	ASSERT_EQ(WAITING, actor_call(wall, wait_by_the_wall_clock, &arena->lock));
	AWAIT(in_kernel_sleep(actor_tid(wall)));
	step_clock(2 * HOUR);
	EXPECT_EQ(ETIMEDOUT, actor_result(wall));
	step_clock(-2 * HOUR);

	ASSERT_EQ(0, marklock_cond_notify(&arena->cond));
	EXPECT_EQ(0, actor_result(steady));
}

TEST_HARNESS_MAIN
