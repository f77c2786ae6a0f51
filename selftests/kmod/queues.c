// SPDX-License-Identifier: GPL-2.0
/* Whom WAKE and NOTIFY choose, and what they write. */
#include <kselftest_harness.h>

#include "kmod/device.h"

#define CHOSEN	 (MARKLOCK_STATE_ENTERING | MARKLOCK_STATE_SUCCESSOR)
#define NOTIFIED (MARKLOCK_STATE_ENTERING | MARKLOCK_STATE_NOTIFIED)
#define MOVED	 (NOTIFIED | MARKLOCK_STATE_PARKED)
/* More than the module handles in one hold of a lock. */
#define BATCHES	 150

TEST(successor_is_the_oldest_ticket)
{
	struct sleeper *old;

	open_domain();
	contender(2, LOCK, 1ULL << 63);
	old = contender(3, LOCK, 10);
	contender(4, LOCK, 20);
	EXPECT_EQ(3, contenders_at(LOCK));

	EXPECT_EQ(3, wake(LOCK));
	EXPECT_EQ(marklock_state_next(old->args.state, CONTENDING, CHOSEN), slot(3)->state);
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(old));
	EXPECT_EQ(2, contenders_at(LOCK));
	EXPECT_TRUE(is_parked(2) && is_parked(4));
	EXPECT_EQ(4, wake(LOCK));
	EXPECT_EQ(2, wake(LOCK));
	EXPECT_EQ(0, wake(LOCK));
	EXPECT_EQ(0, contenders_at(LOCK));
	AWAIT(!module_stat("monitors"));
}

TEST(priority_goes_before_age)
{
	open_domain();
	sleeper_start(2, entering(LOCK, 4, MARKLOCK_PRIORITY_MAX), false);
	sleeper_start(5, entering(LOCK, 1, 0), false);
	sleeper_start(4, entering(LOCK, 3, 1), false);
	sleeper_start(3, entering(LOCK, 2, 1), false);
	for (long id = 2; id <= 5; id++)
		EXPECT_EQ(id, wake(LOCK));
}

static long wake_before(__u64 ticket, __u32 priority)
{
	return wake_with((struct marklock_wake){
		.lock = LOCK, .before = { .ticket = ticket, .priority = priority } });
}

TEST(wake_stops_at_its_bound)
{
	open_domain();
	sleeper_start(2, entering(LOCK, 10, 5), false);
	sleeper_start(3, entering(LOCK, 20, 5), false);
	EXPECT_EQ(0, wake_before(10, 5));
	EXPECT_EQ(0, wake_before(99, 6));
	EXPECT_EQ(2, wake_before(11, 5));
	EXPECT_EQ(3, wake_before(1, 4));
}

/* Returns the first offset after @offset in the same bucket. */
static __u64 neighbour(__u64 offset)
{
	__u64 other = offset + 8;

	while (bucket(other) != bucket(offset))
		other += 8;
	return other;
}

TEST(wake_leaves_other_locks_domains_and_waiters)
{
	struct marklock_query query = { .thread = 2 };

	open_domain();
	contender(2, neighbour(LOCK), 1);
	waiter(3, LOCK, LOCK, 2);
	EXPECT_EQ(0, wake(LOCK));
	EXPECT_EQ(0, wake_with((struct marklock_wake){ .domain = attach(memory + 8, SELF),
						       .lock = neighbour(LOCK) }));
	EXPECT_EQ(1, contenders_at(LOCK));
	EXPECT_EQ(1, waiters_at(LOCK));

	query.domain = domain;
	EXPECT_EQ(0, request(MARKLOCK_IOC_QUERY, &query));
	EXPECT_EQ(MARKLOCK_THREAD_ENTERING, query.state);
	EXPECT_EQ(neighbour(LOCK), query.lock);
	EXPECT_EQ(MARKLOCK_THREAD_WAITING, state_of(3));
}

