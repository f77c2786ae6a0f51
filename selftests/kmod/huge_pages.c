// SPDX-License-Identifier: GPL-2.0
/* Regions on hugetlbfs. Only in a guest may a test size the pool of huge pages. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "support/actor.h"
#include "support/errors.h"
#include "support/host.h"
#include "support/step.h"

#define MOUNT "/dev/shm/huge"
#define PATH  MOUNT "/region"
#define POOL  "/sys/kernel/mm/hugepages/hugepages-2048kB/"
#define PAGE  ((size_t)2 << 20)
#define PAGES 12

/* Its tables fit in one page, and its room does not fit in the pool. */
static struct marklock_region_options options = {
	.size = 1000,
	.max_size = PAGE * 2 * PAGES + 8,
	.max_threads = 16,
	.max_holds = 1024,
};
static marklock_region_t *region;

static void set_pool(int pages)
{
	FILE *file = fopen(POOL "nr_hugepages", "we");

	require(file && fprintf(file, "%d\n", pages) > 0 && !fclose(file));
}

static long free_pages(void)
{
	FILE *file = fopen(POOL "free_hugepages", "re");
	char line[32];

	require(file && fgets(line, sizeof(line), file) && !fclose(file));
	return strtol(line, NULL, 10);
}

static marklock_t *last_lock(void)
{
	return (marklock_t *)marklock_region_data(region) +
	       marklock_region_size(region) / sizeof(marklock_t) - 1;
}

static void set_up(void)
{
	private_mounts();
	require(!mkdir(MOUNT, 0700) && !mount("none", MOUNT, "hugetlbfs", 0, "pagesize=2M"));
	set_pool(PAGES);
	/* The last case's mount may still be going away. */
	AWAIT(free_pages() == PAGES);
}

FIXTURE(huge){};

FIXTURE_VARIANT(huge)
{
	const char *backend;
};

FIXTURE_VARIANT_ADD(huge, module){ "module" };
FIXTURE_VARIANT_ADD(huge, futex){ "futex" };

FIXTURE_SETUP(huge)
{
	require(!setenv("MARKLOCK_BACKEND", variant->backend, true));
	set_up();
}

FIXTURE_TEARDOWN(huge)
{
	set_pool(0);
}

TEST_F(huge, locks_wait_and_recover_in_a_region_that_grows)
{
	struct actor *holder, *entrant;

	ASSERT_EQ(MARKLOCK_OPEN_NEW, open_and_tell(PATH, options, &region));
	EXPECT_STREQ(variant->backend, marklock_region_backend(region));
	EXPECT_EQ(PAGES - 2, free_pages());
	holder = actor_start(region, ACTOR_PROCESS);
	entrant = actor_start(region, ACTOR_PROCESS);
	ASSERT_EQ(0, marklock_region_resize(region, 2 * PAGE + 8));
	EXPECT_EQ(PAGES - 4, free_pages());

	ASSERT_EQ(0, actor_call(entrant, marklock_enter, last_lock()));
	ASSERT_EQ(WAITING, actor_call(entrant, marklock_wait, last_lock()));
	ASSERT_EQ(0, actor_call(holder, marklock_enter, last_lock()));
	ASSERT_EQ(0, actor_call(holder, marklock_notify, last_lock()));
	actor_kill(holder);
	EXPECT_EQ(EOWNERDEAD, actor_result(entrant));
	actor_kill(entrant);

	ASSERT_EQ(0, marklock_region_close(region));
	ASSERT_EQ(MARKLOCK_OPEN_REOPENED, open_and_tell(PATH, options, &region));
	EXPECT_EQ(2 * PAGE + 8, marklock_region_size(region));
	inherit(last_lock());
}

static void hold_with_no_descriptor(void *arg UNUSED)
{
	require(!marklock_region_open_with(PATH, &options, &region));
	require(!marklock_enter(last_lock()));
	close_descriptors();
}

TEST_F(huge, a_holder_outlives_its_descriptors)
{
	pid_t holder = process_start(hold_with_no_descriptor, NULL);

	ASSERT_EQ(NOT_TOLD, open_and_tell(PATH, options, &region));
	EXPECT_EQ(EBUSY, marklock_try_enter(last_lock()));
	process_kill(holder);
	inherit(last_lock());
}

