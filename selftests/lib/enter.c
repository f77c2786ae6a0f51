// SPDX-License-Identifier: GPL-2.0
/* Enter and exit, one step at a time. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "base/tuning.h"

#include "support/library_clock.h"
#include "support/one_lock.h"

TEST_F(one_lock, reenters)
{
	for (unsigned int depth = 1; depth <= 1000; depth++) {
		ASSERT_EQ(0,
			  depth % 2 ? marklock_enter(self->lock) : marklock_try_enter(self->lock));
		ASSERT_EQ(depth, marklock_depth(self->lock));
	}
	EXPECT_EQ(held_state(self->region, variant->state), info_of(self->lock).state);
	EXPECT_EQ(1000, info_of(self->lock).depth);

	for (int i = 0; i < 1000; i++)
		ASSERT_EQ(0, marklock_exit(self->lock));
	EXPECT_EQ(0, marklock_depth(self->lock));
	EXPECT_EQ(EPERM, marklock_exit(self->lock));
}

TEST_F(one_lock, blocks_until_the_outermost_exit)
{
	struct actor *other = new_actor(self);

	ASSERT_EQ(0, marklock_enter(self->lock));
	ASSERT_EQ(0, marklock_enter(self->lock));
	EXPECT_EQ(EBUSY, actor_call(other, marklock_try_enter, self->lock));
	EXPECT_EQ(ENTERING, actor_call(other, marklock_enter, self->lock));
	EXPECT_EQ(MARKLOCK_INFLATED, info_of(self->lock).state);

	ASSERT_EQ(0, marklock_exit(self->lock));
	EXPECT_EQ(ENTERING, actor_status(other));
	ASSERT_EQ(0, marklock_exit(self->lock));
	/* Not actor_result(), which would accept a wake-up by the watch. */
	EXPECT_EQ(0, actor_status(other));
	EXPECT_EQ(actor_identity(other), info_of(self->lock).owner.thread);
	EXPECT_EQ(EBUSY, marklock_try_enter(self->lock));
}

/* With the library's clock ahead of the kernel's, no sleep of its own ever times out. */
static time_t seconds_ahead;

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	int result = (int)syscall(SYS_clock_gettime, clock_id, tp);

	tp->tv_sec += seconds_ahead;
	return result;
}

/* A contender that has just timed out is no sleeper: it may overtake, or be overtaken. */
TEST_F(one_lock, sleepers_get_it_oldest_first)
{
	struct actor *actors[4];

	seconds_ahead = 3600;
	ASSERT_EQ(0, marklock_enter(self->lock));
	for (int i = 0; i < 4; i++) {
		actors[i] = actor_in(self, marklock_enter, ENTERING);
		AWAIT(in_kernel_sleep(actor_tid(actors[i])));
	}
	ASSERT_EQ(0, marklock_exit(self->lock));

	for (int i = 0; i < 4; i++) {
		ASSERT_EQ(0, actor_status(actors[i]));
		/* It passes the lock on. */
		EXPECT_TRUE(self->lock->word & MARKLOCK_CONTENDED);
		EXPECT_EQ(3 - i, info_of(self->lock).contenders);
		ASSERT_EQ(0, actor_call(actors[i], marklock_exit, self->lock));
	}
}

static void dawdle(void *arg)
{
	const atomic_bool *racing = arg;

	AWAIT(!*racing);
}

/* Overtake a contender that is slow to wake, until it asks that the lock be left to it. */
static void pass_over(marklock_t *lock, struct actor *other, atomic_bool *racing)
{
	/* Once to become the successor, and once to find that its patience has run out. */
	for (int overtaken = 0; !(lock->word & MARKLOCK_HANDOFF); overtaken++) {
		uint64_t timeslice_over;

		require(overtaken < 2);
		*racing = true;
		require(!marklock_exit(lock) && !marklock_try_enter(lock));
		*racing = false;
		require(actor_status(other) == ENTERING);
		timeslice_over = now_ns() + 1000000;
		AWAIT(now_ns() > timeslice_over);
	}
}

TEST_F(one_lock, is_left_to_a_contender_that_was_passed_over)
{
	static struct marklock_hooks hooks = { .after = dawdle };
	atomic_bool *racing = shared_memory(sizeof(*racing));
	struct actor *other;
	uint64_t left_at;

	hooks.arg = racing;
	marklock_set_hooks(&hooks);
	ASSERT_EQ(0, marklock_enter(self->lock));
	other = actor_in(self, marklock_enter, ENTERING);
	pass_over(self->lock, other, racing);

	/* It is kept for that one, but not for as long as that one cannot run. */
	*racing = true;
	ASSERT_EQ(0, marklock_exit(self->lock));
	EXPECT_TRUE(self->lock->word & MARKLOCK_HANDOFF);
	left_at = now_ns();
	ASSERT_EQ(0, marklock_try_enter(self->lock));
	EXPECT_GE(now_ns() - left_at, ML_HANDOFF_GRACE);

	*racing = false;
	ASSERT_EQ(0, marklock_exit(self->lock));
	EXPECT_EQ(0, actor_result(other));
}