TEST(wake_drops_those_whose_slots_disagree)
{
	struct sleeper *unparked, *moved_on;

	open_domain();
	unparked = contender(2, LOCK, 1);
	moved_on = contender(3, LOCK, 2);
	contender(4, LOCK, 3);
	set_state(2, MARKLOCK_STATE_ENTERING);
	slot(3)->ticket = 9;

	EXPECT_EQ(4, wake(LOCK));
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(unparked));
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(moved_on));
	EXPECT_EQ(moved_on->args.state, slot(3)->state);
	EXPECT_EQ(0, contenders_at(LOCK));
}

TEST(slot_that_names_another_queue_is_stale)
{
	open_domain();
	contender(2, LOCK, 1);
	waiter(3, LOCK, SET, 2);
	slot(2)->lock = slot(3)->set = OTHER_LOCK;
	EXPECT_EQ(0, wake(LOCK));
	EXPECT_EQ(0, notify(0));
	EXPECT_EQ(0, contenders_at(LOCK) + waiters_at(SET));
}

static struct marklock_park contends(__u64 id)
{
	return entering(LOCK, id, 0);
}

TEST(wake_gets_past_a_stale_crowd)
{
	struct sleeper *crowd;

	open_domain();
	crowd = crowd_start(2, BATCHES + 1, contends);
	for (int i = 0; i < BATCHES; i++)
		set_state(crowd[i].id, 0);
	EXPECT_EQ(crowd[BATCHES].id, wake(LOCK));
	for (int i = 0; i < BATCHES; i++)
		EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(&crowd[i]));
}

TEST(stopped_thread_is_passed_over_and_told)
{
	struct sleeper *old;

	open_domain();
	old = contender(2, LOCK, 1);
	contender(3, LOCK, 2);
	stop(old);
	EXPECT_EQ(2, contenders_at(LOCK));
	EXPECT_EQ(3, wake(LOCK));
	EXPECT_EQ(MARKLOCK_STATE_ENTERING, flags_of(2));
	EXPECT_EQ(0, contenders_at(LOCK));

	ASSERT_EQ(0, kill(old->tid, SIGCONT));
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(old));
}

/* Kill the @sleeper, and keep it from running. Both must be pinned to one CPU. */
static void doom(const struct sleeper *sleeper)
{
	const struct sched_param urgent = { .sched_priority = 1 };

	require(!mlockall(MCL_CURRENT | MCL_ONFAULT));
	require(!pthread_setschedparam(pthread_self(), SCHED_FIFO, &urgent));
	require(!kill(sleeper->tid, SIGKILL) && is_parked(sleeper->id));
}

TEST(killed_thread_is_no_successor)
{
	struct sleeper *old;

	open_domain();
	pin(0);
	old = contender(2, LOCK, 1);
	contender(3, LOCK, 2);
	doom(old);
	EXPECT_EQ(3, wake(LOCK));
}

TEST(killed_thread_gets_no_notify)
{
	struct sleeper *old;

	open_domain();
	pin(0);
	old = waiter(2, LOCK, SET, 1);
	waiter(3, LOCK, SET, 2);
	doom(old);
	EXPECT_EQ(1, notify(0));
	EXPECT_EQ(IDLING, flags_of(2));
	EXPECT_TRUE(flags_of(3) & MARKLOCK_STATE_NOTIFIED);
}

TEST(notify_moves_without_waking)
{
	struct marklock_notify args;
	long switches, wakes, notifies;
	struct sleeper *sleeper;

	open_domain();
	sleeper = waiter(2, LOCK, SET, 1);
	waiter(3, LOCK, SET, 2);
	switches = switches_of(sleeper->tid);
	wakes = module_stat("wakes");
	notifies = module_stat("notifies");

	args = notify_args(0);
	args.ticket = 7;
	EXPECT_EQ(1, answer(MARKLOCK_IOC_NOTIFY, &args));
	EXPECT_EQ(1, args.moved);
	EXPECT_EQ(MOVED | MARKLOCK_STATE_NOTIFY_ONE, flags_of(2));
	EXPECT_EQ(7, slot(2)->notify_ticket);
	EXPECT_EQ(IDLING, flags_of(3));
	EXPECT_EQ(1, contenders_at(LOCK));
	EXPECT_EQ(1, waiters_at(SET));
	EXPECT_EQ(MARKLOCK_THREAD_ENTERING, state_of(2));
	EXPECT_EQ(switches, switches_of(sleeper->tid));
	EXPECT_EQ(wakes, module_stat("wakes"));
	EXPECT_EQ(notifies + 1, module_stat("notifies"));

	EXPECT_EQ(2, wake(LOCK));
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(sleeper));
}

