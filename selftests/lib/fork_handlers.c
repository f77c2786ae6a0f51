// SPDX-License-Identifier: GPL-2.0
/* fork() needs no order of handlers, and can come at any moment of another thread's work. */
#include <kselftest_harness.h>
#include <pthread.h>
#include <stdatomic.h>

#include "support/host.h"

#define PATH "/dev/shm/region"

static marklock_t guard, *shared;
static void (*on_prepare)(void), (*on_parent)(void), (*on_child)(void);

static void prepare_fork(void)
{
	if (on_prepare)
		on_prepare();
}

static void in_forking_parent(void)
{
	if (on_parent)
		on_parent();
}

static void in_forked_child(void)
{
	if (on_child)
		on_child();
}

static void register_handlers(void)
{
	require(!pthread_atfork(prepare_fork, in_forking_parent, in_forked_child));
}

/* Before the library's constructor, as an allocator does. musl runs this only in its turn. */
#ifdef __GLIBC__
__attribute__((section(".preinit_array"),
	       used)) static void (*const early)(void) = register_handlers;
#else
__attribute__((section(".init_array"), used)) static void (*const early)(void) = register_handlers;
#endif

static void take_guard(void)
{
	require(!marklock_enter(&guard));
}

static void release_guard(void)
{
	require(!marklock_exit(&guard));
}

static void release_guard_and_try_region(void)
{
	release_guard();
	require(!marklock_depth(shared) && marklock_try_enter(shared) == EBUSY);
}

static void touch_guard(void *arg UNUSED)
{
	require(!touch(&guard));
}

TEST(handlers_that_came_first_may_lock)
{
	arena_open(true, sizeof(*shared), &shared);
	ASSERT_EQ(0, marklock_enter(shared));
	on_prepare = take_guard;
	on_parent = release_guard;
	on_child = release_guard_and_try_region;
	in_child(touch_guard, NULL);
	EXPECT_EQ(0, marklock_exit(shared));
}

TEST(a_handler_may_make_the_first_lock)
{
	on_prepare = take_guard;
	on_parent = on_child = release_guard;
	in_child(touch_guard, NULL);
}

static void *open_and_join(void *arg UNUSED)
{
	marklock_region_t *region;

	require(!marklock_region_open(PATH, sizeof(*shared), &region));
	shared = marklock_region_data(region);
	require(!touch(shared));
	return NULL;
}

static void wait_for_a_new_thread(void)
{
	in_thread(open_and_join, NULL);
}

/* As when the handler waits for an allocator's lock, whose holder is in the library. */
TEST(a_handler_may_wait_for_a_thread_that_joins)
{
	private_mounts();
	on_prepare = wait_for_a_new_thread;
	in_child(touch_guard, NULL);
}

static atomic_bool in_callback, forked;

static int stay_in_callback(marklock_region_t *region UNUSED, enum marklock_opening how UNUSED,
			    void *arg UNUSED)
{
	in_callback = true;
	AWAIT(forked);
	return 0;
}

static void *open_slowly(void *arg UNUSED)
{
	const struct marklock_region_options options = { .size = 8,
							 .first_open = stay_in_callback };
	marklock_region_t *region;

	require(!marklock_region_open_with(PATH, &options, &region));
	return NULL;
}

static pthread_t opener;

static void start_opener(void)
{
	require(!pthread_create(&opener, NULL, open_slowly, NULL));
	AWAIT(in_callback);
}

TEST(a_child_releases_no_file_lock_of_an_open_that_began_during_the_fork)
{
	private_mounts();
	on_prepare = start_opener;
	in_child(touch_guard, NULL);
	on_prepare = NULL;
	/* The gate, and those of a user and of its pin. */
	EXPECT_LE(3, count_file_locks(PATH));
	forked = true;
	ASSERT_EQ(0, pthread_join(opener, NULL));
}

static atomic_bool done;

static void use_region(const char *path)
{
	marklock_region_t *region;
	marklock_t *lock;
	uint64_t seen;

	require(!marklock_region_open(path, 2 * sizeof(*lock), &region));
	lock = marklock_region_data(region);
	require(!marklock_enter(lock));
	seen = ++lock[1].word;
	sched_yield();
	require(lock[1].word == seen && !marklock_exit(lock));
	/* Another thread of the process may have the lock by now. */
	for (int err; (err = marklock_region_close(region)); sched_yield())
		require(err == EBUSY);
}

static void *use_once(void *path)
{
	use_region(path);
	return NULL;
}

static void *churn(void *path)
{
	while (!done)
		in_thread(use_once, path);
	return NULL;
}

static void use_both(void *arg UNUSED)
{
	use_region(PATH "0");
	use_region(PATH "1");
}

FIXTURE(threads){};

FIXTURE_SETUP(threads)
{
	private_mounts();
}

FIXTURE_TEARDOWN(threads)
{
}

TEST_F_TIMEOUT(threads, open_join_and_close_during_forks, 600)
{
	pthread_t threads[3];
	uint64_t end = now_ns() + setting_of("SECONDS_OF_FORKS", 3) * 1000000000ULL;

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, churn, i ? PATH "1" : PATH "0"));
	while (now_ns() < end)
		in_child(use_both, NULL);
	done = true;
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ASSERT_EQ(0, pthread_join(threads[i], NULL));
	EXPECT_EQ(0, count_file_locks(PATH "0") + count_file_locks(PATH "1"));
}

TEST_HARNESS_MAIN
