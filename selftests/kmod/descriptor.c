// SPDX-License-Identifier: GPL-2.0
/* The library's descriptor for the module is the program's to close, and may never come back. */
#include <kselftest_harness.h>
#include <seccomp.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "kmod/device.h"
#include "support/ordeal.h"

/* The number of the process's descriptor for the device, or -1. */
static int find_device(void)
{
	struct stat wanted, found;

	require(!stat(MARKLOCK_DEVICE, &wanted));
	for (int fd = 0; fd < 256; fd++) {
		if (!fstat(fd, &found) && S_ISCHR(found.st_mode) && found.st_rdev == wanted.st_rdev)
			return fd;
	}
	return -1;
}

TEST(it_takes_no_standard_number)
{
	static marklock_t lock;

	require(!close(STDIN_FILENO) && !touch(&lock));
	EXPECT_GT(find_device(), STDERR_FILENO);
}

static void kill_for_ioctl_on(int fd)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	/* The second rule hides the filter, so that the library carries on as usual. */
	require(filter && !seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, SCMP_SYS(ioctl), 1,
					    SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)fd, 0)));
	require(!seccomp_rule_add(filter, SCMP_ACT_ERRNO(0), SCMP_SYS(prctl), 0));
	require(!seccomp_load(filter));
}

TEST(a_number_that_the_program_reuses_is_left_alone)
{
	static struct ordeal ordeal;
	long parks = module_stat("parks");
	struct epoll_event event;
	int number;

	require(!touch(&ordeal.contended));
	number = find_device();
	ASSERT_EQ(number, dup2(epoll_create1(0), number));
	kill_for_ioctl_on(number);

	ordeal_run(&ordeal, NULL, ACTOR_THREAD);
	EXPECT_GT(module_stat("parks"), parks);
	EXPECT_EQ(0, epoll_wait(number, &event, 1, 0));
}

static void lose_by_chroot(void)
{
	require(!close(find_device()) && !chroot("/proc/sys") && !chdir("/"));
}

static void lose_by_limit(void)
{
	require(!close(find_device()) && !setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, 0 }));
}

static void lose_by_filter(void)
{
	filter_call(SCMP_SYS(ioctl), ANY_ARGUMENT, SCMP_ACT_ERRNO(EACCES));
}

static void lose_only_sleep(void)
{
	filter_call(SCMP_SYS(ioctl), (long)MARKLOCK_IOC_PARK, SCMP_ACT_ERRNO(EINTR));
}

FIXTURE(lost)
{
	marklock_region_t *region;
	struct ordeal *ordeal;
};

FIXTURE_VARIANT(lost)
{
	void (*lose)(void);
	bool shared;
};

FIXTURE_VARIANT_ADD(lost, chroot_private){ lose_by_chroot, false };
FIXTURE_VARIANT_ADD(lost, chroot_region){ lose_by_chroot, true };
FIXTURE_VARIANT_ADD(lost, limit_private){ lose_by_limit, false };
FIXTURE_VARIANT_ADD(lost, limit_region){ lose_by_limit, true };
FIXTURE_VARIANT_ADD(lost, filter_private){ lose_by_filter, false };
FIXTURE_VARIANT_ADD(lost, filter_region){ lose_by_filter, true };
FIXTURE_VARIANT_ADD(lost, sleep_region){ lose_only_sleep, true };

FIXTURE_SETUP(lost)
{
	self->region = arena_open(variant->shared, sizeof(*self->ordeal), &self->ordeal);
	ASSERT_STREQ("module", marklock_region_backend(self->region));
	for (size_t i = 0; i < ORDEAL_LOCKS; i++)
		ASSERT_EQ(0, touch(&self->ordeal->counted[i].lock));
}

FIXTURE_TEARDOWN(lost)
{
}

/* One that keeps the module, where there are other processes. */
static struct actor *module_user(marklock_region_t *region)
{
	return actor_start(region, region ? ACTOR_PROCESS : ACTOR_THREAD);
}

TEST_F(lost, while_others_sleep_in_the_module)
{
	struct actor *contender = module_user(self->region), *waiter = module_user(self->region);
	marklock_t *lock = &self->ordeal->contended;

	ASSERT_EQ(0, actor_call(waiter, marklock_enter, lock));
	ASSERT_EQ(WAITING, actor_call(waiter, marklock_wait, lock));
	ASSERT_EQ(0, marklock_enter(lock));
	ASSERT_EQ(ENTERING, actor_call(contender, touch, lock));

	variant->lose();
	ASSERT_EQ(0, marklock_notify(lock) ?: marklock_exit(lock));
	EXPECT_EQ(0, actor_result(waiter));
	EXPECT_EQ(0, actor_call(waiter, marklock_exit, lock));
	EXPECT_EQ(0, actor_result(contender));
}

TEST_F(lost, before_new_threads)
{
	variant->lose();
	ordeal_run(self->ordeal, self->region, ACTOR_THREAD);
}

TEST_F(lost, before_a_fork)
{
	pid_t child;

	variant->lose();
	child = fork_child();
	if (!child) {
		ordeal_run(self->ordeal, self->region, ACTOR_THREAD);
		_exit(0);
	}
	EXPECT_EQ(0, child_status(child));
}

static int enter_for_a_while(marklock_t *lock)
{
	struct timespec deadline = after_ms(CLOCK_MONOTONIC, 300);

	return marklock_enter_until(lock, &deadline);
}

/* The module has never heard of this holder, and would call it gone. */
TEST_F(lost, an_unattached_holder_lives_until_it_dies)
{
	struct actor *attached = module_user(self->region), *holder;
	marklock_t *lock = &self->ordeal->contended;

	variant->lose();
	holder = actor_start(self->region, ACTOR_THREAD);
	ASSERT_EQ(0, actor_call(holder, marklock_enter, lock));
	actor_begin(attached, enter_for_a_while, lock);
	require_idle(attached);
	EXPECT_EQ(ETIMEDOUT, actor_result(attached));

	ASSERT_EQ(ENTERING, actor_call(attached, marklock_enter, lock));
	actor_kill(holder);
	EXPECT_EQ(EOWNERDEAD, actor_result(attached));
}

TEST_HARNESS_MAIN
