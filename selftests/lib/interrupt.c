// SPDX-License-Identifier: GPL-2.0
/* The interruptible enter, and interrupts from signal handlers. condition.c has the wait. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "support/one_lock.h"

static int enter_interruptibly(marklock_t *lock)
{
	return marklock_enter_interruptible(lock, NULL);
}

static int enter_with_a_far_deadline(marklock_t *lock)
{
	const struct timespec deadline = after_ms(CLOCK_MONOTONIC, 1000000);

	return marklock_enter_interruptible(lock, &deadline);
}

static int wait_interruptibly(marklock_t *lock)
{
	int err = marklock_enter(lock) ?: marklock_wait_interruptible(lock, NULL);

	return marklock_exit(lock) ?: err;
}

TEST_F(one_lock, an_interrupt_ends_an_enter_and_is_consumed)
{
	actor_fn *const enters[] = { enter_interruptibly, enter_with_a_far_deadline };
	struct actor *actor = new_actor(self);

	ASSERT_EQ(0, marklock_enter(self->lock));
	for (unsigned int i = 0; i < ARRAY_SIZE(enters); i++) {
		ASSERT_EQ(ENTERING, actor_call(actor, enters[i], self->lock));
		ASSERT_EQ(0, marklock_interrupt(self->region, actor_identity(actor)));
		ASSERT_EQ(EINTR, actor_status(actor));
		EXPECT_EQ(EPERM, actor_call(actor, marklock_exit, self->lock));
		EXPECT_EQ(0, info_of(self->lock).contenders);
	}
	ASSERT_EQ(ENTERING, actor_call(actor, enter_interruptibly, self->lock));
	ASSERT_EQ(0, marklock_exit(self->lock));
	EXPECT_EQ(0, actor_result(actor));
}

TEST_F(one_lock, a_pending_interrupt_comes_before_a_free_lock)
{
	marklock_thread_t me;

	ASSERT_EQ(0, marklock_self(self->region, &me) ?: marklock_interrupt(self->region, me));
	EXPECT_EQ(EINTR, enter_interruptibly(self->lock));
	EXPECT_EQ(0, enter_interruptibly(self->lock) ?: enter_interruptibly(self->lock));
	EXPECT_EQ(2, marklock_depth(self->lock));
}

TEST_F(one_lock, deadlines_and_deaths_are_as_for_any_enter)
{
	const struct timespec bad = { .tv_nsec = -1 }, soon = after_ms(CLOCK_MONOTONIC, 2);
	struct actor *holder = actor_in(self, marklock_enter, 0);

	EXPECT_EQ(EINVAL, marklock_enter_interruptible(self->lock, &bad));
	EXPECT_EQ(EINVAL, marklock_enter_interruptible(NULL, NULL));
	EXPECT_EQ(ETIMEDOUT, marklock_enter_interruptible(self->lock, &soon));
	actor_kill(holder);
	EXPECT_EQ(EOWNERDEAD, enter_interruptibly(self->lock));
}

/* The first contender may be the successor by the time that it leaves. */
TEST_F(one_lock, an_interrupted_contender_passes_the_lock_on)
{
	struct actor *first = new_actor(self), *second = new_actor(self);

	for (int round = 0; round < 20; round++) {
		ASSERT_EQ(0, marklock_enter(self->lock));
		ASSERT_EQ(ENTERING, actor_call(first, enter_interruptibly, self->lock));
		ASSERT_EQ(ENTERING, actor_call(second, touch, self->lock));
		ASSERT_EQ(0, marklock_interrupt(self->region, actor_identity(first)));
		ASSERT_EQ(0, marklock_exit(self->lock));
		/* If it has got the lock after all, it still has the interrupt. */
		if (!actor_result(first)) {
			ASSERT_EQ(0, actor_call(first, marklock_exit, self->lock));
			actor_begin(first, enter_interruptibly, self->lock);
		}
		ASSERT_EQ(EINTR, actor_result(first));
		ASSERT_EQ(0, actor_result(second));
	}
}

