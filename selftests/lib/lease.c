// SPDX-License-Identifier: GPL-2.0
/* Who gets a lease, and that a leased lock does all that a thin one does. */
#include <marklock/slot.h>
#include <signal.h>
#include <stdatomic.h>

#include "kselftest_harness.h"
#include "support/actor.h"
#include "support/region_bias.h"
#include "support/step.h"
#include "support/support.h"

static marklock_region_t *region;
static struct {
	marklock_t lock, other;
	volatile unsigned long count;
	unsigned long counts[3];
	atomic_bool over;
} * arena;

FIXTURE(leased)
{
	struct actor *lessee;
	enum actor_kind kind;
	marklock_t *lock;
};

FIXTURE_VARIANT(leased)
{
	bool shared;
};

FIXTURE_VARIANT_ADD(leased, private){ false };
FIXTURE_VARIANT_ADD(leased, region){ true };

FIXTURE_SETUP(leased)
{
	region = arena_open(variant->shared, sizeof(*arena), &arena);
	self->kind = variant->shared ? ACTOR_PROCESS : ACTOR_THREAD;
	self->lock = &arena->lock;
	unbias(self->lock);
	unbias(&arena->other);
	self->lessee = actor_start(region, self->kind);
	ASSERT_EQ(0, actor_call(self->lessee, lease, self->lock));
	ASSERT_EQ(actor_identity(self->lessee), info_of(self->lock).lessee);
}

FIXTURE_TEARDOWN(leased)
{
}

static int hold_many_times(marklock_t *lock)
{
	int err = 0;

	for (int i = 0; !err && i < HOLDS_FOR_A_LEASE; i++)
		err = touch(lock);
	return err;
}

TEST_F(leased, looks_unlocked_or_thin)
{
	char text[256];

	EXPECT_EQ(MARKLOCK_UNLOCKED, info_of(self->lock).state);
	EXPECT_EQ(0, info_of(self->lock).owner.thread);
	EXPECT_EQ(1, stats_of(region).leases);

	for (unsigned int depth = 1; depth <= 2; depth++) {
		ASSERT_EQ(0, actor_call(self->lessee, marklock_enter, self->lock));
		EXPECT_EQ(MARKLOCK_THIN, info_of(self->lock).state);
		EXPECT_EQ(actor_tid(self->lessee), info_of(self->lock).owner.tid);
		EXPECT_EQ(depth, info_of(self->lock).depth);
	}
	ASSERT_EQ(0, marklock_describe(self->lock, text, sizeof(text)));
	EXPECT_TRUE(strstr(text, "thin, held by ") && strstr(text, ", leased to "));
}

TEST_F(leased, is_taken_with_one_barrier_and_can_be_earned_again)
{
	struct marklock_stats before = stats_of(region);

	for (unsigned int round = 1; round <= 45; round++) {
		ASSERT_EQ(0, marklock_try_enter(self->lock) ?: marklock_exit(self->lock));
		EXPECT_EQ(0, info_of(self->lock).lessee);
		EXPECT_EQ(before.barriers + round, stats_of(region).barriers);
		ASSERT_EQ(0, actor_call(self->lessee, lease, self->lock));
	}
	/* HotSpot's rules for classes know nothing of it. */
	EXPECT_EQ(before.revocations, stats_of(region).revocations);
	EXPECT_EQ(0, stats_of(region).bulk_rebiases + stats_of(region).bulk_revokes);
}

TEST_F(leased, excludes_others_while_it_is_held)
{
	struct actor *contender = actor_start(region, self->kind);

	ASSERT_EQ(0, actor_call(self->lessee, marklock_enter, self->lock));
	EXPECT_EQ(EPERM, marklock_exit(self->lock));
	EXPECT_EQ(EBUSY, marklock_try_enter(self->lock));
	ASSERT_EQ(ENTERING, actor_call(contender, touch, self->lock));
	EXPECT_EQ(0, actor_call(self->lessee, marklock_exit, self->lock));
	EXPECT_EQ(0, actor_result(contender));
	EXPECT_EQ(0, actor_call(self->lessee, lease, self->lock));
}

TEST_F(leased, a_death_counts_only_if_it_was_held)
{
	struct actor *next = actor_start(region, self->kind);

	actor_kill(self->lessee);
	ASSERT_EQ(0, actor_call(next, lease, self->lock));
	ASSERT_EQ(0, actor_call(next, marklock_enter, self->lock));
	actor_kill(next);
	EXPECT_EQ(EOWNERDEAD, marklock_enter(self->lock));
}