TEST(notify_ticket_only_rises)
{
	struct marklock_notify args;

	open_domain();
	waiter(2, LOCK, SET, 1);
	slot(2)->notify_ticket = 8;
	args = notify_args(0);
	args.ticket = 7;
	EXPECT_EQ(1, answer(MARKLOCK_IOC_NOTIFY, &args));
	EXPECT_EQ(8, slot(2)->notify_ticket);
}

TEST(notify_all_takes_one_set_below_a_ticket)
{
	struct marklock_notify args;

	open_domain();
	waiter(2, LOCK, SET, 10);
	sleeper_start(3, waiting(LOCK, SET, 29, 5), false);
	sleeper_start(4, waiting(LOCK, SET, 30, 5), false);
	sleeper_start(5, waiting(LOCK, SET, 31, 9), false);
	waiter(6, LOCK, SET, 32);
	waiter(7, LOCK, neighbour(SET), 1);
	contender(8, LOCK, 5);

	args = notify_args(MARKLOCK_NOTIFY_ALL | MARKLOCK_NOTIFY_DEFERRED);
	args.ticket = 30;
	EXPECT_EQ(2, answer(MARKLOCK_IOC_NOTIFY, &args));
	EXPECT_EQ(2, args.moved);
	EXPECT_EQ(MOVED | MARKLOCK_STATE_DEFERRED, flags_of(2));
	EXPECT_EQ(0, slot(2)->notify_ticket);
	EXPECT_EQ(4, waiters_at(SET));
	EXPECT_EQ(3, wake(LOCK));
	EXPECT_EQ(8, wake(LOCK));
	EXPECT_EQ(2, wake(LOCK));
	EXPECT_EQ(0, wake(LOCK));
}

TEST(notify_goes_by_priority_and_stops_at_its_bound)
{
	struct marklock_notify args;

	open_domain();
	waiter(2, LOCK, SET, 1);
	sleeper_start(3, waiting(LOCK, SET, 2, 5), false);
	args = notify_args(0);
	args.before = (struct marklock_bound){ .ticket = 1 };
	EXPECT_EQ(1, answer(MARKLOCK_IOC_NOTIFY, &args));
	EXPECT_EQ(0, answer(MARKLOCK_IOC_NOTIFY, &args));
	EXPECT_EQ(0, args.moved);
	EXPECT_EQ(IDLING, flags_of(2));
}

TEST(notify_wakes_the_prompt_and_drops_the_stale)
{
	struct marklock_park prompt_args = waiting(LOCK, SET, 2, 0);
	struct sleeper *stale, *prompt;
	struct marklock_notify args;

	open_domain();
	stale = waiter(2, LOCK, SET, 1);
	prompt_args.state = IDLING | MARKLOCK_STATE_PROMPT;
	prompt = sleeper_start(3, prompt_args, true);
	set_state(2, MARKLOCK_STATE_ENTERING);

	args = notify_args(MARKLOCK_NOTIFY_DEFERRED);
	EXPECT_EQ(1, answer(MARKLOCK_IOC_NOTIFY, &args));
	EXPECT_EQ(0, args.moved);
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(stale));
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(prompt));
	EXPECT_EQ(MARKLOCK_STATE_ENTERING, flags_of(2));
	EXPECT_EQ(NOTIFIED | MARKLOCK_STATE_NOTIFY_ONE | MARKLOCK_STATE_PROMPT, flags_of(3));
	EXPECT_EQ(0, waiters_at(SET) + contenders_at(LOCK));
}

TEST(stopped_waiter_gets_its_notify)
{
	struct sleeper *old;

	open_domain();
	old = waiter(2, LOCK, SET, 1);
	waiter(3, LOCK, SET, 2);
	stop(old);
	EXPECT_EQ(1, notify(0));
	EXPECT_EQ(MOVED | MARKLOCK_STATE_NOTIFY_ONE, flags_of(2));
	ASSERT_EQ(0, kill(old->tid, SIGCONT));
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(old));
	EXPECT_EQ(1, contenders_at(LOCK));
}

