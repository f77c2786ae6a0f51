// SPDX-License-Identifier: GPL-2.0
/* The library owns nothing in its host's process: no descriptor, little memory, no robust list. */
#include <fcntl.h>
#include <kselftest_harness.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "support/actor.h"
#include "support/host.h"

#define PATH	   "/dev/shm/region"
#define SIZE	   4096
#define STACK_SIZE (256 << 10)

static const struct marklock_region_options options = { .size = SIZE };
static marklock_region_t *region;
static marklock_t private_lock, *shared;

static void open_region(void)
{
	require(!marklock_region_open(PATH, SIZE, &region));
	shared = marklock_region_data(region);
}

static void *touch_both(void *arg UNUSED)
{
	require(!touch(&private_lock) && !touch(shared));
	return NULL;
}

FIXTURE(host){};

FIXTURE_SETUP(host)
{
	private_mounts();
}

FIXTURE_TEARDOWN(host)
{
}

static void log_to_closed_descriptors(void *arg)
{
	for (int fd = 0; !arg && fd <= STDERR_FILENO; fd++)
		close(fd);
	open_region();
	in_thread(touch_both, NULL);
	close_descriptors();
	in_thread(touch_both, NULL);
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		require(write(fd, "a log line\n", 11) < 0 && fcntl(fd, F_GETFD) < 0);
	/* A child opens the file again. */
	if (!arg)
		in_child(log_to_closed_descriptors, "child");
}

TEST_F(host, no_file_takes_a_standard_number)
{
	in_child(log_to_closed_descriptors, NULL);
	EXPECT_EQ(MARKLOCK_OPEN_UNCLEAN, open_and_tell(PATH, options, &region));
}

enum {
	CLOSES = 1,
	CHROOTS = 2,
	BEFORE_FORK = 4,
};

FIXTURE(daemon){};

FIXTURE_VARIANT(daemon)
{
	int does;
};

FIXTURE_VARIANT_ADD(daemon, closes_after_fork){ CLOSES };
FIXTURE_VARIANT_ADD(daemon, closes_before_fork){ CLOSES | BEFORE_FORK };
FIXTURE_VARIANT_ADD(daemon, chroots_after_fork){ CHROOTS };
FIXTURE_VARIANT_ADD(daemon, chroots_before_fork){ CHROOTS | BEFORE_FORK };
FIXTURE_VARIANT_ADD(daemon, does_both_after_fork){ CLOSES | CHROOTS };
FIXTURE_VARIANT_ADD(daemon, does_both_before_fork){ CLOSES | CHROOTS | BEFORE_FORK };

FIXTURE_SETUP(daemon)
{
	private_mounts();
	require(!mkdir("/dev/shm/jail", 0700));
	/* A sleeper in the module is left to its recheck when the domain moves to futexes. */
	expect_rescues();
}

FIXTURE_TEARDOWN(daemon)
{
}

#define NR_REUSED 8

static int reused[NR_REUSED];

static void settle(int does)
{
	if (does & CLOSES)
		close_descriptors();
	for (int i = 0; i < NR_REUSED; i++) {
		reused[i] = open("/dev/shm/log", O_RDWR | O_CREAT, 0600);
		require(reused[i] >= 0);
	}
	require(!(does & CHROOTS) || (!chroot("/dev/shm/jail") && !chdir("/")));
}

static void check_own_files(void)
{
	struct stat status;

	for (int i = 0; i < NR_REUSED; i++) {
		struct flock lock = { .l_type = F_WRLCK };

		require(!fstat(reused[i], &status) && !status.st_size);
		require(!lseek(reused[i], 0, SEEK_CUR));
		require(!fcntl(reused[i], F_OFD_GETLK, &lock) && lock.l_type == F_UNLCK);
	}
}

static void count(void *arg UNUSED, unsigned int index UNUSED)
{
	for (int i = 0; i < 300; i++) {
		require(!marklock_enter(&private_lock) && !marklock_enter(shared));
		shared[2].word++;
		if (i % 50 == 0)
			sched_yield();
		require(!marklock_exit(shared) && !marklock_exit(&private_lock));
	}
}

static void serve(void *does)
{
	if (!(*(int *)does & BEFORE_FORK))
		settle(*(int *)does);
	run_together(3, false, count, NULL);
	require(shared[2].word == 900 && !marklock_enter(&shared[1]));
	check_own_files();
}

static void start_daemon(void *does)
{
	pid_t worker;

	open_region();
	touch_both(NULL);
	if (*(int *)does & BEFORE_FORK)
		settle(*(int *)does);
	worker = process_start(serve, does);
	require(marklock_try_enter(&shared[1]) == EBUSY);
	process_kill(worker);
	inherit(&shared[1]);
	require(!marklock_region_close(region));
	if (*(int *)does & BEFORE_FORK)
		check_own_files();
}

