// SPDX-License-Identifier: GPL-2.0
/* What a region meets only in a guest: 9p, several users, and biases. */

#include <kselftest_harness.h>
#include <sys/stat.h>

#include "support/actor.h"
#include "support/host.h"

#define NOBODY 65534

TEST(a_network_file_system_is_refused)
{
	/* A guest has the checkout on 9p. */
	const char *path = "build/region-on-9p";
	marklock_region_t *region;

	unlink(path);
	EXPECT_EQ(EOPNOTSUPP, marklock_region_open(path, 8, &region));
	EXPECT_NE(NULL, strstr(marklock_error(), "9p"));
	EXPECT_EQ(-1, access(path, F_OK));
	EXPECT_EQ(EOPNOTSUPP, marklock_region_open("Makefile", 0, &region));
}

static void create_as_user(void *path, unsigned int index)
{
	const struct marklock_region_options options = { .size = 8, .mode = 0666 };
	marklock_region_t *region;

	umask(077);
	require(!setgid(NOBODY - index) && !setuid(NOBODY - index));
	require(!marklock_region_open_with(path, &options, &region));
	require(!touch(marklock_region_data(region)) && !marklock_region_close(region));
}

TEST(several_users_create_one_region_at_once)
{
	char path[] = "/dev/shm/region";

	private_mounts();
	for (int round = 0; round < 30; round++) {
		run_together(3, true, create_as_user, path);
		ASSERT_EQ(0, unlink(path));
	}
}

TEST(a_stopped_bias_owner_delays_nobody)
{
	marklock_t *lock;
	marklock_region_t *region = arena_open(true, sizeof(*lock), &lock);
	struct actor *owner = actor_start(region, ACTOR_PROCESS);

	ASSERT_EQ(0, actor_call(owner, touch, lock));
	ASSERT_EQ(MARKLOCK_BIASED, info_of(lock).state);
	actor_stop(owner);
	EXPECT_EQ(0, touch(lock));
	actor_kill(owner);
}

TEST_HARNESS_MAIN