static bool file_is_mapped(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	bool found = false;
	char line[512];

	require(maps);
	while (fgets(line, sizeof(line), maps))
		found |= !!strstr(line, PATH);
	fclose(maps);
	return found;
}

TEST_F(huge, a_move_and_a_close_give_every_page_back)
{
	struct actor *thread;

	options.max_size = 0;
	ASSERT_EQ(0, marklock_region_open_with(PATH, &options, &region));
	thread = actor_start(region, ACTOR_THREAD);
	ASSERT_EQ(0, actor_call(thread, touch, last_lock()));
	ASSERT_EQ(0, marklock_region_resize(region, PAGE + 8));
	ASSERT_EQ(0, actor_call(thread, touch, last_lock()));

	/* The close has an idle member to deal with, and no way to open the file. */
	ASSERT_EQ(0, rename(PATH, PATH ".moved"));
	close_descriptors();
	ASSERT_EQ(0, marklock_region_close(region));
	EXPECT_FALSE(file_is_mapped());
	EXPECT_EQ(0, count_file_locks(PATH ".moved"));
	ASSERT_EQ(0, unlink(PATH ".moved"));
	AWAIT(free_pages() == PAGES);
	actor_end(thread);
}

TEST_F(huge, an_empty_pool_is_an_error)
{
	struct marklock_region_options large = options;

	large.size = options.max_size;
	EXPECT_ERROR(ENOSPC, marklock_region_open_with(PATH, &large, &region), "room");
	EXPECT_EQ(PAGES, free_pages());
	EXPECT_FALSE(file_is_mapped());

	ASSERT_EQ(0, marklock_region_open_with(PATH, &options, &region));
	EXPECT_ERROR(ENOSPC, marklock_region_resize(region, options.max_size), "room");
	EXPECT_EQ(options.size, marklock_region_size(region));
	EXPECT_EQ(0, marklock_set_name(last_lock(), "name") ?: touch(last_lock()));
}

TEST_F(huge, a_memfd_and_the_programs_own_mapping)
{
	struct marklock_region_options own = { .size = PAGE, .max_threads = 16, .max_holds = 1024 };
	struct actor *holder;

	own.data = map_file(MOUNT "/data", PAGE);
	ASSERT_EQ(0, marklock_region_open_fd(memfd_create("test", MFD_HUGETLB), &own, &region));
	holder = actor_start(region, ACTOR_PROCESS);
	ASSERT_EQ(0, actor_call(holder, marklock_enter, last_lock()));
	EXPECT_EQ(EBUSY, marklock_try_enter(last_lock()));
	actor_kill(holder);
	inherit(last_lock());
}

TEST_F(huge, a_foreign_file_is_refused)
{
	char *bytes = map_file(PATH, PAGE);

	EXPECT_ERROR(EINVAL, marklock_region_open_with(PATH, &options, &region), "not a marklock");
	ASSERT_EQ(0, marklock_region_open_with("/dev/shm/small", &options, &region));
	memcpy(bytes, map_file("/dev/shm/small", 4096), 4096);
	EXPECT_ERROR(EINVAL, marklock_region_open_with(PATH, &options, &region), "not made for");
}

static void make_file(void)
{
	steps_begin();
	require(!marklock_region_open_with(PATH, &options, &region));
	steps_end();
}

static void use_file(void)
{
	require(!marklock_region_open_with(PATH, &options, &region));
	require(!touch(last_lock()) && !marklock_region_close(region));
}

FIXTURE(maker){};

FIXTURE_SETUP(maker)
{
	set_up();
}

FIXTURE_TEARDOWN(maker)
{
	set_pool(0);
}

static bool has_length_but_no_header(void)
{
	int fd = open(PATH, O_RDONLY | O_CLOEXEC);
	char first = 1;

	if (fd >= 0)
		require(pread(fd, &first, 1, 0) >= 0 && !close(fd));
	return !first;
}

TEST_F_TIMEOUT(maker, may_be_killed_before_it_writes_the_header, 900)
{
	pid_t child = fork_child();

	if (!child) {
		make_file();
		_exit(1);
	}
	step_attach(child);
	ASSERT_TRUE(step_to(child, (uintptr_t)dlsym(RTLD_NEXT, "fallocate")));
	while (!has_length_but_no_header())
		ASSERT_TRUE(step(child));
	process_kill(child);
	use_file();
}

TEST_HARNESS_MAIN
