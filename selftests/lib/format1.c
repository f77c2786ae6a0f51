// SPDX-License-Identifier: GPL-2.0
/* Regions that marklock 0.1.0 wrote, on either of its back ends. See format1/write.c. */
#include <fcntl.h>
#include <kselftest_harness.h>
#include <marklock/domain.h>

#include "format1/contents.h"
#include "support/host.h"
#include "support/kill_points.h"
#include "support/step.h"

#define TABLES "/dev/shm/tables"
#define DATA   "/dev/shm/data"

/* The bytes that 0.1.0 locks. */
#define OLD_GATE  0
#define OLD_USERS 1

static const char *fixture;
static struct marklock_region_options options;

static void unpack(const char *suffix, const char *to)
{
	int fd = open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	char path[PATH_MAX], bytes[8192];
	struct run run;
	FILE *from;

	snprintf(path, sizeof(path), "selftests/lib/format1/%s%s.runs", fixture, suffix);
	from = fopen(path, "re");
	require(fd >= 0 && from);
	do {
		require(fread(&run, sizeof(run), 1, from) && run.length <= sizeof(bytes));
		require(fread(bytes, 1, run.length, from) == run.length);
		require(pwrite(fd, bytes, run.length, run.offset) == (ssize_t)run.length);
	} while (run.length);
	require(!ftruncate(fd, run.offset) && !close(fd) && !fclose(from));
}

static void unpack_all(void)
{
	unpack("", TABLES);
	if (!strstr(fixture, "own"))
		return;
	unpack("-data", DATA);
	options.size = sizeof(struct contents);
	if (!options.data)
		options.data = map_file(DATA, options.size);
}

static uint32_t version(void)
{
	int fd = open(TABLES, O_RDONLY | O_CLOEXEC);
	struct marklock_format format;

	require(read(fd, &format, sizeof(format)) == sizeof(format) && !close(fd));
	return format.version;
}

static void check_unchanged(const struct contents *data)
{
	struct marklock_info info = info_of(&data->hashed);

	require(!strcmp(data->text, TEXT));
	require(info.hash == data->hash && info.age == 3 && !strcmp(info.name, "hashed"));
	require(info_of(&data->unrecoverable).unrecoverable);
	require(info_of(&data->held_revoked_hashed).hash == data->revoked_hash);

	info = info_of(&data->held);
	require(info.depth == 2 && info.owner.pid == data->holder_pid);
	require(info_of(&data->orphaned).depth == 1);
	require(info_of(&data->spilled[NR_SPILLED - 1]).depth == 1);
	if (strstr(fixture, "module")) {
		require(info.state == MARKLOCK_BIASED);
		require(!strcmp(info_of(&data->classed).class_name, "Account"));
	}
}

static void check_whole(marklock_region_t *region)
{
	struct contents *data = marklock_region_data(region);
	uint32_t hash;

	check_unchanged(data);
	require(!touch(&data->hashed) && !touch(&data->classed) && !touch(&data->revoked));
	require(marklock_enter(&data->unrecoverable) == ENOTRECOVERABLE);
	inherit(&data->orphaned);
	inherit(&data->held);
	require(info_of(&data->held).last_dead.pid == data->holder_pid);
	inherit(&data->held_inflated);
	inherit(&data->held_revoked);
	inherit(&data->held_revoked_hashed);
	require(!marklock_hash(&data->held_revoked_hashed, &hash) && hash == data->revoked_hash);
	for (int i = 0; i < NR_SPILLED; i++)
		inherit(&data->spilled[i]);
	require(!marklock_region_close(region) && version() == MARKLOCK_FORMAT_VERSION);
}

FIXTURE(old){};

FIXTURE_VARIANT(old)
{
	const char *name;
	int told;
};

FIXTURE_VARIANT_ADD(old, futex_closed){ "futex-closed", MARKLOCK_OPEN_REOPENED };
FIXTURE_VARIANT_ADD(old, futex_crashed){ "futex-crashed", MARKLOCK_OPEN_UNCLEAN };
FIXTURE_VARIANT_ADD(old, futex_copied){ "futex-copied", MARKLOCK_OPEN_UNCLEAN };
FIXTURE_VARIANT_ADD(old, futex_own){ "futex-own", MARKLOCK_OPEN_UNCLEAN };
FIXTURE_VARIANT_ADD(old, module_closed){ "module-closed", MARKLOCK_OPEN_REOPENED };
FIXTURE_VARIANT_ADD(old, module_crashed){ "module-crashed", MARKLOCK_OPEN_UNCLEAN };
FIXTURE_VARIANT_ADD(old, module_copied){ "module-copied", MARKLOCK_OPEN_UNCLEAN };
FIXTURE_VARIANT_ADD(old, module_own){ "module-own", MARKLOCK_OPEN_UNCLEAN };