TEST_F(leased, a_notify_ends_a_wait_and_keeps_the_lease)
{
	struct actor *waiter = actor_start(region, self->kind);

	ASSERT_EQ(WAITING, actor_call(waiter, enter_and_wait, self->lock));
	AWAIT(in_kernel_sleep(actor_tid(waiter)));
	ASSERT_EQ(0, lease(self->lock));
	ASSERT_EQ(0, marklock_enter(self->lock) ?: marklock_notify(self->lock));
	EXPECT_NE(0, info_of(self->lock).lessee);
	ASSERT_EQ(0, marklock_exit(self->lock));
	EXPECT_EQ(0, actor_result(waiter));
}

TEST_F(leased, a_waiter_hears_of_its_holders_death)
{
	struct actor *waiter = actor_start(region, self->kind);

	ASSERT_EQ(WAITING, actor_call(waiter, enter_and_wait, self->lock));
	AWAIT(in_kernel_sleep(actor_tid(waiter)));
	ASSERT_EQ(0, actor_call(self->lessee, lease, self->lock));
	ASSERT_EQ(0, actor_call(self->lessee, marklock_enter, self->lock));
	actor_kill(self->lessee);
	EXPECT_EQ(EOWNERDEAD, actor_result(waiter));
}

TEST_F(leased, a_hash_ends_it_for_good)
{
	uint32_t hash, again;

	ASSERT_EQ(0, actor_call(self->lessee, marklock_enter, self->lock));
	ASSERT_EQ(0, marklock_hash(self->lock, &hash));
	EXPECT_EQ(EBUSY, marklock_try_enter(self->lock));
	ASSERT_EQ(0, actor_call(self->lessee, marklock_exit, self->lock));
	ASSERT_EQ(0, actor_call(self->lessee, hold_many_times, self->lock));
	ASSERT_EQ(0, marklock_hash(self->lock, &again));
	EXPECT_EQ(hash, again);
	EXPECT_EQ(1, stats_of(region).leases);
}

TEST_F(leased, ages_and_moves_while_it_is_held)
{
	marklock_t *to = &arena->other;

	ASSERT_EQ(0, actor_call(self->lessee, marklock_enter, self->lock));
	ASSERT_EQ(0, marklock_grow_older(self->lock, NULL));
	ASSERT_EQ(0, marklock_move(self->lock, to));
	EXPECT_EQ(1, info_of(to).depth);
	ASSERT_EQ(0, actor_call(self->lessee, marklock_exit, to));
	ASSERT_EQ(0, actor_call(self->lessee, hold_many_times, to));
	EXPECT_EQ(actor_identity(self->lessee), info_of(to).lessee);

	ASSERT_EQ(0, lease(to));
	EXPECT_EQ(1, info_of(to).age);
}

TEST_F(leased, none_is_given_while_biases_are_off)
{
	ASSERT_EQ(0, marklock_set("bias", "off"));
	ASSERT_EQ(0, hold_many_times(&arena->other));
	EXPECT_EQ(1, stats_of(region).leases);
}

TEST_F(leased, a_streak_that_is_broken_earns_none)
{
	for (int streaks = 0; streaks < 5;) {
		ASSERT_EQ(0, touch(&arena->other));
		if (!(arena->other.low & MARKLOCK_STREAK))
			continue;
		EXPECT_EQ(MARKLOCK_UNLOCKED, info_of(&arena->other).state);
		ASSERT_EQ(0, actor_call(self->lessee, touch, &arena->other));
		streaks++;
	}
	for (int i = 0; i < 1000; i++)
		ASSERT_EQ(0, touch(&arena->other));
	EXPECT_EQ(1, stats_of(region).leases);
}

static void count_many_times(void *unused __attribute__((unused)), unsigned int index)
{
	while (!arena->over) {
		for (int i = 0; i < 1000; i++) {
			require(!marklock_enter(&arena->lock));
			arena->count++;
			require(!marklock_exit(&arena->lock));
		}
		arena->counts[index] += 1000;
		if (stats_of(region).leases > 50)
			arena->over = true;
	}
}

TEST_F_TIMEOUT(leased, threads_that_saturate_it_take_turns_by_lease, 120)
{
	const unsigned long *counts = arena->counts;

	run_together(3, variant->shared, count_many_times, NULL);
	EXPECT_EQ(counts[0] + counts[1] + counts[2], arena->count);
}

