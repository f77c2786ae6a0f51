// SPDX-License-Identifier: GPL-2.0
/* Limits give EAGAIN before the word is touched, and refused system calls change no promise. */
#include <seccomp.h>
#include <signal.h>
#include <sys/syscall.h>

/* First, since the harness leaves its ARRAY_SIZE alone. */
#include "base/tuning.h"

#include "kselftest_harness.h"
#include "support/actor.h"
#include "support/support.h"

static marklock_t *open_limited(struct marklock_region_options options, marklock_region_t **region)
{
	options.size = 1 << 20;
	require(!marklock_region_open_with(NULL, &options, region));
	return marklock_region_data(*region);
}

TEST(threads)
{
	marklock_region_t *region;
	marklock_t *lock = open_limited((struct marklock_region_options){ .max_threads = 2 },
					&region);
	struct actor *first = actor_start(region, ACTOR_THREAD);

	actor_start(region, ACTOR_PROCESS);
	EXPECT_EQ(EAGAIN, marklock_enter(lock));
	EXPECT_NE(NULL, strstr(marklock_error(), "limit of 2"));
	EXPECT_EQ(0, lock->word);
	actor_end(first);
	EXPECT_EQ(0, touch(lock));
}

TEST(short_lived_threads_use_up_no_slots)
{
	marklock_region_t *region;
	marklock_t *lock = open_limited((struct marklock_region_options){ .max_threads = 2 },
					&region);

	/* Enough die with the lock to taint every generation of both slots, twice. */
	for (int i = 0; i < 600; i++) {
		struct actor *actor = actor_start(region, ACTOR_THREAD);

		ASSERT_EQ(0, actor_call(actor, i % 2 ? marklock_enter : touch, lock));
		if (i % 3)
			actor_end(actor);
		else
			actor_kill(actor);
		ASSERT_EQ(i % 2 ? EOWNERDEAD : 0, marklock_enter(lock));
		marklock_consistent(lock);
		ASSERT_EQ(0, marklock_exit(lock));
	}
}

#define CROWD 150

static int wait_for_a_death(marklock_t *lock)
{
	int err = marklock_enter(lock) ?: marklock_wait(lock);

	if (err == EOWNERDEAD)
		require(!marklock_consistent(lock));
	return marklock_exit(lock) ?: err;
}

/* They went to sleep on no holder, and most leave their rechecks to another. */
TEST(a_crowd_of_waiters_learns_of_a_death)
{
	struct actor *holder = actor_start(NULL, ACTOR_THREAD), *crowd[CROWD];
	static marklock_t lock;
	int told = 0;

	for (int i = 0; i < CROWD; i++) {
		crowd[i] = actor_start(NULL, ACTOR_THREAD);
		ASSERT_EQ(WAITING, actor_call(crowd[i], wait_for_a_death, &lock));
	}
	ASSERT_EQ(0, actor_call(holder, marklock_enter, &lock));
	actor_kill(holder);
	for (int i = 0; i < CROWD; i++)
		told += actor_result(crowd[i]) == EOWNERDEAD;
	EXPECT_EQ(1, told);
}

TEST(holds)
{
	marklock_region_t *region;
	marklock_t *locks = open_limited((struct marklock_region_options){ .max_holds = 4096 },
					 &region);

	for (int round = 0; round < 2; round++) {
		int held = 0, err;

		while (!(err = marklock_enter(&locks[held])))
			held++;
		EXPECT_EQ(EAGAIN, err);
		EXPECT_GE(held, 4096);
		EXPECT_EQ(0, locks[held].word);
		while (held--)
			ASSERT_EQ(0, marklock_exit(&locks[held]));
	}
}

static int enter_4096(marklock_t *locks)
{
	int err = 0;

	for (int i = 0; i < 4096 && !err; i++)
		err = marklock_enter(&locks[i]);
	return err;
}

TEST(wiped_locks_of_the_dead_count_no_longer)
{
	marklock_region_t *region;
	marklock_t *locks = open_limited((struct marklock_region_options){ .max_holds = 4096 },
					 &region);

	for (int round = 0; round < 5; round++) {
		struct actor *victim = actor_start(region, ACTOR_THREAD);

		ASSERT_EQ(0, actor_call(victim, enter_4096, locks));
		actor_kill(victim);
		memset(locks, 0, 4096 * sizeof(*locks));
	}
}

