// SPDX-License-Identifier: GPL-2.0
/* The shared mode: who gets in, who waits, and what a death costs. */
#include <marklock/slot.h>
#include <sys/mman.h>

#include "support/one_lock.h"

#define BALLAST 600

static int try_read(marklock_t *lock)
{
	return marklock_try_enter_shared(lock) ?: marklock_exit_shared(lock);
}

static int try_write(marklock_t *lock)
{
	return marklock_try_enter(lock) ?: marklock_exit(lock);
}

/* Long enough for a test to see it asleep, and to queue another thread behind it. */
static int enter_until_interrupted(marklock_t *lock)
{
	return marklock_enter_interruptible(lock, NULL);
}

TEST_F(one_lock, readers_share_and_a_writer_waits_for_all)
{
	struct actor *first = actor_in(self, marklock_enter_shared, 0);
	struct actor *second = actor_in(self, marklock_enter_shared, 0), *writer;

	EXPECT_EQ(0, try_read(self->lock));
	EXPECT_EQ(EBUSY, marklock_try_enter(self->lock));
	writer = actor_in(self, marklock_enter, ENTERING);

	ASSERT_EQ(0, actor_call(first, marklock_exit_shared, self->lock));
	EXPECT_EQ(ENTERING, actor_status(writer));
	ASSERT_EQ(0, actor_call(second, marklock_exit_shared, self->lock));
	ASSERT_EQ(0, actor_result(writer));
	EXPECT_EQ(EBUSY, try_read(self->lock));
	ASSERT_EQ(0, actor_call(writer, marklock_exit, self->lock));
	EXPECT_EQ(0, try_read(self->lock));
}

TEST_F(one_lock, a_writer_finds_a_reader_that_has_read_for_long)
{
	struct actor *reader = actor_in(self, read_for_long, 0), *writer;

	EXPECT_EQ(has_bias(self->region) ? MARKLOCK_TRUST_UNFENCED : 0,
		  marklock_word_trust(self->lock->word));
	ASSERT_EQ(0, actor_call(reader, marklock_enter_shared, self->lock));
	EXPECT_EQ(EBUSY, marklock_try_enter(self->lock));
	writer = actor_in(self, touch, ENTERING);
	ASSERT_EQ(0, actor_call(reader, marklock_exit_shared, self->lock));
	EXPECT_EQ(0, actor_result(writer));
}

/* It has never listed itself, since another thread's reads have raised the trust. */
TEST_F(one_lock, a_writer_finds_a_reader_that_came_later)
{
	struct timespec soon = after_ms(CLOCK_MONOTONIC, 2);
	struct actor *reader = new_actor(self);

	/* Its first call takes the general path, which would list it. */
	ASSERT_EQ(0, actor_call(reader, touch, self->lock + 1));
	ASSERT_EQ(0, read_for_long(self->lock));
	ASSERT_EQ(0, actor_call(reader, marklock_enter_shared, self->lock));
	EXPECT_EQ(ETIMEDOUT, marklock_enter_until(self->lock, &soon));
	EXPECT_EQ(ETIMEDOUT, marklock_enter_until(self->lock, &soon));
	EXPECT_EQ(EBUSY, marklock_try_enter(self->lock));
}

TEST_F(one_lock, one_exit_lets_all_the_readers_in)
{
	struct actor *readers[5];

	ASSERT_EQ(0, marklock_enter(self->lock));
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
		readers[i] = actor_in(self, marklock_enter_shared, ENTERING);
	ASSERT_EQ(0, marklock_exit(self->lock));
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
		EXPECT_EQ(0, actor_result(readers[i]));
}

