// SPDX-License-Identifier: GPL-2.0
/* A process stops or dies at each instruction of an open, a first join, a close and a resize. */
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

#define DATA "/dev/shm/data"
#define ROOM ((size_t)1 << 16)

/* The victim grows this region to the size of grown. */
static struct marklock_region_options growing;
static size_t grown;

static marklock_t *open_growing(marklock_region_t **region)
{
	require(!marklock_region_open_with(PATH, &growing, region));
	return marklock_region_data(*region);
}

/* Its first lock has a dead holder, and a number follows that. */
static void hold_and_write(void *arg UNUSED)
{
	marklock_region_t *region;
	marklock_t *locks = open_growing(&region);

	locks[0].word = 0;
	require(!marklock_enter(locks));
	locks[1].word = 42;
}

static pid_t holder;

static void make_small_region(void)
{
	unlink(PATH);
	growing.max_size = ROOM;
	holder = process_start(hold_and_write, NULL);
	if (!in_use)
		process_kill(holder);
}

static void resize(void)
{
	marklock_region_t *region;

	require(!touch(open_growing(&region) + 2));
	steps_begin();
	require(!marklock_region_resize(region, grown));
	steps_end();
}

static void finish_the_growth(void)
{
	marklock_region_t *region;
	marklock_t *locks;
	size_t size;

	/* The program's own mapping is long enough for whatever has become of max_size. */
	growing.max_size = growing.data ? grown : 0;
	open_growing(&region);
	size = marklock_region_size(region);
	require(size == growing.size || size == grown);
	require(!marklock_region_resize(region, grown) && marklock_region_size(region) == grown);

	locks = marklock_region_data(region);
	require(locks[1].word == 42 && !touch(&locks[grown / sizeof(*locks) - 1]));
	locks[2].word = locks[grown / sizeof(*locks) - 1].word = 0;
	if (in_use)
		require(marklock_try_enter(locks) == EBUSY);
	else
		inherit(locks);
	require(!marklock_region_close(region));
}

static void finish_and_end_the_holder(void)
{
	finish_the_growth();
	process_kill(holder);
}

FIXTURE(grower){};

FIXTURE_VARIANT(grower)
{
	bool own_mapping;
};

FIXTURE_VARIANT_ADD(grower, in_its_file){ false };
FIXTURE_VARIANT_ADD(grower, over_a_mapping){ true };

FIXTURE_SETUP(grower)
{
	private_mounts();
	growing = (struct marklock_region_options){ .size = 64, .max_threads = 3 };
	if (variant->own_mapping)
		growing.data = map_file(DATA, 2 * ROOM);
}

FIXTURE_TEARDOWN(grower)
{
}

TEST_F_TIMEOUT(grower, grows_a_region_in_use_and_delays_nobody, 900)
{
	const struct kill_points points = { make_small_region, resize, finish_the_growth,
					    finish_and_end_the_holder };

	in_use = true;
	grown = ROOM;
	EXPECT_LT(100, kill_at_each_point(&points));
}

TEST_F_TIMEOUT(grower, grows_past_max_size, 900)
{
	const struct kill_points points = { make_small_region, resize, NULL, finish_the_growth };

	grown = 2 * ROOM;
	EXPECT_LT(500, kill_at_each_point(&points));
}

TEST_HARNESS_MAIN
