// SPDX-License-Identifier: GPL-2.0
/* A process stops or dies at each instruction of an open, a first join and a close. */
#include <kselftest_harness.h>

#include "support/host.h"
#include "support/kill_points.h"
#include "support/step.h"

#define PATH "/dev/shm/region"

/* A slot that stayed claimed would leave none for the next process. */
static const struct marklock_region_options options = { .size = 64, .max_threads = 3 };

/* Another process has the region open, and holds its first lock. */
static bool in_use;

static void open_join_and_close(void)
{
	marklock_region_t *region;
	marklock_t *locks;

	steps_begin();
	open_and_tell(PATH, options, &region);
	locks = marklock_region_data(region);
	require(!marklock_enter(&locks[1]) && !marklock_exit(&locks[1]));
	require(!marklock_region_close(region));
	steps_end();
}

static void use_another_lock(void)
{
	marklock_region_t *region;
	marklock_t *locks;

	require(open_and_tell(PATH, options, &region) == NOT_TOLD);
	locks = marklock_region_data(region);
	require(marklock_try_enter(&locks[0]) == EBUSY && !touch(&locks[2]));
	require(!marklock_region_close(region));
}

static void use_the_victims_lock(void)
{
	marklock_region_t *region;
	marklock_t *lock;
	int err;

	require((open_and_tell(PATH, options, &region) == NOT_TOLD) == in_use);
	lock = (marklock_t *)marklock_region_data(region) + 1;
	err = marklock_try_enter(lock);
	require(!err || (err == EOWNERDEAD && !marklock_consistent(lock)));
	require(!marklock_exit(lock));
	/* Every victim takes the same path. */
	lock->word = 0;
	require(!marklock_region_close(region));
	if (in_use)
		return;
	require(!count_file_locks(PATH));
	require(open_and_tell(PATH, options, &region) == MARKLOCK_OPEN_REOPENED);
	require(!marklock_region_close(region));
}

static void remove_file(void)
{
	unlink(PATH);
}

static void keep_in_use(void *arg UNUSED)
{
	marklock_region_t *region;

	open_and_tell(PATH, options, &region);
	require(!marklock_enter(marklock_region_data(region)));
}

FIXTURE(victim){};

FIXTURE_SETUP(victim)
{
	private_mounts();
}

FIXTURE_TEARDOWN(victim)
{
}

TEST_F_TIMEOUT(victim, makes_the_file, 900)
{
	const struct kill_points points = { remove_file, open_join_and_close, NULL,
					    use_the_victims_lock };

	EXPECT_LT(1000, kill_at_each_point(&points));
}

TEST_F_TIMEOUT(victim, joins_a_region_in_use_and_delays_nobody, 900)
{
	const struct kill_points points = { NULL, open_join_and_close, use_another_lock,
					    use_the_victims_lock };
	pid_t keeper = process_start(keep_in_use, NULL);

	in_use = true;
	EXPECT_LT(1000, kill_at_each_point(&points));
	process_kill(keeper);
}

TEST_HARNESS_MAIN
