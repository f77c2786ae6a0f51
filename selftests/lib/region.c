// SPDX-License-Identifier: GPL-2.0
/* Opening, joining, reopening and closing regions. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "kselftest_harness.h"
#include "support/actor.h"
#include "support/support.h"

#define SIZE 10000

/* What first-open callbacks have seen, in all processes. */
struct openings {
	volatile int calls; /* a callback runs alone */
	volatile int how;
	volatile int unclean;
	atomic_bool hold; /* the callback does not return while this is set */
	int result;
};

FIXTURE(file)
{
	char path[PATH_MAX];
	struct openings *seen;
	struct marklock_region_options options;
};

static int note_opening(marklock_region_t *region, enum marklock_opening how, void *arg)
{
	struct openings *seen = arg;

	require(marklock_region_size(region) == SIZE);
	seen->how = how;
	seen->unclean += how == MARKLOCK_OPEN_UNCLEAN;
	seen->calls++;
	AWAIT(!seen->hold);
	return seen->result;
}

FIXTURE_SETUP(file)
{
	scratch_path(self->path);
	self->seen = shared_memory(sizeof(*self->seen));
	self->options = (struct marklock_region_options){
		.size = SIZE,
		.first_open = note_opening,
		.arg = self->seen,
	};
}

FIXTURE_TEARDOWN(file)
{
	unlink(self->path);
}

static marklock_region_t *open_file(FIXTURE_DATA(file) * self)
{
	marklock_region_t *region;

	require(!marklock_region_open_with(self->path, &self->options, &region));
	return region;
}

/* A process that opens the region by itself, at another address, and holds its first lock. */
static pid_t start_holder(FIXTURE_DATA(file) * self)
{
	atomic_bool *holds = shared_memory(sizeof(*holds));
	pid_t child = fork_child();

	if (!child) {
		shared_memory(1 << 28);
		require(!marklock_enter(marklock_region_data(open_file(self))));
		*holds = true;
		pause();
	}
	AWAIT(*holds);
	return child;
}

static void crash(pid_t child)
{
	require(!kill(child, SIGKILL) && child_status(child) == 128 + SIGKILL);
}

TEST_F(file, is_new_zero_and_private)
{
	static const char zeros[SIZE];
	marklock_region_t *region;
	struct stat status;

	umask(0);
	ASSERT_EQ(0, marklock_region_open(self->path, SIZE, &region));
	ASSERT_EQ(0, stat(self->path, &status));
	EXPECT_EQ(0600, status.st_mode & 0777);
	EXPECT_LT(status.st_blocks * 512, 128 * 1024);
	EXPECT_EQ(0, (uintptr_t)marklock_region_data(region) % 4096);
	EXPECT_EQ(0, memcmp(marklock_region_data(region), zeros, SIZE));
	EXPECT_STREQ(getenv("MARKLOCK_BACKEND") ?: marklock_backend(),
		     marklock_region_backend(region));
	EXPECT_EQ(0, marklock_region_close(region));
	EXPECT_EQ(EINVAL, marklock_region_close(region));
}

TEST_F(file, takes_its_mode)
{
	struct stat status;

	umask(077);
	self->options.mode = 0660;
	open_file(self);
	ASSERT_EQ(0, stat(self->path, &status));
	EXPECT_EQ(0660, status.st_mode & 0777);
}

TEST_F(file, keeps_data_and_hashes)
{
	marklock_region_t *region = open_file(self);
	marklock_t *locks = marklock_region_data(region);
	uint32_t before, after;

	EXPECT_EQ(MARKLOCK_OPEN_NEW, self->seen->how);
	ASSERT_EQ(0, marklock_hash(&locks[0], &before));
	ASSERT_EQ(0, touch(&locks[1]));
	ASSERT_EQ(has_bias(region), info_of(&locks[1]).state == MARKLOCK_BIASED);
	((char *)locks)[SIZE - 1] = 'z';
	ASSERT_EQ(0, marklock_region_close(region));

	/* The bias of one back end must not get in the way of the other. */
	ASSERT_EQ(0, setenv("MARKLOCK_BACKEND", "futex", 1));
	self->options.size = 0;
	locks = marklock_region_data(open_file(self));
	EXPECT_EQ(MARKLOCK_OPEN_REOPENED, self->seen->how);
	EXPECT_EQ('z', ((char *)locks)[SIZE - 1]);
	ASSERT_EQ(0, marklock_hash(&locks[0], &after));
	EXPECT_EQ(before, after);
	EXPECT_EQ(0, touch(&locks[1]));
}

