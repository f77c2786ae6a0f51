// SPDX-License-Identifier: GPL-2.0
/* Handshakes: whom they interrupt, and that they order a thread that has no fence. */
#include <kselftest_harness.h>

#include "kmod/device.h"

/* An interrupt takes milliseconds on a busy host, so the rounds stop early after a while. */
#define ROUNDS	   20000
#define MIN_ROUNDS 50
#define BUDGET	   (500 * NSEC_PER_MSEC)

/*
 * Store buffering, with no fence in the target:
 *
 *	target, step i			caller, round r
 *	  step = i			  round = r
 *	  load round			  handshake
 *					  load step
 *
 * Forbidden: step i loads a round before r, and round r loads a step before i.
 */
struct litmus {
	_Alignas(64) atomic_long step;
	_Alignas(64) atomic_long round;
	_Alignas(64) long last_to_miss[ROUNDS + 1];
	bool naps;
};

static void run_target(struct litmus *test)
{
	for (long step = 1, seen = 0; seen < ROUNDS; step++) {
		long round;

		atomic_store_explicit(&test->step, step, memory_order_relaxed);
		atomic_signal_fence(memory_order_seq_cst);
		round = atomic_load_explicit(&test->round, memory_order_relaxed);
		while (seen < round)
			test->last_to_miss[++seen] = step - 1;
		if (test->naps && step % 4096 == 0)
			usleep(1);
	}
}

/* The target gets the other CPU, and runs until the last round. */
static pid_t start_target(struct litmus *test, __u64 id)
{
	pid_t child = fork_child();

	if (!child) {
		pin(1);
		require(attach(memory, id) == (long)domain);
		run_target(test);
		_exit(0);
	}
	pin(0);
	AWAIT(test->step);
	return child;
}

static int forbidden_outcomes(__u64 thread, bool naps)
{
	struct litmus *test = shared_memory(sizeof(*test));
	static long step_seen[ROUNDS + 1];
	int forbidden = 0;
	long rounds = 0;
	uint64_t end;
	pid_t target;

	open_domain();
	test->naps = naps;
	target = start_target(test, 2);
	end = now_ns() + BUDGET;
	while (rounds < MIN_ROUNDS || (rounds < ROUNDS && now_ns() < end)) {
		atomic_store_explicit(&test->round, ++rounds, memory_order_relaxed);
		require(!handshake(thread));
		step_seen[rounds] = atomic_load_explicit(&test->step, memory_order_relaxed);
	}
	test->round = ROUNDS;
	require(!child_status(target));

	for (long round = 1; round <= rounds; round++)
		forbidden += test->last_to_miss[round] > step_seen[round];
	return forbidden;
}

TEST(store_buffering_with_one_thread)
{
	EXPECT_EQ(0, forbidden_outcomes(2, false));
}

TEST(store_buffering_with_the_domain)
{
	EXPECT_EQ(0, forbidden_outcomes(0, false));
}

TEST(store_buffering_with_a_thread_that_naps)
{
	EXPECT_EQ(0, forbidden_outcomes(2, true));
}

/* How many interrupts one handshake sends. It must count as its own kind only. */
static long interrupts_for(__u64 thread)
{
	long one = module_stat("handshakes"), all = module_stat("domain_handshakes");
	long sent = module_stat("interrupts_sent");

	require(!handshake(thread));
	require(module_stat("handshakes") == one + !!thread);
	require(module_stat("domain_handshakes") == all + !thread);
	return module_stat("interrupts_sent") - sent;
}

TEST(running_thread_is_interrupted_once)
{
	open_domain();
	start_target(shared_memory(sizeof(struct litmus)), 2);
	AWAIT(state_of(2) == MARKLOCK_THREAD_RUNNING);
	EXPECT_EQ(1, interrupts_for(2));
	EXPECT_EQ(1, interrupts_for(0));
	EXPECT_EQ(0, interrupts_for(SELF));
	EXPECT_EQ(0, interrupts_for(99));
}

TEST(running_thread_behind_a_crowd_is_interrupted)
{
	open_domain();
	pin(0);
	start_target(shared_memory(sizeof(struct litmus)), ~0ULL);
	for (int id = 2; id < 72; id++)
		sleeper_start(id, (struct marklock_park){ .lock = LOCK }, false);
	EXPECT_EQ(1, interrupts_for(0));
}

TEST(thread_of_another_domain_is_left_alone)
{
	open_domain();
	start_target(shared_memory(sizeof(struct litmus)), 2);
	domain = attach(memory + PAGE, SELF);
	EXPECT_EQ(0, interrupts_for(2));
	EXPECT_EQ(0, interrupts_for(0));
}

TEST(sleeping_thread_is_left_alone)
{
	struct sleeper *idle;
	long saved;

	open_domain();
	pin(1);
	idle = bystander(2);
	pin(0);
	/* The scheduler may keep a sleeper on its run queue for a while. */
	AWAIT(is_asleep(idle->tid) && state_of(2) == MARKLOCK_THREAD_OFF_CPU && !interrupts_for(2));

	saved = module_stat("interrupts_saved");
	EXPECT_EQ(0, interrupts_for(2));
	EXPECT_EQ(0, interrupts_for(0));
	EXPECT_EQ(saved + 2, module_stat("interrupts_saved"));
}

TEST_HARNESS_MAIN
