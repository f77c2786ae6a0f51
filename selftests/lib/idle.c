// SPDX-License-Identifier: GPL-2.0
/* Idle threads stay asleep, and nothing that stops or vanishes leaves the others waiting for good. */
#include <marklock/word.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "base/tuning.h"

#include "kselftest_harness.h"
#include "support/actor.h"
#include "support/support.h"
#include "support/task.h"

#define SLEEPERS (ML_WATCH_CROWD + 8)
#define REGIONS	 3U
#define FAR_MS	 3600000
#define BRIEF_MS 5

struct arena {
	marklock_t lock, held, spare;
	marklock_cond_t cond;
	atomic_bool flag, gate, at_gate;
};

static marklock_region_t *region;
static struct arena *arena;

FIXTURE(idle){};

FIXTURE_VARIANT(idle)
{
	bool shared;
};

FIXTURE_VARIANT_ADD(idle, private){ false };
FIXTURE_VARIANT_ADD(idle, region){ true };

FIXTURE_SETUP(idle)
{
	region = arena_open(variant->shared, sizeof(*arena), &arena);
}

FIXTURE_TEARDOWN(idle)
{
}

/* Only a region on futexes needs a watch. */
static unsigned int watchers_for(marklock_region_t *domain)
{
	return !has_bias(domain);
}

static int wait_for_ever(marklock_t *lock)
{
	return marklock_enter(lock) ?: marklock_wait(lock) ?: marklock_exit(lock);
}

static int wait_long(marklock_t *lock)
{
	struct timespec far = after_ms(CLOCK_MONOTONIC, FAR_MS);

	return marklock_enter(lock) ?: marklock_wait_until(lock, &far) ?: marklock_exit(lock);
}

static int wait_long_by_the_wall_clock(marklock_t *lock)
{
	struct timespec far = after_ms(CLOCK_REALTIME, FAR_MS);

	return marklock_enter(lock)							  ?:
		       marklock_cond_wait_until(&arena->cond, lock, CLOCK_REALTIME, &far) ?:
		       marklock_exit(lock);
}

static int contend(marklock_t *unused __attribute__((unused)))
{
	return touch(&arena->held);
}

static void *pass_by(void *unused)
{
	require(!touch(&arena->spare) && !touch(&arena->lock));
	return unused;
}

static void threads_come_and_go(void)
{
	outlast_timers_with(pass_by);
}

static int notify_everybody(marklock_t *lock)
{
	return marklock_enter(lock) ?: marklock_notify_all(lock) ?: marklock_exit(lock);
}

TEST_F(idle, sleepers_never_wake)
{
	actor_fn *const ways[] = { wait_for_ever, wait_long, wait_long_by_the_wall_clock, contend };
	struct actor *actors[SLEEPERS];
	pid_t tids[SLEEPERS];

	ASSERT_EQ(0, marklock_enter(&arena->held));
	for (unsigned int i = 0; i < SLEEPERS; i++) {
		actor_fn *way = ways[i % ARRAY_SIZE(ways)];

		actors[i] = actor_start(region, ACTOR_THREAD);
		tids[i] = actor_tid(actors[i]);
		ASSERT_EQ(way == contend ? ENTERING : WAITING,
			  actor_call(actors[i], way, &arena->lock));
	}
	await_quiet(tids, SLEEPERS, watchers_for(region));
	EXPECT_GE(watchers_for(region), woken_during(tids, SLEEPERS, threads_come_and_go));

	ASSERT_EQ(0, notify_everybody(&arena->lock) ?: marklock_cond_notify_all(&arena->cond));
	ASSERT_EQ(0, marklock_exit(&arena->held));
	for (unsigned int i = 0; i < SLEEPERS; i++)
		EXPECT_EQ(0, actor_result(actors[i]));
}

/* The one of @tids that is the next to wake. */
static unsigned int await_watcher(const pid_t *tids, unsigned int count)
{
	long before[SLEEPERS];

	require(count);
	for (unsigned int i = 0; i < count; i++)
		before[i] = sleeps_of(tids[i]);
	for (unsigned int i = 0;; i = (i + 1) % count, usleep(1000)) {
		if (sleeps_of(tids[i]) != before[i])
			return i;
	}
}

