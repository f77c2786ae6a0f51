// SPDX-License-Identifier: GPL-2.0
/* What ends a membership and what does not, and when the module can be unloaded. */
#include <kselftest_harness.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include "kmod/device.h"

#define VICTIM 2

enum ending {
	EXIT,
	KILL,
	EXEC,
	EXEC_BY_SECOND_THREAD,
	EXEC_BY_SIBLING,
	THREAD_EXIT
};

static atomic_bool *go;

static void *stay(void *arg)
{
	require(attach(memory, VICTIM) == (long)domain);
	AWAIT(*go);
	return arg;
}

static void *run_sleep(void *arg)
{
	AWAIT(*go);
	execl(BUSYBOX, "sleep", "1000", NULL);
	require(false);
	return arg;
}

static void *stay_and_run_sleep(void *arg)
{
	return run_sleep(stay(arg));
}

static void live_and_die(enum ending ending)
{
	pthread_t thread;

	if (ending == EXEC_BY_SECOND_THREAD)
		require(!pthread_create(&thread, NULL, stay_and_run_sleep, NULL));
	else if (ending == EXEC_BY_SIBLING)
		require(!pthread_create(&thread, NULL, run_sleep, NULL));
	else if (ending == THREAD_EXIT)
		require(!pthread_create(&thread, NULL, stay, NULL));

	if (ending != EXEC_BY_SECOND_THREAD && ending != THREAD_EXIT)
		stay(NULL);
	if (ending == EXIT)
		_exit(0);
	if (ending == KILL)
		raise(SIGKILL);
	if (ending == EXEC)
		run_sleep(NULL);
	for (;;)
		pause();
}

FIXTURE(death){};

FIXTURE_VARIANT(death)
{
	enum ending ending;
};

FIXTURE_VARIANT_ADD(death, exit){ EXIT };
FIXTURE_VARIANT_ADD(death, kill){ KILL };
FIXTURE_VARIANT_ADD(death, exec){ EXEC };
FIXTURE_VARIANT_ADD(death, exec_by_second_thread){ EXEC_BY_SECOND_THREAD };
FIXTURE_VARIANT_ADD(death, exec_by_sibling){ EXEC_BY_SIBLING };
FIXTURE_VARIANT_ADD(death, thread_exit){ THREAD_EXIT };

FIXTURE_SETUP(death)
{
	open_domain();
	go = shared_memory(sizeof(*go));
	if (!fork_child())
		live_and_die(variant->ending);
	AWAIT(state_of(VICTIM) != MARKLOCK_THREAD_GONE);
}

FIXTURE_TEARDOWN(death)
{
}

TEST_F(death, wakes_one_sleeper_of_each_queue)
{
	struct sleeper *first = contender(3, LOCK, 1), *idle = waiter(4, LOCK, SET, 2);
	struct sleeper *other_set = waiter(5, LOCK, SET + 8, 3);
	struct sleeper *second = contender(6, LOCK, 4), *second_idle = waiter(7, LOCK, SET, 5);
	struct marklock_park late = timed_park(INT64_MAX);
	long deaths = module_stat("deaths"), wakes = module_stat("wakes");

	*go = true;
	AWAIT(first->deaths && idle->deaths && other_set->deaths);
	EXPECT_EQ(wakes + 3, module_stat("wakes"));
	EXPECT_EQ(0, second->deaths + second_idle->deaths);
	EXPECT_EQ(2, contenders_at(LOCK));
	EXPECT_EQ(2, waiters_at(SET));
	EXPECT_EQ(MARKLOCK_THREAD_GONE, state_of(VICTIM));
	EXPECT_EQ(deaths + 1, module_stat("deaths"));

	/* A thread that was awake is told once, unless it names the dead thread. */
	EXPECT_EQ(MARKLOCK_WOKE_DEATH, park(late));
	EXPECT_EQ(3, contenders_at(LOCK));
	late.deadline = 0;
	EXPECT_EQ(MARKLOCK_WOKE_TIMEOUT, park(late));
	late.holder = VICTIM;
	EXPECT_EQ(MARKLOCK_WOKE_DEATH, park(late));
}

static void *attach_and_return(void *id)
{
	require(attach(memory, (uintptr_t)id) == (long)domain);
	return NULL;
}

/* Spinning on the join catches the thread between clearing its TID and its exit tracepoint. */
TEST(joined_thread_is_gone)
{
	open_domain();
	for (uintptr_t id = 2; id < 200; id++) {
		pthread_t thread;

		ASSERT_EQ(0, pthread_create(&thread, NULL, attach_and_return, (void *)id));
		AWAIT(!pthread_tryjoin_np(thread, NULL));
		ASSERT_EQ(MARKLOCK_THREAD_GONE, state_of(id));
	}
}