TEST_F(daemon, locks_and_recovers_and_keeps_its_files)
{
	in_child(start_daemon, (void *)&variant->does);
	EXPECT_EQ(0, count_file_locks(PATH));
	EXPECT_EQ(MARKLOCK_OPEN_REOPENED, open_and_tell(PATH, options, &region));
}

static void *outlive_main(void *arg UNUSED)
{
	AWAIT(access("/proc/self/exe", F_OK));
	require(!touch(&private_lock));
	open_region();
	_exit(touch(shared));
}

static void end_main(void *arg UNUSED)
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, outlive_main, NULL));
	pthread_exit(NULL);
}

TEST_F(host, main_may_call_pthread_exit)
{
	/* The child inherits this bias, and has to find out that the memory is its own. */
	ASSERT_EQ(0, touch(&private_lock));
	in_child(end_main, NULL);
}

TEST(one_private_lock_takes_little_address_space)
{
	long before = memory_status("VmSize:");

	ASSERT_EQ(0, touch(&private_lock));
	EXPECT_GT(256, memory_status("VmSize:") - before);
}

static pthread_barrier_t barrier;

static void *touch_between_barriers(void *arg UNUSED)
{
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	require(!touch(&(marklock_t){ 0 }));
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	return NULL;
}

/* THREADS=10000 takes a machine that allows so many. */
TEST_F_TIMEOUT(host, a_thread_takes_a_few_kib, 300)
{
	unsigned int count = setting_of("THREADS", 600);
	pthread_attr_t attr;
	pthread_t thread;
	long before;

	require(count);
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, STACK_SIZE);
	pthread_barrier_init(&barrier, NULL, count + 1);
	for (unsigned int i = 0; i < count; i++)
		ASSERT_EQ(0, pthread_create(&thread, &attr, touch_between_barriers, NULL));
	pthread_barrier_wait(&barrier);
	before = memory_status("VmSize:");
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	TH_LOG("%ld bytes a thread", (memory_status("VmSize:") - before) * 1024 / count);
	EXPECT_GT(10 * (long)count, memory_status("VmSize:") - before);
}

TEST_F(host, mlockall_does_not_lock_a_regions_tables)
{
	struct actor *idle;
	long before;

	ASSERT_EQ(0, mlockall(MCL_FUTURE));
	open_region();
	touch_both(NULL);
	before = memory_status("VmLck:");
	EXPECT_GT(1024, before);

	ASSERT_EQ(0, munlockall());
	idle = actor_start(region, ACTOR_THREAD);
	ASSERT_EQ(0, mlockall(MCL_FUTURE));
	ASSERT_EQ(0, marklock_region_close(region));
	EXPECT_GT(1024, memory_status("VmLck:"));
	EXPECT_EQ(0, count_file_locks(PATH));
	actor_end(idle);
}

TEST_F(host, mlockall_locks_a_regions_data_and_not_its_room)
{
	const struct marklock_region_options roomy = { .size = 256 << 10, .max_size = 1 << 30 };

	ASSERT_EQ(0, mlockall(MCL_FUTURE));
	ASSERT_EQ(0, marklock_region_open_with(PATH, &roomy, &region));
	EXPECT_LE(256, memory_status("VmLck:"));
	EXPECT_GT(1024, memory_status("VmLck:"));
}

static void limit_address_space(long room_kib)
{
	struct rlimit limit;

	require(!getrlimit(RLIMIT_AS, &limit));
	limit.rlim_cur = room_kib < 0 ? limit.rlim_max :
					(rlim_t)(memory_status("VmSize:") + room_kib) * 1024;
	require(!setrlimit(RLIMIT_AS, &limit));
}

static void run_out_of_memory(void *room_kib)
{
	static marklock_t locks[100000];
	size_t held = 0;
	int err;

	limit_address_space(*(long *)room_kib);
	while (!(err = marklock_enter(&locks[held])))
		require(++held < ARRAY_SIZE(locks));
	require(err == ENOMEM && *marklock_error());
	require(marklock_region_open(PATH, SIZE, &region) == ENOMEM);

	limit_address_space(-1);
	require(!touch(&locks[held]));
	while (held--)
		require(!marklock_exit(&locks[held]));
	open_region();
	require(!touch(shared));
}

TEST_F(host, running_out_of_memory_is_an_error_that_passes)
{
	for (long room_kib = 0; room_kib <= 256; room_kib += 4)
		in_child(run_out_of_memory, &room_kib);
}

TEST_F(host, a_limit_on_file_size_is_an_error)
{
	struct rlimit limit = { 1 << 20, 1 << 20 };
	/* The harness's output may be a file, so only a child gets the limit. */
	pid_t child = fork_child();

	if (!child)
		_exit(setrlimit(RLIMIT_FSIZE, &limit) ?: marklock_region_open(PATH, SIZE, &region));
	EXPECT_EQ(EFBIG, child_status(child));
}