static long patience_ms;

static int enter_for_a_while(marklock_t *lock)
{
	struct timespec soon = after_ms(CLOCK_MONOTONIC, patience_ms);

	return marklock_enter_until(lock, &soon) ?: marklock_exit(lock);
}

/* Overtake @other until it sets HANDOFF. False if its call has ended first. */
static bool starve(struct actor *other, marklock_t *lock, atomic_bool *racing)
{
	while (actor_status(other) == ENTERING) {
		uint64_t timeslice_over = now_ns() + 1000000;
		bool busy;

		if (lock->word & MARKLOCK_HANDOFF)
			return true;
		AWAIT(now_ns() > timeslice_over);
		*racing = true;
		require(!marklock_exit(lock));
		busy = marklock_try_enter(lock);
		*racing = false;
		require(!busy || !marklock_enter(lock));
	}
	return false;
}

/* Or the next exit would leave the lock to a thread that has not been passed over. */
TEST(a_contender_that_gives_up_takes_its_handoff_back)
{
	static atomic_bool racing;
	static struct marklock_hooks hooks = { .after = dawdle, .arg = &racing };
	struct actor *other = actor_start(NULL, ACTOR_THREAD);
	static marklock_t lock;
	bool starved = false;

	marklock_set_hooks(&hooks);
	ASSERT_EQ(0, marklock_enter(&lock));
	for (patience_ms = 20; !starved; patience_ms += 20) {
		actor_begin(other, enter_for_a_while, &lock);
		starved = starve(other, &lock, &racing);
		ASSERT_TRUE(actor_result(other) == ETIMEDOUT || !starved);
	}
	EXPECT_FALSE(lock.word & MARKLOCK_HANDOFF);
}

TEST_F(one_lock, times_out)
{
	struct actor *holder = actor_in(self, marklock_enter, 0);
	const struct timespec past = { .tv_sec = -5 };
	struct timespec soon = after_ms(CLOCK_MONOTONIC, 20);
	struct timespec now;

	EXPECT_EQ(ETIMEDOUT, marklock_enter_until(self->lock, &past));
	EXPECT_EQ(ETIMEDOUT, marklock_enter_until(self->lock, &soon));
	now = after_ms(CLOCK_MONOTONIC, 0);
	EXPECT_GE(now.tv_sec * 1000000000LL + now.tv_nsec,
		  soon.tv_sec * 1000000000LL + soon.tv_nsec);
	EXPECT_EQ(0, marklock_depth(self->lock));
	EXPECT_EQ(0, info_of(self->lock).contenders);

	ASSERT_EQ(0, actor_call(holder, marklock_exit, self->lock));
	EXPECT_EQ(0, marklock_enter_until(self->lock, &past));
}

static int enter_by_the_end_of_time(marklock_t *lock)
{
	return marklock_enter_until(lock, &(struct timespec){ LONG_MAX, 999999999 });
}

TEST_F(one_lock, takes_the_farthest_deadline)
{
	struct actor *other;

	ASSERT_EQ(0, marklock_enter(self->lock));
	other = actor_in(self, enter_by_the_end_of_time, ENTERING);
	ASSERT_EQ(0, marklock_exit(self->lock));
	EXPECT_EQ(0, actor_status(other));
}

TEST_F(one_lock, refuses_strangers)
{
	actor_fn *const calls[] = { marklock_exit, marklock_wait, marklock_notify,
				    marklock_notify_all, marklock_consistent };
	struct actor *other = new_actor(self);

	ASSERT_EQ(0, marklock_enter(self->lock));
	ASSERT_EQ(0, marklock_enter(self->lock));
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		EXPECT_EQ(EPERM, actor_call(other, calls[i], self->lock));
	EXPECT_EQ(EINVAL, marklock_consistent(self->lock));
	EXPECT_EQ(EBUSY, actor_call(other, marklock_try_enter, self->lock));

	EXPECT_EQ(0, marklock_exit(self->lock));
	EXPECT_EQ(0, marklock_exit(self->lock));
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		EXPECT_EQ(EPERM, calls[i](self->lock));
	EXPECT_NE(NULL, strstr(marklock_error(), "does not hold"));
	EXPECT_EQ(0, actor_call(other, touch, self->lock));
}