TEST_F(one_lock, a_waiting_writer_keeps_out_new_readers_but_not_old_ones)
{
	struct timespec soon = after_ms(CLOCK_MONOTONIC, 2);
	struct actor *writer, *late;

	ASSERT_EQ(0, marklock_enter_shared(self->lock));
	writer = actor_in(self, marklock_enter, ENTERING);
	late = actor_in(self, try_read, EBUSY);
	ASSERT_EQ(ENTERING, actor_call(late, marklock_enter_shared, self->lock));

	EXPECT_EQ(0, marklock_enter_shared(self->lock));
	EXPECT_EQ(0, marklock_try_enter_shared(self->lock));
	EXPECT_EQ(0, marklock_enter_shared_until(self->lock, &soon));
	for (int level = 0; level < 4; level++) {
		EXPECT_EQ(ENTERING, actor_status(writer));
		ASSERT_EQ(0, marklock_exit_shared(self->lock));
	}
	ASSERT_EQ(0, actor_result(writer));
	EXPECT_EQ(ENTERING, actor_status(late));
	ASSERT_EQ(0, actor_call(writer, marklock_exit, self->lock));
	EXPECT_EQ(0, actor_result(late));
}

/* The second exit's wake-up goes to the contender, which is the older in the queue by then. */
TEST_F(one_lock, a_contender_passes_a_wake_up_on_to_the_writer)
{
	struct actor *holder = actor_in(self, marklock_enter, 0), *writer, *contender;

	writer = actor_in(self, marklock_enter, ENTERING);
	contender = actor_in(self, marklock_enter, ENTERING);
	ASSERT_EQ(0, actor_call(holder, marklock_downgrade, self->lock));
	AWAIT(marklock_word_holder(self->lock->word));
	ASSERT_EQ(ENTERING, actor_status(writer));
	ASSERT_EQ(ENTERING, actor_status(contender));

	ASSERT_EQ(0, actor_call(holder, marklock_exit_shared, self->lock));
	ASSERT_EQ(0, actor_result(writer));
	ASSERT_EQ(0, actor_call(writer, marklock_exit, self->lock));
	EXPECT_EQ(0, actor_result(contender));
}

TEST_F(one_lock, a_writer_that_gives_up_lets_the_readers_in)
{
	struct actor *writer, *late;

	actor_in(self, marklock_enter_shared, 0);
	writer = actor_in(self, enter_until_interrupted, ENTERING);
	late = actor_in(self, marklock_enter_shared, ENTERING);
	ASSERT_EQ(0, marklock_interrupt(self->region, actor_identity(writer)));
	EXPECT_EQ(EINTR, actor_result(writer));
	EXPECT_EQ(0, actor_result(late));
	EXPECT_EQ(0, try_read(self->lock));
}

TEST_F(one_lock, deadlines_pass_on_both_sides)
{
	struct timespec soon = after_ms(CLOCK_MONOTONIC, 2), bad = { .tv_nsec = -1 };
	struct actor *other = actor_in(self, marklock_enter, 0);

	EXPECT_EQ(ETIMEDOUT, marklock_enter_shared_until(self->lock, &soon));
	EXPECT_EQ(EINVAL, marklock_enter_shared_until(self->lock, &bad));
	ASSERT_EQ(0, actor_call(other, marklock_downgrade, self->lock));

	soon = after_ms(CLOCK_MONOTONIC, 2);
	EXPECT_EQ(ETIMEDOUT, marklock_enter_until(self->lock, &soon));
	EXPECT_EQ(0, marklock_enter_shared_until(self->lock, &soon));
}

TEST_F(one_lock, a_reader_is_no_holder)
{
	marklock_t *lock = self->lock;

	EXPECT_EQ(EPERM, marklock_exit_shared(lock));
	EXPECT_EQ(EPERM, marklock_try_upgrade(lock));
	ASSERT_EQ(0, marklock_enter_shared(lock));
	EXPECT_EQ(EDEADLK, marklock_enter(lock));
	EXPECT_EQ(EBUSY, marklock_try_enter(lock));
	EXPECT_EQ(EPERM, marklock_exit(lock));
	EXPECT_EQ(EPERM, marklock_wait(lock));
	EXPECT_EQ(EPERM, marklock_notify(lock));
	EXPECT_EQ(EPERM, marklock_downgrade(lock));
	EXPECT_EQ(0, marklock_depth(lock));
	actor_in(self, marklock_exit_shared, EPERM);
	actor_in(self, try_write, EBUSY);

	for (int offset = 1; offset < 8; offset++) {
		EXPECT_EQ(EINVAL, marklock_enter_shared((void *)((char *)lock + offset)));
		EXPECT_EQ(EINVAL, marklock_exit_shared((void *)((char *)lock + offset)));
	}
	EXPECT_EQ(EINVAL, marklock_enter_shared(NULL));
	EXPECT_EQ(0, marklock_exit_shared(lock));
	EXPECT_EQ(EPERM, marklock_exit_shared(lock));

	ASSERT_EQ(0, marklock_enter(lock));
	EXPECT_EQ(EPERM, marklock_exit_shared(lock));
}

