// SPDX-License-Identifier: GPL-2.0
/* The stall watch and the patrol: whom they wake, and whom they leave alone. */
#include <kselftest_harness.h>

#include "kmod/device.h"

#define FREE	(MARKLOCK_TAG_INFLATED | MARKLOCK_CONTENDED)
#define REVOKED ((HELD_BY(SELF) & ~MARKLOCK_MODE_MASK) | MARKLOCK_MODE_REVOKED)

/* A contender for a lock that stays free. Each of its stalls shows that the watch has looked twice. */
static struct sleeper *metronome(void)
{
	struct marklock_park args = entering(OTHER_LOCK, 1, 0);

	tables->data[1] = FREE;
	args.word = (uintptr_t)&tables->data[1];
	return sleeper_start(99, args, true);
}

static void await_stalls(const struct sleeper *sleeper, int count)
{
	int target = sleeper->stalls + count;

	AWAIT(sleeper->stalls >= target);
}

FIXTURE(stalled){};

FIXTURE_VARIANT(stalled)
{
	__u32 word;
};

FIXTURE_VARIANT_ADD(stalled, free){ FREE };
FIXTURE_VARIANT_ADD(stalled, deflated){ MARKLOCK_TAG_UNLOCKED };
FIXTURE_VARIANT_ADD(stalled, holder_owes_nothing){ HELD_BY(SELF) & ~MARKLOCK_CONTENDED };
FIXTURE_VARIANT_ADD(stalled, holder_is_gone){ HELD_BY(50) };
FIXTURE_VARIANT_ADD(stalled, revoked_and_not_held){ REVOKED };

FIXTURE_SETUP(stalled)
{
	open_domain();
	slot(SELF)->origin = (uintptr_t)memory;
}

FIXTURE_TEARDOWN(stalled)
{
}

TEST_F(stalled, wakes_the_first_sleeper_which_stays_queued)
{
	struct sleeper *first;

	stop(contender(2, LOCK, 1));
	first = contender(3, LOCK, 2);
	contender(4, LOCK, 3);
	tables->data[0] = variant->word;
	await_stalls(first, 2);
	EXPECT_EQ(first->args.state, slot(3)->state);
	EXPECT_EQ(3, contenders_at(LOCK));
}

TEST(held_lock_and_idle_waiters_wake_nobody)
{
	struct sleeper *blocked, *idle, *clock;
	long switches;

	open_domain();
	blocked = contender(2, LOCK, 1);
	idle = waiter(3, OTHER_LOCK, SET, 2);
	switches = switches_of(blocked->tid) + switches_of(idle->tid);
	clock = metronome();
	await_stalls(clock, 6);
	EXPECT_EQ(switches, switches_of(blocked->tid) + switches_of(idle->tid));
}

TEST(revoked_bias_that_is_held_wakes_nobody)
{
	uintptr_t address;
	struct sleeper *blocked;

	open_domain();
	address = (uintptr_t)memory + LOCK;
	slot(SELF)->origin = (uintptr_t)memory;
	slot(SELF)->records[marklock_record_index(address)].key =
		marklock_key_make(address, MARKLOCK_KIND_BIASED);
	tables->data[0] = REVOKED;
	blocked = contender(2, LOCK, 1);
	await_stalls(metronome(), 3);
	EXPECT_EQ(0, (int)blocked->stalls);
}

TEST(notified_waiter_is_watched)
{
	struct sleeper *sleeper;

	open_domain();
	sleeper = waiter(2, LOCK, SET, 1);
	tables->data[0] = FREE;
	ASSERT_EQ(1, notify(0));
	await_stalls(sleeper, 1);
}

static void ignore(int number __attribute__((unused)))
{
}

TEST(signals_do_not_switch_the_watch_off)
{
	struct sigaction action = { .sa_handler = ignore, .sa_flags = SA_RESTART };
	struct sleeper *sleeper;

	open_domain();
	ASSERT_EQ(0, sigaction(SIGUSR1, &action, NULL));
	sleeper = contender(2, LOCK, 1);
	tables->data[0] = FREE;
	while (sleeper->stalls < 3) {
		ASSERT_EQ(0, kill(sleeper->tid, SIGUSR1));
		usleep(5000);
	}
}

/* Each WAKE here finds nobody within its bound. A round in which the test was held up is repeated. */
TEST(wakes_in_between_are_progress)
{
	const struct marklock_wake args = { .lock = LOCK, .before = { .ticket = 1 } };
	struct sleeper *sleeper, *clock;
	int stalls, end;

	open_domain();
	sleeper = contender(2, LOCK, 1);
	clock = metronome();
	tables->data[0] = FREE;
	do {
		stalls = sleeper->stalls;
		for (end = clock->stalls + 3; clock->stalls < end;)
			ASSERT_EQ(0, wake_with(args));
	} while (sleeper->stalls != stalls);
}

/* That is after 2, 4, 8 and 16 looks. The metronome needs two for each stall. */
TEST(unreadable_word_wakes_ever_more_rarely)
{
	struct marklock_park args = entering(LOCK, 1, 0);
	struct sleeper *blind, *clock;

	open_domain();
	clock = metronome();
	args.word = (uintptr_t)map(PROT_NONE, MAP_SHARED);
	blind = sleeper_start(2, args, true);
	AWAIT(blind->stalls >= 4);
	EXPECT_GE((int)clock->stalls, 6);
}

static struct marklock_park idles(__u64 id)
{
	return waiting(LOCK, SET + 8 * (id % 2), id, 0);
}

TEST(move_to_futexes_wakes_everybody)
{
	const int count = 200;
	struct sleeper *crowd, *blocked;

	open_domain();
	blocked = contender(2, LOCK, 1);
	crowd = crowd_start(3, count, idles);
	tables->header.backend_flags = MARKLOCK_DOMAIN_FUTEXES;
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(blocked));
	for (int i = 0; i < count; i++)
		EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(&crowd[i]));

	/* A latecomer, with only waiters about. */
	park_again(&crowd[0]);
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(&crowd[0]));
}

TEST(unreadable_header_wakes_a_sleeper_to_read_it)
{
	struct sleeper *sleeper;

	open_domain();
	sleeper = sleeper_start(2, waiting(LOCK, SET, 1, 0), false);
	ASSERT_EQ(0, madvise(memory, PAGE, MADV_DONTNEED));
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(sleeper));
}

TEST_HARNESS_MAIN
