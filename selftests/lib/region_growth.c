// SPDX-License-Identifier: GPL-2.0
/* Regions that grow, in their own file and over the program's mapping. open_and_close has the kills. */
#include <fcntl.h>
#include <marklock/domain.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "support/actor.h"
#include "support/errors.h"
#include "support/host.h"

#define PATH "/dev/shm/region"
#define DATA "/dev/shm/data"

#define SMALL  ((size_t)1000)
#define MEDIUM ((size_t)300000)
#define MAX    ((size_t)1 << 20)
#define LARGE  (4 * MAX)

static struct marklock_region_options options;
static marklock_region_t *region;

static marklock_t *last_lock(size_t size)
{
	return (marklock_t *)marklock_region_data(region) + size / sizeof(marklock_t) - 1;
}

/* A program extends its own file first. */
static int grow(size_t size)
{
	int fd = options.data ? open(DATA, O_RDWR | O_CLOEXEC) : -1;

	require(!options.data || (!posix_fallocate(fd, 0, (off_t)size) && !close(fd)));
	return marklock_region_resize(region, size);
}

static void start(bool own_mapping)
{
	private_mounts();
	options = (struct marklock_region_options){ .size = SMALL, .max_size = MAX };
	if (own_mapping) {
		options.data = map_file(DATA, LARGE);
		require(!truncate(DATA, SMALL));
	}
	require(!marklock_region_open_with(PATH, &options, &region));
}

static void reopen(void)
{
	require(!marklock_region_close(region));
	require(!marklock_region_open_with(PATH, &options, &region));
}

static void stay(void *arg UNUSED)
{
}

FIXTURE(growing){};

FIXTURE_VARIANT(growing)
{
	bool own_mapping;
};

FIXTURE_VARIANT_ADD(growing, in_its_file){ false };
FIXTURE_VARIANT_ADD(growing, over_a_mapping){ true };

FIXTURE_SETUP(growing)
{
	start(variant->own_mapping);
}

FIXTURE_TEARDOWN(growing)
{
}

static int has_medium_size(marklock_t *lock UNUSED)
{
	return marklock_region_size(region) == MEDIUM ? 0 : ERANGE;
}

TEST_F(growing, while_others_hold_enter_and_wait)
{
	struct actor *holder = actor_start(region, ACTOR_PROCESS);
	struct actor *entrant = actor_start(region, ACTOR_PROCESS);
	struct actor *waiter = actor_start(region, ACTOR_THREAD);
	marklock_t *lock = marklock_region_data(region);

	ASSERT_EQ(0, actor_call(waiter, marklock_enter, lock));
	ASSERT_EQ(WAITING, actor_call(waiter, marklock_wait, lock));
	ASSERT_EQ(0, actor_call(holder, marklock_enter, lock));
	ASSERT_EQ(ENTERING, actor_call(entrant, touch, lock));

	ASSERT_EQ(0, grow(MEDIUM));
	EXPECT_EQ(lock, marklock_region_data(region));
	EXPECT_EQ(0, actor_call(holder, has_medium_size, NULL));
	EXPECT_EQ(0, last_lock(MEDIUM)->word);
	ASSERT_EQ(0, actor_call(holder, marklock_enter, last_lock(MEDIUM)));
	EXPECT_EQ(EBUSY, marklock_try_enter(last_lock(MEDIUM)));
	EXPECT_EQ(EBUSY, marklock_try_enter(lock));

	ASSERT_EQ(0, actor_call(holder, marklock_notify, lock));
	ASSERT_EQ(0, actor_call(holder, marklock_exit, lock));
	EXPECT_EQ(0, actor_result(waiter));
	EXPECT_EQ(0, actor_call(waiter, marklock_exit, lock));
	EXPECT_EQ(0, actor_result(entrant));
}

static void grow_and_hold(void *arg UNUSED)
{
	require(!grow(MAX) && !marklock_enter(last_lock(MAX)));
	last_lock(MAX)[-1].word = 42;
}

/* The survivor reuses the dead one's slot, and changes the file's length, before it asks the size. */
TEST_F(growing, a_death_in_the_new_part_is_recovered)
{
	process_kill(process_start(grow_and_hold, NULL));
	ASSERT_EQ(0, touch(marklock_region_data(region)));
	inherit(last_lock(MAX));
	EXPECT_EQ(42, last_lock(MAX)[-1].word);
	EXPECT_EQ(MAX, marklock_region_size(region));
}