TEST(closed_descriptor_is_no_death)
{
	open_domain();
	ASSERT_EQ(0, close(device));
	ASSERT_EQ(0, close(memory_fd));
	ASSERT_EQ(0, munmap(memory, sizeof(*tables)));
	device = open(MARKLOCK_DEVICE, O_RDWR);
	EXPECT_EQ(MARKLOCK_THREAD_RUNNING, state_of(SELF));
}

static void *expect_no_membership(void *arg)
{
	require(wake(LOCK) == -ENOENT && notify(0) == -ENOENT);
	require(state_of(SELF) == -ENOENT && handshake(0) == -ENOENT);
	require(park(timed_park(0)) == -ENOENT && detach(domain) == -ENOENT);
	return arg;
}

TEST(inherited_descriptor_confers_nothing)
{
	pthread_t thread;
	pid_t child;

	open_domain();
	contender(2, LOCK, 1);
	child = fork_child();
	if (!child)
		_exit(!!expect_no_membership(NULL));
	EXPECT_EQ(0, child_status(child));
	ASSERT_EQ(0, pthread_create(&thread, NULL, expect_no_membership, NULL));
	ASSERT_EQ(0, pthread_join(thread, NULL));
	EXPECT_EQ(MARKLOCK_THREAD_ENTERING, state_of(2));
}

static int unload(void)
{
	return syscall(SYS_delete_module, "marklock", O_NONBLOCK) ? errno : 0;
}

static void expect_gone_and_load(void)
{
	const char *path = getenv("MARKLOCK_KO");

	require(path && access(MARKLOCK_DEVICE, F_OK) && access("/proc/marklock", F_OK));
	require(!syscall(SYS_finit_module, open(path, O_RDONLY | O_CLOEXEC), "", 0));
}

TEST(open_descriptor_pins_the_module)
{
	open_device();
	EXPECT_EQ(EWOULDBLOCK, unload());
	ASSERT_EQ(0, close(device));
	/* The processes of earlier tests may still be closing their files. */
	AWAIT(!unload());
	expect_gone_and_load();
	EXPECT_EQ(0, module_stat("parks"));
}

TEST(attached_thread_pins_the_module)
{
	atomic_bool *closed = shared_memory(sizeof(*closed));
	pid_t child;

	open_device();
	child = fork_child();
	if (!child) {
		require(attach(memory, SELF) > 0 && !close(device));
		*closed = true;
		pause();
	}
	ASSERT_EQ(0, close(device));
	AWAIT(*closed);
	EXPECT_EQ(EWOULDBLOCK, unload());

	ASSERT_EQ(0, kill(child, SIGKILL));
	child_status(child);
	ASSERT_EQ(0, unload());
	expect_gone_and_load();

	open_domain();
	EXPECT_EQ(MARKLOCK_THREAD_RUNNING, state_of(SELF));
}

/* The workers' timers are pending when the last member leaves. */
TEST(no_timer_outlasts_the_module)
{
	open_domain();
	ASSERT_EQ(MARKLOCK_WOKE_TIMEOUT, park(timed_park(0)));
	require(!detach(domain) && !close(device));
	AWAIT(!unload());
	/* A timer that fired now would run code that is gone. */
	usleep(300000);
	expect_gone_and_load();
}

static void *stay_and_detach(void *arg)
{
	stay(arg);
	require(!detach(domain));
	return arg;
}

/* A flock lasts for as long as anything keeps its open file. */
TEST(closing_takes_the_file_from_idle_threads)
{
	struct marklock_detach closing = { .flags = MARKLOCK_DETACH_CLOSE };
	pthread_t idle;
	char path[64];
	int other;

	open_domain();
	closing.domain = domain;
	go = shared_memory(sizeof(*go));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", memory_fd);
	other = open(path, O_RDWR | O_CLOEXEC);
	ASSERT_EQ(0, flock(memory_fd, LOCK_EX));
	ASSERT_EQ(0, pthread_create(&idle, NULL, stay_and_detach, NULL));
	AWAIT(state_of(VICTIM) != MARKLOCK_THREAD_GONE);

	require(!munmap(memory, sizeof(*tables)) && !close(memory_fd));
	ASSERT_EQ(-1, flock(other, LOCK_EX | LOCK_NB));
	ASSERT_EQ(0, request(MARKLOCK_IOC_DETACH, &closing));
	EXPECT_EQ(0, flock(other, LOCK_EX | LOCK_NB));
	EXPECT_EQ(0, module_stat("domains"));

	*go = true;
	ASSERT_EQ(0, pthread_join(idle, NULL));
	EXPECT_TRUE(module_is_idle());
}

TEST_HARNESS_MAIN
