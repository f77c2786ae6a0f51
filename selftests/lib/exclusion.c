// SPDX-License-Identifier: GPL-2.0
/* A holder that lives keeps its lock, however another comes to it. One that has died does not. */
#include <fcntl.h>
#include <kselftest_harness.h>
#include <marklock/domain.h>
#include <pthread.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "support/host.h"

#define TABLES	     "/dev/shm/tables"
#define OTHER_TABLES "/dev/shm/other"
#define SIZE	     4096

#ifndef SYS_process_mrelease
#define SYS_process_mrelease 448
#endif

enum hold {
	FRESH, /* biased, where a region has biases */
	THIN,
	INFLATED,
	REVOKED,
	REVOKED_AND_HASHED,
};

static const char *path = TABLES;
static struct marklock_region_options options = { .size = SIZE };
static marklock_region_t *region;
static enum hold hold;

static marklock_t *open_lock(void)
{
	require(!marklock_region_open_with(path, &options, &region));
	return marklock_region_data(region);
}

static void *revoke_bias(void *lock)
{
	uint32_t hash;

	require(marklock_try_enter(lock) == EBUSY);
	require(hold == REVOKED || !marklock_hash(lock, &hash));
	return NULL;
}

static void take(void *arg UNUSED)
{
	marklock_t *lock = open_lock();

	if (hold == THIN || hold == INFLATED)
		prepare(lock, hold == THIN ? MARKLOCK_THIN : MARKLOCK_INFLATED);
	require(!marklock_enter(lock));
	require(hold || !has_bias(region) || info_of(lock).state == MARKLOCK_BIASED);
	if (hold >= REVOKED)
		in_thread(revoke_bias, lock);
}

static void take_and_close_descriptors(void *arg)
{
	take(arg);
	close_descriptors();
}

static void expect_foreign(marklock_t *lock)
{
	struct timespec deadline = after_ms(CLOCK_MONOTONIC, 20000);
	uint64_t word = lock->word;

	require(marklock_try_enter(lock) == EXDEV && *marklock_error());
	require(lock->word == word);
	require(marklock_enter_until(lock, &deadline) == EXDEV);
	require(marklock_exit(lock) == EPERM && !marklock_depth(lock));
}

FIXTURE(held){};

FIXTURE_VARIANT(held)
{
	enum hold hold;
};

FIXTURE_VARIANT_ADD(held, fresh){ FRESH };
FIXTURE_VARIANT_ADD(held, thin){ THIN };
FIXTURE_VARIANT_ADD(held, inflated){ INFLATED };
FIXTURE_VARIANT_ADD(held, tried_by_another){ REVOKED };
FIXTURE_VARIANT_ADD(held, tried_and_hashed){ REVOKED_AND_HASHED };

FIXTURE_SETUP(held)
{
	private_mounts();
	hold = variant->hold;
}

FIXTURE_TEARDOWN(held)
{
}

static void expect_one_set_of_tables(void *data)
{
	pid_t holder;

	options.data = data;
	holder = process_start(take, NULL);
	require(marklock_region_open_with(OTHER_TABLES, &options, &region) == EEXIST);
	require(!unlink(TABLES));
	require(marklock_region_open_with(TABLES, &options, &region) == EEXIST);
	require(strstr(marklock_error(), "another region file"));

	/* The tables that knew of the death are gone, so the new ones have no proof of it. */
	process_kill(holder);
	expect_foreign(open_lock());
}

TEST_F(held, a_file_has_one_set_of_tables)
{
	expect_one_set_of_tables(map_file("/dev/shm/data", SIZE));
}

TEST_F(held, anonymous_memory_has_one_set_of_tables)
{
	expect_one_set_of_tables(shared_memory(SIZE));
}

static void try_and_leave_unclean(void *arg UNUSED)
{
	expect_foreign(open_lock());
}

TEST_F(held, without_proc_other_tables_refuse_the_lock)
{
	hide_proc();
	options.data = map_file("/dev/shm/data", SIZE);
	process_start(take, NULL);
	ASSERT_EQ(0, unlink(TABLES));
	in_child(try_and_leave_unclean, NULL);
	in_child(try_and_leave_unclean, NULL);
	ASSERT_EQ(0, umount("/proc"));
}