static int note_address(const struct marklock_claim *claim, void *address)
{
	*(uint64_t *)address = claim->address;
	return 0;
}

TEST_F(file, is_joined_at_another_address)
{
	pid_t holder = start_holder(self);
	marklock_region_t *region;
	marklock_t *lock;
	uint64_t theirs = 0;

	/* These take the addresses that the holder's mappings got. */
	arena_open(true, SIZE, &lock);
	region = open_file(self);
	lock = marklock_region_data(region);
	ASSERT_EQ(0, marklock_survey(region, note_address, &theirs));
	ASSERT_TRUE(theirs && theirs != (uintptr_t)lock);

	EXPECT_EQ(1, self->seen->calls);
	EXPECT_EQ(EBUSY, marklock_try_enter(lock));
	EXPECT_EQ(holder, info_of(lock).owner.pid);
	EXPECT_EQ(1, info_of(lock).depth);
	crash(holder);
	EXPECT_EQ(EOWNERDEAD, marklock_enter(lock));
}

TEST_F(file, reopens_after_everybody_crashed)
{
	crash(start_holder(self));
	EXPECT_EQ(EOWNERDEAD, marklock_enter(marklock_region_data(open_file(self))));
	EXPECT_EQ(MARKLOCK_OPEN_UNCLEAN, self->seen->how);
}

/* A copy is what a reboot leaves too: the same bytes, and no kernel that saw anybody die. */
TEST_F(file, a_copy_made_while_held_recovers)
{
	pid_t holder = start_holder(self);
	int from = open(self->path, O_RDONLY), to;

	ASSERT_EQ(0, unlink(self->path));
	to = open(self->path, O_WRONLY | O_CREAT, 0600);
	while (sendfile(to, from, NULL, 1 << 30) > 0)
		;
	EXPECT_EQ(EOWNERDEAD, marklock_enter(marklock_region_data(open_file(self))));
	EXPECT_EQ(MARKLOCK_OPEN_UNCLEAN, self->seen->how);
	crash(holder);
}

TEST_F(file, a_word_that_outlived_its_record_recovers)
{
	marklock_t *locks = marklock_region_data(open_file(self));
	struct actor *live = actor_start(open_file(self), ACTOR_THREAD);

	/* As if the word's page had reached the disk, and the slot's had not. */
	prepare(&locks[0], MARKLOCK_THIN);
	ASSERT_EQ(0, actor_call(live, marklock_enter, &locks[0]));
	locks[1] = locks[0];
	locks[2] = locks[0];
	EXPECT_EQ(EOWNERDEAD, marklock_enter(&locks[1]));
	EXPECT_EQ(EOWNERDEAD, actor_call(live, marklock_enter, &locks[2]));
	EXPECT_EQ(EBUSY, marklock_try_enter(&locks[0]));
}

static pid_t start_opener(FIXTURE_DATA(file) * self)
{
	pid_t child = fork_child();

	if (!child)
		_exit(marklock_region_close(open_file(self)));
	return child;
}

/* Blocked file locks are the lines of /proc/locks with an arrow. */
static bool someone_waits_for(const char *path)
{
	FILE *locks = fopen("/proc/locks", "re");
	char line[256], inode[32];
	struct stat status;
	bool found = false;

	require(locks && !stat(path, &status));
	snprintf(inode, sizeof(inode), ":%llu ", (unsigned long long)status.st_ino);
	while (fgets(line, sizeof(line), locks))
		found |= strstr(line, "->") && strstr(line, inode);
	fclose(locks);
	return found;
}