static void grow_in_steps(void *arg UNUSED, unsigned int index)
{
	for (size_t size = SMALL + 8 * (size_t)index; size < MEDIUM; size += 2048) {
		require(!grow(size) && marklock_region_size(region) >= size);
		require(!touch(last_lock(size)));
	}
	require(!grow(MEDIUM - 8 * (size_t)index));
}

TEST_F(growing, by_several_at_once_and_never_back)
{
	run_together(4, true, grow_in_steps, NULL);
	EXPECT_EQ(0, marklock_region_resize(region, 0));
	EXPECT_EQ(MEDIUM, marklock_region_size(region));
}

TEST_F(growing, an_open_asks_for_at_least_its_size)
{
	ASSERT_EQ(0, grow(MEDIUM));
	reopen();
	EXPECT_EQ(MEDIUM, marklock_region_size(region));

	process_start(stay, NULL);
	ASSERT_EQ(0, options.data ? truncate(DATA, MAX) : 0);
	options.size = MAX;
	reopen();
	EXPECT_EQ(MAX, marklock_region_size(region));
}

TEST_F(growing, past_max_size_for_a_sole_user)
{
	struct actor *thread = actor_start(region, ACTOR_THREAD);
	uint32_t before, after;

	ASSERT_EQ(0, actor_call(thread, touch, last_lock(SMALL)));
	ASSERT_EQ(0, marklock_hash(marklock_region_data(region), &before));
	ASSERT_EQ(0, grow(LARGE));
	EXPECT_EQ(LARGE, marklock_region_size(region));
	ASSERT_EQ(0, marklock_hash(marklock_region_data(region), &after));
	EXPECT_EQ(before, after);

	/* A thread that joined before is found at the data's new address. */
	ASSERT_EQ(0, actor_call(thread, marklock_enter, last_lock(LARGE)));
	EXPECT_EQ(EBUSY, marklock_try_enter(last_lock(LARGE)));
	EXPECT_EQ(1, info_of(last_lock(LARGE)).depth);
	EXPECT_EQ(EBUSY, marklock_region_close(region));
	actor_kill(thread);
	inherit(last_lock(LARGE));

	options.max_size = LARGE;
	reopen();
	EXPECT_EQ(LARGE, marklock_region_size(region));
}

static void open_afresh(void *arg UNUSED)
{
	reopen();
}

static void lose_descriptors(void *arg UNUSED)
{
	close_descriptors();
}

TEST_F(growing, past_max_size_for_nobody_else)
{
	void (*const others[])(void *) = { stay, open_afresh, lose_descriptors };

	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		pid_t other = process_start(others[i], NULL);

		EXPECT_ERROR(EBUSY, grow(LARGE), "another process");
		EXPECT_EQ(SMALL, marklock_region_size(region));
		in_child(open_afresh, NULL);
		process_kill(other);
	}
	EXPECT_EQ(0, grow(LARGE));
	options.max_size = LARGE;
	in_child(open_afresh, NULL);
}

TEST_F(growing, a_child_that_shares_the_description_is_another_user)
{
	pid_t child;

	/* With neither name nor /proc, the child cannot open the file again. */
	ASSERT_EQ(0, rename(PATH, PATH ".moved"));
	hide_proc();
	child = process_start(stay, NULL);
	EXPECT_ERROR(EBUSY, grow(LARGE), "cannot be opened anew");
	ASSERT_EQ(0, umount("/proc"));
	EXPECT_ERROR(EBUSY, grow(LARGE), "another process");
	process_kill(child);
	EXPECT_EQ(0, grow(LARGE));
}

TEST_F(growing, a_first_opener_can_raise_max_size)
{
	pid_t other = process_start(stay, NULL);

	options.max_size = LARGE;
	reopen();
	EXPECT_EQ(EBUSY, grow(LARGE));
	process_kill(other);

	reopen();
	process_start(stay, NULL);
	EXPECT_EQ(SMALL, marklock_region_size(region));
	EXPECT_EQ(0, grow(LARGE));
	EXPECT_EQ(0, touch(last_lock(LARGE)));
}

static int grow_first(marklock_region_t *opening, enum marklock_opening how UNUSED,
		      void *arg UNUSED)
{
	region = opening;
	return grow(LARGE);
}