TEST_F(one_lock, a_holder_may_read_and_leave_in_either_order)
{
	struct actor *other = new_actor(self);
	marklock_t *lock = self->lock;

	ASSERT_EQ(0, marklock_enter(lock) ?: marklock_enter_shared(lock) ?: marklock_enter(lock));
	EXPECT_EQ(2, marklock_depth(lock));
	ASSERT_EQ(0, marklock_exit_shared(lock) ?: marklock_exit(lock));
	EXPECT_EQ(EPERM, marklock_exit_shared(lock));
	EXPECT_EQ(EBUSY, actor_call(other, try_read, lock));

	ASSERT_EQ(0, marklock_enter_shared(lock) ?: marklock_enter_shared(lock));
	EXPECT_EQ(EBUSY, actor_call(other, try_read, lock));
	ASSERT_EQ(0, marklock_exit(lock));
	EXPECT_EQ(EPERM, marklock_exit(lock));
	for (int level = 0; level < 2; level++) {
		EXPECT_EQ(0, actor_call(other, try_read, lock));
		EXPECT_EQ(EBUSY, actor_call(other, try_write, lock));
		ASSERT_EQ(0, marklock_exit_shared(lock));
	}
	EXPECT_EQ(0, actor_call(other, try_write, lock));
}

TEST_F(one_lock, levels_of_both_modes_have_a_limit)
{
	unsigned int levels = 0;

	ASSERT_EQ(0, marklock_enter(self->lock));
	while (!marklock_enter_shared(self->lock))
		levels++;
	EXPECT_EQ(MARKLOCK_MIXED_MAX, levels);
	EXPECT_EQ(EAGAIN, marklock_enter_shared(self->lock));

	/* A reader has the limit of any hold. */
	ASSERT_EQ(0, marklock_exit(self->lock));
	ASSERT_EQ(0, marklock_enter_shared(self->lock) ?: marklock_enter_shared(self->lock));
	EXPECT_EQ(EAGAIN, marklock_try_upgrade(self->lock));
	for (levels += 2; levels; levels--)
		ASSERT_EQ(0, marklock_exit_shared(self->lock));
	actor_in(self, try_write, 0);
}

TEST_F(one_lock, a_downgrade_lets_in_readers)
{
	struct actor *reader;

	ASSERT_EQ(0, marklock_enter(self->lock));
	reader = actor_in(self, try_read, EBUSY);
	ASSERT_EQ(ENTERING, actor_call(reader, marklock_enter_shared, self->lock));

	ASSERT_EQ(0, marklock_downgrade(self->lock));
	ASSERT_EQ(0, actor_result(reader));
	ASSERT_EQ(0, actor_call(reader, marklock_exit_shared, self->lock));
	EXPECT_EQ(EBUSY, actor_call(reader, try_write, self->lock));
	EXPECT_EQ(0, marklock_exit_shared(self->lock));
}

static int read_and_leave(marklock_t *lock)
{
	return marklock_enter_shared(lock) ?: marklock_exit_shared(lock);
}

/* The reader is the older, but if it is slow to get a CPU, it ends up behind the writer. */
TEST_F(one_lock, a_downgrade_lets_in_no_writer)
{
	struct actor *reader, *writer;

	ASSERT_EQ(0, marklock_enter(self->lock));
	reader = actor_in(self, read_and_leave, ENTERING);
	writer = actor_in(self, marklock_enter, ENTERING);

	ASSERT_EQ(0, marklock_downgrade(self->lock));
	AWAIT(marklock_word_holder(self->lock->word));
	EXPECT_EQ(ENTERING, actor_status(writer));
	ASSERT_EQ(0, marklock_exit_shared(self->lock));
	ASSERT_EQ(0, actor_result(writer));
	ASSERT_EQ(0, actor_call(writer, marklock_exit, self->lock));
	EXPECT_EQ(0, actor_result(reader));
}

