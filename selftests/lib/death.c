// SPDX-License-Identifier: GPL-2.0
/* Holders, contenders and waiters that die, exec or stop. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "support/one_lock.h"

static int repair(marklock_t *lock)
{
	return marklock_consistent(lock) ?: marklock_exit(lock);
}

TEST_F(one_lock, the_next_holder_is_told)
{
	struct actor *victim = actor_in(self, marklock_enter, 0);
	marklock_thread_t identity = actor_identity(victim);

	ASSERT_EQ(0, actor_call(victim, marklock_enter, self->lock));
	EXPECT_TRUE(marklock_alive(self->region, identity));
	actor_kill(victim);
	EXPECT_FALSE(marklock_alive(self->region, identity));

	ASSERT_EQ(EOWNERDEAD, marklock_try_enter(self->lock));
	EXPECT_EQ(1, marklock_depth(self->lock));
	EXPECT_EQ(identity, info_of(self->lock).last_dead.thread);
	EXPECT_EQ(EOWNERDEAD, marklock_wait(self->lock));
	EXPECT_EQ(0, touch(self->lock));
	EXPECT_EQ(0, repair(self->lock));
	EXPECT_EQ(0, touch(self->lock));
}

TEST_F(one_lock, an_ordinary_end_with_the_lock_is_a_death)
{
	actor_end(actor_in(self, marklock_enter, 0));
	EXPECT_EQ(EOWNERDEAD, marklock_enter(self->lock));
}

TEST_F(one_lock, a_former_holder_dies_unnoticed_even_with_a_bias)
{
	struct actor *owner = actor_in(self, touch, 0);

	ASSERT_EQ(held_state(self->region, variant->state) == MARKLOCK_BIASED,
		  info_of(self->lock).state == MARKLOCK_BIASED);
	actor_kill(owner);
	EXPECT_EQ(0, marklock_enter(self->lock));
}

TEST_F(one_lock, one_of_the_sleepers_is_told)
{
	struct actor *victim = actor_in(self, marklock_enter, 0);
	struct actor *sleepers[] = { actor_in(self, marklock_enter, ENTERING),
				     actor_in(self, marklock_enter, ENTERING) };
	int first;

	actor_kill(victim);
	AWAIT(info_of(self->lock).owner.alive);
	first = info_of(self->lock).owner.thread == actor_identity(sleepers[1]);
	ASSERT_EQ(EOWNERDEAD, actor_result(sleepers[first]));
	ASSERT_EQ(ENTERING, actor_status(sleepers[!first]));
	ASSERT_EQ(0, actor_call(sleepers[first], repair, self->lock));
	EXPECT_EQ(0, actor_status(sleepers[!first]));
}

TEST_F(one_lock, a_death_during_repair_is_told_again)
{
	actor_kill(actor_in(self, marklock_enter, 0));
	actor_kill(actor_in(self, marklock_enter, EOWNERDEAD));
	EXPECT_EQ(EOWNERDEAD, marklock_enter(self->lock));
}

TEST_F(one_lock, an_exit_without_repair_is_final_until_reset)
{
	struct actor *waiter = actor_in(self, enter_and_wait, WAITING);
	struct actor *victim = actor_in(self, marklock_enter, 0);
	struct actor *heir = actor_in(self, marklock_enter, ENTERING);
	struct actor *contender;

	actor_kill(victim);
	ASSERT_EQ(EOWNERDEAD, actor_result(heir));
	contender = actor_in(self, marklock_enter, ENTERING);
	ASSERT_EQ(0, actor_call(heir, marklock_exit, self->lock));

	EXPECT_EQ(ENOTRECOVERABLE, actor_result(contender));
	EXPECT_EQ(ENOTRECOVERABLE, actor_result(waiter));
	EXPECT_EQ(EPERM, actor_call(waiter, marklock_exit, self->lock));
	EXPECT_EQ(ENOTRECOVERABLE, marklock_try_enter(self->lock));
	EXPECT_EQ(EBUSY, marklock_deflate(self->lock));

	ASSERT_EQ(0, marklock_reset(self->lock));
	EXPECT_EQ(EINVAL, marklock_reset(self->lock));
	ASSERT_EQ(EOWNERDEAD, marklock_enter(self->lock));
	EXPECT_EQ(0, repair(self->lock));
}

TEST_F(one_lock, a_producer_dies_before_its_notify)
{
	struct actor *waiters[] = { actor_in(self, enter_and_wait, WAITING),
				    actor_in(self, enter_and_wait, WAITING) };
	int first;

	actor_kill(actor_in(self, marklock_enter, 0));
	AWAIT(info_of(self->lock).owner.alive);
	first = info_of(self->lock).owner.thread == actor_identity(waiters[1]);
	ASSERT_EQ(EOWNERDEAD, actor_result(waiters[first]));
	ASSERT_EQ(WAITING, actor_status(waiters[!first]));

	ASSERT_EQ(0, actor_call(waiters[first], repair, self->lock));
	EXPECT_EQ(0, actor_result(waiters[!first]));
}

TEST_F(one_lock, records_outlive_the_reuse_of_a_slot)
{
	marklock_t *idle = self->lock + 1;
	struct actor *victim = actor_in(self, marklock_enter, 0);
	const marklock_thread_t slot_mask = MARKLOCK_FIELD_MAX(MARKLOCK_SLOT_BITS);
	marklock_thread_t slot = actor_identity(victim) & slot_mask;

	ASSERT_EQ(0, actor_call(victim, touch, idle));
	actor_kill(victim);

	/* More than a slot has generations. Each would be the victim if it got the victim's name. */
	for (int i = 0; i < 70; i++) {
		struct actor *next = new_actor(self);

		ASSERT_TRUE(i || (actor_identity(next) & slot_mask) == slot);
		ASSERT_EQ(EPERM, actor_call(next, marklock_exit, self->lock));
		ASSERT_EQ(0, actor_call(next, marklock_enter, &self->lock[2 + i]));
		actor_kill(next);
		if (i % 2)
			ASSERT_EQ(EOWNERDEAD, marklock_enter(&self->lock[2 + i]));
	}
	EXPECT_EQ(EOWNERDEAD, marklock_enter(self->lock));
	EXPECT_EQ(0, marklock_enter(idle));
	for (int i = 0; i < 70; i += 2)
		EXPECT_EQ(EOWNERDEAD, marklock_try_enter(&self->lock[2 + i]));
}