TEST_F(growing, in_the_first_open_callback)
{
	options.first_open = grow_first;
	reopen();
	EXPECT_EQ(LARGE, marklock_region_size(region));
}

TEST_F(growing, with_no_descriptor)
{
	ASSERT_EQ(0, unlink(PATH));
	close_descriptors();
	ASSERT_EQ(0, grow(MAX));
	EXPECT_EQ(0, touch(last_lock(MAX)));
	EXPECT_ERROR(EBUSY, grow(LARGE), "cannot be opened anew");
}

TEST_F(growing, an_inspector_sees_it_and_cannot_do_it)
{
	marklock_region_t *inspector;

	ASSERT_EQ(0, marklock_region_open_with(
			     PATH, &(struct marklock_region_options){ .read_only = true },
			     &inspector));
	ASSERT_EQ(0, grow(MEDIUM));
	EXPECT_EQ(MEDIUM, marklock_region_size(inspector));
	EXPECT_ERROR(EROFS, marklock_region_resize(inspector, MAX), "read-only");
}

static struct marklock_header *map_header(void)
{
	return map_file(PATH, sizeof(struct marklock_header));
}

TEST_F(growing, a_damaged_size_is_not_believed)
{
	struct marklock_header *header = map_header();
	__u64 *const words[] = { &header->size, &header->max_size };

	ASSERT_EQ(0, grow(MEDIUM));
	for (unsigned int bit = 0; bit < 64; bit++) {
		header->size ^= 1ULL << bit;
		EXPECT_GE(MEDIUM, marklock_region_size(region));
		header->size ^= 1ULL << bit;
	}

	ASSERT_EQ(0, marklock_region_close(region));
	for (unsigned int i = 0; i < 2 * 64; i++) {
		*words[i / 64] ^= 1ULL << i % 64;
		EXPECT_ERROR(EBADMSG, marklock_region_open_with(PATH, &options, &region),
			     "damaged");
		*words[i / 64] ^= 1ULL << i % 64;
	}
}

TEST_F(growing, refuses_bad_arguments)
{
	marklock_region_t *other;

	EXPECT_ERROR(EINVAL, marklock_region_resize(NULL, MAX), "not open");
	EXPECT_ERROR(EFBIG, marklock_region_resize(region, SIZE_MAX), "at most");
	options.max_size = SMALL - 1;
	EXPECT_ERROR(EINVAL, marklock_region_open_with(PATH, &options, &other), "less than");
	options.max_size = SIZE_MAX;
	EXPECT_ERROR(EFBIG, marklock_region_open_with(PATH, &options, &other), "at most");
	options.size = options.max_size = LARGE;
	EXPECT_ERROR(EBUSY, marklock_region_open_with(PATH, &options, &other), "first opener");
	options.max_size = 0;
	EXPECT_ERROR(EINVAL, marklock_region_open_with(PATH, &options, &other), "has room for");

	ASSERT_EQ(0, marklock_region_close(region));
	EXPECT_ERROR(EINVAL, marklock_region_resize(region, MAX), "not open");
}

TEST(the_data_moves_only_when_idle)
{
	start(false);
	ASSERT_EQ(0, marklock_enter(last_lock(SMALL)));
	EXPECT_ERROR(EBUSY, grow(LARGE), "holds or waits");
	EXPECT_EQ(0, marklock_exit(last_lock(SMALL)));
}

TEST(the_old_address_of_moved_data_is_private)
{
	marklock_t *old;
	uint64_t word;

	start(false);
	old = marklock_region_data(region);
	ASSERT_EQ(0, touch(old) ?: touch(old));
	word = old->word;
	ASSERT_EQ(0, grow(LARGE));
	ASSERT_EQ(old, mmap(old, SMALL, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));

	/* Where that was a bias, the thread remembers it, and must not take it here. */
	if (has_bias(region)) {
		old->word = word;
		EXPECT_EQ(EXDEV, marklock_try_enter(old));
		old->word = 0;
	}
	ASSERT_EQ(0, marklock_enter(old));
	EXPECT_EQ(0, marklock_region_close(region));
	EXPECT_EQ(1, marklock_depth(old));
}

