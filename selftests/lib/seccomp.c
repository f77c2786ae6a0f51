// SPDX-License-Identifier: GPL-2.0
/* Under a seccomp filter, inherited or added later, locks work and sleepers sleep. */
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/syscall.h>

#include "kselftest_harness.h"
#include "support/ordeal.h"
#include "support/support.h"

/* Names what a new image of this program does instead of the tests. */
#define TASK "SECCOMP_TEST_TASK"

/* What marklock's sleepers ask of futex(2). The C library's have FUTEX_CLOCK_REALTIME too. */
#define FUTEX_SLEEP (FUTEX_WAIT_BITSET | FUTEX_PRIVATE_FLAG)

/* And membarrier(2). */
static const int optional_calls[] = {
	SCMP_SYS(futex_waitv),
	SCMP_SYS(sched_getaffinity),
	SCMP_SYS(sched_setaffinity),
	SCMP_SYS(sched_getscheduler),
	SCMP_SYS(getcpu),
	SCMP_SYS(clock_getres),
	SCMP_SYS(timer_create),
	SCMP_SYS(ioctl),
};

static struct ordeal ordeal;

static void bias_counted_locks(void)
{
	for (size_t i = 0; i < ORDEAL_LOCKS; i++)
		require(!touch(&ordeal.counted[i].lock));
}

static void run_task(const char *task)
{
	bias_counted_locks();
	if (!strcmp(task, "one thread"))
		return;
	ordeal_run(&ordeal, NULL, ACTOR_THREAD);
	if (!strcmp(task, "bias")) {
		static marklock_t fresh;

		require(!marklock_enter(&fresh) && info_of(&fresh).state == MARKLOCK_BIASED);
	}
}

__attribute__((constructor)) static void run_task_if_asked(void)
{
	const char *task = getenv(TASK);

	if (task) {
		run_task(task);
		_exit(0);
	}
}

/* Run @task in a new image, which inherits the caller's filters. */
static void exec_task(const char *task)
{
	require(!setenv(TASK, task, true));
	execl("/proc/self/exe", "seccomp", NULL);
	require(false);
}

FIXTURE(filter){};

FIXTURE_VARIANT(filter)
{
	bool inherited;
};

FIXTURE_VARIANT_ADD(filter, inherited){ true };
FIXTURE_VARIANT_ADD(filter, late){ false };

FIXTURE_SETUP(filter)
{
	/* To insist on the module is to get an error without it. */
	if (!strcmp(getenv("MARKLOCK_BACKEND") ?: "", "module"))
		ASSERT_EQ(0, unsetenv("MARKLOCK_BACKEND"));
}

FIXTURE_TEARDOWN(filter)
{
}

/* The exit status of a child that has biases, calls @restrain, and goes through the ordeal. */
static int status_under(bool inherited, void (*restrain)(uint32_t action), uint32_t action)
{
	pid_t child = fork_child();

	if (child)
		return child_status(child);
	bias_counted_locks();
	restrain(action);
	if (inherited)
		exec_task("ordeal");
	run_task("ordeal");
	_exit(0);
}

static void deny_optional_calls(uint32_t action)
{
#ifdef __GLIBC__
	filter_call(SCMP_SYS(membarrier), ANY_ARGUMENT, action);
#else
	/* musl's first pthread_create() registers for barriers, with or without marklock. */
	filter_call_except(SCMP_SYS(membarrier), MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, action);
#endif
	for (size_t i = 0; i < ARRAY_SIZE(optional_calls); i++)
		filter_call(optional_calls[i], ANY_ARGUMENT, action);
}

static void deny_sleeps(uint32_t action)
{
	deny_optional_calls(action);
	filter_call(SCMP_SYS(futex), FUTEX_SLEEP, action);
}

