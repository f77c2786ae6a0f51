// SPDX-License-Identifier: GPL-2.0
/* What ends a PARK, and whether the thread is still queued afterwards. */
#include <kselftest_harness.h>

#include "kmod/device.h"
#include "support/task.h"

/* More queues than a dying task alerts itself. */
#define CROWD 70

static void time_out(void)
{
	struct marklock_park args = timed_park(now_ns() + 20 * NSEC_PER_MSEC);

	require(park(args) == MARKLOCK_WOKE_TIMEOUT);
	require(now_ns() >= args.deadline);
	args.deadline = 0;
	require(park(args) == MARKLOCK_WOKE_TIMEOUT);
}

TEST(timeout_keeps_the_place)
{
	long timeouts = module_stat("timeouts");

	open_domain();
	time_out();
	EXPECT_EQ(timeouts + 2, module_stat("timeouts"));
	EXPECT_EQ(0, module_stat("monitors"));
	EXPECT_EQ(1, contenders_at(LOCK));
	EXPECT_EQ(0, wake(LOCK));
	EXPECT_EQ(MARKLOCK_STATE_ENTERING, flags_of(SELF));
	EXPECT_EQ(0, contenders_at(LOCK));
}

TEST(a_caller_that_is_not_ordinary_after_all_does_not_queue)
{
	struct marklock_park args;

	open_domain();
	args = timed_park(0);
	args.flags |= MARKLOCK_PARK_ORDINARY;
	set_priority(0, 1);
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, park(args));
	EXPECT_EQ(0, contenders_at(LOCK));

	set_priority(0, 0);
	EXPECT_EQ(MARKLOCK_WOKE_TIMEOUT, park(args));
	EXPECT_EQ(1, contenders_at(LOCK));
}

/* Returns the status of a child that parks with its clock shifted. */
static int park_in_time_namespace(const char *offsets)
{
	pid_t child;

	open_device();
	domain = attach(memory, 2);
	require(!unshare(CLONE_NEWTIME) && write_file("/proc/self/timens_offsets", offsets));
	child = fork_child();
	if (!child) {
		struct marklock_park forever;

		require(attach(memory, SELF) == (long)domain);
		time_out();
		forever = timed_park(INT64_MAX);
		forever.lock = slot(SELF)->lock = OTHER_LOCK;
		_exit(park(forever));
	}
	/* Seeing it asleep shows that the last deadline did not overflow into the past. */
	AWAIT(contenders_at(OTHER_LOCK) && has_left_cpu(child));
	require(wake(OTHER_LOCK) == SELF);
	return child_status(child);
}

TEST(timed_park_with_the_clock_ahead)
{
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, park_in_time_namespace("monotonic 100000 0"));
}

TEST(timed_park_with_the_clock_behind)
{
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, park_in_time_namespace("monotonic -1 0"));
}

/* Returns the new time, in ns. */
static __u64 step_clock(time_t seconds)
{
	struct timespec now;

	require(!clock_gettime(CLOCK_REALTIME, &now));
	now.tv_sec += seconds;
	require(!seconds || !clock_settime(CLOCK_REALTIME, &now));
	return (__u64)now.tv_sec * 1000 * NSEC_PER_MSEC + now.tv_nsec;
}

TEST(realtime_deadline_follows_the_clock)
{
	struct marklock_park args = entering(LOCK, 1, 0);
	struct sleeper *sleeper;

	open_domain();
	args.flags = MARKLOCK_PARK_TIMED | MARKLOCK_PARK_REALTIME;
	args.deadline = step_clock(0) + 1000000 * NSEC_PER_MSEC;
	sleeper = sleeper_start(2, args, true);
	EXPECT_TRUE(is_parked(2));
	step_clock(1000);
	EXPECT_EQ(MARKLOCK_WOKE_TIMEOUT, result_of(sleeper));
	step_clock(-1000);
}

static atomic_int *signals;

static void count_signal(int number)
{
	*signals += number == SIGUSR1;
}

static void catch_signals(int flags)
{
	struct sigaction action = { .sa_handler = count_signal, .sa_flags = flags };

	signals = shared_memory(sizeof(*signals));
	require(!sigaction(SIGUSR1, &action, NULL));
}

TEST(restart_keeps_the_place_and_spares_the_cells_next_user)
{
	struct marklock_park args = entering(LOCK, 1, 0);
	struct sleeper *old;

	open_domain();
	catch_signals(SA_RESTART);
	args.cell = MARKLOCK_CELLS;
	bucket(LOCK)->cells[0] = bucket(LOCK)->cells[MARKLOCK_CELLS - 1] = 2;
	old = sleeper_start(2, args, true);
	EXPECT_EQ(2, bucket(LOCK)->cells[0]);
	EXPECT_EQ(0, bucket(LOCK)->cells[MARKLOCK_CELLS - 1]);

	bucket(LOCK)->cells[MARKLOCK_CELLS - 1] = 9;
	contender(3, LOCK, 2);
	for (int sent = 1; sent <= 20; sent++) {
		ASSERT_EQ(0, kill(old->tid, SIGUSR1));
		AWAIT(*signals == sent && is_parked(2));
		ASSERT_EQ(2, contenders_at(LOCK));
	}
	EXPECT_EQ(9, bucket(LOCK)->cells[MARKLOCK_CELLS - 1]);
	EXPECT_EQ(2, wake(LOCK));
}