TEST(moving_leaks_nothing)
{
	unsigned int descriptors = 0;
	long size = 0;

	/* The first round opens the module's device, which stays. */
	for (int round = 0; round < 3; round++) {
		descriptors = count_descriptors();
		size = memory_status("VmSize:");
		start(false);
		in_child(stay, NULL);
		ASSERT_EQ(0, grow(LARGE) ?: marklock_region_close(region));
	}
	EXPECT_EQ(size, memory_status("VmSize:"));
	EXPECT_EQ(descriptors, count_descriptors());
	EXPECT_EQ(0, count_file_locks(PATH));
}

static void join_and_lose_descriptors(void *arg UNUSED)
{
	require(!touch(last_lock(SMALL)));
	close_descriptors();
}

TEST(on_overlayfs_a_user_with_no_descriptor_is_seen)
{
	private_mounts();
	mount_overlay();
	ASSERT_EQ(0, marklock_region_open(OVERLAY "/region", SMALL, &region));
	process_start(join_and_lose_descriptors, NULL);
	EXPECT_ERROR(EBUSY, grow(LARGE), "another process");
}

TEST(only_the_size_takes_room_and_a_full_disk_is_an_error)
{
	struct stat status;
	void *data;

	start(false);
	data = marklock_region_data(region);
	ASSERT_EQ(0, stat(PATH, &status));
	ASSERT_GT(MAX / 2, (size_t)status.st_blocks * 512);
	ASSERT_EQ(0, mount(NULL, "/dev/shm", NULL, MS_REMOUNT, "size=768k"));

	EXPECT_ERROR(ENOSPC, grow(MAX), "room");
	EXPECT_ERROR(ENOSPC, grow(LARGE), "room");
	ASSERT_EQ(0, setrlimit(RLIMIT_FSIZE, &(struct rlimit){ LARGE, LARGE }));
	EXPECT_ERROR(EFBIG, grow(2 * LARGE), "RLIMIT_FSIZE");
	EXPECT_EQ(SMALL, marklock_region_size(region));
	EXPECT_EQ(data, marklock_region_data(region));
}

TEST(a_file_cut_within_its_room_is_refused)
{
	struct stat status;

	start(false);
	ASSERT_EQ(0, marklock_region_close(region) ?: stat(PATH, &status));
	ASSERT_EQ(0, truncate(PATH, status.st_size - 1));
	EXPECT_ERROR(EBADMSG, marklock_region_open(PATH, 0, &region), "truncated");
}

TEST(the_programs_mapping_must_be_long_enough)
{
	start(true);
	EXPECT_ERROR(EINVAL, marklock_region_resize(region, MEDIUM), "extend it first");
	ASSERT_EQ(0, munmap((char *)options.data + MAX, LARGE - MAX));
	EXPECT_ERROR(EINVAL, grow(LARGE), "does not span");
	ASSERT_NE(MAP_FAILED, mmap((char *)options.data + MAX, LARGE - MAX, PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	EXPECT_ERROR(EINVAL, grow(LARGE), "does not span");

	ASSERT_EQ(0, marklock_region_close(region));
	options.max_size = 0;
	EXPECT_ERROR(EINVAL, marklock_region_open_with(PATH, &options, &region), "can grow to");
}

TEST(growth_takes_over_private_memory_and_no_other_region)
{
	struct marklock_region_options tail = { .size = SMALL };
	marklock_region_t *neighbour;
	struct actor *child;

	start(true);
	ASSERT_EQ(0, truncate(DATA, LARGE));
	tail.data = (char *)options.data + 2 * MAX;
	ASSERT_EQ(0, marklock_region_open_with(NULL, &tail, &neighbour));
	EXPECT_ERROR(EEXIST, grow(LARGE), "another region");
	ASSERT_EQ(0, marklock_region_close(neighbour));

	ASSERT_EQ(0, touch(last_lock(LARGE)) ?: touch(last_lock(LARGE)));
	last_lock(LARGE)->word = 0;
	ASSERT_EQ(0, marklock_enter(last_lock(SMALL)));
	ASSERT_EQ(0, grow(LARGE));
	ASSERT_EQ(0, marklock_enter(last_lock(LARGE)));
	child = actor_start(region, ACTOR_PROCESS);
	EXPECT_EQ(EBUSY, actor_call(child, marklock_try_enter, last_lock(LARGE)));
	EXPECT_EQ(EBUSY, actor_call(child, marklock_try_enter, last_lock(SMALL)));
}

TEST_HARNESS_MAIN
