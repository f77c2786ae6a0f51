// SPDX-License-Identifier: GPL-2.0
/*
 * Workers move money between accounts while they are killed, stopped and made to exec at random.
 * KILLS sets the length of the storm, and SEED its choices.
 */
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "kselftest_harness.h"
#include "support/support.h"

#define WORKERS	       5
#define BANKS	       4
#define FUNDS	       1000
#define COINS	       16
#define KILLS_PER_MINT 4

struct bank {
	marklock_t lock;
	volatile int left, right; /* add up to FUNDS whenever nobody holds the lock */
	volatile int inside;
};

/* Locks that are mostly one worker's, so that biases are at stake. */
struct purse {
	marklock_t coins[COINS];
};

struct town {
	struct bank banks[BANKS];
	atomic_uint progress[WORKERS];
	atomic_uint repairs;
	/* On a busy machine signals find the workers asleep, so some must die in a transfer. */
	atomic_int doomed;
	/* A coin that has lost its bias never has another, so new ones come into use. */
	atomic_uint mint;
	struct purse purses[][WORKERS];
};

static struct town *town;
static pid_t self_pid;

static void acquired(struct bank *bank, int err)
{
	if (err == EOWNERDEAD) {
		bank->left = FUNDS - bank->right;
		bank->inside = 0;
		town->repairs++;
		require(!marklock_consistent(&bank->lock));
	} else {
		require(!err);
	}
	require(bank->left + bank->right == FUNDS && !bank->inside);
}

static void transfer(struct bank *bank, uint64_t *seed)
{
	int amount = (int)(next_random(seed) % 21) - 10;

	bank->inside = 1;
	bank->left -= amount;
	for (uint32_t n = next_random(seed) % 200; n; n--)
		require(bank->inside++ > 0);
	if (town->doomed == self_pid)
		raise(SIGKILL);
	bank->right += amount;
	bank->inside = 0;
}

static void flip_coin(unsigned int index, uint64_t *seed)
{
	unsigned int owner = next_random(seed) % 64 ? index : next_random(seed) % WORKERS;
	marklock_t *coin = &town->purses[town->mint][owner].coins[next_random(seed) % COINS];
	int err = marklock_enter(coin);

	require(!(err == EOWNERDEAD ? marklock_consistent(coin) : err) && !marklock_exit(coin));
}

static void work(unsigned int index, uint64_t seed)
{
	self_pid = getpid();
	for (;; town->progress[index]++) {
		struct bank *bank = &town->banks[next_random(&seed) % BANKS];
		struct timespec soon = after_ms(CLOCK_MONOTONIC, 1);
		uint32_t choice = next_random(&seed) % 64;
		int err = choice % 8 ? marklock_enter(&bank->lock) :
				       marklock_enter_until(&bank->lock, &soon);

		if (err == ETIMEDOUT)
			continue;
		acquired(bank, err);
		transfer(bank, &seed);
		flip_coin(index, &seed);
		if (choice == 1) {
			err = marklock_wait_until(&bank->lock, &soon);
			acquired(bank, err == ETIMEDOUT ? 0 : err);
		} else if (choice < 16) {
			require(!marklock_notify(&bank->lock));
		}
		require(!marklock_exit(&bank->lock));
	}
}

static void exec_now(int number __attribute__((unused)))
{
	execl("/bin/true", "true", NULL);
}

static pid_t hire(unsigned int index, uint64_t *seed)
{
	uint64_t own_seed = next_random(seed);
	pid_t pid = fork_child();

	if (!pid)
		work(index, own_seed);
	return pid;
}

static void await_progress(unsigned int index)
{
	unsigned int before = town->progress[index];

	AWAIT(town->progress[index] - before > 3);
}

FIXTURE(storm){};

FIXTURE_SETUP(storm)
{
}

FIXTURE_TEARDOWN(storm)
{
}

TEST_F_TIMEOUT(storm, the_money_adds_up, 1800)
{
	unsigned int kills = setting_of("KILLS", 200);
	uint64_t seed = setting_of("SEED", 1);
	size_t mints = kills / KILLS_PER_MINT + 1;
	marklock_region_t *region = arena_open(true, sizeof(*town) + mints * sizeof(*town->purses),
					       &town);
	pid_t workers[WORKERS];

	signal(SIGUSR1, exec_now);
	ASSERT_EQ(0, marklock_set("decay", "1"));
	ASSERT_EQ(0, marklock_set("revoke_threshold", "2000000"));
	for (int i = 0; i < BANKS; i++)
		town->banks[i].left = FUNDS;
	for (unsigned int i = 0; i < WORKERS; i++)
		workers[i] = hire(i, &seed);

	for (unsigned int n = 0; n < kills; n++) {
		unsigned int victim = next_random(&seed) % WORKERS;
		bool by_exec = next_random(&seed) % 16 == 0;
		pid_t paused = workers[next_random(&seed) % WORKERS];

		/* A hang need not wait for the timeout of the longest run. */
		alarm(20);
		town->mint = n / KILLS_PER_MINT;
		await_progress(next_random(&seed) % WORKERS);
		ASSERT_EQ(0, kill(paused, SIGSTOP));
		if (by_exec || n % 16)
			require(!kill(workers[victim], by_exec ? SIGUSR1 : SIGKILL));
		else
			town->doomed = workers[victim];
		ASSERT_EQ(0, kill(paused, SIGCONT));
		ASSERT_EQ(by_exec ? 0 : 128 + SIGKILL, child_status(workers[victim]));
		town->doomed = 0;
		workers[victim] = hire(victim, &seed);
	}

	for (unsigned int i = 0; i < WORKERS; i++) {
		await_progress(i);
		ASSERT_EQ(0, kill(workers[i], SIGKILL));
		ASSERT_EQ(128 + SIGKILL, child_status(workers[i]));
	}
	for (int i = 0; i < BANKS; i++) {
		acquired(&town->banks[i], marklock_enter(&town->banks[i].lock));
		ASSERT_EQ(0, marklock_exit(&town->banks[i].lock));
	}
	TH_LOG("%u kills, %u repairs, %ju revocations", kills, town->repairs,
	       (uintmax_t)stats_of(region).revocations);
	if (has_bias(region))
		EXPECT_GT(stats_of(region).revocations, kills);
	EXPECT_GT(atomic_load(&town->repairs), 0);
	EXPECT_LE(atomic_load(&town->repairs), kills + WORKERS);
	EXPECT_EQ(0, marklock_region_close(region));
}

TEST_HARNESS_MAIN