static void set_up(const char *name)
{
	private_mounts();
	fixture = name;
	unpack_all();
	require(version() == 1);
}

FIXTURE_SETUP(old)
{
	set_up(variant->name);
}

FIXTURE_TEARDOWN(old)
{
}

TEST_F(old, opens_whole)
{
	marklock_region_t *region;

	ASSERT_EQ(variant->told, open_and_tell(TABLES, options, &region));
	check_whole(region);
	EXPECT_EQ(MARKLOCK_OPEN_REOPENED, open_and_tell(TABLES, options, &region));
}

TEST_F(old, grows_whole)
{
	marklock_region_t *region;
	size_t size;

	ASSERT_EQ(0, marklock_region_open_with(TABLES, &options, &region));
	size = marklock_region_size(region);
	/* The rest of its last page is all that the program's own mapping has to spare. */
	ASSERT_EQ(0, marklock_region_resize(region, options.data ? size + 8 : 100 * size));
	EXPECT_LT(size, marklock_region_size(region));
	check_whole(region);
}

static void *join(void *region)
{
	marklock_thread_t self;

	require(!marklock_self(region, &self));
	return NULL;
}

TEST_F(old, keeps_its_dead_holders_while_their_slots_are_reused)
{
	marklock_region_t *region;
	struct contents *data;

	ASSERT_EQ(0, marklock_region_open_with(TABLES, &options, &region));
	data = marklock_region_data(region);
	for (int i = 0; i < 200; i++)
		in_thread(join, region);
	inherit(&data->orphaned);
	inherit(&data->held);
	inherit(&data->held_revoked);
	inherit(&data->spilled[NR_SPILLED - 1]);
}

TEST_F(old, is_inspected_without_a_change)
{
	marklock_region_t *region;
	struct contents *data;

	options.read_only = true;
	ASSERT_EQ(0, marklock_region_open_with(TABLES, &options, &region));
	data = marklock_region_data(region);
	check_unchanged(data);
	EXPECT_FALSE(marklock_alive(region, info_of(&data->held).owner.thread));
	EXPECT_EQ(1, version());
}

static void expect_refusal_while_locked(short type, off_t byte)
{
	struct flock lock = { .l_type = type, .l_start = byte, .l_len = 1 };
	marklock_region_t *region;
	int fd;

	set_up("futex-crashed");
	fd = open(TABLES, O_RDWR | O_CLOEXEC);
	require(!fcntl(fd, F_OFD_SETLK, &lock));
	require(marklock_region_open(TABLES, 0, &region) == EBUSY);
	require(strstr(marklock_error(), "0.1") && version() == 1);

	close(fd);
	require(open_and_tell(TABLES, options, &region) == MARKLOCK_OPEN_UNCLEAN);
	check_whole(region);
}

TEST(a_user_of_the_old_version_is_not_waited_for)
{
	expect_refusal_while_locked(F_RDLCK, OLD_USERS);
}

TEST(nor_is_one_in_its_first_open_callback)
{
	expect_refusal_while_locked(F_WRLCK, OLD_GATE);
}

static void migrate(void)
{
	marklock_region_t *region;

	steps_begin();
	marklock_region_open_with(TABLES, &options, &region);
	steps_end();
}

static void open_after_kill(void)
{
	marklock_region_t *region;

	require(open_and_tell(TABLES, options, &region) == MARKLOCK_OPEN_UNCLEAN);
	check_whole(region);
}

FIXTURE(migration){};

FIXTURE_SETUP(migration)
{
	set_up("module-copied");
}

FIXTURE_TEARDOWN(migration)
{
}

TEST_F_TIMEOUT(migration, survives_a_kill_at_any_instruction, 600)
{
	const struct kill_points points = { unpack_all, migrate, NULL, open_after_kill };

	EXPECT_LT(1000, kill_at_each_point(&points));
}

TEST_HARNESS_MAIN
