// SPDX-License-Identifier: GPL-2.0
/* Watchers in the module: by their requests, and through a library that loses the device. */
#include <kselftest_harness.h>
#include <seccomp.h>
#include <sys/resource.h>

#include "kmod/device.h"
#include "support/actor.h"
#include "support/host.h"
#include "support/watching.h"

#define ID     7
#define HOLDER 2

/* A watcher of tables->data[0], whose entry lies in the data too. */
static struct marklock_watch watch_args(__u64 id)
{
	struct marklock_watcher *entry = memory + SET;

	entry->lock = entry->set = TABLES_SIZE;
	return (struct marklock_watch){
		.domain = domain, .id = id, .entry = (uintptr_t)entry, .origin = (uintptr_t)memory
	};
}

/* Returns the descriptor. */
static int watch_with(struct marklock_watch args)
{
	return answer(MARKLOCK_IOC_WATCH, &args) ?: args.fd;
}

static int raise_id(__u64 id, __u32 flags)
{
	return answer(MARKLOCK_IOC_RAISE,
		      &(struct marklock_raise){ .domain = domain, .id = id, .flags = flags });
}

TEST(a_raise_is_by_name)
{
	int fd, next;
	__u64 count;

	open_domain();
	fd = watch_with(watch_args(ID));
	next = watch_with(watch_args(ID + 2));
	EXPECT_EQ(-EEXIST, watch_with(watch_args(ID)));
	EXPECT_EQ(1, raise_id(ID, MARKLOCK_RAISE_PROBE));
	EXPECT_EQ(0, raise_id(ID + 1, 0));
	EXPECT_FALSE(readable(fd) || readable(next));

	EXPECT_EQ(2, raise_id(ID, 0) + raise_id(ID, 0));
	EXPECT_EQ(-1, read(fd, &count, sizeof(count) - 1));
	EXPECT_EQ(EINVAL, errno);
	EXPECT_EQ(8, read(fd, &count, sizeof(count)));
	EXPECT_EQ(2, count);
	EXPECT_FALSE(readable(fd) || readable(next));
	ASSERT_EQ(0, close(fd));
	EXPECT_EQ(0, raise_id(ID, 0));
}

TEST(another_domain_cannot_raise_it)
{
	int fd;

	open_domain();
	fd = watch_with(watch_args(ID));
	domain = attach(memory + PAGE, SELF);
	EXPECT_EQ(0, raise_id(ID, 0));
	EXPECT_FALSE(readable(fd));
}

TEST(a_read_that_faults_loses_no_raise)
{
	int fd;

	open_domain();
	fd = watch_with(watch_args(ID));
	ASSERT_EQ(1, raise_id(ID, 0));
	EXPECT_EQ(-1, read(fd, map(PROT_READ, MAP_SHARED), sizeof(__u64)));
	EXPECT_EQ(EFAULT, errno);
	EXPECT_TRUE(readable(fd));
}

TEST(a_read_can_block_until_a_write)
{
	__u64 count = 1;
	pid_t child;
	int fd;

	open_domain();
	fd = watch_with(watch_args(ID));
	ASSERT_EQ(0, fcntl(fd, F_SETFL, 0));
	child = fork_child();
	if (!child)
		_exit(read(fd, &count, sizeof(count)) != sizeof(count));
	AWAIT(is_asleep(child));
	EXPECT_EQ(8, write(fd, &count, sizeof(count)));
	EXPECT_EQ(0, child_status(child));
}

TEST(it_keeps_the_domain_until_it_is_closed)
{
	int fd;

	open_domain();
	fd = watch_with(watch_args(ID));
	ASSERT_EQ(0, detach(domain));
	EXPECT_EQ((long)domain, attach(memory, SELF));
	EXPECT_EQ(1, raise_id(ID, 0));
	ASSERT_EQ(0, detach(domain));
	ASSERT_EQ(0, close(fd));
	EXPECT_TRUE(module_is_idle());
}

TEST(a_death_raises_one_whose_lock_cannot_be_read)
{
	struct marklock_watch args;
	int fd;

	open_domain();
	args = watch_args(ID);
	args.origin = 0xffffffff81000000;
	fd = watch_with(args);
	ASSERT_EQ(0, kill(bystander(HOLDER)->tid, SIGKILL));
	EXPECT_TRUE(raised(fd));
}

TEST(a_domain_has_a_limit)
{
	const rlim_t plenty = 2 * MARKLOCK_MAX_WATCHERS_PER_DOMAIN;
	int fd = -1;

	open_domain();
	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &(struct rlimit){ plenty, plenty }));
	for (__u64 id = 1; id <= MARKLOCK_MAX_WATCHERS_PER_DOMAIN; id++)
		ASSERT_LE(0, fd = watch_with(watch_args(id)));
	EXPECT_EQ(-EAGAIN, watch_with(watch_args(~0ULL)));
	ASSERT_EQ(0, close(fd));
	EXPECT_EQ(fd, watch_with(watch_args(~0ULL)));

	/* The lookout reaches the last of them. */
	tables->data[0] = HELD_BY(HOLDER);
	ASSERT_EQ(0, kill(bystander(HOLDER)->tid, SIGKILL));
	EXPECT_TRUE(raised(fd));
}

static void lose_the_device(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	require(filter && !seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(ioctl), 0));
	require(!seccomp_load(filter));
}

static int notify_without_the_device(marklock_t *lock)
{
	lose_the_device();
	return marklock_enter(lock) ?: marklock_notify(lock) ?: marklock_exit(lock);
}

static int enter_without_the_device(marklock_t *lock)
{
	lose_the_device();
	return marklock_enter(lock);
}

FIXTURE(loss)
{
	marklock_region_t *region;
	marklock_t *lock;
	struct actor *other;
	int fd;
};

FIXTURE_VARIANT(loss)
{
	bool shared;
};

FIXTURE_VARIANT_ADD(loss, private){ false };
FIXTURE_VARIANT_ADD(loss, region){ true };

FIXTURE_SETUP(loss)
{
	self->region = arena_open(variant->shared, sizeof(*self->lock), &self->lock);
	ASSERT_STREQ("module", marklock_region_backend(self->region));
	self->other = actor_start(self->region, variant->shared ? ACTOR_PROCESS : ACTOR_THREAD);
	self->fd = watcher_of(self->lock);
}

FIXTURE_TEARDOWN(loss)
{
}

TEST_F(loss, a_notify_still_raises_old_and_new_watchers)
{
	int later;

	ASSERT_EQ(0, actor_call(self->other, notify_without_the_device, self->lock));
	EXPECT_TRUE(raised(self->fd));
	later = watcher_of(self->lock);
	ASSERT_EQ(0, actor_call(self->other, notify_without_the_device, self->lock));
	EXPECT_TRUE(raised(self->fd));
	EXPECT_TRUE(raised(later));
}

TEST_F(loss, so_does_a_death)
{
	ASSERT_EQ(0, actor_call(self->other, enter_without_the_device, self->lock));
	actor_kill(self->other);
	EXPECT_TRUE(raised(self->fd));
}

static void hold_as_a_stranger(void *lock)
{
	require(!enter_without_the_device(lock));
}

TEST(so_does_the_death_of_a_holder_that_never_attached)
{
	marklock_t *lock;
	int fd;

	arena_open(true, sizeof(*lock), &lock);
	fd = watcher_of(lock);
	in_child(hold_as_a_stranger, lock);
	EXPECT_TRUE(raised(fd));
}

TEST_HARNESS_MAIN