#define MANY 100000

static int enter_many(marklock_t *locks)
{
	int err = 0;

	for (int i = 0; i < MANY && !err; i++)
		err = marklock_enter(&locks[i]);
	return err;
}

TEST_F(one_lock, a_holder_of_100000_locks_dies)
{
	for (int i = 1; i < MANY; i++)
		prepare(&self->lock[i], variant->state);
	actor_kill(actor_in(self, enter_many, 0));

	for (int i = 0; i < MANY; i++) {
		ASSERT_EQ(EOWNERDEAD, marklock_enter(&self->lock[i]));
		ASSERT_EQ(0, repair(&self->lock[i]));
	}
}

FIXTURE(processes)
{
	FIXTURE_DATA(one_lock) one;
};

FIXTURE_SETUP(processes)
{
	self->one.region = arena_open(true, ARENA_SIZE, &self->one.lock);
	self->one.kind = ACTOR_PROCESS;
}

FIXTURE_TEARDOWN(processes)
{
}

TEST_F(processes, a_dead_contender_is_passed_by)
{
	marklock_t *lock = self->one.lock;
	struct actor *victim, *next;

	ASSERT_EQ(0, marklock_enter(lock));
	victim = actor_in(&self->one, marklock_enter, ENTERING);
	next = actor_in(&self->one, marklock_enter, ENTERING);
	actor_kill(victim);
	ASSERT_EQ(0, marklock_exit(lock));
	EXPECT_EQ(0, actor_status(next));
}

