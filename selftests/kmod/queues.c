// SPDX-License-Identifier: GPL-2.0
/* The module's entry queues, wait sets and parking. */
#include <kselftest_harness.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "kmod/device.h"

/* More than the module handles in one hold of a domain's lock. */
#define CROWD 70

static long switches_of(pid_t tid)
{
	static const char label[] = "\nvoluntary_ctxt_switches:";

	return strtol(strstr(status_of(tid), label) + strlen(label), NULL, 10);
}

/* Reading this file waits until a sleeping task has been switched out. */
static bool has_left_cpu(pid_t tid)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/syscall", tid);
	return strtol(read_file(path), NULL, 10) == SYS_ioctl;
}

TEST(successor_is_the_oldest_ticket)
{
	struct sleeper *young, *old, *middle;

	open_domain();
	young = contender(2, LOCK, 1ULL << 63);
	old = contender(3, LOCK, 10);
	middle = contender(4, LOCK, 20);
	EXPECT_EQ(1, module_stat("monitors"));

	EXPECT_EQ(3, wake(LOCK));
	EXPECT_EQ(0, result_of(old));
	EXPECT_TRUE(is_queued(2) && is_queued(4));
	EXPECT_EQ(4, wake(LOCK));
	EXPECT_EQ(0, result_of(middle));
	EXPECT_EQ(2, wake(LOCK));
	EXPECT_EQ(0, result_of(young));
	EXPECT_EQ(0, wake(LOCK));
	EXPECT_EQ(0, module_stat("monitors"));
}

TEST(equal_tickets_go_by_arrival)
{
	open_domain();
	for (long id = 5; id > SELF; id--)
		contender(id, LOCK, 7);
	for (long id = 5; id > SELF; id--)
		EXPECT_EQ(id, wake(LOCK));
}

TEST(wake_leaves_other_locks_domains_and_waiters)
{
	struct marklock_wake elsewhere = { .lock = LOCK + 8 };
	struct marklock_query query = { .thread = 2 };

	open_domain();
	contender(2, LOCK + 8, 1);
	waiter(3, LOCK, 0, 2);
	EXPECT_EQ(0, wake(LOCK));

	elsewhere.domain = attach(memory + 8, SELF);
	EXPECT_EQ(0, request(MARKLOCK_IOC_WAKE, &elsewhere));
	EXPECT_EQ(0, elsewhere.thread);

	query.domain = domain;
	EXPECT_EQ(0, request(MARKLOCK_IOC_QUERY, &query));
	EXPECT_EQ(MARKLOCK_THREAD_ENTERING, query.state);
	EXPECT_EQ(LOCK + 8, query.lock);
	EXPECT_EQ(MARKLOCK_THREAD_WAITING, state_of(3));
}

TEST(wake_by_thread)
{
	struct marklock_wake args = { .thread = 2, .flags = MARKLOCK_WAKE_THREAD };
	struct sleeper *sleeper;

	open_domain();
	args.domain = domain;
	sleeper = waiter(2, LOCK, 0, 1);
	EXPECT_EQ(0, request(MARKLOCK_IOC_WAKE, &args));
	EXPECT_EQ(2, args.thread);
	EXPECT_EQ(-EAGAIN, result_of(sleeper));
	EXPECT_EQ(0, request(MARKLOCK_IOC_WAKE, &args));
	EXPECT_EQ(0, args.thread);
}

TEST(notify_moves_without_waking)
{
	struct sleeper *sleeper;
	long switches, wakes, notifies;

	open_domain();
	sleeper = waiter(2, LOCK, 0, 1);
	AWAIT(has_left_cpu(sleeper->tid));
	switches = switches_of(sleeper->tid);
	wakes = module_stat("wakes");
	notifies = module_stat("notifies");

	EXPECT_EQ(1, notify(LOCK, 0, 1));
	EXPECT_EQ(MARKLOCK_THREAD_ENTERING, state_of(2));
	EXPECT_TRUE(is_asleep(sleeper->tid));
	EXPECT_EQ(switches, switches_of(sleeper->tid));
	EXPECT_EQ(wakes, module_stat("wakes"));
	EXPECT_EQ(notifies + 1, module_stat("notifies"));

	EXPECT_EQ(2, wake(LOCK));
	EXPECT_EQ(0, result_of(sleeper));
}

TEST(notify_takes_one_set_up_to_a_ticket)
{
	open_domain();
	waiter(2, LOCK, 5, 10);
	waiter(3, LOCK, 5, 30);
	waiter(4, LOCK, 5, 40);
	waiter(5, LOCK, 4, 1);
	waiter(6, LOCK, 6, 2);
	contender(7, LOCK, 20);

	EXPECT_EQ(0, notify(LOCK + 8, 5, 30));
	EXPECT_EQ(0, notify(LOCK, 5, 9));
	EXPECT_EQ(2, notify(LOCK, 5, 30));
	EXPECT_EQ(2, wake(LOCK));
	EXPECT_EQ(7, wake(LOCK));
	EXPECT_EQ(3, wake(LOCK));
	EXPECT_EQ(0, wake(LOCK));
}

TEST(notify_moves_a_crowd_in_order)
{
	struct marklock_park args = { .lock = LOCK, .flags = MARKLOCK_PARK_WAIT };

	open_domain();
	for (args.ticket = CROWD; args.ticket; args.ticket--)
		sleeper_start(SELF + args.ticket, args, false);
	EXPECT_EQ(CROWD, notify(LOCK, 0, ~0ULL));
	for (long ticket = 1; ticket <= CROWD; ticket++)
		ASSERT_EQ(SELF + ticket, wake(LOCK));
}

