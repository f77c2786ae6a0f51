// SPDX-License-Identifier: GPL-2.0
/* What a child of fork holds, and locks that are shared outside any region. */
#include <grp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/stat.h>

#include "support/one_lock.h"

/* Run a block in a child, which must get through it. */
#define IN_CHILD(...)                               \
	do {                                        \
		pid_t child_ = fork_child();        \
                                                    \
		if (!child_) {                      \
			__VA_ARGS__;                \
			_exit(0);                   \
		}                                   \
		EXPECT_EQ(0, child_status(child_)); \
	} while (0)

static void holds_nothing(marklock_t *lock)
{
	require(marklock_depth(lock) == 0);
	require(marklock_exit(lock) == EPERM);
	require(marklock_try_enter(lock) == EBUSY);
}

static void holds_twice(marklock_t *lock)
{
	struct actor *other = actor_start(NULL, ACTOR_THREAD);

	require(marklock_depth(lock) == 2);
	require(actor_call(other, touch, lock) == ENTERING);
	require(!marklock_exit(lock) && !marklock_exit(lock));
	require(!actor_status(other) && !touch(lock));
}

TEST_F(one_lock, a_child_keeps_only_private_holds)
{
	ASSERT_EQ(0, marklock_enter(self->lock));
	ASSERT_EQ(0, marklock_enter(self->lock));
	IN_CHILD(variant->shared ? holds_nothing(self->lock) : holds_twice(self->lock));
	EXPECT_EQ(0, marklock_exit(self->lock));
	EXPECT_EQ(0, marklock_exit(self->lock));
	EXPECT_EQ(0, touch(self->lock));
}

TEST_F(one_lock, other_threads_are_dead_only_in_private)
{
	struct actor *holder = actor_start(self->region, ACTOR_THREAD);
	struct actor *contender = actor_start(self->region, ACTOR_THREAD);

	ASSERT_EQ(0, actor_call(holder, marklock_enter, self->lock));
	IN_CHILD(require(marklock_try_enter(self->lock) == (variant->shared ? EBUSY : EOWNERDEAD)));
	ASSERT_EQ(ENTERING, actor_call(contender, touch, self->lock));
	IN_CHILD(require(marklock_try_enter(self->lock) == (variant->shared ? EBUSY : EOWNERDEAD)));
	EXPECT_EQ(0, actor_call(holder, marklock_exit, self->lock));
	EXPECT_EQ(0, actor_status(contender));
}

static void use_for_generations(marklock_t *locks, int generations)
{
	while (generations--) {
		pid_t child = fork_child();

		if (child)
			_exit(child_status(child));
	}
	require(!touch(&locks[0]) && !touch(&locks[1]));
	require(info_of(&locks[0]).state == MARKLOCK_BIASED);
}

TEST(descendants_adopt_private_biases)
{
	static marklock_t locks[2];

	ASSERT_EQ(0, touch(&locks[0]));
	ASSERT_EQ(0, actor_call(actor_start(NULL, ACTOR_THREAD), touch, &locks[1]));
	IN_CHILD(use_for_generations(locks, 0));
	IN_CHILD(use_for_generations(locks, 3));
}

static marklock_t fork_lock;

static void fork_prepare(void)
{
	require(!marklock_enter(&fork_lock));
}

static void fork_finish(void)
{
	require(!marklock_exit(&fork_lock));
}

TEST(atfork_handlers_may_lock)
{
	ASSERT_EQ(0, pthread_atfork(fork_prepare, fork_finish, fork_finish));
	IN_CHILD(require(!marklock_depth(&fork_lock) && !touch(&fork_lock)));
	EXPECT_EQ(0, marklock_depth(&fork_lock));
}

static void meets_a_stranger(marklock_t *lock)
{
	struct actor *thread = actor_start(NULL, ACTOR_THREAD);

	require(marklock_try_enter(lock) == EXDEV);
	require(marklock_enter(lock) == EXDEV);
	require(actor_call(thread, marklock_enter, lock) == EXDEV);
	require(marklock_exit(lock) == EPERM);
}