static marklock_region_t *region;
static marklock_thread_t *target;

static void interrupt_target(int signal __attribute__((unused)))
{
	int before = errno;

	if (marklock_interrupt(region, *target) || errno != before)
		abort();
}

static void handle_signals(marklock_region_t *of)
{
	region = of;
	target = shared_memory(sizeof(*target));
	require(!sigaction(
		SIGUSR1,
		&(struct sigaction){ .sa_handler = interrupt_target, .sa_flags = SA_RESTART },
		NULL));
}

static void signal_thread(pid_t tid)
{
	require(!syscall(SYS_tkill, tid, SIGUSR1));
}

TEST_F(one_lock, a_handler_interrupts_its_own_thread)
{
	struct actor *actor;

	handle_signals(self->region);
	actor = actor_in(self, wait_interruptibly, WAITING);
	*target = actor_identity(actor);
	signal_thread(actor_tid(actor));
	EXPECT_EQ(EINTR, actor_result(actor));

	ASSERT_EQ(0, marklock_enter(self->lock));
	ASSERT_EQ(ENTERING, actor_call(actor, enter_interruptibly, self->lock));
	signal_thread(actor_tid(actor));
	EXPECT_EQ(EINTR, actor_result(actor));
}

static void raise_as_a_stranger(void *arg __attribute__((unused)),
				unsigned int index __attribute__((unused)))
{
	const struct marklock_view *view = marklock_current_v2.view;

	require(!raise(SIGUSR1) && marklock_current_v2.view == view);
}

/* To join, the handler would need a lock and memory. */
TEST_F(one_lock, a_handler_in_a_thread_that_has_never_locked_does_not_join)
{
	struct actor *waiter = actor_in(self, wait_interruptibly, WAITING);

	handle_signals(self->region);
	*target = actor_identity(waiter);
	AWAIT(in_kernel_sleep(actor_tid(waiter)));
	run_together(1, false, raise_as_a_stranger, NULL);
	EXPECT_EQ(EINTR, actor_result(waiter));
}

TEST(a_failed_interrupt_leaves_the_message_alone)
{
	static marklock_t lock;

	EXPECT_EQ(ESRCH, marklock_interrupt(NULL, 1));
	ASSERT_EQ(EPERM, marklock_exit(&lock));
	EXPECT_EQ(ESRCH, marklock_interrupt(NULL, 1));
	EXPECT_NE(NULL, strstr(marklock_error(), "does not hold"));
}

static atomic_uint *interrupts;

#define ROUNDS 200U

static int block_until_interrupted(marklock_t *lock)
{
	while (*interrupts < ROUNDS) {
		int err = *interrupts % 2 ? enter_interruptibly(lock) :
					    wait_interruptibly(lock + 1);

		if (err != EINTR)
			return err ?: EPROTO;
		++*interrupts;
	}
	return 0;
}

/* Each signal comes while its thread is somewhere on the way to its next sleep. */
TEST_F(one_lock, no_interrupt_is_lost_on_the_way_to_sleep)
{
	struct actor *actor;
	uint64_t seed = 1;

	handle_signals(self->region);
	interrupts = shared_memory(sizeof(*interrupts));
	actor = new_actor(self);
	*target = actor_identity(actor);
	ASSERT_EQ(0, marklock_enter(self->lock));
	actor_begin(actor, block_until_interrupted, self->lock);
	for (unsigned int round = 0; round < ROUNDS; round++) {
		for (uint64_t end = now_ns() + next_random(&seed) % 30000; now_ns() < end;)
			;
		if (round / 2 % 2)
			signal_thread(actor_tid(actor));
		else
			ASSERT_EQ(0, marklock_interrupt(self->region, *target));
		AWAIT(*interrupts > round);
	}
	EXPECT_EQ(0, actor_result(actor));
}

TEST_HARNESS_MAIN
