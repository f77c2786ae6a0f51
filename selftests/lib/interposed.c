// SPDX-License-Identifier: GPL-2.0
/* Like faketime, this program has a clock of its own. Only its deadlines are judged by it. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <time.h>

#include "kselftest_harness.h"
#include "support/ordeal.h"
#include "support/support.h"

#define DAY	   86400L
#define TIMEOUT_MS 120

static atomic_long shift; /* in seconds */
static atomic_bool frozen;

static int real_gettime(clockid_t clock, struct timespec *time)
{
	__typeof__(clock_gettime) *next = dlsym(RTLD_NEXT, "clock_gettime");

	return next(clock, time);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	int result = real_gettime(clock, time);

	if (clock == CLOCK_MONOTONIC && frozen)
		*time = (struct timespec){ .tv_sec = DAY };
	else if (clock == CLOCK_MONOTONIC)
		time->tv_sec += shift;
	return result;
}

FIXTURE(clock){};

FIXTURE_VARIANT(clock)
{
	bool ahead;
};

FIXTURE_VARIANT_ADD(clock, ahead){ true };
FIXTURE_VARIANT_ADD(clock, behind){ false };

FIXTURE_SETUP(clock)
{
	struct timespec now;

	ASSERT_EQ(0, real_gettime(CLOCK_MONOTONIC, &now));
	shift = variant->ahead ? 1000 * DAY : -now.tv_sec;
}

FIXTURE_TEARDOWN(clock)
{
}

TEST_F(clock, sleepers_sleep_and_wake)
{
	static struct ordeal ordeal;

	ordeal_run(&ordeal, NULL, ACTOR_THREAD);
}

TEST_F(clock, a_wait_ends_at_its_deadline)
{
	static marklock_t lock;
	uint64_t start = now_ns();
	struct timespec deadline = after_ms(CLOCK_MONOTONIC, TIMEOUT_MS);

	ASSERT_EQ(0, marklock_enter(&lock));
	EXPECT_EQ(ETIMEDOUT, marklock_wait_until(&lock, &deadline));
	EXPECT_GE(now_ns() - start, TIMEOUT_MS * 1000000ULL);
}

TEST_F(clock, an_enter_ends_at_its_deadline)
{
	static marklock_t lock;
	struct timespec deadline;
	uint64_t start;

	ASSERT_EQ(0, actor_call(actor_start(NULL, ACTOR_THREAD), marklock_enter, &lock));
	start = now_ns();
	deadline = after_ms(CLOCK_MONOTONIC, TIMEOUT_MS);
	EXPECT_EQ(ETIMEDOUT, marklock_enter_until(&lock, &deadline));
	EXPECT_GE(now_ns() - start, TIMEOUT_MS * 1000000ULL);
}

TEST(spinning_ends_though_the_clock_stands_still)
{
	static struct ordeal ordeal;

	frozen = true;
	ordeal_run(&ordeal, NULL, ACTOR_THREAD);
}

TEST_HARNESS_MAIN