static void time_out(void)
{
	struct marklock_park args = timed_park(now_ns() + 20 * NSEC_PER_MSEC);

	require(request(MARKLOCK_IOC_PARK, &args) == -ETIMEDOUT);
	require(now_ns() >= args.deadline);
	args.deadline = 0;
	require(request(MARKLOCK_IOC_PARK, &args) == -ETIMEDOUT);
}

TEST(park_times_out)
{
	long timeouts = module_stat("timeouts");

	open_domain();
	time_out();
	EXPECT_EQ(timeouts + 2, module_stat("timeouts"));
	EXPECT_EQ(0, module_stat("monitors"));
}

/* Returns the status of a child that parks with its clock shifted. */
static int park_in_time_namespace(const char *offsets)
{
	pid_t child;

	open_domain();
	require(!unshare(CLONE_NEWTIME) && write_file("/proc/self/timens_offsets", offsets));
	child = fork_child();
	if (!child) {
		struct marklock_park forever = timed_park(INT64_MAX);

		require(attach(memory, 2) == (long)domain);
		time_out();
		forever.lock = LOCK + 8;
		_exit(-request(MARKLOCK_IOC_PARK, &forever));
	}
	/* Seeing it asleep shows that the last deadline did not overflow into the past. */
	AWAIT(is_asleep(child) && wake(LOCK + 8));
	return child_status(child);
}

TEST(timed_park_with_the_clock_ahead)
{
	EXPECT_EQ(0, park_in_time_namespace("monotonic 100000 0"));
}

TEST(timed_park_with_the_clock_behind)
{
	EXPECT_EQ(0, park_in_time_namespace("monotonic -1 0"));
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

TEST(restart_keeps_the_place)
{
	struct sleeper *old;

	open_domain();
	catch_signals(SA_RESTART);
	old = contender(2, LOCK, 1);
	contender(3, LOCK, 2);
	for (int sent = 1; sent <= 20; sent++) {
		ASSERT_EQ(0, kill(old->tid, SIGUSR1));
		AWAIT(*signals == sent && is_queued(2));
	}
	EXPECT_EQ(2, wake(LOCK));
	EXPECT_EQ(0, result_of(old));
}

TEST(signal_without_restart_leaves_the_queue)
{
	struct sleeper *sleeper;

	open_domain();
	catch_signals(0);
	sleeper = contender(2, LOCK, 1);
	ASSERT_EQ(0, kill(sleeper->tid, SIGUSR1));
	EXPECT_EQ(-EINTR, result_of(sleeper));
	EXPECT_EQ(0, wake(LOCK));
}

/* Send the @sleeper a signal, and wake its lock before it has run. Both must be pinned to one CPU. */
static long signal_then_wake(const struct sleeper *sleeper, int signal)
{
	const struct sched_param urgent = { .sched_priority = 1 }, normal = { 0 };
	long woken;

	AWAIT(has_left_cpu(sleeper->tid));
	require(!mlockall(MCL_CURRENT) &&
		!pthread_setschedparam(pthread_self(), SCHED_FIFO, &urgent));
	require(!kill(sleeper->tid, signal) && is_queued(sleeper->id));
	woken = wake(LOCK);
	require(!pthread_setschedparam(pthread_self(), SCHED_OTHER, &normal));
	return woken;
}

TEST(wake_outranks_a_signal)
{
	struct sleeper *sleeper;

	open_domain();
	catch_signals(0);
	pin(0);
	sleeper = contender(2, LOCK, 1);
	EXPECT_EQ(2, signal_then_wake(sleeper, SIGUSR1));
	EXPECT_EQ(0, result_of(sleeper));
	EXPECT_EQ(1, atomic_load(signals));
}

TEST(stopped_thread_is_not_chosen)
{
	struct sleeper *old;

	open_domain();
	old = contender(2, LOCK, 1);
	contender(3, LOCK, 2);
	contender(4, LOCK, 3);
	ASSERT_EQ(0, kill(old->tid, SIGSTOP));
	ASSERT_EQ(old->tid, waitpid(old->tid, NULL, WUNTRACED));
	EXPECT_EQ(3, wake(LOCK));

	ASSERT_EQ(0, kill(old->tid, SIGCONT));
	AWAIT(is_queued(2));
	EXPECT_EQ(2, wake(LOCK));
	EXPECT_EQ(0, result_of(old));
}

TEST(killed_thread_is_not_chosen)
{
	struct sleeper *old;

	open_domain();
	pin(0);
	old = contender(2, LOCK, 1);
	EXPECT_EQ(0, signal_then_wake(old, SIGKILL));
	EXPECT_EQ(128 + SIGKILL, child_status(old->tid));
	EXPECT_EQ(0, module_stat("monitors"));
}

TEST(death_reaches_a_crowd_of_monitors)
{
	struct sleeper *crowd[CROWD], *victim;

	open_domain();
	victim = bystander(2);
	for (int i = 0; i < CROWD; i++)
		crowd[i] = sleeper_start(3 + i, (struct marklock_park){ .lock = 8 * i }, false);
	ASSERT_EQ(0, kill(victim->tid, SIGKILL));
	for (int i = 0; i < CROWD; i++)
		EXPECT_EQ(-EOWNERDEAD, result_of(crowd[i]));
}

TEST_HARNESS_MAIN