TEST(one_thread_watches_all_regions_and_hands_over_when_it_leaves)
{
	marklock_region_t *regions[REGIONS];
	marklock_t *locks[REGIONS], *awaited[SLEEPERS];
	unsigned int count = SLEEPERS;
	pid_t tids[SLEEPERS];

	ASSERT_EQ(0, setenv("MARKLOCK_BACKEND", "futex", true));
	for (unsigned int i = 0; i < REGIONS; i++)
		regions[i] = arena_open(true, SLEEPERS * sizeof(marklock_t), &locks[i]);
	for (unsigned int i = 0; i < count; i++) {
		struct actor *actor = actor_start(regions[i % REGIONS], ACTOR_THREAD);

		tids[i] = actor_tid(actor);
		awaited[i] = &locks[i % REGIONS][i];
		ASSERT_EQ(WAITING, actor_call(actor, wait_for_ever, awaited[i]));
	}

	for (unsigned int round = 0; round < REGIONS; round++) {
		unsigned int watcher;

		await_quiet(tids, count, 1);
		watcher = await_watcher(tids, count);
		ASSERT_EQ(0, notify_everybody(awaited[watcher]));
		tids[watcher] = tids[--count];
		awaited[watcher] = awaited[count];
	}
	await_quiet(tids, count, 1);
	EXPECT_GE(1, woken_during(tids, count, outlast_timers));
	await_watcher(tids, count);
}

/* An exec by a thread that is not the first leaves no mark, so on futexes only a watch finds it. */
static void *hold_and_exec(void *unused)
{
	prepare(&arena->held, MARKLOCK_INFLATED);
	require(!marklock_enter(&arena->held));
	AWAIT(arena->gate);
	execl("/bin/sleep", "sleep", "100", NULL);
	return unused;
}

static int inherit_and_tell(marklock_t *lock)
{
	int err = marklock_enter(lock);

	arena->flag = true;
	return err;
}

static int inherit_in_brief_tries(marklock_t *lock)
{
	int err = ETIMEDOUT;

	while (err == ETIMEDOUT) {
		struct timespec soon = after_ms(CLOCK_MONOTONIC, BRIEF_MS);

		err = marklock_enter_until(lock, &soon);
	}
	arena->flag = true;
	return err;
}

/* It takes the watch and gives it up again, over and over. */
static int wait_briefly_until_told(marklock_t *lock)
{
	require(!marklock_enter(lock));
	while (!arena->flag) {
		struct timespec soon = after_ms(CLOCK_MONOTONIC, BRIEF_MS);

		require(marklock_wait_until(lock, &soon) == ETIMEDOUT);
	}
	return marklock_exit(lock);
}

static void ignore(int number __attribute__((unused)))
{
}

static void signal_until_told(const struct actor *actor)
{
	require(!sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore }, NULL));
	for (; !arena->flag; usleep(BRIEF_MS * 1000))
		require(!syscall(SYS_tgkill, getpid(), actor_tid(actor), SIGUSR1));
}

static int outcome_of_an_exec(actor_fn *enter, bool signals, bool restless_neighbour)
{
	struct actor *contender;
	pid_t holder;
	int result;

	expect_rescues();
	region = arena_open(true, sizeof(*arena), &arena);
	holder = fork_child();
	if (!holder) {
		pthread_t thread;

		require(!pthread_create(&thread, NULL, hold_and_exec, NULL));
		pthread_join(thread, NULL);
		_exit(1);
	}
	AWAIT(info_of(&arena->held).depth);
	if (restless_neighbour)
		actor_call(actor_start(region, ACTOR_THREAD), wait_briefly_until_told,
			   &arena->lock);
	contender = actor_start(region, ACTOR_THREAD);
	require(actor_call(contender, enter, &arena->held) == ENTERING);

	arena->gate = true;
	if (signals)
		signal_until_told(contender);
	result = actor_result(contender);
	require(!kill(holder, SIGKILL) && child_status(holder) == 128 + SIGKILL);
	return result;
}