TEST_F(one_lock, only_the_last_reader_upgrades)
{
	struct actor *other = actor_in(self, marklock_enter_shared, 0);
	marklock_t *lock = self->lock;

	ASSERT_EQ(0, marklock_enter_shared(lock) ?: marklock_enter_shared(lock));
	EXPECT_EQ(EBUSY, marklock_try_upgrade(lock));
	ASSERT_EQ(0, actor_call(other, marklock_exit_shared, lock));
	EXPECT_EQ(EBUSY, actor_call(other, try_write, lock));

	ASSERT_EQ(0, marklock_try_upgrade(lock));
	EXPECT_EQ(1, marklock_depth(lock));
	EXPECT_EQ(0, marklock_notify(lock));
	EXPECT_EQ(EBUSY, actor_call(other, try_read, lock));
	ASSERT_EQ(0, marklock_exit(lock));

	ASSERT_EQ(ENTERING, actor_call(other, touch, lock));
	EXPECT_EQ(EBUSY, marklock_try_upgrade(lock));
	ASSERT_EQ(0, marklock_exit_shared(lock));
	EXPECT_EQ(0, actor_result(other));
}

static int wait_with_a_shared_level(marklock_t *lock)
{
	return marklock_enter(lock) ?: marklock_enter_shared(lock) ?: marklock_wait(lock);
}

TEST_F(one_lock, a_waiter_comes_back_after_the_readers)
{
	struct actor *waiter = actor_in(self, wait_with_a_shared_level, WAITING);

	ASSERT_EQ(0, marklock_enter(self->lock) ?: marklock_notify(self->lock));
	ASSERT_EQ(0, marklock_downgrade(self->lock));
	AWAIT(marklock_word_holder(self->lock->word));
	EXPECT_EQ(ENTERING, actor_status(waiter));

	ASSERT_EQ(0, marklock_exit_shared(self->lock));
	ASSERT_EQ(0, actor_result(waiter));
	EXPECT_EQ(EBUSY, try_read(self->lock));
	ASSERT_EQ(0, actor_call(waiter, marklock_exit, self->lock));
	EXPECT_EQ(0, try_read(self->lock));
	EXPECT_EQ(EBUSY, try_write(self->lock));
}

TEST_F(one_lock, a_readers_death_costs_nothing)
{
	struct actor *reader, *writer;

	actor_kill(actor_in(self, marklock_enter_shared, 0));
	EXPECT_EQ(0, try_write(self->lock));
	actor_end(actor_in(self, marklock_enter_shared, 0));
	EXPECT_EQ(0, touch(self->lock));

	reader = actor_in(self, marklock_enter_shared, 0);
	writer = actor_in(self, touch, ENTERING);
	actor_kill(reader);
	EXPECT_EQ(0, actor_result(writer));
	EXPECT_EQ(0, stats_of(self->region).recoveries);
}

TEST_F(one_lock, a_reader_that_meets_a_death_holds_alone_until_the_repair)
{
	struct actor *other = new_actor(self);

	actor_kill(actor_in(self, marklock_enter, 0));
	ASSERT_EQ(EOWNERDEAD, marklock_enter_shared(self->lock));
	EXPECT_EQ(EPERM, marklock_exit(self->lock));
	ASSERT_EQ(ENTERING, actor_call(other, marklock_enter_shared, self->lock));

	ASSERT_EQ(0, marklock_consistent(self->lock));
	EXPECT_EQ(0, actor_result(other));
	EXPECT_EQ(EDEADLK, marklock_enter(self->lock));
	EXPECT_EQ(0, marklock_exit_shared(self->lock));
}

TEST_F(one_lock, a_reader_that_does_not_repair_leaves_it_unrecoverable)
{
	actor_kill(actor_in(self, marklock_enter, 0));
	actor_kill(actor_in(self, marklock_try_enter_shared, EOWNERDEAD));
	ASSERT_EQ(EOWNERDEAD, marklock_enter_shared(self->lock));
	ASSERT_EQ(0, marklock_exit_shared(self->lock));
	EXPECT_EQ(ENOTRECOVERABLE, marklock_enter_shared(self->lock));
}

