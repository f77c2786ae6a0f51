// SPDX-License-Identifier: GPL-2.0
/* Real-time threads get locks and notifies by priority, and then by age. */
#include "realtime/players.h"

static int wait_and_sign(marklock_t *lock)
{
	return marklock_enter(lock) ?: marklock_wait(lock) ?: sign_and_exit(lock);
}

/* The priorities of a crowd as it arrives, and the order in which it is to be served. */
static const int arrivals[CROWD] = { 0, 10, 30, 5, 20, 30, 10, 25, 20, 15 };
static const unsigned int ranking[CROWD] = { 2, 5, 7, 4, 8, 9, 1, 6, 3, 0 };
static struct actor *crowd[CROWD];

static void crowd_blocks(actor_fn *fn, int how)
{
	board->nr_served = 0;
	for (unsigned int i = 0; i < CROWD; i++) {
		crowd[i] = crowd[i] ?: actor_at(arrivals[i]);
		block(crowd[i], fn, locks, how);
	}
}

static bool served_in_order(void)
{
	bool right = true;

	for (unsigned int i = 0; i < CROWD; i++)
		require(!actor_result(crowd[i]));
	for (unsigned int i = 0; i < CROWD; i++)
		right &= board->served[i] == actor_tid(crowd[ranking[i]]);
	for (unsigned int i = 0; !right && i < CROWD * CROWD; i++) {
		if (board->served[i / CROWD] == actor_tid(crowd[i % CROWD]))
			printf("# served: arrival %u, priority %d\n", i % CROWD,
			       arrivals[i % CROWD]);
	}
	return right;
}

/*
 * A thread whose CPU stands still for a moment is passed over, and an emulated one often does. So
 * the crowd shares one, unless ALL_CPUS=1 is set. Returns whether it does.
 */
static bool keep_races_out(void)
{
	if (setting_of("ALL_CPUS", 0))
		return false;
	stay_on_one_cpu();
	return true;
}

/* Behind the first holder they lend, and behind the second most have no need to. */
TEST_F(rt, contenders_go_by_priority_and_then_by_age)
{
	keep_races_out();
	for (int priority = 0; priority <= DIRECTOR; priority += DIRECTOR) {
		struct actor *holder = holder_at(priority, locks);

		crowd_blocks(enter_and_sign, ENTERING);
		call(holder, marklock_exit, locks);
		EXPECT_TRUE(served_in_order());
	}
}

TEST_F(rt, so_do_notifies)
{
	crowd_blocks(wait_and_sign, WAITING);
	for (unsigned int i = 1; i <= CROWD; i++) {
		ASSERT_EQ(0, marklock_enter(locks)	    ?:
				     marklock_notify(locks) ?:
							      marklock_exit(locks));
		AWAIT(board->nr_served == i);
	}
	EXPECT_TRUE(served_in_order());
}

TEST_F(rt, so_do_the_waiters_of_a_notify_all)
{
	bool one_cpu = keep_races_out();

	for (int round = 0; round < 4; round++) {
		crowd_blocks(wait_and_sign, WAITING);
		ASSERT_EQ(0, marklock_enter(locks) ?: marklock_notify_all(locks));
		for (unsigned int i = 0; (round % 2 || !one_cpu) && i < CROWD; i++)
			AWAIT(actor_status(crowd[i]) == ENTERING);
		ASSERT_EQ(0, marklock_exit(locks));
		ASSERT_TRUE(served_in_order());
	}
}

TEST_F(rt, a_new_priority_counts_from_the_next_call)
{
	struct actor *pair[2];

	keep_races_out();
	pair[0] = actor_at(0);
	pair[1] = actor_at(0);
	for (int round = 0; round < 8; round++) {
		int favourite = round % 2;
		bool waits = round & 2;

		set_priority(actor_tid(pair[favourite]), MIDDLE);
		set_priority(actor_tid(pair[!favourite]), round & 4 ? LOW : 0);
		board->nr_served = 0;
		ASSERT_EQ(0, waits ? 0 : marklock_enter(locks));
		for (int i = 1; i >= 0; i--)
			block(pair[favourite ^ i], waits ? wait_and_sign : enter_and_sign, locks,
			      waits ? WAITING : ENTERING);
		for (unsigned int i = 1; waits && i <= 2; i++) {
			ASSERT_EQ(0, marklock_enter(locks)	    ?:
					     marklock_notify(locks) ?:
								      marklock_exit(locks));
			AWAIT(board->nr_served == i);
		}
		ASSERT_EQ(0, waits ? 0 : marklock_exit(locks));
		ASSERT_EQ(0, actor_result(pair[0]) ?: actor_result(pair[1]));
		EXPECT_EQ(actor_tid(pair[favourite]), board->served[0]);
	}
}

/* The low thread is woken for the lock, and gets no CPU to take it. */
TEST_F(rt, a_free_lock_is_not_kept_for_a_starved_successor)
{
	stay_on_one_cpu();
	set_priority(0, DIRECTOR);
	for (int tries = 0; tries < 2; tries++) {
		struct actor *holder = holder_at(tries ? 0 : DIRECTOR, locks);
		struct actor *middle = actor_at(MIDDLE), *high = actor_at(HIGH);
		struct actor *low = contender_at(LOW, touch, locks);

		set_priority(actor_tid(holder), DIRECTOR);
		board->nr_served = 0;
		actor_begin(middle, hog, NULL);
		call(holder, marklock_exit, locks);
		call(high, tries ? marklock_try_enter : marklock_enter, locks);
		call(high, sign_and_exit, locks);
		EXPECT_EQ(0, actor_result(middle) ?: actor_result(low));
	}
}

TEST_HARNESS_MAIN
