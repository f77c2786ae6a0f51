// SPDX-License-Identifier: GPL-2.0
/* The identity hash. */
#include <kselftest_harness.h>
#include <stdatomic.h>

#include "support/actor.h"
#include "support/support.h"

#define LOCKS  32768U
#define RACERS 4U
#define RACED  4000U

struct arena {
	marklock_t locks[LOCKS];
	uint32_t seen[RACERS][RACED];
	atomic_uint front;
};

static uint32_t hash_of(marklock_t *lock)
{
	uint32_t hash = ~0U;

	require(!marklock_hash(lock, &hash) && hash && hash <= INT32_MAX);
	return hash;
}

/* An actor's result is an int, which a hash fits. */
static int return_hash(marklock_t *lock)
{
	return (int)hash_of(lock);
}

FIXTURE(hash)
{
	marklock_region_t *region;
	struct arena *arena;
	marklock_t *lock;
	struct actor *other;
};

FIXTURE_VARIANT(hash)
{
	bool shared;
};

FIXTURE_VARIANT_ADD(hash, private){ .shared = false };
FIXTURE_VARIANT_ADD(hash, region){ .shared = true };

FIXTURE_SETUP(hash)
{
	self->region = arena_open(variant->shared, sizeof(*self->arena), &self->arena);
	self->lock = self->arena->locks;
	self->other = actor_start(self->region, variant->shared ? ACTOR_PROCESS : ACTOR_THREAD);
}

FIXTURE_TEARDOWN(hash)
{
}

static const enum marklock_state holds[] = { MARKLOCK_BIASED, MARKLOCK_THIN, MARKLOCK_INFLATED };

/* Unlike prepare(), this takes no hash. */
static void prepare_unhashed(marklock_t *lock, enum marklock_state state)
{
	if (state != MARKLOCK_BIASED)
		prepare(lock, MARKLOCK_INFLATED);
	if (state == MARKLOCK_THIN)
		require(!marklock_deflate(lock));
}

TEST_F(hash, survives_every_state)
{
	marklock_t *lock = self->lock;
	uint32_t hash = hash_of(lock);

	EXPECT_EQ(MARKLOCK_UNLOCKED, info_of(lock).state);
	ASSERT_EQ(0, marklock_enter(lock));
	EXPECT_EQ(hash, hash_of(lock));
	EXPECT_EQ(MARKLOCK_THIN, info_of(lock).state);
	ASSERT_EQ(ENTERING, actor_call(self->other, marklock_enter, lock));
	EXPECT_EQ(hash, hash_of(lock));
	ASSERT_EQ(0, marklock_exit(lock));
	ASSERT_EQ(0, actor_result(self->other));
	actor_kill(self->other);
	ASSERT_EQ(EOWNERDEAD, marklock_enter(lock));
	EXPECT_EQ(hash, hash_of(lock));
	ASSERT_EQ(0, marklock_exit(lock));
	ASSERT_EQ(ENOTRECOVERABLE, marklock_enter(lock));
	EXPECT_EQ(hash, hash_of(lock));
	ASSERT_EQ(0, marklock_reset(lock));
	ASSERT_EQ(EOWNERDEAD, marklock_enter(lock));
	ASSERT_EQ(0, marklock_consistent(lock) ?: marklock_exit(lock) ?: marklock_deflate(lock));
	EXPECT_EQ(hash, hash_of(lock));
}

TEST_F(hash, leaves_an_idle_lock_with_no_bias)
{
	ASSERT_EQ(0, touch(&self->lock[0]));
	ASSERT_EQ(0, actor_call(self->other, touch, &self->lock[1]));
	for (int i = 0; i < 2; i++) {
		uint32_t hash;

		ASSERT_EQ(has_bias(self->region), info_of(&self->lock[i]).state == MARKLOCK_BIASED);
		hash = hash_of(&self->lock[i]);
		EXPECT_EQ(MARKLOCK_UNLOCKED, info_of(&self->lock[i]).state);
		EXPECT_EQ(hash, actor_call(self->other, return_hash, &self->lock[i]));
	}
}

TEST_F(hash, first_taken_by_the_holder)
{
	for (size_t i = 0; i < ARRAY_SIZE(holds); i++) {
		marklock_t *lock = &self->lock[i];
		uint32_t hash;

		prepare_unhashed(lock, holds[i]);
		ASSERT_EQ(0, marklock_enter(lock) ?: marklock_enter(lock));
		ASSERT_EQ(held_state(self->region, holds[i]), info_of(lock).state);
		hash = hash_of(lock);
		EXPECT_EQ(2, marklock_depth(lock));
		EXPECT_EQ(EBUSY, actor_call(self->other, marklock_try_enter, lock));
		ASSERT_EQ(0, marklock_exit(lock) ?: marklock_exit(lock));
		EXPECT_EQ(hash, actor_call(self->other, return_hash, lock));
	}
}