TEST_F(file, first_open_runs_alone_and_again_after_a_death)
{
	pid_t first, second;

	self->seen->hold = true;
	first = start_opener(self);
	AWAIT(self->seen->calls == 1);
	second = start_opener(self);
	AWAIT(someone_waits_for(self->path));
	EXPECT_EQ(1, self->seen->calls);

	crash(first);
	AWAIT(self->seen->calls == 2);
	EXPECT_EQ(MARKLOCK_OPEN_NEW, self->seen->how);
	self->seen->hold = false;
	EXPECT_EQ(0, child_status(second));
}

TEST_F(file, first_open_can_fail)
{
	marklock_region_t *region;

	self->seen->result = EDOM;
	EXPECT_EQ(EDOM, marklock_region_open_with(self->path, &self->options, &region));
	EXPECT_EQ(NULL, region);
	self->seen->result = 0;
	open_file(self);
	EXPECT_EQ(MARKLOCK_OPEN_NEW, self->seen->how);
	EXPECT_EQ(2, self->seen->calls);
}

static int fail_holding(marklock_region_t *region, enum marklock_opening how, void *arg)
{
	return note_opening(region, how, arg)			    ?:
		       marklock_enter(marklock_region_data(region)) ?:
								      EDOM;
}

TEST_F(file, a_failed_first_open_lets_nobody_in)
{
	marklock_region_t *region;

	self->options.first_open = fail_holding;
	EXPECT_EQ(EDOM, marklock_region_open_with(self->path, &self->options, &region));
	EXPECT_EQ(EAGAIN, marklock_region_open(self->path, 0, &region));
	EXPECT_EQ(EOWNERDEAD, marklock_region_open_with(self->path, &self->options, &region));
	EXPECT_EQ(MARKLOCK_OPEN_NEW, self->seen->how);
	EXPECT_EQ(2, self->seen->calls);
}

TEST_F(file, stays_unclean_until_a_callback_has_seen_it)
{
	marklock_region_t *region;

	crash(start_holder(self));
	ASSERT_EQ(0, marklock_region_open(self->path, 0, &region));
	ASSERT_EQ(0, marklock_region_close(region));
	ASSERT_EQ(0, marklock_region_close(open_file(self)));
	EXPECT_EQ(MARKLOCK_OPEN_UNCLEAN, self->seen->how);
	open_file(self);
	EXPECT_EQ(MARKLOCK_OPEN_REOPENED, self->seen->how);
}

static void *open_in_thread(void *self)
{
	return open_file(self);
}

TEST_F(file, a_slow_first_open_holds_up_no_fork_and_no_other_region)
{
	void *first, *second;
	pthread_t threads[2];
	marklock_t *other;
	pid_t child;

	self->seen->hold = true;
	ASSERT_EQ(0, pthread_create(&threads[0], NULL, open_in_thread, self));
	AWAIT(self->seen->calls == 1);
	ASSERT_EQ(0, pthread_create(&threads[1], NULL, open_in_thread, self));

	EXPECT_EQ(0, marklock_region_close(arena_open(true, 4096, &other)));
	child = start_opener(self);
	AWAIT(someone_waits_for(self->path));

	self->seen->hold = false;
	ASSERT_EQ(0, pthread_join(threads[0], &first) ?: pthread_join(threads[1], &second));
	EXPECT_EQ(first, second);
	EXPECT_EQ(0, child_status(child));
	EXPECT_EQ(1, self->seen->calls);
}

static void open_count_close(void *arg, unsigned int index __attribute__((unused)))
{
	for (int i = 0; i < 100; i++) {
		marklock_region_t *region = open_file(arg);
		marklock_t *lock = marklock_region_data(region);

		require(!marklock_enter(lock));
		lock[1].word++;
		require(!marklock_exit(lock) && !marklock_region_close(region));
	}
}

TEST_F(file, openers_and_closers_race)
{
	run_together(4, true, open_count_close, self);
	EXPECT_EQ(400, ((marklock_t *)marklock_region_data(open_file(self)))[1].word);
	EXPECT_EQ(0, self->seen->unclean);
}

TEST_F(file, a_forked_child_keeps_it_open)
{
	marklock_region_t *region = open_file(self);
	struct actor *child = actor_start(region, ACTOR_PROCESS);

	ASSERT_EQ(0, actor_call(child, marklock_enter, marklock_region_data(region)));
	ASSERT_EQ(0, marklock_region_close(region));
	EXPECT_EQ(EBUSY, marklock_try_enter(marklock_region_data(open_file(self))));
	EXPECT_EQ(1, self->seen->calls);
}

