// SPDX-License-Identifier: GPL-2.0
/* Sleepers are woken by other threads, and not by the watch; and the count that shows it. */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/tuning.h"

#include "support/one_lock.h"
#include "support/step.h"

#define BEFORE_WATCH (ML_WATCH_PERIOD / 2)
#define BRIEF_MS     10
#define RACES	     20000U

static int wait_and_exit(marklock_t *lock)
{
	return enter_and_wait(lock) ?: marklock_exit(lock);
}

/* A loaded machine can delay any one wake-up, but those that the watch makes are a period apart. */
TEST_F(one_lock, a_contender_wakes_before_the_watch)
{
	struct actor *contender = new_actor(self);
	bool early = false;

	for (int i = 1; i <= 50 && !early; i++) {
		uint64_t start = now_ns();

		prepare(&self->lock[i], variant->state);
		ASSERT_EQ(0, marklock_enter(&self->lock[i]));
		ASSERT_EQ(ENTERING, actor_call(contender, touch, &self->lock[i]));
		AWAIT(in_kernel_sleep(actor_tid(contender)));
		ASSERT_EQ(0, marklock_exit(&self->lock[i]) ?: actor_result(contender));
		early = now_ns() - start < BEFORE_WATCH;
	}
	EXPECT_TRUE(early);
	EXPECT_EQ(0, stats_of(self->region).rescues);
}

TEST_F(one_lock, a_waiter_wakes_before_the_watch)
{
	struct actor *waiter = new_actor(self);
	bool early = false;

	for (int i = 0; i < 50 && !early; i++) {
		uint64_t start = now_ns();

		ASSERT_EQ(WAITING, actor_call(waiter, wait_and_exit, self->lock));
		AWAIT(in_kernel_sleep(actor_tid(waiter)));
		ASSERT_EQ(0, enter_and_notify(self->lock) ?: actor_result(waiter));
		early = now_ns() - start < BEFORE_WATCH;
	}
	EXPECT_TRUE(early);
	EXPECT_EQ(0, stats_of(self->region).rescues);
}

static int enter_briefly(marklock_t *lock)
{
	struct timespec soon = after_ms(CLOCK_MONOTONIC, BRIEF_MS);

	return marklock_enter_until(lock, &soon) ?: marklock_exit(lock);
}

static void hold_up(void *gate)
{
	AWAIT(!*(atomic_bool *)gate);
}

/* The first is woken, overtaken, and out of time. The new holder knows nothing of the second. */
TEST_F(one_lock, a_successor_that_gives_up_wakes_the_next)
{
	static struct marklock_hooks hooks = { .after = hold_up };
	atomic_bool *gate = shared_memory(sizeof(*gate));
	struct actor *first, *second;
	uint64_t late;
	int result;

	hooks.arg = gate;
	marklock_set_hooks(&hooks);
	first = new_actor(self);
	second = new_actor(self);
	ASSERT_EQ(0, marklock_enter(self->lock));
	/* A thread's first contention is sampled by an exit request, which would wake somebody too. */
	actor_begin(first, enter_briefly, self->lock);
	ASSERT_EQ(ETIMEDOUT, actor_result(first));
	actor_call(first, enter_briefly, self->lock);
	late = now_ns() + BRIEF_MS * 1000000ULL;
	ASSERT_EQ(ENTERING, actor_call(second, touch, self->lock));

	*gate = true;
	ASSERT_EQ(0, marklock_exit(self->lock));
	result = marklock_try_enter(self->lock);
	AWAIT(now_ns() > late);
	*gate = false;
	actor_result(first);
	/* On a loaded machine one of them may have been awake, and so not overtaken. */
	ASSERT_TRUE(result == EBUSY || !marklock_exit(self->lock));
	EXPECT_EQ(0, actor_result(second));
	EXPECT_EQ(0, stats_of(self->region).rescues);
}

/* It has released the lock, and the back end has yet to hear of it. */
TEST_F(one_lock, a_notify_finds_a_waiter_on_its_way_to_sleep)
{
	static struct marklock_hooks hooks = { .before = hold_up };
	atomic_bool *gate = shared_memory(sizeof(*gate));
	struct actor *waiter;

	*gate = true;
	hooks.arg = gate;
	marklock_set_hooks(&hooks);
	waiter = new_actor(self);
	actor_begin(waiter, wait_and_exit, self->lock);
	AWAIT(info_of(self->lock).waiters && !info_of(self->lock).owner.thread);
	ASSERT_EQ(0, enter_and_notify(self->lock));
	ASSERT_EQ(0, info_of(self->lock).waiters);
	*gate = false;
	EXPECT_EQ(0, actor_result(waiter));
}

static int wait_for_interrupt(marklock_t *lock)
{
	int err = marklock_enter(lock) ?: marklock_wait_interruptible(lock, NULL);

	return marklock_exit(lock) ?: err;
}