TEST_F(one_lock, refuses_bad_deadlines)
{
	const struct timespec *const bad[] = { NULL, &(struct timespec){ 1, -1 },
					       &(struct timespec){ 1, 1000000000 } };

	for (unsigned int depth = 0; depth < 2; depth++) {
		for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
			EXPECT_EQ(EINVAL, marklock_enter_until(self->lock, bad[i]));
			EXPECT_EQ(EINVAL, marklock_wait_until(self->lock, bad[i]));
			EXPECT_EQ(depth, marklock_depth(self->lock));
		}
		ASSERT_EQ(0, marklock_enter(self->lock));
	}
}

TEST_F(one_lock, refuses_bad_addresses)
{
	actor_fn *const calls[] = { marklock_enter, marklock_try_enter,	 marklock_exit,
				    marklock_wait,  marklock_notify,	 marklock_notify_all,
				    marklock_reset, marklock_consistent, marklock_deflate };
	uint64_t before;
	uint32_t hash;

	ASSERT_EQ(0, marklock_enter(self->lock));
	before = self->lock->word;
	for (uintptr_t skew = 0; skew < 8; skew++) {
		marklock_t *bad = (marklock_t *)(skew ? (uintptr_t)self->lock + skew : 0);

		for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
			EXPECT_EQ(EINVAL, calls[i](bad));
		EXPECT_EQ(EINVAL, marklock_hash(bad, &hash));
	}
	EXPECT_NE(NULL, strstr(marklock_error(), "aligned"));
	EXPECT_EQ(before, self->lock[0].word);
	EXPECT_EQ(0, self->lock[1].word);
	EXPECT_EQ(0, marklock_exit(self->lock));
}

TEST_F(one_lock, leaves_in_any_order)
{
	enum {
		COUNT = 5000
	};
	static marklock_t *order[COUNT];
	struct actor *other = new_actor(self);
	uint64_t seed = 1;

	for (unsigned int i = 0; i < COUNT; i++) {
		unsigned int j = next_random(&seed) % (i + 1);

		prepare(&self->lock[i], variant->state);
		ASSERT_EQ(0, marklock_enter(&self->lock[i]));
		ASSERT_EQ(0, marklock_enter(&self->lock[i]));
		order[i] = order[j];
		order[j] = &self->lock[i];
	}
	for (unsigned int i = 0; i < COUNT; i++) {
		ASSERT_EQ(0, marklock_exit(order[i]));
		if (i % 100 == 0)
			ASSERT_EQ(ENTERING, actor_call(other, touch, order[i]));
		ASSERT_EQ(0, marklock_exit(order[i]));
		ASSERT_EQ(0, actor_status(other));
		ASSERT_EQ(EPERM, marklock_exit(order[i]));
	}
}

TEST_F(one_lock, deflates_once_contention_has_passed)
{
	struct actor *other;

	ASSERT_EQ(0, marklock_enter(self->lock));
	other = actor_in(self, touch, ENTERING);
	ASSERT_EQ(0, marklock_exit(self->lock));
	ASSERT_EQ(0, actor_result(other));
	EXPECT_EQ(MARKLOCK_INFLATED, info_of(self->lock).state);

	for (int i = 0; i < 64; i++)
		ASSERT_EQ(0, touch(self->lock));
	EXPECT_EQ(MARKLOCK_UNLOCKED, info_of(self->lock).state);
	ASSERT_EQ(0, marklock_enter(self->lock));
	EXPECT_EQ(MARKLOCK_THIN, info_of(self->lock).state);
}

static atomic_int *signals_seen;

static void on_signal(int number __attribute__((unused)))
{
	++*signals_seen;
}

TEST_F(one_lock, sleeps_through_signals)
{
	struct sigaction action = { .sa_handler = on_signal };
	struct actor *waiter, *contender;

	signals_seen = shared_memory(sizeof(*signals_seen));
	ASSERT_EQ(0, sigaction(SIGUSR1, &action, NULL));
	waiter = actor_in(self, enter_and_wait, WAITING);
	ASSERT_EQ(0, marklock_enter(self->lock));
	contender = actor_in(self, touch, ENTERING);

	for (int i = 0; i < 40; i++) {
		ASSERT_EQ(0, syscall(SYS_tkill, actor_tid(i % 2 ? waiter : contender), SIGUSR1));
		AWAIT(*signals_seen > i);
		ASSERT_EQ(WAITING, actor_status(waiter));
		ASSERT_EQ(ENTERING, actor_status(contender));
	}
	ASSERT_EQ(0, marklock_exit(self->lock));
	EXPECT_EQ(0, actor_result(contender));
	ASSERT_EQ(0, enter_and_notify(self->lock));
	EXPECT_EQ(0, actor_result(waiter));
}