TEST(sharing_outside_a_region_is_refused)
{
	const enum marklock_state states[] = { MARKLOCK_BIASED, MARKLOCK_THIN, MARKLOCK_INFLATED };
	marklock_t *locks = shared_memory(4096);

	for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
		marklock_t *mine = &locks[2 * i], *theirs = mine + 1;
		struct actor *child;

		prepare(mine, states[i]);
		prepare(theirs, states[i]);
		ASSERT_EQ(0, marklock_enter(mine));
		IN_CHILD(meets_a_stranger(mine));
		EXPECT_EQ(0, marklock_exit(mine));

		child = actor_start(NULL, ACTOR_PROCESS);
		ASSERT_EQ(0, actor_call(child, marklock_enter, theirs));
		meets_a_stranger(theirs);
		EXPECT_EQ(0, actor_call(child, marklock_exit, theirs));
	}
	/* A bias is enough. */
	IN_CHILD(meets_a_stranger(&locks[0]));
	meets_a_stranger(&locks[1]);
}

TEST(a_revoked_bias_is_still_refused)
{
	marklock_t *lock = shared_memory(4096);
	struct actor *child = actor_start(NULL, ACTOR_PROCESS);
	struct actor *thread = actor_start(NULL, ACTOR_THREAD);

	ASSERT_EQ(0, marklock_enter(lock));
	ASSERT_EQ(EBUSY, actor_call(thread, marklock_try_enter, lock));
	EXPECT_EQ(EXDEV, actor_call(child, marklock_try_enter, lock));
	EXPECT_EQ(0, marklock_exit(lock));
}

struct tally {
	marklock_t lock;
	volatile unsigned int count;
};

static void count_up(void *arg, unsigned int index __attribute__((unused)))
{
	struct tally *tally = arg;

	for (int i = 0; i < 50000; i++) {
		MARKLOCK_SYNCHRONIZED(&tally->lock);
		tally->count++;
	}
}

/* A server opens its region as root, and can then no longer open the file for its workers. */
static void serve_unprivileged(struct tally *tally, marklock_region_t *region)
{
	struct actor *victim;

	if (!geteuid())
		require(!setgroups(0, NULL) && !setgid(65534) && !setuid(65534));
	run_together(4, true, count_up, tally);
	victim = actor_start(region, ACTOR_PROCESS);
	require(!actor_call(victim, marklock_enter, &tally->lock));
	actor_kill(victim);
	require(marklock_enter(&tally->lock) == EOWNERDEAD);
}

TEST(workers_of_a_server_that_has_dropped_privilege)
{
	const struct marklock_region_options options = { .size = 4096, .mode = 0600 };
	marklock_region_t *region;
	struct tally *tally;
	char path[PATH_MAX];

	scratch_path(path);
	ASSERT_EQ(0, marklock_region_open_with(path, &options, &region));
	ASSERT_EQ(0, chmod(path, 0));
	ASSERT_EQ(0, unlink(path));
	tally = marklock_region_data(region);
	IN_CHILD(serve_unprivileged(tally, region));
	EXPECT_EQ(200000, tally->count);
}

static void count_as_pid_1(void *arg, unsigned int index)
{
	struct tally *tally = arg;
	pid_t child;

	unshare_as_root(CLONE_NEWPID);
	child = fork_child();
	if (child) {
		require(!child_status(child));
		return;
	}
	require(getpid() == 1);
	count_up(tally, index);
	require(!marklock_enter(&tally[1 + index].lock));
}

TEST(containers_with_equal_pids)
{
	struct tally *tally;

	arena_open(true, 4096, &tally);
	run_together(2, true, count_as_pid_1, tally);
	EXPECT_EQ(100000, tally->count);
	EXPECT_EQ(EOWNERDEAD, marklock_enter(&tally[1].lock));
	EXPECT_EQ(EOWNERDEAD, marklock_enter(&tally[2].lock));
}

TEST_HARNESS_MAIN