TEST_F(processes, a_dead_waiter_swallows_no_notify)
{
	struct actor *victim = actor_in(&self->one, enter_and_wait, WAITING);
	struct actor *next = actor_in(&self->one, enter_and_wait, WAITING);

	actor_kill(victim);
	ASSERT_EQ(0, enter_and_notify(self->one.lock));
	EXPECT_EQ(0, actor_status(next));
}

TEST_F(processes, a_notify_outlives_its_waiter)
{
	struct actor *victim = actor_in(&self->one, enter_and_wait, WAITING);
	struct actor *next = actor_in(&self->one, enter_and_wait, WAITING);
	struct actor *last = actor_in(&self->one, enter_and_wait, WAITING);

	actor_stop(victim);
	ASSERT_EQ(0, enter_and_notify(self->one.lock));
	ASSERT_EQ(WAITING, actor_status(next));
	actor_kill(victim);
	EXPECT_EQ(0, actor_result(next));
	EXPECT_EQ(WAITING, actor_status(last));
}

TEST_F(processes, a_notify_passes_to_no_waiter_that_came_after_it)
{
	struct actor *victim = actor_in(&self->one, enter_and_wait, WAITING);
	struct actor *late;

	actor_stop(victim);
	ASSERT_EQ(0, enter_and_notify(self->one.lock));
	late = actor_in(&self->one, enter_and_wait, WAITING);
	actor_stop(late);
	actor_kill(victim);
	/* A contender's scan finds the dead waiter. */
	ASSERT_EQ(0, marklock_enter(self->one.lock));
	actor_in(&self->one, touch, ENTERING);
	EXPECT_EQ(1, info_of(self->one.lock).waiters);
}

/* The waiter is stopped, so that the watch cannot do this. */
TEST_F(processes, an_exit_without_repair_ends_every_wait)
{
	struct actor *waiter = actor_in(&self->one, enter_and_wait, WAITING);

	actor_stop(waiter);
	actor_kill(actor_in(&self->one, marklock_enter, 0));
	ASSERT_EQ(EOWNERDEAD, marklock_enter(self->one.lock));
	ASSERT_EQ(0, marklock_exit(self->one.lock));
	EXPECT_EQ(0, info_of(self->one.lock).waiters);
	actor_continue(waiter);
	EXPECT_EQ(ENOTRECOVERABLE, actor_result(waiter));
}

TEST_F(processes, a_stopped_contender_delays_nobody)
{
	marklock_t *lock = self->one.lock;
	struct actor *stopped, *next;

	ASSERT_EQ(0, marklock_enter(lock));
	stopped = actor_in(&self->one, marklock_enter, ENTERING);
	next = actor_in(&self->one, touch, ENTERING);
	actor_stop(stopped);
	ASSERT_EQ(0, marklock_exit(lock));
	EXPECT_EQ(0, actor_status(next));
	EXPECT_EQ(0, touch(lock));

	actor_continue(stopped);
	EXPECT_EQ(0, actor_result(stopped));
}

TEST_F(processes, a_stopped_waiter_with_a_notify_delays_nobody)
{
	marklock_t *lock = self->one.lock;

	actor_stop(actor_in(&self->one, enter_and_wait, WAITING));
	ASSERT_EQ(0, enter_and_notify(lock));
	for (int round = 0; round < 3; round++) {
		struct actor *next;

		ASSERT_EQ(0, marklock_enter(lock));
		next = actor_in(&self->one, touch, ENTERING);
		ASSERT_EQ(0, marklock_exit(lock));
		EXPECT_EQ(0, actor_status(next));
		ASSERT_EQ(0, actor_result(next));
	}
}