TEST(notify_wakes_a_successor_for_each_lock_that_it_does_not_hold)
{
	struct marklock_notify args;

	open_domain();
	waiter(2, OTHER_LOCK, SET, 1);
	waiter(3, OTHER_LOCK, SET, 2);
	waiter(4, LOCK, SET, 3);
	args = notify_args(MARKLOCK_NOTIFY_ALL);
	EXPECT_EQ(3, answer(MARKLOCK_IOC_NOTIFY, &args));
	EXPECT_EQ(1, args.moved);
	EXPECT_EQ(NOTIFIED | MARKLOCK_STATE_SUCCESSOR, flags_of(2));
	EXPECT_EQ(MOVED, flags_of(3));
	EXPECT_EQ(MOVED, flags_of(4));
	EXPECT_EQ(1, contenders_at(OTHER_LOCK));

	waiter(5, LOCK, SET, 4);
	args.flags = 0;
	EXPECT_EQ(1, answer(MARKLOCK_IOC_NOTIFY, &args));
	EXPECT_EQ(0, args.moved);
	EXPECT_EQ(NOTIFIED | MARKLOCK_STATE_SUCCESSOR, flags_of(4));
}

static struct marklock_park waits_promptly(__u64 id)
{
	struct marklock_park args = waiting(LOCK, SET, id, 0);

	args.state = IDLING | MARKLOCK_STATE_PROMPT;
	return args;
}

TEST(notify_all_wakes_a_prompt_crowd)
{
	struct sleeper *crowd;

	open_domain();
	crowd = crowd_start(2, BATCHES, waits_promptly);
	EXPECT_EQ(BATCHES, notify(MARKLOCK_NOTIFY_ALL));
	for (int i = 0; i < BATCHES; i++)
		EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(&crowd[i]));
}

#define CROWD 10000
#define FEW   100

/* Younger than all that the test times, and the oldest has the highest id. */
static struct marklock_park waits_late(__u64 id)
{
	return waiting(LOCK, SET, 2 * SLOTS - id, 0);
}

/* The least time in which the caller joins SET, is notified, and is taken from the entry queue. */
static uint64_t fastest_round_ns(void)
{
	uint64_t least = UINT64_MAX;

	for (int i = 0; i < 200; i++) {
		struct marklock_park args = begin_blocking(SELF, waiting(LOCK, SET, 1, 0));
		uint64_t start = now_ns(), took;

		args.flags |= MARKLOCK_PARK_NO_SLEEP;
		require(park(args) == MARKLOCK_WOKE_CHANGED && notify(0) == 1 && !wake(LOCK));
		took = now_ns() - start;
		least = MIN(least, took);
	}
	return least;
}

FIXTURE(crowd){};

FIXTURE_SETUP(crowd)
{
	open_domain();
}

FIXTURE_TEARDOWN(crowd)
{
}

TEST_F_TIMEOUT(crowd, ten_thousand_sleepers_cost_little_more_and_keep_their_order, 600)
{
	uint64_t few_ns, many_ns;
	long wakes = module_stat("wakes");

	crowd_start(2, FEW, waits_late);
	few_ns = fastest_round_ns();
	crowd_start(2 + FEW, CROWD - FEW, waits_late);
	many_ns = fastest_round_ns();
	TH_LOG("%ju ns, then %ju ns", (uintmax_t)few_ns, (uintmax_t)many_ns);
	EXPECT_LT(many_ns, 4 * few_ns);

	EXPECT_EQ(CROWD, waiters_at(SET));
	EXPECT_EQ(CROWD, notify(MARKLOCK_NOTIFY_ALL));
	EXPECT_EQ(CROWD, contenders_at(LOCK));
	EXPECT_EQ(wakes, module_stat("wakes"));
	for (long id = CROWD + 1; id > SELF; id--)
		ASSERT_EQ(id, wake(LOCK));
	EXPECT_EQ(0, waiters_at(SET) + contenders_at(LOCK));
}

TEST_HARNESS_MAIN
