// SPDX-License-Identifier: GPL-2.0
/* Where a region's file may be, and what its creation leaves in the directory. */
#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <seccomp.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "kselftest_harness.h"
#include "support/support.h"

static const struct marklock_region_options for_everybody = { .size = 8, .mode = 0666 };
static char directory[PATH_MAX], path[PATH_MAX + 8];
static unsigned int mock_type;

/* The library calls these two in place of libc's. */
int statfs(const char *file, struct statfs *buf)
{
	int result = (int)syscall(SYS_statfs, file, buf);

	if (mock_type)
		buf->f_type = mock_type;
	return result;
}

int fstatfs(int fildes, struct statfs *buf)
{
	int result = (int)syscall(SYS_fstatfs, fildes, buf);

	if (mock_type)
		buf->f_type = mock_type;
	return result;
}

FIXTURE(place){};

FIXTURE_SETUP(place)
{
	scratch_path(directory);
	ASSERT_EQ(0, mkdir(directory, 0700));
	snprintf(path, sizeof(path), "%s/region", directory);
	umask(077);
}

FIXTURE_TEARDOWN(place)
{
	unlink(path);
	rmdir(directory);
}

static int open_and_close(const struct marklock_region_options *options)
{
	marklock_region_t *region;

	return marklock_region_open_with(path, options, &region) ?: marklock_region_close(region);
}

TEST_F(place, network_and_user_space_file_systems_are_refused)
{
	static const struct {
		unsigned int type;
		const char *name;
	} refused[] = { { NFS_SUPER_MAGIC, "NFS" },
			{ FUSE_SUPER_MAGIC, "FUSE" },
			{ CIFS_SUPER_MAGIC, "SMB" },
			{ SMB2_SUPER_MAGIC, "SMB" },
			{ CEPH_SUPER_MAGIC, "CephFS" } };

	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		mock_type = refused[i].type;
		EXPECT_EQ(EOPNOTSUPP, open_and_close(&for_everybody));
		EXPECT_NE(NULL, strstr(marklock_error(), refused[i].name));
		EXPECT_EQ(-1, access(path, F_OK));

		/* One that is there already can only be inspected. */
		mock_type = 0;
		ASSERT_EQ(0, open_and_close(&for_everybody));
		mock_type = refused[i].type;
		EXPECT_EQ(EOPNOTSUPP, open_and_close(&for_everybody));
		EXPECT_NE(NULL, strstr(marklock_error(), refused[i].name));
		EXPECT_EQ(0,
			  open_and_close(&(struct marklock_region_options){ .read_only = true }));
		ASSERT_EQ(0, unlink(path));
	}
}

/* Remove all but the region's file, and return how many that were. */
static unsigned int remove_strays(void)
{
	DIR *listing = opendir(directory);
	unsigned int count = 0;

	require(listing);
	for (const struct dirent *entry; (entry = readdir(listing));)
		count += strcmp(entry->d_name, "region") &&
			 !unlinkat(dirfd(listing), entry->d_name, 0);
	closedir(listing);
	return count;
}

static mode_t mode_of(const char *file)
{
	struct stat status;

	require(!stat(file, &status));
	return status.st_mode & 0777;
}

/* Create the region in a child, whose call @number meets @action if it has @flags in @argument. */
static int create_under_filter(uint32_t action, int number, unsigned int argument, int flags)
{
	pid_t child = fork_child();
	scmp_filter_ctx filter;

	if (child)
		return child_status(child);
	filter = seccomp_init(SCMP_ACT_ALLOW);
	require(!seccomp_rule_add(filter, action, number, 1,
				  SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, flags, flags)));
	require(!setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) && !seccomp_load(filter));
	_exit(open_and_close(&for_everybody));
}

TEST_F(place, a_creator_that_is_killed_leaves_no_other_file)
{
	const int calls[] = { SCMP_SYS(fchmod), SCMP_SYS(linkat), SCMP_SYS(ftruncate) };

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		EXPECT_EQ(128 + SIGSYS, create_under_filter(SCMP_ACT_KILL_PROCESS, calls[i], 0, 0));
		EXPECT_EQ(0, remove_strays());
		EXPECT_EQ(0, open_and_close(&for_everybody));
		EXPECT_EQ(0666, mode_of(path));
		ASSERT_EQ(0, unlink(path));
	}
}

TEST_F(place, creation_needs_neither_o_tmpfile_nor_proc)
{
	EXPECT_EQ(0,
		  create_under_filter(SCMP_ACT_ERRNO(EOPNOTSUPP), SCMP_SYS(openat), 2, O_TMPFILE));
	EXPECT_EQ(0666, mode_of(path));
	ASSERT_EQ(0, unlink(path));

	EXPECT_EQ(0, create_under_filter(SCMP_ACT_ERRNO(ENOENT), SCMP_SYS(linkat), 4,
					 AT_SYMLINK_FOLLOW));
	EXPECT_EQ(0666, mode_of(path));
	EXPECT_EQ(0, remove_strays());
}

TEST_HARNESS_MAIN
