// SPDX-License-Identifier: GPL-2.0
/* Who may join a domain, who pays for it, and that its sleepers can be frozen. */
#include <kselftest_harness.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "kmod/device.h"

#define CGROUPS "/run/marklock-cgroups"
#define GROUP	CGROUPS "/marklock"

TEST(unprivileged_user_has_the_device)
{
	struct sleeper *sleeper;

	become(NOBODY);
	/* The test reads its own threads' files in /proc. */
	ASSERT_EQ(0, prctl(PR_SET_DUMPABLE, 1));
	open_domain();
	sleeper = sleeper_start(2, (struct marklock_park){ .lock = LOCK }, false);
	EXPECT_EQ(0, handshake(0));
	EXPECT_EQ(2, wake(LOCK));
	EXPECT_EQ(0, result_of(sleeper));
}

TEST(unprivileged_user_has_the_library)
{
	marklock_region_t *region;
	marklock_t *lock;

	become(NOBODY);
	region = arena_open(true, sizeof(*lock), &lock);
	EXPECT_STREQ("module", marklock_region_backend(region));
	EXPECT_EQ(0, touch(lock));
}

TEST(domain_is_the_place_in_the_file)
{
	void *second_page;
	long second;

	open_domain();
	EXPECT_EQ(-EEXIST, attach(map(PROT_READ | PROT_WRITE, MAP_SHARED), 2));
	second = attach(memory + PAGE, SELF);
	EXPECT_GT(second, (long)domain);
	second_page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, memory_fd, PAGE);
	EXPECT_EQ(-EEXIST, attach(second_page, 2));
	EXPECT_GT(attach(shared_memory(PAGE), SELF), second);

	/* That mapping begins at the second page, and is not taken for one of the first. */
	ASSERT_EQ(0, detach(second));
	EXPECT_GT(attach(second_page, SELF), second);
	EXPECT_EQ(-EEXIST, attach(memory + PAGE, 2));
}

/* As a private domain, any writable address will do, but it names another domain. */
static long attach_private(const void *base)
{
	struct marklock_attach args = attach_args(base, 9);

	args.flags = 0;
	return request(MARKLOCK_IOC_ATTACH, &args) ?: (long)args.domain;
}

TEST(reader_cannot_touch_the_domain)
{
	char path[64];
	void *view, *copy;

	open_domain();
	contender(2, LOCK, 1);
	waiter(3, LOCK, 0, 2);
	ASSERT_EQ(0, detach(domain));

	snprintf(path, sizeof(path), "/proc/self/fd/%d", memory_fd);
	memory_fd = open(path, O_RDONLY);
	view = map(PROT_READ, MAP_SHARED);
	copy = map(PROT_READ | PROT_WRITE, MAP_PRIVATE);
	EXPECT_EQ(-EACCES, attach(view, 9));
	EXPECT_EQ(-EACCES, attach(copy, 9));
	EXPECT_EQ(-EACCES, attach_private(view));
	EXPECT_GT(attach_private(copy), (long)domain);

	EXPECT_EQ(-ENOENT, wake(LOCK));
	EXPECT_EQ(-ENOENT, notify(0));
	EXPECT_EQ(-ENOENT, handshake(0));
	EXPECT_EQ(-ENOENT, state_of(2));

	ASSERT_EQ((long)domain, attach(memory, SELF));
	EXPECT_EQ(CONTENDING, flags_of(2));
	EXPECT_EQ(MARKLOCK_THREAD_WAITING, state_of(3));
}

TEST(child_has_its_own_private_domain)
{
	long parents;
	pid_t child;

	open_device();
	EXPECT_EQ(-EACCES, attach(&domain, SELF));
	parents = attach_private(&domain);
	ASSERT_GT(parents, 0);
	child = fork_child();
	if (!child)
		_exit(attach_private(&domain) <= parents);
	EXPECT_EQ(0, child_status(child));
}

/* Returns the last domain that it could join. */
static long attach_to_the_limit(void *base)
{
	long last = 0;

	for (int i = 0; i < MARKLOCK_MAX_DOMAINS_PER_THREAD; i++) {
		last = attach(base + 8 * i, SELF);
		require(last > 0);
	}
	return last;
}

TEST(domains_of_a_thread_are_limited)
{
	long last;

	open_device();
	last = attach_to_the_limit(shared_memory(3 * PAGE));
	EXPECT_EQ(-EAGAIN, attach(memory, SELF));
	EXPECT_EQ(MARKLOCK_MAX_DOMAINS_PER_THREAD, module_stat("domains"));
	EXPECT_EQ(0, detach(last));
	EXPECT_GT(attach(memory, SELF), 0);
}