TEST_F(file, opens_twice_as_one)
{
	marklock_region_t *first = open_file(self), *second = open_file(self);

	EXPECT_EQ(marklock_region_data(first), marklock_region_data(second));
	EXPECT_EQ(0, marklock_region_close(first));
	EXPECT_EQ(0, touch(marklock_region_data(second)));
	EXPECT_EQ(0, marklock_region_close(second));
}

static int wait_once(marklock_t *lock)
{
	return marklock_enter(lock) ?: marklock_wait(lock) ?: marklock_exit(lock);
}

TEST_F(file, closes_only_when_idle)
{
	marklock_region_t *region = open_file(self);
	marklock_t *lock = marklock_region_data(region);
	struct actor *thread = actor_start(region, ACTOR_THREAD);
	marklock_t private_lock = { 0 };

	ASSERT_EQ(0, actor_call(thread, marklock_enter, lock));
	EXPECT_EQ(EBUSY, marklock_region_close(region));
	ASSERT_EQ(0, actor_call(thread, marklock_exit, lock));
	ASSERT_EQ(WAITING, actor_call(thread, wait_once, lock));
	EXPECT_EQ(EBUSY, marklock_region_close(region));
	ASSERT_EQ(0, marklock_enter(lock) ?: marklock_notify(lock) ?: marklock_exit(lock));
	ASSERT_EQ(0, actor_result(thread));
	ASSERT_EQ(0, marklock_region_close(region));

	/* The thread outlives the region, and its address is used for something else. */
	ASSERT_EQ(lock, mmap(lock, SIZE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
	actor_begin(thread, marklock_enter, lock);
	ASSERT_EQ(0, actor_result(thread));
	EXPECT_EQ(EBUSY, marklock_try_enter(lock));
	actor_begin(thread, touch, &private_lock);
	EXPECT_EQ(0, actor_result(thread));
	open_file(self);
	EXPECT_EQ(MARKLOCK_OPEN_REOPENED, self->seen->how);
	actor_end(thread);
}

static int count_lines(const char *path)
{
	FILE *file = fopen(path, "re");
	int lines = 0, c;

	require(file);
	while ((c = fgetc(file)) != EOF)
		lines += c == '\n';
	fclose(file);
	return lines;
}

TEST_F(file, closing_leaks_no_mapping_or_descriptor)
{
	int mappings, descriptor;

	open_count_close(self, 0);
	mappings = count_lines("/proc/self/maps");
	descriptor = dup(0);
	close(descriptor);
	open_count_close(self, 0);
	EXPECT_EQ(mappings, count_lines("/proc/self/maps"));
	EXPECT_EQ(descriptor, dup(0));
}

TEST_F(file, covers_a_mapping_of_the_programs_own)
{
	marklock_t *locks = shared_memory(SIZE);
	marklock_region_t *region, *overlap;
	struct actor *child;

	self->options.data = locks;
	region = open_file(self);
	EXPECT_EQ(locks, marklock_region_data(region));
	EXPECT_EQ(EEXIST, marklock_region_open_with(NULL, &self->options, &overlap));

	child = actor_start(region, ACTOR_PROCESS);
	ASSERT_EQ(0, actor_call(child, marklock_enter, locks));
	EXPECT_EQ(EBUSY, marklock_try_enter(locks));
	actor_kill(child);
	ASSERT_EQ(EOWNERDEAD, marklock_enter(locks));
	ASSERT_EQ(0, marklock_consistent(locks) ?: marklock_exit(locks));
	ASSERT_EQ(0, marklock_region_close(region));
	EXPECT_EQ(0, locks[1].word);
	EXPECT_EQ(EINVAL, marklock_region_open(self->path, SIZE, &region));
}

TEST_F(file, covers_memory_that_a_thread_has_used_as_private)
{
	marklock_t *locks = shared_memory(SIZE);
	struct actor *thread = actor_start(NULL, ACTOR_THREAD);

	ASSERT_EQ(0, actor_call(thread, touch, &locks[1]));
	locks[1].word = 0;
	self->options.data = locks;
	open_file(self);
	ASSERT_EQ(0, actor_call(thread, marklock_enter, locks));
	EXPECT_EQ(EBUSY, marklock_try_enter(locks));
	EXPECT_EQ(actor_tid(thread), info_of(locks).owner.tid);
}

TEST_F(file, read_only_takes_no_part)
{
	pid_t holder = start_holder(self);
	marklock_region_t *region;

	self->options.read_only = true;
	region = open_file(self);
	EXPECT_EQ(EROFS, marklock_enter(marklock_region_data(region)));
	EXPECT_TRUE(info_of(marklock_region_data(region)).owner.alive);
	crash(holder);
	EXPECT_FALSE(info_of(marklock_region_data(region)).owner.alive);
	EXPECT_EQ(0, marklock_region_close(region));
	EXPECT_EQ(1, self->seen->calls);
}

TEST_F(file, refuses_bad_arguments)
{
	marklock_region_t *region;

	EXPECT_EQ(ENOENT, marklock_region_open(self->path, 0, &region));
	EXPECT_EQ(EFBIG, marklock_region_open(self->path, SIZE_MAX, &region));
	EXPECT_EQ(EINVAL, marklock_region_open(self->path, SIZE, NULL));
	EXPECT_EQ(EINVAL, marklock_region_open(NULL, SIZE, &region));
	EXPECT_EQ(-1, access(self->path, F_OK));
	EXPECT_EQ(EISDIR, marklock_region_open("/dev/shm", SIZE, &region));
	EXPECT_EQ(EINVAL, marklock_region_open("/dev/null", SIZE, &region));
	EXPECT_EQ(ENOENT, marklock_region_open("/dev/shm/no/such/place", SIZE, &region));

	ASSERT_EQ(0, marklock_region_close(open_file(self)));
	EXPECT_EQ(EINVAL, marklock_region_open(self->path, SIZE + 1, &region));
	EXPECT_NE(NULL, strstr(marklock_error(), "10000 bytes"));
}

TEST_F(file, a_full_disk_is_an_error)
{
	marklock_region_t *region;
	marklock_t *locks;
	int err = 0, classes = 0, held, filler;
	marklock_class_t *class;
	char name[32];

	unshare_as_root(CLONE_NEWNS);
	ASSERT_EQ(0, mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	ASSERT_EQ(0, mount("none", "/dev/shm", "tmpfs", 0, "size=512k"));

	EXPECT_EQ(ENOSPC, marklock_region_open(self->path, 1 << 20, &region));
	ASSERT_EQ(0, marklock_region_open(self->path, 1 << 16, &region));
	locks = marklock_region_data(region);
	ASSERT_EQ(0, touch(locks));

	filler = open("/dev/shm/filler", O_WRONLY | O_CREAT, 0600);
	while (write(filler, locks, 4096) > 0)
		;
	for (held = 0; !err; held += !err)
		err = marklock_enter(&locks[held]);
	EXPECT_EQ(ENOSPC, err);
	EXPECT_EQ(ENOSPC, marklock_set_name(locks, "first"));
	for (err = 0; !err;) {
		snprintf(name, sizeof(name), "class %d", classes++);
		err = marklock_class_open(region, name, &class);
	}
	EXPECT_EQ(ENOSPC, err);
	while (held--)
		ASSERT_EQ(0, marklock_exit(&locks[held]));
	EXPECT_EQ(0, marklock_region_close(region));
}

TEST(many_regions_and_private_locks_interleave)
{
	marklock_t *locks[41];

	for (size_t i = 0; i < ARRAY_SIZE(locks); i++)
		arena_open(i % 2, 4096, &locks[i]);
	for (int round = 0; round < 3; round++) {
		for (size_t i = 0; i < ARRAY_SIZE(locks); i++)
			ASSERT_EQ(0, marklock_enter(locks[i]));
	}
	for (unsigned int depth = 3; depth; depth--) {
		for (size_t i = 0; i < ARRAY_SIZE(locks); i++) {
			ASSERT_EQ(depth, marklock_depth(locks[i]));
			ASSERT_EQ(0, marklock_exit(locks[i]));
		}
	}
}

TEST_HARNESS_MAIN