TEST_F(one_lock, leaves_errno_alone)
{
	struct actor *holder = actor_in(self, marklock_enter, 0);
	struct timespec soon = after_ms(CLOCK_MONOTONIC, 2);
	int results[3], seen;

	errno = EDOM;
	results[0] = marklock_try_enter(self->lock);
	results[1] = marklock_enter_until(self->lock, &soon);
	results[2] = marklock_exit(self->lock);
	seen = errno;
	EXPECT_EQ(EDOM, seen);
	EXPECT_EQ(EBUSY, results[0]);
	EXPECT_EQ(ETIMEDOUT, results[1]);
	EXPECT_EQ(EPERM, results[2]);
	actor_end(holder);
}

TEST(climbs_from_biased_to_thin_to_inflated)
{
	struct actor *other = actor_start(NULL, ACTOR_THREAD);
	marklock_t lock = { 0 };

	ASSERT_EQ(0, touch(&lock));
	EXPECT_EQ(5, lock.word & 7);
	ASSERT_EQ(0, actor_call(other, marklock_enter, &lock));
	EXPECT_EQ(0, lock.word & 7);
	ASSERT_EQ(0, actor_call(other, marklock_exit, &lock));
	EXPECT_EQ(1, lock.word);
	ASSERT_EQ(0, marklock_enter(&lock));
	ASSERT_EQ(ENTERING, actor_call(other, touch, &lock));
	EXPECT_EQ(2, lock.word & 7);
	ASSERT_EQ(0, marklock_exit(&lock));
	EXPECT_EQ(0, actor_result(other));
}

TEST(refuses_what_is_no_mark_word)
{
	const uint64_t junk[] = { 4, 0x206, 0x406, 0xe06, 7, 0x801, 0x100, UINT64_MAX };

	for (size_t i = 0; i < ARRAY_SIZE(junk); i++) {
		marklock_t lock = { junk[i] };

		EXPECT_EQ(EINVAL, marklock_enter(&lock));
		EXPECT_EQ(junk[i], lock.word);
	}
}

static int leave_early(marklock_t *lock, int how)
{
	for (int round = 0; round < 2; round++) {
		MARKLOCK_SYNCHRONIZED(lock);
		MARKLOCK_SYNCHRONIZED(lock);

		require(marklock_depth(lock) == 2);
		if (how == 0)
			return 0;
		if (how == 1)
			break;
		if (how == 2)
			goto out;
	}
out:
	return (int)marklock_depth(lock);
}

TEST(synchronized_survives_return_break_and_goto)
{
	marklock_t lock = { 0 };

	for (int how = 0; how < 4; how++) {
		EXPECT_EQ(0, leave_early(&lock, how));
		EXPECT_EQ(0, marklock_depth(&lock));
	}
}

static void die_holding(marklock_t *lock)
{
	struct actor *victim = actor_start(NULL, ACTOR_THREAD);

	require(!actor_call(victim, marklock_enter, lock));
	actor_end(victim);
}

TEST(synchronized_aborts_on_torn_data)
{
	static marklock_t lock;
	char message[256] = "";
	int ends[2];
	pid_t child;

	ASSERT_EQ(0, pipe(ends));
	child = fork_child();
	if (!child) {
		dup2(ends[1], STDERR_FILENO);
		die_holding(&lock);
		MARKLOCK_SYNCHRONIZED(&lock);
		_exit(0);
	}
	ASSERT_EQ(128 + SIGABRT, child_status(child));
	ASSERT_GT(read(ends[0], message, sizeof(message) - 1), 0);
	EXPECT_TRUE(strstr(message, __FILE__) && strstr(message, "died"));
}

TEST(synchronized_or_hands_back_the_error)
{
	static marklock_t lock;
	int err = -1;

	die_holding(&lock);
	{
		MARKLOCK_SYNCHRONIZED_OR(&lock, err);
		EXPECT_EQ(EOWNERDEAD, err);
		EXPECT_EQ(1, marklock_depth(&lock));
	}
	{
		MARKLOCK_SYNCHRONIZED_OR(&lock, err);
		EXPECT_EQ(ENOTRECOVERABLE, err);
		EXPECT_EQ(0, marklock_depth(&lock));
	}
}

TEST_HARNESS_MAIN