TEST_F(filter, kills_for_optional_calls)
{
	EXPECT_EQ(0, status_under(variant->inherited, deny_optional_calls, SCMP_ACT_KILL_PROCESS));
	EXPECT_EQ(0, status_under(variant->inherited, deny_optional_calls, SCMP_ACT_TRAP));
}

/* Most of these errors are also what a sleep returns when it ends in the ordinary way. */
static const int errors[] = { EPERM, ENOSYS, EACCES, EINVAL, EINTR, EAGAIN, ETIMEDOUT, ENOMEM, 0 };

TEST_F(filter, refuses_optional_calls)
{
	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		EXPECT_EQ(0, status_under(variant->inherited, deny_optional_calls,
					  SCMP_ACT_ERRNO(errors[i])))
		TH_LOG("with errno %d", errors[i]);
	}
}

TEST_F(filter, refuses_sleeps)
{
	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		EXPECT_EQ(0,
			  status_under(variant->inherited, deny_sleeps, SCMP_ACT_ERRNO(errors[i])))
		TH_LOG("with errno %d", errors[i]);
	}
}

TEST(a_harmless_inherited_filter_costs_no_bias)
{
	pid_t child = fork_child();

	if (!child) {
		filter_call(SCMP_SYS(reboot), ANY_ARGUMENT, SCMP_ACT_ERRNO(EPERM));
		exec_task("bias");
	}
	EXPECT_EQ(0, child_status(child));
}

TEST(one_thread_makes_no_optional_call_and_no_child)
{
	pid_t child = fork_child();

	if (!child) {
		require(!setenv("MARKLOCK_BACKEND", "futex", true));
		deny_optional_calls(SCMP_ACT_KILL_PROCESS);
		filter_call(SCMP_SYS(clone), ANY_ARGUMENT, SCMP_ACT_KILL_PROCESS);
		exec_task("one thread");
	}
	EXPECT_EQ(0, child_status(child));
}

TEST(without_a_barrier_a_revocation_outlasts_a_tick_and_biases_end)
{
	static marklock_t biased, fresh;
	struct actor *owner = actor_start(NULL, ACTOR_THREAD);
	struct timespec tick;
	uint64_t start;

	ASSERT_EQ(0, clock_getres(CLOCK_MONOTONIC_COARSE, &tick));
	ASSERT_EQ(0, actor_call(owner, touch, &biased));
	ASSERT_EQ(MARKLOCK_BIASED, info_of(&biased).state);
	deny_optional_calls(SCMP_ACT_ERRNO(EPERM));

	start = now_ns();
	ASSERT_EQ(0, touch(&biased));
	EXPECT_GT(now_ns() - start, (uint64_t)tick.tv_nsec);
	ASSERT_EQ(0, touch(&fresh));
	EXPECT_EQ(MARKLOCK_UNLOCKED, info_of(&fresh).state);
}

TEST(with_no_way_to_sleep_it_stops_and_says_so)
{
	char message[256] = "";
	int ends[2];
	pid_t child;

	ASSERT_EQ(0, pipe(ends));
	child = fork_child();
	if (!child) {
		static marklock_t lock;

		require(dup2(ends[1], STDERR_FILENO) >= 0 && !marklock_enter(&lock));
		deny_optional_calls(SCMP_ACT_ERRNO(EPERM));
		filter_call(SCMP_SYS(futex), ANY_ARGUMENT, SCMP_ACT_ERRNO(EINTR));
		filter_call(SCMP_SYS(clock_nanosleep), ANY_ARGUMENT, SCMP_ACT_ERRNO(EINTR));
		filter_call(SCMP_SYS(ppoll), ANY_ARGUMENT, SCMP_ACT_ERRNO(EINTR));
		_exit(marklock_wait(&lock));
	}
	ASSERT_EQ(128 + SIGABRT, child_status(child));
	ASSERT_LT(0, read(ends[0], message, sizeof(message) - 1));
	EXPECT_NE(NULL, strstr(message, "futex(2)"));
}

TEST_HARNESS_MAIN
