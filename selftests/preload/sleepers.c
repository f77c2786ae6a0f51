// SPDX-License-Identifier: GPL-2.0
/* Blocked threads stay asleep, and real-time ones are served by priority and then by age. */
#include <kselftest_harness.h>

#include "../support/task.h"
#include "actor.h"

#define CROWD  8U
#define FAR_MS 3600000

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static struct actor crowd[CROWD];
static pid_t tids[CROWD], served[CROWD];
static _Atomic unsigned int nr_served;

static int sign_and_unlock(pthread_mutex_t *held)
{
	served[nr_served] = gettid();
	nr_served++;
	return pthread_mutex_unlock(held);
}

static int lock_and_sign(pthread_mutex_t *lock)
{
	return pthread_mutex_lock(lock) ?: sign_and_unlock(lock);
}

static int wait_and_sign(pthread_mutex_t *lock)
{
	return pthread_mutex_lock(lock) ?: pthread_cond_wait(&cond, lock) ?: sign_and_unlock(lock);
}

static int wait_long_and_sign(pthread_mutex_t *lock)
{
	struct timespec far = after_ms(CLOCK_REALTIME, FAR_MS);

	return pthread_mutex_lock(lock)				 ?:
		       pthread_cond_timedwait(&cond, lock, &far) ?:
								   sign_and_unlock(lock);
}

static void crowd_ends(void)
{
	for (unsigned int i = 0; i < CROWD; i++)
		require(!actor_join(&crowd[i]));
}

static void *pass_by(void *unused)
{
	require(!lock_and_unlock(&mutex));
	return unused;
}

static void threads_come_and_go(void)
{
	outlast_timers_with(pass_by);
}

TEST(idle_waiters_never_wake)
{
	for (unsigned int i = 0; i < CROWD; i++) {
		actor_block(&crowd[i], i % 2 ? wait_and_sign : wait_long_and_sign, &mutex);
		tids[i] = crowd[i].tid;
	}
	await_quiet(tids, CROWD, 0);
	EXPECT_EQ(0, woken_during(tids, CROWD, threads_come_and_go));
	ASSERT_EQ(0, pthread_cond_broadcast(&cond));
	crowd_ends();
}

/* The priorities of the crowd as it arrives, and the order in which it is to be served. */
static const int arrivals[CROWD] = { 0, 10, 30, 20, 30, 10, 25, 20 };
static const unsigned int ranking[CROWD] = { 2, 4, 6, 3, 7, 1, 5, 0 };

/* A thread starts with its creator's priority. On one CPU, no race decides instead of the queue. */
static void crowd_blocks(mutex_fn *fn)
{
	stay_on_one_cpu();
	for (unsigned int i = 0; i < CROWD; i++) {
		set_priority(0, arrivals[i]);
		actor_block(&crowd[i], fn, &mutex);
		tids[i] = crowd[i].tid;
	}
	set_priority(0, 0);
}

static bool served_in_order(void)
{
	bool right = true;

	crowd_ends();
	for (unsigned int i = 0; i < CROWD; i++)
		right &= served[i] == tids[ranking[i]];
	return right;
}

TEST(a_mutex_goes_by_priority)
{
	ASSERT_EQ(0, pthread_mutex_lock(&mutex));
	crowd_blocks(lock_and_sign);
	ASSERT_EQ(0, pthread_mutex_unlock(&mutex));
	EXPECT_TRUE(served_in_order());
}

TEST(so_does_a_signal)
{
	crowd_blocks(wait_and_sign);
	for (unsigned int i = 1; i <= CROWD; i++) {
		ASSERT_EQ(0, pthread_cond_signal(&cond));
		AWAIT(nr_served == i);
	}
	EXPECT_TRUE(served_in_order());
}

TEST(and_a_broadcast)
{
	crowd_blocks(wait_and_sign);
	ASSERT_EQ(0, pthread_mutex_lock(&mutex) ?: pthread_cond_broadcast(&cond));
	ASSERT_EQ(0, pthread_mutex_unlock(&mutex));
	EXPECT_TRUE(served_in_order());
}

TEST_HARNESS_MAIN
