// SPDX-License-Identifier: GPL-2.0
/* The library's use of the module, as the module's own counters show it. */
#include <kselftest_harness.h>
#include <sched.h>
#include <sys/mount.h>

#include "kmod/device.h"
#include "support/actor.h"

FIXTURE(region)
{
	marklock_region_t *region;
	marklock_t *lock;
	struct actor *other;
};

FIXTURE_SETUP(region)
{
	AWAIT(module_is_idle());
	self->region = arena_open(true, sizeof(*self->lock), &self->lock);
	ASSERT_STREQ("module", marklock_region_backend(self->region));
	self->other = actor_start(self->region, ACTOR_PROCESS);
}

FIXTURE_TEARDOWN(region)
{
}

TEST_F(region, contender_parks_in_the_module)
{
	long parks = module_stat("parks");

	ASSERT_EQ(0, marklock_enter(self->lock));
	ASSERT_EQ(ENTERING, actor_call(self->other, marklock_enter, self->lock));
	AWAIT(module_stat("monitors") == 1 && module_stat("parks") > parks);
	ASSERT_EQ(0, marklock_exit(self->lock));
	EXPECT_EQ(0, actor_result(self->other));
	EXPECT_EQ(0, module_stat("monitors"));
}

static void wait_and_notify(struct actor *other, marklock_t *lock)
{
	require(!actor_call(other, marklock_enter, lock));
	require(actor_call(other, marklock_wait, lock) == WAITING);
	AWAIT(module_stat("monitors") == 1);
	require(!marklock_enter(lock) && !marklock_notify(lock) && !marklock_exit(lock));
	require(!actor_result(other));
	require(!actor_call(other, marklock_exit, lock));
}

/* A waiter that is not asleep yet needs no moving, so this tries until one is in. */
TEST_F(region, notify_moves_the_waiter_in_the_module)
{
	long notifies = module_stat("notifies"), wakes = module_stat("wakes");

	while (module_stat("notifies") == notifies || module_stat("wakes") == wakes)
		wait_and_notify(self->other, self->lock);
}

TEST_F(region, revocations_and_bulk_operations_are_counted)
{
	long revocations = module_stat("revocations"), rebiases = module_stat("bulk_rebiases");
	long revokes = module_stat("bulk_revokes");
	struct marklock_stats stats;

	/* The compiler may give a thread's first enter in a region a call site of its own. */
	require(!touch(self->lock));
	/* Hashing a lock revokes its bias, and all these locks have one call site's class. */
	for (int i = 0; i < 100; i++) {
		uint32_t hash;

		*self->lock = (marklock_t){ 0 };
		require(!touch(self->lock) && !marklock_hash(self->lock, &hash));
	}
	stats = stats_of(self->region);
	EXPECT_EQ(40, stats.revocations);
	EXPECT_EQ(revocations + 40, module_stat("revocations"));
	EXPECT_EQ(rebiases + 1, module_stat("bulk_rebiases"));
	EXPECT_EQ(revokes + 1, module_stat("bulk_revokes"));
}

TEST_F(region, revocation_is_one_handshake)
{
	long one = module_stat("handshakes"), all = module_stat("domain_handshakes");

	ASSERT_EQ(0, actor_call(self->other, touch, self->lock));
	ASSERT_EQ(MARKLOCK_BIASED, info_of(self->lock).state);
	EXPECT_EQ(one, module_stat("handshakes"));
	ASSERT_EQ(0, touch(self->lock));
	EXPECT_EQ(one + 1, module_stat("handshakes"));
	EXPECT_EQ(all, module_stat("domain_handshakes"));
}

TEST_F(region, death_is_seen_by_the_module)
{
	struct actor *heir = actor_start(self->region, ACTOR_PROCESS);
	long deaths = module_stat("deaths");

	ASSERT_EQ(0, actor_call(self->other, marklock_enter, self->lock));
	ASSERT_EQ(ENTERING, actor_call(heir, marklock_enter, self->lock));
	actor_kill(self->other);
	EXPECT_EQ(EOWNERDEAD, actor_result(heir));
	EXPECT_GT(module_stat("deaths"), deaths);
}

/* Let another process make a region on the back end @first, and join it wanting @second. */
static int join(const char *first, const char *second, marklock_region_t **region)
{
	atomic_bool *made = shared_memory(sizeof(*made));
	char path[PATH_MAX];
	int err;

	scratch_path(path);
	if (!fork_child()) {
		require(!setenv("MARKLOCK_BACKEND", first, true));
		require(!marklock_region_open(path, PAGE, region));
		*made = true;
		pause();
	}
	AWAIT(*made);
	require(!setenv("MARKLOCK_BACKEND", second, true));
	err = marklock_region_open(path, PAGE, region);
	require(!unlink(path));
	return err;
}

TEST(joiner_adopts_the_module)
{
	marklock_region_t *region;

	ASSERT_EQ(0, join("auto", "auto", &region));
	EXPECT_STREQ("module", marklock_region_backend(region));
}

TEST(joiner_adopts_futexes)
{
	marklock_region_t *region;

	ASSERT_EQ(0, join("futex", "auto", &region));
	EXPECT_STREQ("futex", marklock_region_backend(region));
	EXPECT_EQ(0, touch(marklock_region_data(region)));
}

TEST(joiner_that_insists_is_told_why_not)
{
	marklock_region_t *region;

	EXPECT_EQ(EPROTOTYPE, join("futex", "module", &region));
	EXPECT_NE(NULL, strstr(marklock_error(), "MARKLOCK_BACKEND"));
	EXPECT_EQ(EPROTOTYPE, join("module", "futex", &region));
}

/* Only this process loses the device: the region's maker has been forked by then. */
static void hide_device(void)
{
	require(!unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	require(!mount(MARKLOCK_DEVICE, MARKLOCK_DEVICE, NULL, MS_BIND, NULL));
	require(!mount(NULL, MARKLOCK_DEVICE, NULL, MS_REMOUNT | MS_BIND | MS_NODEV, NULL));
}

TEST(joiner_without_the_device_is_told_why_not)
{
	marklock_region_t *region;

	ASSERT_EQ(0, pthread_atfork(NULL, hide_device, NULL));
	EXPECT_EQ(ENODEV, join("module", "auto", &region));
	EXPECT_NE(NULL, strstr(marklock_error(), MARKLOCK_DEVICE));
}

TEST_HARNESS_MAIN
