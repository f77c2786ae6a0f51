// SPDX-License-Identifier: GPL-2.0
/* Readers and writers at full speed: no reader sees a write half done, and each side gets its turns. */
#include <signal.h>
#include <stdatomic.h>

#include "kselftest_harness.h"
#include "support/support.h"

#define WORKERS 6
#define WRITES	150 /* by each worker */

struct book {
	marklock_t lock;
	volatile unsigned int left, right; /* equal whenever nobody writes */
	atomic_uint writes;
	atomic_uint done;
	atomic_uint progress[WORKERS];
	unsigned int reads_per_write;
};

static void acquired(struct book *book, int err)
{
	require(!err || err == EOWNERDEAD);
	if (err) {
		book->left = book->right;
		require(!marklock_consistent(&book->lock));
	}
}

/* Now and then it stays long enough for the others to fall asleep. */
static void linger(uint64_t *seed, unsigned int rarity)
{
	if (next_random(seed) % rarity == 0)
		usleep(50);
}

static void look(const struct book *book, uint64_t *seed)
{
	unsigned int left = book->left;

	linger(seed, 16 * book->reads_per_write);
	require(book->right == left);
}

static void change(struct book *book, uint64_t *seed)
{
	require(book->left++ == book->right);
	linger(seed, 16);
	book->right++;
	book->writes++;
}

static void read_once(struct book *book, uint64_t *seed)
{
	acquired(book, marklock_enter_shared(&book->lock));
	look(book, seed);
	require(!marklock_exit_shared(&book->lock));
}

/* Get the lock alone in one of several ways. False if that way has failed. */
static bool enter_somehow(struct book *book, uint64_t *seed)
{
	struct timespec soon = after_ms(CLOCK_MONOTONIC, 0);
	marklock_t *lock = &book->lock;
	int err;

	switch (next_random(seed) % 6) {
	case 0:
		err = marklock_try_enter(lock);
		break;
	case 1:
		soon.tv_nsec += soon.tv_nsec < 999000000 ? 60000 : 0;
		err = marklock_enter_until(lock, &soon);
		break;
	case 2:
		acquired(book, marklock_enter_shared(lock));
		err = marklock_try_upgrade(lock);
		look(book, seed);
		require(!err || !marklock_exit_shared(lock));
		break;
	default:
		err = marklock_enter(lock);
	}
	if (err == EBUSY || err == ETIMEDOUT)
		return false;
	acquired(book, err);
	return true;
}

static void write_once(struct book *book, uint64_t *seed)
{
	unsigned int written;

	while (!enter_somehow(book, seed))
		;
	change(book, seed);
	if (next_random(seed) % 4) {
		require(!marklock_exit(&book->lock));
		return;
	}
	written = book->right;
	require(!marklock_downgrade(&book->lock));
	look(book, seed);
	require(book->right == written && !marklock_exit_shared(&book->lock));
}

static void one_round(struct book *book, uint64_t *seed)
{
	for (unsigned int n = next_random(seed) % (2 * book->reads_per_write); n; n--)
		read_once(book, seed);
	write_once(book, seed);
}

static void mix(void *book, unsigned int index)
{
	uint64_t seed = setting_of("SEED", 1) + index;

	for (int round = 0; round < WRITES; round++)
		one_round(book, &seed);
}

FIXTURE(crowd)
{
	struct book *book;
};

FIXTURE_VARIANT(crowd)
{
	bool shared;
	unsigned int reads_per_write;
};

FIXTURE_VARIANT_ADD(crowd, private_often){ false, 3 };
FIXTURE_VARIANT_ADD(crowd, private_seldom){ false, 20000 };
FIXTURE_VARIANT_ADD(crowd, region_often){ true, 3 };
FIXTURE_VARIANT_ADD(crowd, region_seldom){ true, 20000 };

FIXTURE_SETUP(crowd)
{
	arena_open(variant->shared, sizeof(*self->book), &self->book);
	self->book->reads_per_write = variant->reads_per_write;
}

FIXTURE_TEARDOWN(crowd)
{
}

TEST_F_TIMEOUT(crowd, no_write_is_seen_half_done_or_lost, 300)
{
	run_together(WORKERS, variant->shared, mix, self->book);
	EXPECT_EQ(WORKERS * WRITES, self->book->right);
}

/* The first gets a number of turns, while all the others keep at the opposite mode. */
static void one_against_all(struct book *book, unsigned int index, bool one_writes)
{
	uint64_t seed = index;

	while (book->done < WRITES) {
		if (one_writes == !index) {
			require(!marklock_enter(&book->lock));
			change(book, &seed);
			require(!marklock_exit(&book->lock));
		} else {
			read_once(book, &seed);
		}
		book->done += !index;
	}
}

static void one_writer(void *book, unsigned int index)
{
	one_against_all(book, index, true);
}

static void one_reader(void *book, unsigned int index)
{
	one_against_all(book, index, false);
}

TEST_F_TIMEOUT(crowd, neither_side_starves, 300)
{
	run_together(WORKERS, variant->shared, one_writer, self->book);
	EXPECT_EQ(WRITES, self->book->right);
	self->book->done = 0;
	run_together(WORKERS, variant->shared, one_reader, self->book);
	EXPECT_EQ(atomic_load(&self->book->writes), self->book->right);
}

static pid_t hire(struct book *book, unsigned int index, uint64_t seed)
{
	pid_t pid = fork_child();

	if (pid)
		return pid;
	for (;; book->progress[index]++)
		one_round(book, &seed);
}

TEST_F_TIMEOUT(crowd, workers_are_killed_at_random, 1800)
{
	uint64_t seed = setting_of("SEED", 1);
	pid_t workers[WORKERS];
	struct book *book;

	expect_rescues();
	arena_open(true, sizeof(*book), &book);
	book->reads_per_write = variant->reads_per_write;
	for (unsigned int i = 0; i < WORKERS; i++)
		workers[i] = hire(book, i, next_random(&seed));

	for (unsigned int n = setting_of("KILLS", 200) / 4 + WORKERS; n--;) {
		unsigned int victim = n < WORKERS ? n : next_random(&seed) % WORKERS;
		unsigned int before = book->progress[victim];

		/* A hang need not wait for the timeout of the longest run. */
		alarm(60);
		AWAIT(book->progress[victim] != before);
		ASSERT_EQ(0, kill(workers[victim], SIGKILL));
		ASSERT_EQ(128 + SIGKILL, child_status(workers[victim]));
		if (n >= WORKERS)
			workers[victim] = hire(book, victim, next_random(&seed));
	}
	acquired(book, marklock_enter(&book->lock));
	EXPECT_EQ(book->left, book->right);
}

TEST_HARNESS_MAIN