/* Mount a hierarchy where only this test sees it. GROUP is kept for the next. */
static void mount_cgroups(const char *type, const char *options)
{
	require(!unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	require(!mkdir(CGROUPS, 0755) || errno == EEXIST);
	require(!mount("none", CGROUPS, type, 0, options));
	require(!mkdir(GROUP, 0755) || errno == EEXIST);
}

static void move_to_group(pid_t pid)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", pid);
	require(write_file(GROUP "/cgroup.procs", text));
}

static long charged(void)
{
	return strtol(read_file(GROUP "/memory.current"), NULL, 10);
}

static void *hoard(void *barrier)
{
	void *base = shared_memory(3 * PAGE);

	pthread_barrier_wait(barrier);
	pthread_barrier_wait(barrier);
	attach_to_the_limit(base);
	pthread_barrier_wait(barrier);
	pthread_barrier_wait(barrier);
	return NULL;
}

/* A thread and a domain take over 4 KiB together. The kernel charges up to 256 KiB a CPU ahead. */
TEST(memory_is_charged_to_the_caller)
{
	const long hoarders = 8;
	pthread_barrier_t barrier;
	pthread_t thread;
	long before;

	open_device();
	mount_cgroups("cgroup2", NULL);
	ASSERT_TRUE(write_file(CGROUPS "/cgroup.subtree_control", "+memory"));
	move_to_group(getpid());

	pthread_barrier_init(&barrier, NULL, hoarders + 1);
	for (long i = 0; i < hoarders; i++)
		ASSERT_EQ(0, pthread_create(&thread, NULL, hoard, &barrier));
	pthread_barrier_wait(&barrier);
	before = charged();
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	EXPECT_GT(charged() - before,
		  hoarders * MARKLOCK_MAX_DOMAINS_PER_THREAD * 4096 - 512 * 1024);
}

FIXTURE(freezer){};

FIXTURE_VARIANT(freezer)
{
	const char *type, *options;
	const char *control, *freeze, *thaw;
	const char *status, *frozen;
};

FIXTURE_VARIANT_ADD(freezer, v1){
	.type = "cgroup",
	.options = "freezer",
	.control = GROUP "/freezer.state",
	.freeze = "FROZEN",
	.thaw = "THAWED",
	.status = GROUP "/freezer.state",
	.frozen = "FROZEN",
};

FIXTURE_VARIANT_ADD(freezer, v2){
	.type = "cgroup2",
	.control = GROUP "/cgroup.freeze",
	.freeze = "1",
	.thaw = "0",
	.status = GROUP "/cgroup.events",
	.frozen = "frozen 1",
};

FIXTURE_SETUP(freezer)
{
	open_domain();
	mount_cgroups(variant->type, variant->options);
}

FIXTURE_TEARDOWN(freezer)
{
	write_file(variant->control, variant->thaw);
}

TEST_F(freezer, frozen_thread_is_passed_over)
{
	struct sleeper *old = contender(2, LOCK, 1);

	contender(3, LOCK, 2);
	contender(4, LOCK, 3);
	move_to_group(old->tid);
	ASSERT_TRUE(write_file(variant->control, variant->freeze));
	AWAIT(strstr(read_file(variant->status), variant->frozen));
	ASSERT_EQ(3, wake(LOCK));

	ASSERT_TRUE(write_file(variant->control, variant->thaw));
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(old));
	EXPECT_EQ(MARKLOCK_STATE_ENTERING, flags_of(2));
}

TEST(stats_follow_a_monitor)
{
	long inflations, parks, waits, wakes;

	open_domain();
	inflations = module_stat("inflations");
	parks = module_stat("parks");
	waits = module_stat("waits");
	wakes = module_stat("wakes");

	contender(2, LOCK, 1);
	waiter(3, LOCK, 0, 2);
	AWAIT(module_stat("parks") == parks + 1 && module_stat("waits") == waits + 1);
	EXPECT_EQ(1, module_stat("domains"));
	EXPECT_EQ(3, module_stat("threads"));
	EXPECT_EQ(1, module_stat("monitors"));
	EXPECT_EQ(inflations + 1, module_stat("inflations"));
	EXPECT_EQ(2, wake(LOCK));
	EXPECT_EQ(wakes + 1, module_stat("wakes"));
	EXPECT_FALSE(write_file("/proc/marklock/stats", "0"));
}

TEST_HARNESS_MAIN