TEST_F(host, an_idle_thread_keeps_no_closed_region)
{
	struct actor *idle = actor_start(NULL, ACTOR_THREAD);
	unsigned int descriptors = 0;
	long size = 0;

	for (int round = 0; round < 100; round++) {
		ASSERT_EQ(round ? MARKLOCK_OPEN_REOPENED : MARKLOCK_OPEN_NEW,
			  open_and_tell(PATH, options, &region));
		actor_begin(idle, touch, marklock_region_data(region));
		ASSERT_EQ(0, actor_result(idle));
		ASSERT_EQ(0, marklock_region_close(region));
		ASSERT_EQ(0, count_file_locks(PATH));
		if (round == 2) {
			size = memory_status("VmSize:");
			descriptors = count_descriptors();
		}
	}
	EXPECT_GE(size + 64, memory_status("VmSize:"));
	EXPECT_EQ(descriptors, count_descriptors());
}

static void *die_with_a_lock_and_free_it(void *lock)
{
	require(!touch(shared) && !marklock_enter(lock));
	return NULL;
}

TEST_F_TIMEOUT(host, dead_threads_leave_no_records_or_file_locks, 300)
{
	static marklock_t locks[3000];
	unsigned int file_locks = 0;
	long size = 0;

	open_region();
	for (size_t i = 0; i < ARRAY_SIZE(locks); i++) {
		in_thread(die_with_a_lock_and_free_it, &locks[i]);
		locks[i].word = 0;
		if (i == 500) {
			file_locks = count_file_locks(PATH);
			size = memory_status("VmSize:");
		}
	}
	EXPECT_GE(file_locks, count_file_locks(PATH));
	EXPECT_GE(size + 16, memory_status("VmSize:"));
}

static atomic_bool done;

static void *run_programs(void *how)
{
	char *const argv[] = { "true", NULL };

	while (!done) {
		pid_t child = 0;

		if (how)
			require(!posix_spawnp(&child, *argv, NULL, NULL, argv, environ));
		else if (!(child = fork_child()))
			_exit(execvp(*argv, argv));
		require(!child_status(child));
	}
	return NULL;
}

static void reopen_while_programs_run(void *how)
{
	pthread_t thread;
	int told;

	open_region();
	require(!pthread_create(&thread, NULL, run_programs, how));
	for (int round = 0; round < 300; round++) {
		require(!touch(marklock_region_data(region)) && !marklock_region_close(region));
		told = open_and_tell(PATH, options, &region);
		/* A forked child has the region open until its exec. */
		require(told == MARKLOCK_OPEN_REOPENED || (told == NOT_TOLD && !how));
	}
	require(!marklock_region_close(region));
	done = true;
	require(!pthread_join(thread, NULL));
	require(open_and_tell(PATH, options, &region) == MARKLOCK_OPEN_REOPENED);
}

TEST_F_TIMEOUT(host, fork_and_exec_leave_a_region_clean, 300)
{
	reopen_while_programs_run(NULL);
}

TEST_F_TIMEOUT(host, posix_spawn_leaves_a_region_clean, 300)
{
	reopen_while_programs_run("spawn");
}

static pthread_mutex_t *mutexes;

static void interleave_with_robust_mutexes(void *arg UNUSED)
{
	marklock_region_t *other;

	require(!pthread_mutex_lock(&mutexes[0]) && !pthread_mutex_lock(&mutexes[1]));
	require(!touch(&private_lock) && !pthread_mutex_lock(&mutexes[2]));
	require(!marklock_enter(shared) && !pthread_mutex_lock(&mutexes[3]));
	require(!marklock_region_open(PATH "2", SIZE, &other));
	require(!touch(marklock_region_data(other)) && !pthread_mutex_lock(&mutexes[4]));
	/* The neighbours of the library's entries leave the list. */
	for (int i = 1; i <= 3; i++)
		require(!pthread_mutex_unlock(&mutexes[i]));
	require(!marklock_region_close(other));
}

TEST_F(host, the_programs_robust_mutexes_still_work)
{
	pthread_mutexattr_t attr;

	mutexes = shared_memory(5 * sizeof(pthread_mutex_t));
	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	for (int i = 0; i < 5; i++)
		ASSERT_EQ(0, pthread_mutex_init(&mutexes[i], &attr));
	open_region();

	process_kill(process_start(interleave_with_robust_mutexes, NULL));
	for (int i = 0; i < 5; i++)
		EXPECT_EQ(i % 4 ? 0 : EOWNERDEAD, pthread_mutex_trylock(&mutexes[i]));
	EXPECT_FALSE(info_of(shared).owner.alive);
	inherit(shared);
}

TEST_HARNESS_MAIN