TEST(interrupted_waiter_stays_in_its_set)
{
	struct sleeper *sleeper;

	open_domain();
	catch_signals(0);
	sleeper = waiter(2, LOCK, SET, 1);
	ASSERT_EQ(0, kill(sleeper->tid, SIGUSR1));
	EXPECT_EQ(-EINTR, result_of(sleeper));
	EXPECT_EQ(1, waiters_at(SET));
	EXPECT_EQ(1, notify(0));
}

TEST(woken_thread_stays_only_if_its_slot_says_so)
{
	struct sleeper *sleeper;

	open_domain();
	sleeper = waiter(2, LOCK, SET, 1);
	EXPECT_EQ(2, wake_thread(2));
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(sleeper));
	EXPECT_EQ(0, wake_thread(2));
	EXPECT_EQ(0, wake_thread(99));
	EXPECT_EQ(1, waiters_at(SET));

	park_again(sleeper);
	set_state(2, MARKLOCK_STATE_ENTERING);
	EXPECT_EQ(2, wake_thread(2));
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(sleeper));
	EXPECT_EQ(0, waiters_at(SET));
}

static void join(struct marklock_park args)
{
	args.flags |= MARKLOCK_PARK_NO_SLEEP;
	require(park(begin_blocking(SELF, args)) == MARKLOCK_WOKE_CHANGED);
}

TEST(joining_one_queue_leaves_the_last)
{
	open_domain();
	join(waiting(LOCK, SET, 1, 0));
	EXPECT_EQ(1, waiters_at(SET));
	join(waiting(LOCK, SET + 8, 1, 0));
	EXPECT_EQ(0, waiters_at(SET));
	join(entering(LOCK, 1, 0));
	EXPECT_EQ(0, waiters_at(SET + 8));
	EXPECT_EQ(1, contenders_at(LOCK));
	join(entering(OTHER_LOCK, 1, 0));
	EXPECT_EQ(0, contenders_at(LOCK));
	EXPECT_EQ(1, contenders_at(OTHER_LOCK));
}

TEST(new_priority_changes_the_place)
{
	struct sleeper *young;

	open_domain();
	contender(2, LOCK, 1);
	young = contender(3, LOCK, 2);
	ASSERT_EQ(3, wake_thread(3));
	result_of(young);
	young->args.priority = 1;
	park_again(young);
	EXPECT_EQ(2, contenders_at(LOCK));
	EXPECT_EQ(3, wake(LOCK));
}

TEST(nap_is_in_no_queue)
{
	struct marklock_park args = entering(LOCK, 1, 0);
	struct sleeper *sleeper;

	open_domain();
	args.flags = MARKLOCK_PARK_NO_QUEUE;
	sleeper = sleeper_start(2, args, true);
	EXPECT_EQ(0, contenders_at(LOCK));
	EXPECT_EQ(0, wake(LOCK));
	EXPECT_EQ(2, wake_thread(2));
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(sleeper));
}

static long ring(__u64 in_domain, __u64 thread)
{
	return wake_with(
		(struct marklock_wake){ .domain = in_domain,
					.thread = thread,
					.flags = MARKLOCK_WAKE_THREAD | MARKLOCK_WAKE_ANYWHERE });
}

static void *sleep_in_the_first_of_two(void *sleeper)
{
	require(attach(memory + 8, 7) > 0);
	return sleeper_run(sleeper);
}

TEST(wake_anywhere_reaches_another_domain)
{
	struct sleeper *sleeper;
	pthread_t thread;
	__u64 second;

	open_domain();
	second = attach(memory + 8, SELF);
	sleeper = sleeper_new(2, entering(LOCK, 1, 0));
	ASSERT_EQ(0, pthread_create(&thread, NULL, sleep_in_the_first_of_two, sleeper));
	await_sleep(sleeper);

	EXPECT_EQ(0, wake_with((struct marklock_wake){
			     .domain = second, .thread = 7, .flags = MARKLOCK_WAKE_THREAD }));
	EXPECT_EQ(7, ring(second, 7));
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(sleeper));
	park_again(sleeper);
	EXPECT_EQ(2, wake(LOCK));
}

TEST(wake_anywhere_ends_the_next_sleep_once)
{
	open_domain();
	EXPECT_EQ(0, ring(domain, SELF));
	join(entering(OTHER_LOCK, 1, 0));
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, park(timed_park(0)));
	EXPECT_EQ(1, contenders_at(LOCK));
	EXPECT_EQ(MARKLOCK_WOKE_TIMEOUT, park(timed_park(0)));
}

static struct marklock_park alone(__u64 id)
{
	return entering(LOCK + 8 * id, id, 0);
}

TEST(death_reaches_a_crowd_of_queues)
{
	struct sleeper *crowd, *victim;

	open_domain();
	victim = bystander(2);
	crowd = crowd_start(3, CROWD, alone);
	ASSERT_EQ(0, kill(victim->tid, SIGKILL));
	for (int i = 0; i < CROWD; i++)
		AWAIT(crowd[i].deaths == 1);
}

TEST(death_passes_over_a_stopped_crowd)
{
	struct sleeper *victim, *last;

	open_domain();
	victim = bystander(2);
	for (int i = 0; i < CROWD; i++)
		stop(waiter(4 + i, LOCK, SET, i));
	last = waiter(3, LOCK, SET, CROWD);
	ASSERT_EQ(0, kill(victim->tid, SIGKILL));
	AWAIT(last->deaths == 1);
}

TEST_HARNESS_MAIN