TEST(signals_do_not_hide_an_exec)
{
	EXPECT_EQ(EOWNERDEAD, outcome_of_an_exec(inherit_and_tell, true, false));
}

TEST(nor_do_short_deadlines)
{
	EXPECT_EQ(EOWNERDEAD, outcome_of_an_exec(inherit_in_brief_tries, false, false));
}

TEST(nor_do_those_of_another_thread)
{
	EXPECT_EQ(EOWNERDEAD, outcome_of_an_exec(inherit_and_tell, false, true));
}

static __thread bool is_slow;

static void hold_up(void *unused __attribute__((unused)))
{
	if (!is_slow)
		return;
	arena->at_gate = true;
	AWAIT(!arena->gate);
	arena->at_gate = false;
}

/* While the gate is shut it gets no further than its wake-up, as if it had no CPU. */
static int touch_slowly(marklock_t *lock)
{
	is_slow = true;
	return touch(lock);
}

static bool kept_for_successor(const marklock_t *lock)
{
	uint64_t word = *(const volatile uint64_t *)&lock->word;

	return marklock_word_tag(word) == MARKLOCK_TAG_INFLATED && (word & MARKLOCK_HANDOFF);
}

static bool is_asleep(const struct actor *actor)
{
	enum marklock_activity activity;

	require(!marklock_activity(region, actor_identity(actor), &activity));
	return activity == MARKLOCK_ENTERING && in_kernel_sleep(actor_tid(actor));
}

/* Leave the caller's lock to @successor, which has been overtaken until it insists, and stands still. */
static void leave_to_a_slow_successor(struct actor *successor, marklock_t *lock)
{
	static const struct marklock_hooks hooks = { .after = hold_up };

	expect_rescues();
	marklock_set_hooks(&hooks);
	require(!marklock_enter(lock) && actor_call(successor, touch_slowly, lock) == ENTERING);
	for (;;) {
		arena->gate = true;
		AWAIT(arena->at_gate || is_asleep(successor));
		require(!marklock_exit(lock));
		if (kept_for_successor(lock))
			return;
		require(!marklock_enter(lock));
		AWAIT(arena->at_gate);
		arena->gate = false;
		AWAIT(!arena->at_gate && is_asleep(successor));
	}
}

static int touch_briefly(marklock_t *lock)
{
	struct timespec soon = after_ms(CLOCK_MONOTONIC, BRIEF_MS);

	return marklock_enter_until(lock, &soon) ?: marklock_exit(lock);
}

static int try_and_exit(marklock_t *lock)
{
	return marklock_try_enter(lock) ?: marklock_exit(lock);
}

TEST_F(idle, a_free_lock_is_not_kept_for_a_successor_that_cannot_run)
{
	actor_fn *const ways[] = { try_and_exit, touch, touch_briefly };
	struct actor *successor = actor_start(region, ACTOR_THREAD);

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		leave_to_a_slow_successor(successor, &arena->lock);
		EXPECT_EQ(0, ways[i](&arena->lock));
		arena->gate = false;
		EXPECT_EQ(0, actor_result(successor));
	}
}

static int touch_and_tell(marklock_t *lock)
{
	int err = touch(lock);

	arena->flag = true;
	return err;
}

TEST(a_stopped_contender_is_passed_over_though_signals_come)
{
	struct actor *first, *second;

	region = arena_open(true, sizeof(*arena), &arena);
	first = actor_start(region, ACTOR_PROCESS);
	second = actor_start(region, ACTOR_THREAD);
	ASSERT_EQ(0, marklock_enter(&arena->lock));
	ASSERT_EQ(ENTERING, actor_call(first, touch, &arena->lock));
	ASSERT_EQ(ENTERING, actor_call(second, touch_and_tell, &arena->lock));
	actor_stop(first);
	ASSERT_EQ(0, marklock_exit(&arena->lock));
	signal_until_told(second);
	EXPECT_EQ(0, actor_result(second));
	EXPECT_EQ(0, try_and_exit(&arena->lock));
	actor_continue(first);
	EXPECT_EQ(0, actor_result(first));
}

TEST_HARNESS_MAIN