/* A settler stops between its barrier and its swap, and the owner goes on to want a new lease. */
TEST(a_thread_with_a_settler_takes_no_lease)
{
	static marklock_t lock;
	struct marklock_slot *slot;

	unbias(&lock);
	ASSERT_EQ(0, touch(&lock));
	slot = own_slot();
	slot->settlers++;
	ASSERT_EQ(0, hold_many_times(&lock));
	EXPECT_EQ(0, stats_of(NULL).leases);
	slot->settlers--;
	EXPECT_EQ(0, lease(&lock));
}

static unsigned int settlers_of(const struct marklock_slot *slot)
{
	return __atomic_load_n(&slot->settlers, __ATOMIC_RELAXED);
}

/* A child that has made the barrier of its revocation of the caller's lease, and no swap since. */
static pid_t start_settler(marklock_t *lock)
{
	uint64_t barriers = stats_of(region).barriers;
	pid_t child = fork_child();

	if (!child) {
		require(!touch(&arena->other));
		steps_begin();
		require(!touch(lock));
		steps_end();
		_exit(0);
	}
	step_attach(child);
	while (stats_of(region).barriers == barriers)
		require(step(child));
	return child;
}

FIXTURE(settler){};

FIXTURE_VARIANT(settler){};

FIXTURE_VARIANT_ADD(settler, region){};

FIXTURE_SETUP(settler)
{
	region = arena_open(true, sizeof(*arena), &arena);
	unbias(&arena->lock);
	ASSERT_EQ(0, lease(&arena->lock));
}

FIXTURE_TEARDOWN(settler)
{
}

TEST_F(settler, counts_until_it_has_swapped)
{
	pid_t settler = start_settler(&arena->lock);

	EXPECT_EQ(ETIMEDOUT, lease(&arena->lock));
	step_detach(settler, 0);
	ASSERT_EQ(0, child_status(settler));
	EXPECT_EQ(0, lease(&arena->lock));
}

TEST_F(settler, that_dies_counts_until_its_slot_is_used_again)
{
	const struct marklock_slot *slot = own_slot();
	pid_t settler = start_settler(&arena->lock);

	ASSERT_EQ(0, kill(settler, SIGKILL));
	ASSERT_EQ(128 + SIGKILL, child_status(settler));
	EXPECT_EQ(1, settlers_of(slot));
	actor_start(region, ACTOR_THREAD);
	EXPECT_EQ(0, settlers_of(slot));
}

/* The inline enter goes back to its last lock without asking which domain has the address. */
TEST(a_region_takes_over_the_address_of_the_last_lock)
{
	marklock_t *lock = shared_memory(4096);
	struct marklock_region_options options = { .size = 4096, .data = lock };
	char path[PATH_MAX];

	ASSERT_EQ(0, touch(lock) ?: touch(lock));
	scratch_path(path);
	ASSERT_EQ(0, marklock_region_open_with(path, &options, &region));
	unlink(path);
	*lock = (marklock_t){ 0 };
	ASSERT_EQ(0, marklock_enter(lock));
	EXPECT_EQ(EBUSY, actor_call(actor_start(region, ACTOR_THREAD), marklock_try_enter, lock));
}

TEST(a_region_takes_over_an_address_that_the_slots_last_thread_used)
{
	marklock_t *lock = shared_memory(4096), own = { 0 };
	struct marklock_region_options options = { .size = 4096, .data = lock };
	struct actor *thread = actor_start(NULL, ACTOR_THREAD);
	char path[PATH_MAX];

	ASSERT_EQ(0, touch(&own) ?: actor_call(thread, touch, lock));
	actor_end(thread);
	scratch_path(path);
	ASSERT_EQ(0, marklock_region_open_with(path, &options, &region));
	unlink(path);
	lock->word = MARKLOCK_TAG_UNLOCKED;

	thread = actor_start(NULL, ACTOR_THREAD);
	ASSERT_EQ(0, actor_call(thread, touch, &own) ?: actor_call(thread, marklock_enter, lock));
	EXPECT_EQ(EBUSY, marklock_try_enter(lock));
}

TEST(a_lock_that_is_made_again_at_the_last_address_is_a_new_one)
{
	static marklock_t other, lock;

	/* The slot has yet to remember a bias of this class. */
	ASSERT_EQ(0, actor_call(actor_start(NULL, ACTOR_THREAD), touch, &other) ?: touch(&other));
	for (int round = 0; round < 3; round++) {
		lock = (marklock_t){ 0 };
		ASSERT_EQ(0, marklock_enter(&lock));
		EXPECT_EQ(gettid(), info_of(&lock).owner.tid);
		ASSERT_EQ(0, marklock_exit(&lock));
		EXPECT_EQ(EPERM, marklock_exit(&lock));
	}
}

TEST_HARNESS_MAIN_WITH_REGION_BIAS_IN("region")