TEST_F(hash, never_waits_for_the_holder)
{
	for (size_t i = 0; i < ARRAY_SIZE(holds); i++) {
		marklock_t *lock = &self->lock[i];
		uint32_t hash;

		prepare_unhashed(lock, holds[i]);
		ASSERT_EQ(0, actor_call(self->other, marklock_enter, lock));
		ASSERT_EQ(held_state(self->region, holds[i]), info_of(lock).state);
		if (variant->shared)
			actor_stop(self->other);
		hash = hash_of(lock);
		EXPECT_EQ(EBUSY, marklock_try_enter(lock));
		if (variant->shared)
			actor_continue(self->other);
		ASSERT_EQ(0, actor_call(self->other, marklock_exit, lock));
		EXPECT_EQ(hash, actor_call(self->other, return_hash, lock));
		EXPECT_EQ(0, touch(lock));
	}
	EXPECT_EQ(0, stats_of(self->region).parks);
}

TEST_F(hash, does_not_hide_a_death)
{
	uint32_t hash;

	ASSERT_EQ(0, actor_call(self->other, marklock_enter, self->lock));
	actor_kill(self->other);
	hash = hash_of(self->lock);
	EXPECT_EQ(EOWNERDEAD, marklock_enter(self->lock));
	EXPECT_EQ(hash, hash_of(self->lock));
}

/* Everybody works on the lock at the front, so that its first hash meets enters and exits. */
static void race(void *arg, unsigned int index)
{
	struct arena *arena = arg;
	uint64_t seed = index;
	unsigned int at;

	while ((at = arena->front) < RACED) {
		marklock_t *lock = &arena->locks[at];
		uint32_t *seen = &arena->seen[index][at];

		for (uint32_t n = next_random(&seed) % 64; index % 2 && n; n--)
			require(!touch(lock));
		if (!*seen)
			*seen = hash_of(lock);
		require(!touch(lock) && hash_of(lock) == *seen);
		if (index % 2)
			atomic_compare_exchange_strong(&arena->front, &at, at + 1);
	}
}

TEST_F(hash, racers_agree)
{
	run_together(RACERS, variant->shared, race, self->arena);
	for (unsigned int i = 0; i < RACED; i++) {
		for (unsigned int racer = 0; racer < RACERS; racer++) {
			uint32_t seen = self->arena->seen[racer][i];

			ASSERT_TRUE(!seen || seen == hash_of(&self->lock[i]));
		}
	}
}

static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static void hash_a_share(void *arg, unsigned int index)
{
	for (unsigned int i = index; i < LOCKS; i += RACERS)
		hash_of((marklock_t *)arg + i);
}

/* Chance breaks these bounds less than once in a billion runs. */
TEST_F(hash, well_spread_across_threads_and_forks)
{
	static int hashes[LOCKS];
	unsigned int repeats = 0;

	hash_of(self->lock);
	run_together(RACERS, variant->shared, hash_a_share, self->lock);
	for (unsigned int i = 0; i < LOCKS; i++)
		hashes[i] = return_hash(&self->lock[i]);

	for (int shift = 0; shift <= 31 - 8; shift++) {
		int buckets[256] = { 0 };
		double chi_square = 0, mean = LOCKS / 256.0;

		for (unsigned int i = 0; i < LOCKS; i++)
			buckets[hashes[i] >> shift & 255]++;
		for (int i = 0; i < 256; i++)
			chi_square += (buckets[i] - mean) * (buckets[i] - mean) / mean;
		EXPECT_GT(460, (int)chi_square);
	}

	qsort(hashes, LOCKS, sizeof(*hashes), compare);
	for (unsigned int i = 1; i < LOCKS; i++)
		repeats += hashes[i] == hashes[i - 1];
	EXPECT_GT(10, repeats);
}

TEST_F(hash, bad_arguments)
{
	uint32_t hash = 7;

	EXPECT_EQ(EINVAL, marklock_hash(self->lock, NULL));
	EXPECT_EQ(EINVAL, marklock_hash(NULL, &hash));
	ASSERT_EQ(0, marklock_mark(self->lock, NULL));
	EXPECT_EQ(ESTALE, marklock_hash(self->lock, &hash));
	EXPECT_EQ(7, hash);
}

TEST_HARNESS_MAIN