TEST(a_million_private_holds)
{
	const int count = 1000000;
	marklock_t *locks;

	arena_open(false, count * sizeof(*locks), &locks);
	for (int i = 0; i < count; i++)
		ASSERT_EQ(0, marklock_enter(&locks[i]));
	for (int i = 0; i < count; i++)
		ASSERT_EQ(0, marklock_exit(&locks[i]));
}

TEST(depth)
{
	marklock_t lock = { 0 };
	int err;

	while (!(err = marklock_enter(&lock)))
		;
	EXPECT_EQ(EAGAIN, err);
	EXPECT_EQ(1 << 24, marklock_depth(&lock));
	EXPECT_EQ(0, marklock_exit(&lock));
	EXPECT_EQ(0, marklock_enter(&lock));
}

static void filter_out(int system_call, uint32_t action)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	require(filter && !seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1));
	require(!seccomp_rule_add(filter, action, system_call, 0));
	require(!seccomp_load(filter));
	seccomp_release(filter);
}

static struct {
	marklock_t lock;
	volatile unsigned int count;
} tallies[200];

static void count_up(void *arg __attribute__((unused)), unsigned int index __attribute__((unused)))
{
	for (size_t i = 0; i < 1000 * ARRAY_SIZE(tallies); i++) {
		MARKLOCK_SYNCHRONIZED(&tallies[i / 1000].lock);
		tallies[i / 1000].count++;
	}
}

FIXTURE(sandbox){};

FIXTURE_SETUP(sandbox)
{
	ASSERT_EQ(0, setenv("MARKLOCK_BACKEND", "futex", 1));
}

FIXTURE_TEARDOWN(sandbox)
{
	marklock_t *lock;
	marklock_region_t *region = arena_open(true, 4096, &lock);

	run_together(4, false, count_up, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(tallies); i++)
		ASSERT_EQ(4000, tallies[i].count);
	EXPECT_EQ(0, touch(lock));
	EXPECT_EQ(0, marklock_region_close(region));
}

TEST_F(sandbox, without_membarrier_there_is_no_bias)
{
	filter_out(SCMP_SYS(membarrier), SCMP_ACT_ERRNO(EPERM));
	ASSERT_EQ(0, touch(&tallies->lock));
	EXPECT_EQ(MARKLOCK_UNLOCKED, info_of(&tallies->lock).state);
}

TEST_F(sandbox, membarrier_is_refused_after_biases_exist)
{
	for (size_t i = 0; i < ARRAY_SIZE(tallies); i++)
		ASSERT_EQ(0, touch(&tallies[i].lock));
	EXPECT_EQ(MARKLOCK_BIASED, info_of(&tallies->lock).state);
	filter_out(SCMP_SYS(membarrier), SCMP_ACT_ERRNO(EPERM));
}

/* A missing barrier loses a race too seldom for a count to show it. */
TEST_F(sandbox, revoking_a_live_bias_asks_for_a_barrier)
{
	pid_t child = fork_child();

	if (!child) {
		require(!actor_call(actor_start(NULL, ACTOR_THREAD), touch, &tallies->lock));
		filter_out(SCMP_SYS(membarrier), SCMP_ACT_KILL_PROCESS);
		/* Hide that filter, or the library would not risk the call. */
		filter_out(SCMP_SYS(prctl), SCMP_ACT_ERRNO(0));
		_exit(touch(&tallies->lock));
	}
	EXPECT_EQ(128 + SIGSYS, child_status(child));
}

static int try_futex_waitv(marklock_t *unused __attribute__((unused)))
{
	return syscall(seccomp_syscall_resolve_name("futex_waitv"), NULL, 0, 0, NULL, 0) ? errno :
											   0;
}

TEST_F(sandbox, without_futex_waitv_a_death_is_still_found)
{
	static marklock_t lock;
	struct actor *victim = actor_start(NULL, ACTOR_THREAD);
	struct actor *next = actor_start(NULL, ACTOR_THREAD);

	filter_out(SCMP_SYS(futex_waitv), SCMP_ACT_ERRNO(EPERM));
	ASSERT_EQ(0, actor_call(victim, marklock_enter, &lock));
	ASSERT_EQ(EPERM, actor_call(next, try_futex_waitv, NULL));
	ASSERT_EQ(ENTERING, actor_call(next, marklock_enter, &lock));
	actor_kill(victim);
	EXPECT_EQ(EOWNERDEAD, actor_result(next));
}

TEST_HARNESS_MAIN