/* No exit follows, so the interrupt itself has to wake it. */
TEST_F(one_lock, an_interrupted_waiter_wakes_before_the_watch)
{
	struct actor *waiter = new_actor(self);
	bool early = false;

	for (int i = 0; i < 50 && !early; i++) {
		uint64_t start = now_ns();

		ASSERT_EQ(WAITING, actor_call(waiter, wait_for_interrupt, self->lock));
		AWAIT(in_kernel_sleep(actor_tid(waiter)));
		ASSERT_EQ(0, marklock_interrupt(self->region, actor_identity(waiter)));
		ASSERT_EQ(EINTR, actor_result(waiter));
		early = now_ns() - start < BEFORE_WATCH;
	}
	EXPECT_TRUE(early);
	EXPECT_EQ(0, stats_of(self->region).rescues);
}

/* A thin holder exits with no fence, so only a barrier makes sure that it sees the request. */
TEST(a_contender_runs_a_handshake_before_it_sleeps_on_a_thin_hold)
{
	struct actor *contender = actor_start(NULL, ACTOR_THREAD);
	static marklock_t lock;

	prepare(&lock, MARKLOCK_THIN);
	ASSERT_EQ(0, marklock_enter(&lock));
	ASSERT_EQ(0, stats_of(NULL).barriers);
	ASSERT_EQ(ENTERING, actor_call(contender, touch, &lock));
	EXPECT_LE(1, stats_of(NULL).barriers);
	EXPECT_EQ(0, marklock_exit(&lock) ?: actor_result(contender));
}

static struct {
	struct {
		marklock_t lock;
	} __attribute__((aligned(64))) locks[RACES];
	atomic_uint held, finished;
} race;

/* The holder leaves at about the time that the other goes to sleep, and never comes back. */
static void race_exit_with_sleep(void *unused __attribute__((unused)), unsigned int contender)
{
	uint64_t seed = 1, end = now_ns() + 2000000000;

	for (unsigned int i = 0; i < RACES; i++) {
		marklock_t *lock = &race.locks[i].lock;

		if (contender) {
			AWAIT(race.held > i);
			require(!touch(lock));
			race.finished = i + 1;
		} else if (now_ns() > end) {
			race.held = RACES;
			return;
		} else {
			prepare(lock, MARKLOCK_THIN);
			require(!marklock_enter(lock));
			race.held = i + 1;
			for (volatile uint32_t n = next_random(&seed) % 4096; n; n--)
				;
			require(!marklock_exit(lock));
			AWAIT(race.finished > i);
		}
	}
}

TEST(no_exit_slips_past_a_contender_that_is_going_to_sleep)
{
	ASSERT_EQ(0, marklock_set("spin", "off"));
	run_together(2, false, race_exit_with_sleep, NULL);
	EXPECT_EQ(0, stats_of(NULL).rescues);
}

TEST(a_lost_wake_up_is_counted_and_logged)
{
	marklock_t *lock;
	marklock_region_t *region = arena_open(true, sizeof(*lock), &lock);
	struct actor *contender = actor_start(region, ACTOR_THREAD);
	char log[PATH_MAX];
	struct stat logged;

	scratch_path(log);
	ASSERT_EQ(0, close(creat(log, 0600)) ?: setenv("MARKLOCK_RESCUE_LOG", log, true));
	prepare(lock, MARKLOCK_THIN);
	ASSERT_EQ(0, marklock_enter(lock));
	/* With no barrier it looks a second time, and that look may find the lock free. */
	for (;;) {
		uint64_t looked;

		ASSERT_EQ(ENTERING, actor_call(contender, touch, lock));
		looked = now_ns() + 2 * ML_PATIENCE;
		AWAIT(now_ns() > looked);
		marklock_record_of(lock)->in_slot.exit_request = 0;
		ASSERT_EQ(0, marklock_exit(lock) ?: actor_result(contender));
		if (stats_of(region).rescues)
			break;
		ASSERT_EQ(0, marklock_deflate(lock) ?: marklock_enter(lock));
	}
	EXPECT_EQ(1, stats_of(region).rescues);
	ASSERT_EQ(0, stat(log, &logged) ?: unlink(log));
	EXPECT_LT(0, logged.st_size);
}

/* The watch gets there first, while the waker is kept from running at some point of its exit. */
TEST(a_slow_waker_is_no_rescue)
{
	marklock_t *lock;
	marklock_region_t *region = arena_open(true, sizeof(*lock), &lock);
	struct actor *contender = actor_start(region, ACTOR_PROCESS);

	for (int steps = 0; steps < 200; steps += 40) {
		pid_t holder = fork_child();

		if (!holder) {
			require(!marklock_enter(lock));
			steps_begin();
			require(!marklock_exit(lock));
			steps_end();
			_exit(0);
		}
		step_attach(holder);
		ASSERT_EQ(ENTERING, actor_call(contender, touch, lock));
		while (marklock_word_thread(*(volatile uint64_t *)&lock->word) && step(holder))
			;
		for (int i = 0; i < steps && step(holder); i++)
			;
		ASSERT_EQ(0, actor_result(contender));
		step_detach(holder, 0);
		ASSERT_EQ(0, child_status(holder));
	}
	EXPECT_EQ(0, stats_of(region).rescues);
}

TEST_HARNESS_MAIN