static int count_repair(marklock_t *lock, void *count)
{
	*(unsigned int *)count += marklock_depth(lock);
	return 0;
}

TEST_F(one_lock, a_reader_runs_the_repair_function_as_the_holder)
{
	unsigned int repairs = 0;

	actor_kill(actor_in(self, marklock_enter, 0));
	marklock_set_repair(self->region, count_repair, &repairs);
	{
		MARKLOCK_SYNCHRONIZED_SHARED(self->lock);

		EXPECT_EQ(1, repairs);
		actor_in(self, try_read, 0);
		actor_in(self, try_write, EBUSY);
	}
	actor_in(self, try_write, 0);
}

TEST_F(one_lock, the_hash_and_the_age_last)
{
	struct actor *reader = actor_in(self, marklock_enter_shared, 0), *writer;
	uint32_t hash, again;
	unsigned int age;

	ASSERT_EQ(0, marklock_hash(self->lock, &hash) ?: marklock_grow_older(self->lock, NULL));
	ASSERT_EQ(0, read_for_long(self->lock));
	writer = actor_in(self, touch, ENTERING);
	ASSERT_EQ(0, marklock_grow_older(self->lock, NULL));
	ASSERT_EQ(0, actor_call(reader, marklock_exit_shared, self->lock) ?: actor_result(writer));

	ASSERT_EQ(0, try_read(self->lock) ?: marklock_hash(self->lock, &again));
	ASSERT_EQ(0, marklock_grow_older(self->lock, &age));
	EXPECT_EQ(hash, again);
	EXPECT_EQ(3, age);
}

TEST_F(one_lock, a_collector_moves_the_readers_and_deflates_after_them)
{
	struct actor *reader = actor_in(self, marklock_enter_shared, 0);
	marklock_t *to = self->lock + 4099;

	ASSERT_EQ(0, marklock_move(self->lock, to) ?: marklock_mark(self->lock, to));
	EXPECT_EQ(EBUSY, marklock_try_enter(to));
	EXPECT_EQ(EBUSY, marklock_deflate(to));
	EXPECT_EQ(ESTALE, marklock_enter_shared(self->lock));
	ASSERT_EQ(0, actor_call(reader, marklock_exit_shared, to));
	EXPECT_EQ(0, marklock_deflate(to));
	EXPECT_EQ(MARKLOCK_UNLOCKED, info_of(to).state);
}

static int read_many(marklock_t *locks)
{
	int err = 0;

	for (int i = 0; !err && i < BALLAST; i++)
		err = marklock_enter_shared(&locks[i]);
	return err;
}

TEST_F(one_lock, more_locks_can_be_read_than_a_slot_has_records)
{
	struct actor *reader = actor_in(self, read_many, 0), *writer = new_actor(self);

	for (int i = 0; i < BALLAST; i++)
		ASSERT_EQ(EBUSY, marklock_try_enter(&self->lock[i]));
	ASSERT_EQ(ENTERING, actor_call(writer, touch, &self->lock[BALLAST - 1]));
	for (int i = 0; i < BALLAST; i++)
		ASSERT_EQ(0, actor_call(reader, marklock_exit_shared, &self->lock[i]));
	EXPECT_EQ(0, actor_result(writer));
}

TEST_F(one_lock, a_reader_stays_listed_while_other_locks_are_written)
{
	actor_in(self, marklock_enter_shared, 0);
	/* Enough to clear every list. */
	for (int i = 1; i < 4 * BALLAST; i++) {
		for (int write = 0; write < 256; write++)
			ASSERT_EQ(0, try_read(&self->lock[i]) ?: touch(&self->lock[i]));
	}
	EXPECT_EQ(EBUSY, marklock_try_enter(self->lock));
}

static int read_while_being_unlisted(marklock_t *lock)
{
	own_slot()->unlisting = 1;
	return marklock_enter_shared(lock);
}