TEST_F(processes, a_stopped_holder_is_not_dead)
{
	struct actor *holder = actor_in(&self->one, marklock_enter, 0);
	struct timespec later = after_ms(CLOCK_MONOTONIC, 200);
	uint32_t hash;

	actor_stop(holder);
	EXPECT_EQ(0, marklock_hash(self->one.lock, &hash));
	EXPECT_EQ(ETIMEDOUT, marklock_enter_until(self->one.lock, &later));
	actor_continue(holder);
	EXPECT_EQ(0, actor_call(holder, marklock_exit, self->one.lock));
	EXPECT_EQ(0, touch(self->one.lock));
}

static void *enter_and_exec(void *lock)
{
	require(!marklock_enter(lock));
	AWAIT(info_of(lock).contenders);
	execl("/bin/sleep", "sleep", "100", NULL);
	abort();
}

TEST_F(processes, an_exec_is_a_death)
{
	for (int by_thread = 0; by_thread < 2; by_thread++) {
		marklock_t *lock = self->one.lock + by_thread;
		pid_t child = fork_child();
		pthread_t thread;

		if (!child) {
			if (by_thread && !pthread_create(&thread, NULL, enter_and_exec, lock))
				pause();
			enter_and_exec(lock);
		}
		AWAIT(info_of(lock).depth);
		EXPECT_EQ(EOWNERDEAD, marklock_enter(lock));
		ASSERT_EQ(0, kill(child, SIGKILL));
		EXPECT_EQ(128 + SIGKILL, child_status(child));
	}
}

static int enter_and_unmap(marklock_t *lock)
{
	return marklock_enter(lock) ?: munmap(lock, ARENA_SIZE);
}

TEST_F(processes, a_holder_unmaps_the_lock_and_dies)
{
	actor_kill(actor_in(&self->one, enter_and_unmap, 0));
	EXPECT_EQ(EOWNERDEAD, marklock_enter(self->one.lock));
}

static int enter_and_close_everything(marklock_t *lock)
{
	return marklock_enter(lock) ?: (int)syscall(SYS_close_range, 3, ~0U, 0);
}

TEST_F(processes, closing_every_descriptor_is_no_death)
{
	struct actor *daemon = actor_in(&self->one, enter_and_close_everything, 0);
	struct timespec later = after_ms(CLOCK_MONOTONIC, 100);
	struct actor *next;

	EXPECT_EQ(ETIMEDOUT, marklock_enter_until(self->one.lock, &later));
	next = actor_in(&self->one, marklock_enter, ENTERING);
	EXPECT_EQ(0, actor_call(daemon, marklock_exit, self->one.lock));
	EXPECT_EQ(0, actor_status(next));
}

TEST(a_holder_frees_its_lock_and_dies)
{
	/* Each leaves an orphan that nobody will ever recover. */
	for (int i = 0; i < 200; i++) {
		struct actor *victim = actor_start(NULL, ACTOR_THREAD);
		marklock_t *lock;

		arena_open(false, ARENA_SIZE, &lock);
		ASSERT_EQ(0, actor_call(victim, enter_and_unmap, lock));
		actor_end(victim);

		ASSERT_EQ(lock, mmap(lock, ARENA_SIZE, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
		ASSERT_EQ(0, touch(lock));
		ASSERT_EQ(0, munmap(lock, ARENA_SIZE));
	}
}

static pthread_key_t late_key;

static void exit_late(void *lock)
{
	require(!marklock_exit(lock) && !touch(lock));
}

static int enter_until_the_end(marklock_t *lock)
{
	return marklock_enter(lock) ?: pthread_setspecific(late_key, lock);
}

TEST(a_thread_destructor_may_still_exit)
{
	struct actor *actor = actor_start(NULL, ACTOR_THREAD);
	marklock_t lock = { 0 };

	ASSERT_EQ(0, pthread_key_create(&late_key, exit_late));
	ASSERT_EQ(0, actor_call(actor, enter_until_the_end, &lock));
	actor_end(actor);
	EXPECT_EQ(0, touch(&lock));
}

TEST_HARNESS_MAIN
