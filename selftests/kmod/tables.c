// SPDX-License-Identifier: GPL-2.0
/* The module's stores to user memory: where they go, and what happens if they fault. */
#include <kselftest_harness.h>

#include "kmod/device.h"

static void reattach(struct marklock_attach args)
{
	require(!detach(domain) && !request(MARKLOCK_IOC_ATTACH, &args));
	domain = args.domain;
}

/* From here on the caller's requests go through a mapping of its own, which this returns. */
static void *use_another_view(void)
{
	void *view = map(PROT_READ | PROT_WRITE, MAP_SHARED);

	reattach(view_args(view, SELF));
	return view;
}

static void *page_in(void *view, const void *address)
{
	return view + (address - memory) / PAGE * PAGE;
}

/* A lock whose holder is gone has its contenders woken, so the holder is one that stays. */
static void open_with_holder(void)
{
	open_domain();
	bystander(9);
	tables->data[0] = HELD_BY(9);
}

TEST(count_heals_after_a_death)
{
	struct sleeper *first, *second;

	open_domain();
	first = contender(2, LOCK, 1);
	second = waiter(3, LOCK, SET, 2);
	require(!kill(first->tid, SIGKILL) && !kill(second->tid, SIGKILL));
	child_status(first->tid);
	child_status(second->tid);
	ASSERT_EQ(1, contenders_at(LOCK));
	EXPECT_EQ(0, wake(LOCK));
	EXPECT_EQ(0, contenders_at(LOCK));
	ASSERT_EQ(1, waiters_at(SET));
	EXPECT_EQ(0, notify(0));
	EXPECT_EQ(0, waiters_at(SET));
}

TEST(absent_pages_are_faulted_in)
{
	void *view;

	open_with_holder();
	waiter(2, LOCK, SET, 1);
	view = use_another_view();
	EXPECT_EQ(1, notify(0));
	ASSERT_EQ(0, madvise(view, TABLES_SIZE, MADV_DONTNEED));
	EXPECT_EQ(2, wake(LOCK));
	ASSERT_EQ(0, madvise(view, TABLES_SIZE, MADV_DONTNEED));
	EXPECT_EQ(MARKLOCK_WOKE_TIMEOUT, park(timed_park(0)));
	EXPECT_EQ(1, contenders_at(LOCK));
}

TEST(unwritable_slot_leaves_its_thread_queued)
{
	void *view;

	open_with_holder();
	contender(4, LOCK, 1);
	waiter(6, LOCK, SET, 2);
	view = use_another_view();
	ASSERT_EQ(0, mprotect(page_in(view, slot(4)), 3 * PAGE, PROT_READ));
	EXPECT_EQ(-EFAULT, wake(LOCK));
	EXPECT_EQ(-EFAULT, notify(0));
	EXPECT_EQ(-EFAULT, notify(MARKLOCK_NOTIFY_ALL));
	EXPECT_EQ(1, contenders_at(LOCK));

	ASSERT_EQ(0, mprotect(view, TABLES_SIZE, PROT_READ | PROT_WRITE));
	EXPECT_EQ(4, wake(LOCK));
	EXPECT_EQ(1, notify(0));
}

TEST(thread_that_cannot_be_counted_is_not_queued)
{
	void *view;

	open_with_holder();
	waiter(2, LOCK, SET, 1);
	view = use_another_view();
	ASSERT_EQ(0, mprotect(page_in(view, &bucket(LOCK)->sleepers), PAGE, PROT_READ));
	EXPECT_EQ(-EFAULT, park(timed_park(INT64_MAX)));
	EXPECT_EQ(-EFAULT, notify(0));
	EXPECT_EQ(IDLING, flags_of(2));

	ASSERT_EQ(0, mprotect(view, TABLES_SIZE, PROT_READ | PROT_WRITE));
	EXPECT_EQ(0, wake(LOCK));
	EXPECT_EQ(CONTENDING, flags_of(SELF));
}

/* A peer says that the tables are larger than the caller does, and has its slot beyond those. */
TEST(slot_outside_the_callers_tables_is_never_written)
{
	struct sleeper *entering_peer, *waiting_peer;
	struct marklock_attach args;

	open_with_holder();
	entering_peer = contender(20, LOCK, 1);
	waiting_peer = waiter(21, LOCK, SET, 2);
	contender(19, LOCK, 3);
	args = attach_args(memory, SELF);
	args.data_offset = (void *)slot(21) - memory - 8;
	reattach(args);

	EXPECT_EQ(19, wake(LOCK));
	EXPECT_EQ(0, notify(0));
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(entering_peer));
	EXPECT_EQ(MARKLOCK_WOKE_CHANGED, result_of(waiting_peer));
	EXPECT_EQ(entering_peer->args.state, slot(20)->state);
	EXPECT_EQ(waiting_peer->args.state, slot(21)->state);
	EXPECT_EQ(0, slot(21)->notify_ticket);
}

/* A process allocates its slots as it grows, so they can lie before the header. */
static struct marklock_attach private_args(__u64 thread)
{
	struct marklock_attach args = attach_args(memory, thread);

	args.flags = 0;
	args.base = (uintptr_t)slot(100);
	args.data_offset = 0;
	return args;
}

TEST(private_slots_lie_anywhere)
{
	struct sleeper *sleeper;

	open_domain();
	reattach(private_args(SELF));
	sleeper = sleeper_new(2, entering(LOCK, 1, 0));
	sleeper->attach = private_args(2);
	sleeper_launch(sleeper, false);
	EXPECT_EQ(2, wake(LOCK));
	EXPECT_EQ(MARKLOCK_STATE_ENTERING | MARKLOCK_STATE_SUCCESSOR, flags_of(2));
}

TEST(tables_must_be_in_user_memory)
{
	struct marklock_attach args;

	open_domain();
	args = private_args(SELF);
	args.slot = 0xffffffff81000000;
	reattach(args);
	EXPECT_EQ(-EFAULT, park(timed_park(0)));

	args = private_args(SELF);
	args.buckets = 0xffffffff81000000;
	reattach(args);
	EXPECT_EQ(-EFAULT, park(timed_park(0)));
	EXPECT_EQ(-EFAULT, wake(LOCK));
	EXPECT_EQ(-EFAULT, notify(0));
}

TEST_HARNESS_MAIN