TEST_F(one_lock, a_reader_is_found_though_a_writer_died_unlisting_it)
{
	struct actor *reader = new_actor(self);

	ASSERT_EQ(0, actor_call(reader, touch, self->lock));
	ASSERT_EQ(0, actor_call(reader, read_while_being_unlisted, self->lock));
	EXPECT_EQ(EBUSY, marklock_try_enter(self->lock));
}

TEST_F(one_lock, a_fresh_lock_in_the_place_of_a_read_one_is_free)
{
	ASSERT_EQ(0, marklock_enter_shared(self->lock));
	self->lock->word = 0;
	EXPECT_EQ(0, touch(self->lock));
	EXPECT_EQ(EPERM, marklock_exit_shared(self->lock));
}

TEST(a_waiting_writers_death_costs_nothing)
{
	marklock_t *lock;
	marklock_region_t *region = arena_open(true, sizeof(*lock), &lock);
	struct actor *reader = actor_start(region, ACTOR_PROCESS);

	ASSERT_EQ(0, actor_call(reader, marklock_enter_shared, lock));
	for (int behind = 0; behind < 2; behind++) {
		struct actor *writer = actor_start(region, ACTOR_PROCESS);
		struct actor *late = actor_start(region, ACTOR_PROCESS);

		ASSERT_EQ(ENTERING, actor_call(writer, marklock_enter, lock));
		if (behind)
			ASSERT_EQ(ENTERING, actor_call(late, marklock_enter_shared, lock));
		actor_kill(writer);
		EXPECT_EQ(0, behind ? actor_result(late) : try_read(lock));
		EXPECT_EQ(EBUSY, try_write(lock));
		actor_end(late);
	}
	ASSERT_EQ(0, actor_call(reader, marklock_exit_shared, lock));
	EXPECT_EQ(0, try_write(lock));
}

TEST(a_region_that_is_read_cannot_be_closed)
{
	marklock_t *lock;
	marklock_region_t *region = arena_open(true, sizeof(*lock), &lock);

	ASSERT_EQ(0, marklock_enter_shared(lock));
	EXPECT_EQ(EBUSY, marklock_region_close(region));
	ASSERT_EQ(0, marklock_exit_shared(lock));
	EXPECT_EQ(0, marklock_region_close(region));
}

TEST(a_forked_child_reads_only_what_its_thread_did)
{
	static marklock_t own, others;
	marklock_t *outside = shared_memory(sizeof(*outside));
	pid_t child;

	ASSERT_EQ(0, actor_call(actor_start(NULL, ACTOR_THREAD), marklock_enter_shared, &others));
	ASSERT_EQ(0, marklock_enter_shared(&own) ?: marklock_enter_shared(outside));
	child = fork_child();
	if (!child) {
		require(!try_write(&others) && marklock_enter(&own) == EDEADLK);
		require(!marklock_exit_shared(&own) && !try_read(&own) && !try_write(&own));
		/* Its parent's record is out of its sight. */
		require(try_write(outside) == EXDEV && try_read(outside) == EXDEV);
		_exit(0);
	}
	EXPECT_EQ(0, child_status(child));
}

TEST(a_reader_of_a_quiet_lock_writes_nothing_to_it)
{
	marklock_t *lock;

	arena_open(false, sizeof(*lock), &lock);
	ASSERT_EQ(0, read_for_long(lock));
	ASSERT_EQ(0, mprotect(lock, sizeof(*lock), PROT_READ));
	EXPECT_EQ(0, read_for_long(lock));
}

TEST(frequent_writes_need_no_barrier)
{
	static marklock_t lock;
	struct actor *reader = actor_start(NULL, ACTOR_THREAD);

	for (int write = 0; write < 100; write++) {
		ASSERT_EQ(0, actor_call(reader, try_read, &lock));
		for (int read = 0; read < 500; read++)
			ASSERT_EQ(0, try_read(&lock));
		ASSERT_EQ(0, touch(&lock));
	}
	EXPECT_EQ(0, stats_of(NULL).barriers);
}

TEST(a_lock_that_is_no_longer_read_gets_its_lease)
{
	static marklock_t lock;

	ASSERT_EQ(0, read_for_long(&lock));
	EXPECT_EQ(0, lease(&lock));
}

TEST_HARNESS_MAIN
