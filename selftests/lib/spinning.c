// SPDX-License-Identifier: GPL-2.0
/*
 * When a thread spins, and that it sleeps properly when it does not. Time on the test's clock moves
 * only when the library reads it, so the readings before a sleep measure the spinning exactly.
 */
#include <dlfcn.h>
#include <sched.h>
#include <stdatomic.h>

#include "thread/thread.h"

#include "support/library_clock.h"
#include "support/one_lock.h"

#define TICK_NS 100

static __thread bool counting;
static __thread unsigned int readings;
static __thread time_t seconds = 1;
static __thread void (*on_reading)(void);
static atomic_int spun_ns;

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	static int (*real)(clockid_t, struct timespec *);

	if (on_reading)
		on_reading();
	if (counting) {
		*tp = (struct timespec){ seconds, (long)readings++ * TICK_NS };
		return 0;
	}
	if (!real)
		real = (int (*)(clockid_t, struct timespec *))dlsym(RTLD_NEXT, "clock_gettime");
	return real(clock_id, tp);
}

static void before_sleep(void *unused __attribute__((unused)))
{
	if (counting)
		spun_ns = (int)readings * TICK_NS;
	counting = false;
}

static int enter_counting(marklock_t *lock)
{
	counting = true;
	return marklock_enter(lock);
}

static int wait_counting(marklock_t *lock)
{
	return enter_counting(lock) ?: marklock_wait(lock);
}

/* That needs privilege, which a guest has. Without it, tell the library what it would have found. */
static int become_realtime(marklock_t *unused __attribute__((unused)))
{
	static marklock_t own;
	struct ml_policy *policy;

	if (!pthread_setschedparam(pthread_self(), SCHED_FIFO,
				   &(struct sched_param){ .sched_priority = 1 }))
		return 0;
	require(!touch(&own));
	policy = &ml_view()->member->thread->policy;
	policy->realtime = true;
	policy->priority_known = true;
	policy->lock_spinner.failures_left = policy->wait_spinner.failures_left = UINT32_MAX;
	return 0;
}

/* End another thread's wait first. That one does not spin, and so leaves the budget whole. */
static int notify_and_wait_counting(marklock_t *lock)
{
	struct actor *other = actor_start(NULL, ACTOR_THREAD);

	require(!actor_call(other, become_realtime, NULL));
	require(actor_call(other, enter_and_wait, lock) == WAITING);
	require(!marklock_enter(lock) && !marklock_notify(lock));
	counting = true;
	return marklock_wait(lock);
}

/* How long @fn spins on a lock whose holder, if it has one, is asleep. */
static int spin_of(actor_fn *fn, bool held, bool realtime)
{
	static const struct marklock_hooks hooks = { .before = before_sleep };
	struct actor *holder = actor_start(NULL, ACTOR_THREAD);
	struct actor *spinner = actor_start(NULL, ACTOR_THREAD);
	marklock_t *lock;

	arena_open(false, sizeof(*lock), &lock);
	prepare(lock, MARKLOCK_INFLATED);
	marklock_set_hooks(&hooks);
	require(!held || !actor_call(holder, marklock_enter, lock));
	require(!realtime || !actor_call(spinner, become_realtime, NULL));
	AWAIT(in_kernel_sleep(actor_tid(holder)));

	spun_ns = 0;
	actor_begin(spinner, fn, lock);
	AWAIT(spun_ns);
	return spun_ns;
}

TEST(only_the_module_knows_that_the_holder_is_off_its_cpu)
{
	int spun = spin_of(enter_counting, true, false);

	if (strcmp(marklock_backend(), "module")) {
		EXPECT_GE(spun, 16000);
		EXPECT_LT(spun, 20000);
	} else {
		EXPECT_LT(spun, 4000);
	}
}

TEST(a_realtime_thread_does_not_spin_blind)
{
	EXPECT_LE(spin_of(enter_counting, true, true), 3 * TICK_NS);
	EXPECT_LE(spin_of(notify_and_wait_counting, false, true), 3 * TICK_NS);
}

TEST(a_waiter_spins_long_for_an_answer)
{
	EXPECT_GE(spin_of(notify_and_wait_counting, false, false), 64000);
}

TEST(a_waiter_that_has_woken_nobody_does_not_spin)
{
	EXPECT_LE(spin_of(wait_counting, false, false), 3 * TICK_NS);
}

static atomic_bool successor_woken, turn_ended;

/* Its clock is so far ahead that it sleeps until it is woken. */
static int enter_as_slow_successor(marklock_t *lock)
{
	seconds = INT32_MAX;
	counting = true;
	return touch(lock);
}

static void after_sleep(void *unused __attribute__((unused)))
{
	if (!counting)
		return;
	successor_woken = true;
	AWAIT(turn_ended);
}

static void note_handoff(void *lock)
{
	uint32_t low = __atomic_load_n(&((marklock_t *)lock)->low, __ATOMIC_RELAXED);

	if (!counting && (low & MARKLOCK_HANDOFF))
		turn_ended = true;
}

static int saturate(marklock_t *lock)
{
	int err = 0;

	while (!err && !turn_ended)
		err = touch(lock);
	return err;
}

static const struct marklock_slot *holder_slot;
static atomic_bool waker_done;

static int saturate_after_the_waker(marklock_t *lock)
{
	static marklock_t own;

	require(!touch(&own));
	holder_slot = own_slot();
	require(!touch(lock));
	AWAIT(waker_done);
	return saturate(lock);
}

/* As if the thread that the caller has just woken took its CPU, until that one wakes the next. */
static void lose_cpu_after_the_wake(void)
{
	if (__atomic_load_n(&holder_slot->state, __ATOMIC_RELAXED) & MARKLOCK_STATE_PARKED)
		return;
	on_reading = NULL;
	AWAIT(successor_woken);
}

/* Wake a thread that calls @hold, with a successor behind it that does not run until its turn. */
static int outrun_successor(actor_fn *hold, void (*on_wakers_reading)(void))
{
	static marklock_t lock;
	static const struct marklock_hooks hooks = { note_handoff, after_sleep, &lock };
	struct actor *holder = actor_start(NULL, ACTOR_THREAD);
	struct actor *successor = actor_start(NULL, ACTOR_THREAD);

	marklock_set_hooks(&hooks);
	require(!marklock_enter(&lock));
	require(actor_call(holder, hold, &lock) == ENTERING);
	AWAIT(in_kernel_sleep(actor_tid(holder)));
	require(actor_call(successor, enter_as_slow_successor, &lock) == ENTERING);
	AWAIT(in_kernel_sleep(actor_tid(successor)));

	on_reading = on_wakers_reading;
	require(!marklock_exit(&lock) && !on_reading);
	waker_done = true;
	return actor_result(successor) ?: actor_result(holder);
}

TEST(a_holder_ends_its_timeslice_if_the_successor_cannot_run)
{
	EXPECT_EQ(0, outrun_successor(saturate, NULL));
}

TEST(a_slow_waker_does_not_hide_a_later_successor)
{
	EXPECT_EQ(0, outrun_successor(saturate_after_the_waker, lose_cpu_after_the_wake));
}

TEST_F(one_lock, a_blocked_thread_seldom_wakes)
{
	struct timespec later = after_ms(CLOCK_MONOTONIC, 300);

	actor_in(self, marklock_enter, 0);
	EXPECT_EQ(ETIMEDOUT, marklock_enter_until(self->lock, &later));
	/* With no barrier, it looks a second time. */
	EXPECT_LE(stats_of(self->region).parks, 2);
}

TEST_HARNESS_MAIN
