// SPDX-License-Identifier: GPL-2.0
/* The close that writes nothing to the disk. */
#include <kselftest_harness.h>
#include <marklock/domain.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "support/host.h"

#define PATH "/dev/shm/region"

static const struct marklock_region_options options = { .size = 4096 };
static marklock_region_t *region;
static unsigned int syncs;

/* The library's calls come here. */
int msync(void *addr, size_t len, int flags)
{
	syncs += !!(flags & MS_SYNC);
	return (int)syscall(SYS_msync, addr, len, flags);
}

FIXTURE(scratch){};

FIXTURE_SETUP(scratch)
{
	private_mounts();
	require(open_and_tell(PATH, options, &region) == MARKLOCK_OPEN_NEW);
	syncs = 0;
}

FIXTURE_TEARDOWN(scratch)
{
}

static int close_and_reopen(int (*close_it)(marklock_region_t *))
{
	require(!close_it(region));
	return open_and_tell(PATH, options, &region);
}

TEST_F(scratch, it_syncs_nothing_and_keeps_the_data)
{
	memcpy(marklock_region_data(region), "kept", sizeof("kept"));
	EXPECT_EQ(MARKLOCK_OPEN_REOPENED, close_and_reopen(marklock_region_close_unsynced));
	EXPECT_EQ(0, syncs);
	EXPECT_STREQ("kept", marklock_region_data(region));
	EXPECT_EQ(MARKLOCK_OPEN_REOPENED, close_and_reopen(marklock_region_close));
	EXPECT_LT(0, syncs);
}

TEST_F(scratch, after_a_reboot_the_region_is_unclean)
{
	struct marklock_header *header = map_file(PATH, sizeof(*header));

	ASSERT_EQ(0, marklock_region_close_unsynced(region));
	header->place.boot++;
	EXPECT_EQ(MARKLOCK_OPEN_UNCLEAN, open_and_tell(PATH, options, &region));

	ASSERT_EQ(0, marklock_region_close_unsynced(region));
	header->place.boot = 0;
	EXPECT_EQ(MARKLOCK_OPEN_UNCLEAN, open_and_tell(PATH, options, &region));

	ASSERT_EQ(0, marklock_region_close(region));
	header->place.boot++;
	EXPECT_EQ(MARKLOCK_OPEN_REOPENED, open_and_tell(PATH, options, &region));
}

static void open_and_stay(void *arg UNUSED)
{
	require(!marklock_region_open_with(PATH, &options, &region));
}

TEST_F(scratch, a_later_crash_is_still_told)
{
	ASSERT_EQ(0, marklock_region_close_unsynced(region));
	process_kill(process_start(open_and_stay, NULL));
	EXPECT_EQ(MARKLOCK_OPEN_UNCLEAN, open_and_tell(PATH, options, &region));
}

static void use_once_left(void *header)
{
	AWAIT(__atomic_load_n(&((struct marklock_header *)header)->phase, __ATOMIC_RELAXED) ==
	      MARKLOCK_PHASE_LEFT);
	require(!touch(marklock_region_data(region)));
}

TEST_F(scratch, so_is_that_of_a_child_which_begins_to_use_it_afterwards)
{
	struct marklock_header *header = map_file(PATH, sizeof(*header));
	pid_t child = fork_child();

	if (!child) {
		use_once_left(header);
		_exit(0);
	}
	ASSERT_EQ(0, marklock_region_close_unsynced(region));
	ASSERT_EQ(0, child_status(child));
	EXPECT_EQ(MARKLOCK_OPEN_UNCLEAN, open_and_tell(PATH, options, &region));
}

TEST_F(scratch, it_refuses_what_a_close_refuses)
{
	ASSERT_EQ(0, marklock_enter(marklock_region_data(region)));
	EXPECT_EQ(EBUSY, marklock_region_close_unsynced(region));
	EXPECT_EQ(EINVAL, marklock_region_close_unsynced(NULL));
}

TEST_HARNESS_MAIN
