// SPDX-License-Identifier: GPL-2.0
/* Locks whose memory is freed, used again or copied, as an allocator does it. */
#include "support/one_lock.h"

#define LOCKS 1024

/* Hold the lock two deep, and then free it: its memory now holds a fresh one. */
static void free_while_held(marklock_t *lock)
{
	require(!marklock_enter(lock) && !marklock_enter(lock));
	lock->word = 0;
}

/* Whether the caller's next enter is a first one, which keeps @other out until its one exit. */
static bool enters_afresh(marklock_t *lock, struct actor *other)
{
	return !marklock_enter(lock) && marklock_depth(lock) == 1 &&
	       actor_call(other, marklock_try_enter, lock) == EBUSY && !marklock_exit(lock) &&
	       !actor_call(other, touch, lock);
}

TEST_F(one_lock, a_fresh_lock_in_its_place_is_entered_afresh)
{
	struct actor *other = new_actor(self);

	free_while_held(self->lock);
	EXPECT_TRUE(enters_afresh(self->lock, other));
}

TEST_F(one_lock, a_lock_of_a_class_in_its_place_is_entered_afresh)
{
	struct actor *other = new_actor(self);
	marklock_class_t *klass;

	ASSERT_EQ(0, marklock_class_open(self->region, "Thing", &klass));
	ASSERT_EQ(0, marklock_enter(self->lock));
	ASSERT_EQ(0, marklock_init(self->lock + 1, klass));
	self->lock[0] = self->lock[1];
	EXPECT_TRUE(enters_afresh(self->lock, other));
}

TEST_F(one_lock, init_ends_the_old_hold)
{
	struct actor *other = new_actor(self);
	marklock_class_t *klass;

	ASSERT_EQ(0, marklock_class_open(self->region, "Thing", &klass));
	ASSERT_EQ(0, marklock_enter(self->lock));
	ASSERT_EQ(0, marklock_init(self->lock, klass));
	ASSERT_EQ(0, actor_call(other, marklock_enter, self->lock));
	EXPECT_EQ(EPERM, marklock_exit(self->lock));
	EXPECT_EQ(EBUSY, marklock_try_enter(self->lock));
}

/* The word names the caller, but as the owner of an idle bias, which a thin record cannot hold. */
TEST(an_idle_bias_in_the_place_of_a_thin_hold_is_entered_afresh)
{
	struct actor *other = actor_start(NULL, ACTOR_THREAD);
	static marklock_t lock, biased;

	prepare(&lock, MARKLOCK_THIN);
	ASSERT_EQ(0, marklock_enter(&lock) ?: touch(&biased));
	lock = biased;
	EXPECT_TRUE(enters_afresh(&lock, other));
}

static int depth(marklock_t *lock)
{
	return (int)marklock_depth(lock);
}

static int try_enter(marklock_t *lock)
{
	return marklock_try_enter(lock);
}

static int enter_thin(marklock_t *lock)
{
	prepare(lock, MARKLOCK_THIN);
	return marklock_enter(lock);
}

static int enter_inflated(marklock_t *lock)
{
	prepare(lock, MARKLOCK_INFLATED);
	return marklock_enter(lock);
}

static int hash_and_try(marklock_t *lock)
{
	uint32_t hash;

	return marklock_hash(lock, &hash) ?: marklock_try_enter(lock);
}

static int wait_no_time(marklock_t *lock)
{
	return marklock_wait_until(lock, &(struct timespec){ 0 });
}

TEST_F(one_lock, no_call_takes_another_threads_lock_in_its_place_for_its_own)
{
	static const struct {
		actor_fn *call;
		int result;
	} calls[] = {
		{ try_enter, EBUSY },	    { depth, 0 },
		{ hash_and_try, EBUSY },    { wait_no_time, EPERM },
		{ marklock_notify, EPERM }, { marklock_consistent, EPERM },
	};
	actor_fn *const enters[] = { try_enter, enter_thin, enter_inflated };
	struct actor *holder = new_actor(self);

	/* No class changes on the way, so that each fresh lock takes a bias. */
	ASSERT_EQ(0, marklock_set("rebias_threshold", "1000") ?:
			     marklock_set("revoke_threshold", "2000"));
	for (size_t i = 0; i < ARRAY_SIZE(calls) * ARRAY_SIZE(enters); i++) {
		marklock_t *lock = &self->lock[1 + i];

		prepare(lock, variant->state);
		free_while_held(lock);
		ASSERT_EQ(0, actor_call(holder, enters[i % 3], lock));

		EXPECT_EQ(calls[i / 3].result, calls[i / 3].call(lock));
		EXPECT_EQ(EPERM, marklock_exit(lock));
		EXPECT_EQ(actor_identity(holder), info_of(lock).owner.thread);
		EXPECT_EQ(0, actor_call(holder, marklock_exit, lock));
	}
}

