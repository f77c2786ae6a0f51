// SPDX-License-Identifier: GPL-2.0
/* Wait and notify, one step at a time. */
#include "support/one_lock.h"

static int wait_three_deep(marklock_t *lock)
{
	int err = marklock_enter(lock) ?: marklock_enter(lock) ?: enter_and_wait(lock);

	return err ?: (int)marklock_depth(lock);
}

static int wait_and_exit(marklock_t *lock)
{
	return enter_and_wait(lock) ?: marklock_exit(lock);
}

TEST_F(one_lock, releases_and_restores_every_level)
{
	struct actor *waiter = actor_in(self, wait_three_deep, WAITING);

	ASSERT_EQ(0, marklock_try_enter(self->lock));
	ASSERT_EQ(0, marklock_notify(self->lock));
	EXPECT_EQ(ENTERING, actor_status(waiter));
	ASSERT_EQ(0, marklock_exit(self->lock));
	EXPECT_EQ(3, actor_status(waiter));
	EXPECT_EQ(EBUSY, marklock_try_enter(self->lock));
}

TEST_F(one_lock, notifies_the_oldest_alone)
{
	struct actor *waiters[4];

	for (int i = 0; i < 4; i++)
		waiters[i] = actor_in(self, wait_and_exit, WAITING);
	for (int i = 0; i < 4; i++) {
		ASSERT_EQ(0, enter_and_notify(self->lock));
		ASSERT_EQ(0, actor_status(waiters[i]));
		for (int j = i + 1; j < 4; j++)
			ASSERT_EQ(WAITING, actor_status(waiters[j]));
	}
}

TEST_F(one_lock, notifies_all_and_no_later_one)
{
	struct actor *waiters[4], *late;

	for (int i = 0; i < 4; i++)
		waiters[i] = actor_in(self, wait_and_exit, WAITING);
	late = actor_in(self, marklock_enter, 0);
	ASSERT_EQ(0, actor_call(late, marklock_notify_all, self->lock));
	EXPECT_EQ(4, info_of(self->lock).contenders);
	ASSERT_EQ(WAITING, actor_call(late, marklock_wait, self->lock));

	for (int i = 0; i < 4; i++)
		EXPECT_EQ(0, actor_result(waiters[i]));
	EXPECT_EQ(WAITING, actor_status(late));
}

TEST_F(one_lock, forgets_a_notify_with_no_waiter)
{
	struct timespec soon = after_ms(CLOCK_MONOTONIC, 5);

	ASSERT_EQ(0, marklock_enter(self->lock));
	ASSERT_EQ(0, marklock_enter(self->lock));
	ASSERT_EQ(0, marklock_notify(self->lock));
	ASSERT_EQ(0, marklock_notify_all(self->lock));
	EXPECT_EQ(ETIMEDOUT, marklock_wait_until(self->lock, &soon));
	EXPECT_EQ(ETIMEDOUT, marklock_wait_until(self->lock, &(struct timespec){ 0 }));
	EXPECT_EQ(2, marklock_depth(self->lock));
	EXPECT_EQ(0, info_of(self->lock).waiters);
}

static int wait_briefly(marklock_t *lock)
{
	struct timespec soon = after_ms(CLOCK_MONOTONIC, 1);

	return marklock_wait_until(lock, &soon);
}

TEST_F(one_lock, gets_the_lock_back_before_it_times_out)
{
	struct actor *waiter = actor_in(self, marklock_enter, 0);
	struct actor *holder = actor_in(self, marklock_enter, ENTERING);
	int status;

	/* It can get the lock back ahead of the other only while that one is slow to wake. */
	do {
		actor_begin(waiter, wait_briefly, self->lock);
		AWAIT((status = actor_status(waiter)) != WAITING);
	} while (status == ETIMEDOUT);
	ASSERT_EQ(ENTERING, status);
	ASSERT_EQ(0, actor_result(holder));

	ASSERT_EQ(0, actor_call(holder, marklock_notify, self->lock));
	ASSERT_EQ(0, actor_call(holder, marklock_exit, self->lock));
	EXPECT_EQ(ETIMEDOUT, actor_status(waiter));
	EXPECT_EQ(actor_identity(waiter), info_of(self->lock).owner.thread);
}

TEST_F(one_lock, keeps_its_waiters_while_it_runs_thin)
{
	struct actor *waiter = actor_in(self, wait_and_exit, WAITING);

	for (int i = 0; i < 1000; i++)
		ASSERT_EQ(0, touch(self->lock));
	ASSERT_EQ(MARKLOCK_UNLOCKED, info_of(self->lock).state);
	EXPECT_EQ(WAITING, actor_status(waiter));

	ASSERT_EQ(0, enter_and_notify(self->lock));
	EXPECT_EQ(0, actor_status(waiter));
}

TEST_F(one_lock, keeps_other_locks_while_it_waits)
{
	marklock_t *second = self->lock + 1;
	struct actor *waiter = new_actor(self);

	ASSERT_EQ(0, actor_call(waiter, marklock_enter, second));
	ASSERT_EQ(WAITING, actor_call(waiter, wait_and_exit, self->lock));
	EXPECT_EQ(EBUSY, marklock_try_enter(second));
	ASSERT_EQ(0, enter_and_notify(self->lock));
	EXPECT_EQ(0, actor_status(waiter));
	EXPECT_EQ(0, actor_call(waiter, marklock_exit, second));
}

TEST_HARNESS_MAIN