TEST_F(held, without_proc_a_copy_of_live_tables_is_refused)
{
	struct stat status;
	int from, to;

	hide_proc();
	options.data = map_file("/dev/shm/data", SIZE);
	process_start(take, NULL);

	from = open(TABLES, O_RDONLY | O_CLOEXEC);
	to = open(OTHER_TABLES, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	ASSERT_EQ(0, fstat(from, &status));
	ASSERT_EQ(status.st_size, sendfile(to, from, NULL, status.st_size));
	EXPECT_EQ(EEXIST, marklock_region_open_with(OTHER_TABLES, &options, &region));
	EXPECT_NE(NULL, strstr(marklock_error(), "copied while in use"));
}

TEST_F(held, a_second_mapping_refuses_the_lock)
{
	options.data = map_file("/dev/shm/data", SIZE);
	process_start(take, NULL);
	EXPECT_EQ(EBUSY, marklock_try_enter(open_lock()));
	expect_foreign(map_file("/dev/shm/data", SIZE));
}

TEST_F(held, a_moved_mapping_refuses_the_lock)
{
	void *place = shared_memory(SIZE);

	options.data = shared_memory(SIZE);
	take(NULL);
	ASSERT_EQ(place, mremap(options.data, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, place));
	expect_foreign(place);
}

TEST_F(held, through_a_second_mapping_it_is_refused_in_the_region)
{
	marklock_t *lock = open_lock();
	marklock_t *alias = mremap(lock, 0, SIZE, MREMAP_MAYMOVE);

	ASSERT_NE(MAP_FAILED, alias);
	if (hold == THIN || hold == INFLATED)
		prepare(alias, hold == THIN ? MARKLOCK_THIN : MARKLOCK_INFLATED);
	ASSERT_EQ(0, marklock_enter(alias));
	if (hold >= REVOKED)
		in_thread(revoke_bias, alias);
	expect_foreign(lock);
	EXPECT_EQ(0, marklock_exit(alias));
}

/* Stamps are random, so a region's can equal a process's. */
TEST(a_region_and_private_memory_need_no_stamp_to_tell_their_biases_apart)
{
	const uint64_t stamp = MARKLOCK_FIELD_MAX(MARKLOCK_STAMP_BITS);
	marklock_t own = { 0 }, *lock;
	struct marklock_format format;

	private_mounts();
	lock = open_lock();
	ASSERT_EQ(sizeof(format),
		  read(open(TABLES, O_RDONLY | O_CLOEXEC), &format, sizeof(format)));
	ASSERT_EQ(0, touch(&own));
	ASSERT_EQ(MARKLOCK_BIASED, info_of(&own).state);

	lock->word = (own.word & ~(stamp << MARKLOCK_STAMP_SHIFT)) |
		     (uint64_t)format.stamp << MARKLOCK_STAMP_SHIFT;
	expect_foreign(lock);

	/* The top bit of the generation. */
	own.word &= INT64_MAX;
	expect_foreign(&own);
}

static void expect_held_until_killed(pid_t holder)
{
	marklock_t *lock;

	require(open_and_tell(path, options, &region) == NOT_TOLD);
	lock = marklock_region_data(region);
	require(marklock_try_enter(lock) == EBUSY);
	require(!marklock_region_close(region));
	require(marklock_try_enter(open_lock()) == EBUSY);
	process_kill(holder);
	inherit(marklock_region_data(region));
}

static void use_overlay(void)
{
	mount_overlay();
	path = OVERLAY "/region";
}

TEST_F(held, on_overlayfs_with_closed_descriptors)
{
	use_overlay();
	expect_held_until_killed(process_start(take_and_close_descriptors, NULL));
}

TEST_F(held, on_overlayfs_with_closed_descriptors_and_no_proc)
{
	use_overlay();
	hide_proc();
	expect_held_until_killed(process_start(take_and_close_descriptors, NULL));
	ASSERT_EQ(0, umount("/proc"));
}

TEST(tables_have_one_set_of_data)
{
	private_mounts();
	options.data = shared_memory(SIZE);
	process_start(take, NULL);
	options.data = shared_memory(SIZE);
	EXPECT_EQ(EINVAL, marklock_region_open_with(TABLES, &options, &region));
	EXPECT_NE(NULL, strstr(marklock_error(), "other data"));
}

TEST(private_memory_is_no_regions_data)
{
	private_mounts();
	arena_open(false, SIZE, &options.data);
	EXPECT_EQ(EINVAL, marklock_region_open_with(TABLES, &options, &region));
}

/* As when the OOM reaper has unmapped the list, the kernel marks nothing for this thread. */
static void take_and_lose_robust_list(void *arg)
{
	static void *empty[3] = { empty };

	take(arg);
	require(!syscall(SYS_set_robust_list, empty, sizeof(empty)));
}

static void expect_unmarked_death_found(void)
{
	struct timespec deadline = after_ms(CLOCK_MONOTONIC, 20000);
	pid_t holder = process_start(take_and_lose_robust_list, NULL);
	marklock_t *lock = open_lock();

	expect_rescues();
	require(marklock_try_enter(lock) == EBUSY);
	/* It stays a zombie. */
	require(!kill(holder, SIGKILL));
	require(marklock_enter_until(lock, &deadline) == EOWNERDEAD);
}

TEST_F(held, a_death_with_no_mark_is_found)
{
	expect_unmarked_death_found();
}

/* No watch helps a thread that does not sleep. */
TEST_F(held, a_death_with_no_mark_is_found_by_a_try)
{
	pid_t holder = process_start(take_and_lose_robust_list, NULL);
	marklock_t *lock = open_lock();

	ASSERT_EQ(EBUSY, marklock_try_enter(lock));
	ASSERT_EQ(0, kill(holder, SIGKILL));
	ASSERT_EQ(128 + SIGKILL, child_status(holder));
	EXPECT_EQ(EOWNERDEAD, marklock_try_enter(lock));
}

TEST_F(held, a_death_with_no_mark_is_found_on_overlayfs)
{
	use_overlay();
	expect_unmarked_death_found();
}

TEST(a_death_is_found_after_process_mrelease)
{
	private_mounts();
	expect_rescues();
	for (int round = 0; round < 20; round++) {
		pid_t holder = process_start(take, NULL);
		int pidfd = (int)syscall(SYS_pidfd_open, holder, 0);
		marklock_t *lock = open_lock();

		/* So that its memory mostly goes before it runs. */
		ASSERT_EQ(0, setpriority(PRIO_PROCESS, holder, 19));
		ASSERT_EQ(0, kill(holder, SIGKILL));
		ASSERT_TRUE(!syscall(SYS_process_mrelease, pidfd, 0) || errno == ESRCH);
		ASSERT_EQ(EOWNERDEAD, marklock_enter(lock));
		ASSERT_EQ(0, marklock_consistent(lock) ?: marklock_exit(lock));
		ASSERT_EQ(128 + SIGKILL, child_status(holder));
		ASSERT_EQ(0, marklock_region_close(region) ?: unlink(path) ?: close(pidfd));
	}
}

TEST_HARNESS_MAIN