/* There are more of them than a slot has places. */
TEST_F(one_lock, spilled_records_are_dropped_too)
{
	struct actor *other = new_actor(self);

	for (size_t i = 1; i <= LOCKS; i++) {
		prepare(&self->lock[i], variant->state);
		free_while_held(&self->lock[i]);
	}
	for (size_t i = LOCKS; i; i--) {
		ASSERT_EQ(0, marklock_enter(&self->lock[i]));
		ASSERT_EQ(1, marklock_depth(&self->lock[i]));
		if (i % 64 == 0)
			ASSERT_EQ(EBUSY, actor_call(other, marklock_try_enter, &self->lock[i]));
		ASSERT_EQ(0, marklock_exit(&self->lock[i]));
	}
}

TEST_F(one_lock, a_collector_can_move_a_lock_into_its_place)
{
	struct actor *other = new_actor(self);

	free_while_held(self->lock);
	ASSERT_EQ(0, touch(self->lock + 1));
	ASSERT_EQ(0, marklock_move(self->lock + 1, self->lock));
	EXPECT_TRUE(enters_afresh(self->lock, other));
}

/*
 * The word of an idle lock whose bias is revoked and not yet settled. That is left when the owner's
 * exit overtakes the revocation, and here by putting back what was there during its hold.
 */
static marklock_t revoked_word(marklock_t *lock, bool hashed)
{
	struct actor *owner = actor_start(NULL, ACTOR_THREAD);
	marklock_t copy;
	uint32_t hash;

	require(!actor_call(owner, marklock_enter, lock) && marklock_try_enter(lock) == EBUSY);
	require(!hashed || !marklock_hash(lock, &hash));
	copy = *lock;
	require(marklock_word_mode(copy.word) == MARKLOCK_MODE_REVOKED);
	require(info_of(lock).hash == (hashed ? hash : 0));
	require(!actor_call(owner, marklock_exit, lock));
	actor_end(owner);
	return copy;
}

FIXTURE(revoked)
{
	marklock_t word;
};

FIXTURE_VARIANT(revoked)
{
	bool hashed;
};

FIXTURE_VARIANT_ADD(revoked, plain){ false };
FIXTURE_VARIANT_ADD(revoked, hashed){ true };

FIXTURE_SETUP(revoked)
{
	static marklock_t lock;

	self->word = revoked_word(&lock, variant->hashed);
}

FIXTURE_TEARDOWN(revoked)
{
}

TEST_F(revoked, works_wherever_realloc_has_moved_it)
{
	static marklock_t locks[LOCKS];

	for (size_t i = 0; i < LOCKS; i++) {
		locks[i] = self->word;
		ASSERT_EQ(0, touch(&locks[i]));
		ASSERT_EQ(marklock_word_hash(self->word.word),
			  locks[i].word >> MARKLOCK_HASH_SHIFT);
	}
}

TEST_F(revoked, a_child_of_fork_settles_it_only_in_memory_of_its_own)
{
	marklock_t *shared = shared_memory(sizeof(*shared));
	int refusals = 0;

	/* One child in 1,024 draws a stamp that passes a hash's check. */
	for (int i = 0; i < 4; i++) {
		pid_t child;
		int status;

		*shared = self->word;
		child = fork_child();
		if (!child) {
			require(!touch(&self->word));
			_exit(touch(shared));
		}
		status = child_status(child);
		ASSERT_TRUE(status == EXDEV || !status);
		refusals += status == EXDEV;
	}
	EXPECT_LE(variant->hashed ? 2 : 3, refusals);
}

TEST_F(revoked, a_region_refuses_another_domains)
{
	int refusals = 0;

	for (int i = 0; i < 4; i++) {
		marklock_t *lock;

		arena_open(true, sizeof(*lock), &lock);
		*lock = self->word;
		refusals += marklock_try_enter(lock) == EXDEV && lock->word == self->word.word;
	}
	EXPECT_LE(variant->hashed ? 2 : 3, refusals);
}

TEST(a_revoked_word_of_format_1_settles_in_a_region)
{
	marklock_t *lock;

	arena_open(true, sizeof(*lock), &lock);
	lock->word = 77U << MARKLOCK_HOLDER_SHIFT | MARKLOCK_MODE_REVOKED;
	EXPECT_EQ(0, touch(lock));
}

TEST_HARNESS_MAIN
