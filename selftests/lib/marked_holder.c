// SPDX-License-Identifier: GPL-2.0
/* A holder's robust word is marked, but nothing proves its death yet, and the proof wakes nobody. */
#include <linux/futex.h>
#include <marklock/slot.h>

#include "kselftest_harness.h"
#include "support/ordeal.h"
#include "support/support.h"

/* Enter, and leave the slot as a checkpoint and a restore do: marked, and with a new start time. */
static int enter_and_seem_restored(marklock_t *lock)
{
	int err = marklock_enter(lock);
	struct marklock_slot *slot = (void *)((char *)marklock_current_v2.view->records -
					      offsetof(struct marklock_slot, records));

	slot->process.started--;
	__atomic_store_n(&slot->robust.word, FUTEX_OWNER_DIED, __ATOMIC_SEQ_CST);
	return err;
}

TEST(a_sleeper_looks_again_soon_and_then_seldom)
{
	struct actor *holder, *contender;
	marklock_region_t *region;
	marklock_t *lock;
	uint64_t start;

	ASSERT_EQ(0, setenv("MARKLOCK_BACKEND", "futex", true));
	region = arena_open(true, sizeof(*lock), &lock);
	holder = actor_start(region, ACTOR_PROCESS);
	contender = actor_start(region, ACTOR_PROCESS);
	ASSERT_EQ(0, actor_call(holder, enter_and_seem_restored, lock));

	/* So many rechecks would take a second. */
	start = now_ns();
	actor_begin(contender, marklock_enter, lock);
	AWAIT(stats_of(region).parks >= 8);
	EXPECT_LT(now_ns() - start, 700000000ULL);

	AWAIT(stats_of(region).parks >= 12);
	require_idle(contender);
	EXPECT_LT(stats_of(region).parks, 100);
	ASSERT_EQ(ENTERING, actor_status(contender));
	ASSERT_EQ(0, actor_call(holder, marklock_exit, lock));
	EXPECT_EQ(0, actor_result(contender));
}

TEST_HARNESS_MAIN
