// SPDX-License-Identifier: GPL-2.0
/* A holder runs at the priority of its highest contender. */
#include <marklock/slot.h>
#include <sched.h>

#include "realtime/players.h"

#define BRIEF_MS 150

static const enum marklock_state states[] = { MARKLOCK_BIASED, MARKLOCK_THIN, MARKLOCK_INFLATED };

static int priority_of(const struct actor *actor)
{
	return effective_priority(actor_tid(actor));
}

static int read_boosts(marklock_t *spare)
{
	int err = touch(spare);

	board->boosts = (int)own_slot()->boosts;
	return err;
}

/* Wait until the idle @actor's slot counts no lender. */
static void await_no_loans(struct actor *actor)
{
	AWAIT((call(actor, read_boosts, &locks[LOCKS - 1]), !board->boosts));
}

static int enter_within(marklock_t *lock, long ms)
{
	struct timespec deadline = after_ms(CLOCK_MONOTONIC, ms);

	return marklock_enter_until(lock, &deadline) ?: marklock_exit(lock);
}

static int touch_briefly(marklock_t *lock)
{
	return enter_within(lock, BRIEF_MS);
}

static int touch_patiently(marklock_t *lock)
{
	return enter_within(lock, 1000000);
}

TEST_F(rt, a_holder_inherits_in_every_state_until_it_exits)
{
	for (size_t i = 0; i < 2 * ARRAY_SIZE(states); i++) {
		int own = i % 2 ? LOW : 0;
		struct actor *holder, *lender;

		prepare(&locks[i], states[i / 2]);
		holder = holder_at(own, &locks[i]);
		ASSERT_EQ(held_state(region, states[i / 2]), info_of(&locks[i]).state);
		lender = contender_at(HIGH, touch, &locks[i]);
		AWAIT(priority_of(holder) == HIGH);

		call(holder, marklock_exit, &locks[i]);
		EXPECT_EQ(own, priority_of(holder));
		EXPECT_EQ(0, actor_result(lender));
		await_no_loans(holder);
	}
}

TEST_F(rt, readers_inherit_one_after_another)
{
	struct actor *readers[] = { actor_at(0), actor_at(0) }, *writer;
	bool second_is_first;

	call(readers[0], marklock_enter_shared, locks);
	call(readers[1], marklock_enter_shared, locks);
	writer = contender_at(HIGH, touch, locks);
	AWAIT(priority_of(readers[0]) == HIGH || priority_of(readers[1]) == HIGH);
	second_is_first = priority_of(readers[1]) == HIGH;

	for (int i = 0; i < 2; i++) {
		struct actor *reader = readers[i ^ second_is_first];

		AWAIT(priority_of(reader) == HIGH);
		call(reader, marklock_exit_shared, locks);
		EXPECT_EQ(0, priority_of(reader));
	}
	EXPECT_EQ(0, actor_result(writer));
}

TEST_F(rt, a_new_reader_lends_through_a_waiting_writer)
{
	struct actor *reader = actor_at(0), *writer, *lender;

	call(reader, marklock_enter_shared, locks);
	writer = contender_at(0, touch, locks);
	lender = contender_at(HIGH, marklock_enter_shared, locks);
	AWAIT(priority_of(reader) == HIGH);

	call(reader, marklock_exit_shared, locks);
	EXPECT_EQ(0, priority_of(reader));
	EXPECT_EQ(0, actor_result(writer));
	EXPECT_EQ(0, actor_result(lender));
}

TEST_F(rt, a_holder_that_lowers_its_priority_inherits)
{
	struct actor *holder = holder_at(DIRECTOR, locks);
	struct actor *lender = contender_at(HIGH, touch, locks);

	outlast_timers();
	set_priority(actor_tid(holder), LOW);
	AWAIT(priority_of(holder) == HIGH);
	call(holder, marklock_exit, locks);
	EXPECT_EQ(0, actor_result(lender));
}

TEST_F(rt, each_lock_keeps_its_own_lenders)
{
	struct actor *holder = holder_at(0, &locks[0]), *lenders[3];

	call(holder, marklock_enter, &locks[1]);
	lenders[0] = contender_at(LOW, touch, &locks[0]);
	AWAIT(priority_of(holder) == LOW);
	lenders[1] = contender_at(HIGH, touch, &locks[1]);
	lenders[2] = contender_at(MIDDLE, touch, &locks[0]);
	AWAIT(priority_of(holder) == HIGH);

	call(holder, marklock_exit, &locks[1]);
	AWAIT(priority_of(holder) == MIDDLE);
	call(holder, marklock_exit, &locks[0]);
	EXPECT_EQ(0, priority_of(holder));
	for (size_t i = 0; i < ARRAY_SIZE(lenders); i++)
		EXPECT_EQ(0, actor_result(lenders[i]));
	await_no_loans(holder);
}

TEST_F(rt, a_lender_that_gives_up_takes_its_priority_back)
{
	struct actor *holder = holder_at(0, locks);
	struct actor *patient = contender_at(MIDDLE, touch, locks), *hasty = actor_at(HIGH);
	bool seen = false;

	while (!seen) {
		actor_begin(hasty, touch_briefly, locks);
		while (!seen && actor_status(hasty) == ENTERING)
			seen = priority_of(holder) == HIGH;
		ASSERT_EQ(ETIMEDOUT, actor_result(hasty));
	}
	AWAIT(priority_of(holder) == MIDDLE);
	call(holder, marklock_exit, locks);
	EXPECT_EQ(0, actor_result(patient));
	await_no_loans(holder);
}

static int wait_and_exit(marklock_t *lock)
{
	return marklock_enter(lock) ?: marklock_wait(lock) ?: marklock_exit(lock);
}

TEST_F(rt, a_notified_waiter_lends_to_the_notifier)
{
	struct actor *waiter = actor_at(HIGH), *notifier = actor_at(0);

	for (int all = 0; all < 2; all++) {
		block(waiter, wait_and_exit, locks, WAITING);
		call(notifier, marklock_enter, locks);
		EXPECT_EQ(0, priority_of(notifier));
		call(notifier, all ? marklock_notify_all : marklock_notify, locks);
		AWAIT(priority_of(notifier) == HIGH);
		call(notifier, marklock_exit, locks);
		EXPECT_EQ(0, priority_of(notifier));
		EXPECT_EQ(0, actor_result(waiter));
	}
}

TEST_F(rt, a_holder_that_waits_gives_the_priority_back)
{
	struct actor *holder = holder_at(0, locks);
	struct actor *lender = contender_at(HIGH, marklock_enter, locks);

	AWAIT(priority_of(holder) == HIGH);
	block(holder, marklock_wait, locks, WAITING);
	EXPECT_EQ(0, priority_of(holder));
	EXPECT_EQ(0, actor_result(lender));
}

/* How the middle of a chain comes to be blocked on its second lock. */
enum link {
	ENTERS,
	ENTERS_WITH_DEADLINE,
	ENTERS_LATER,
	IS_NOTIFIED,
	IS_NOTIFIED_LATER,
	LINKS
};

static void await_blocked(const struct actor *actor, marklock_t *lock, bool waits)
{
	AWAIT((waits ? info_of(lock).waiters : info_of(lock).contenders) &&
	      in_kernel_sleep(actor_tid(actor)));
}

/* The lender wants @first. Its holder wants @second, which may be in another domain. */
static void play_chain(marklock_t *first, marklock_t *second, enum link link, int own)
{
	struct actor *middle = holder_at(own, first), *last = actor_at(0), *lender;

	printf("# link %d, priority %d\n", link, own);
	fflush(stdout);
	if (link >= IS_NOTIFIED) {
		actor_begin(middle, wait_and_exit, second);
		await_blocked(middle, second, true);
	}
	call(last, marklock_enter, second);
	if (link == IS_NOTIFIED)
		call(last, marklock_notify, second);
	if (link < ENTERS_LATER)
		actor_begin(middle, link == ENTERS ? touch : touch_patiently, second);
	if (link != ENTERS_LATER && link != IS_NOTIFIED_LATER)
		await_blocked(middle, second, false);

	lender = contender_at(HIGH, touch, first);
	AWAIT(priority_of(middle) == HIGH);
	if (link == ENTERS_LATER)
		actor_begin(middle, touch, second);
	if (link == IS_NOTIFIED_LATER)
		call(last, marklock_notify, second);
	AWAIT(priority_of(last) == HIGH);

	call(last, marklock_exit, second);
	require(!priority_of(last) && !actor_result(middle));
	call(middle, marklock_exit, first);
	require(priority_of(middle) == own && !actor_result(lender));
	actor_end(lender);
	actor_end(middle);
	actor_end(last);
}

static void play_chains(marklock_t *first, marklock_t *second)
{
	for (enum link link = ENTERS; link < LINKS; link++) {
		play_chain(first, second, link, 0);
		play_chain(first, second, link, LOW);
	}
}

TEST_F(rt, a_priority_passes_through_a_blocked_holder)
{
	play_chains(&locks[0], &locks[1]);
}

TEST_F(rt, and_into_another_region)
{
	marklock_t *other;

	arena_open(true, ARENA_SIZE, &other);
	play_chains(locks, other);
}

TEST_F(rt, and_into_private_memory)
{
	static marklock_t other;

	kind = ACTOR_THREAD;
	play_chains(locks, &other);
}

TEST_F(rt, and_down_a_long_chain)
{
	struct actor *chain[6], *lender;

	for (size_t i = 0; i < ARRAY_SIZE(chain); i++) {
		prepare(&locks[i], states[i % ARRAY_SIZE(states)]);
		chain[i] = holder_at(i == 3 ? LOW : 0, &locks[i]);
		if (i)
			block(chain[i], touch, &locks[i - 1], ENTERING);
	}
	AWAIT(priority_of(chain[0]) == LOW);
	lender = contender_at(HIGH, touch, &locks[ARRAY_SIZE(chain) - 1]);
	for (size_t i = 0; i < ARRAY_SIZE(chain); i++) {
		ASSERT_EQ(0, actor_result(chain[i]));
		AWAIT(priority_of(chain[i]) == HIGH);
		call(chain[i], marklock_exit, &locks[i]);
	}
	EXPECT_EQ(0, actor_result(lender));
}

TEST_F(rt, a_lender_inherits_the_lock_of_a_holder_that_dies)
{
	for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
		struct actor *holder, *lender, *next;

		prepare(&locks[i], states[i]);
		holder = holder_at(0, &locks[i]);
		lender = contender_at(HIGH, marklock_enter, &locks[i]);
		AWAIT(priority_of(holder) == HIGH);
		actor_kill(holder);
		ASSERT_EQ(EOWNERDEAD, actor_result(lender));

		set_priority(actor_tid(lender), 0);
		next = contender_at(MIDDLE, touch, &locks[i]);
		AWAIT(priority_of(lender) == MIDDLE);
		call(lender, marklock_consistent, &locks[i]);
		call(lender, marklock_exit, &locks[i]);
		EXPECT_EQ(0, actor_result(next));
	}
}

/* Only a process can be killed in its sleep, so this is in a region whatever the variant. */
static void use_processes(void)
{
	region = arena_open(true, ARENA_SIZE, &locks);
	kind = ACTOR_PROCESS;
}

TEST_F(rt, a_lender_that_dies_leaves_no_boost)
{
	struct actor *holder, *survivor, *lender;

	use_processes();
	holder = holder_at(0, locks);
	survivor = contender_at(LOW, touch, locks);
	lender = contender_at(HIGH, touch, locks);
	AWAIT(priority_of(holder) == HIGH);
	actor_kill(lender);
	AWAIT(priority_of(holder) == LOW);

	call(holder, marklock_exit, locks);
	EXPECT_EQ(0, priority_of(holder));
	EXPECT_EQ(0, actor_result(survivor));
	await_no_loans(holder);
}

TEST_F(rt, a_lender_that_is_stopped_keeps_nobody_out)
{
	struct actor *holder, *other, *lender;

	use_processes();
	holder = holder_at(0, locks);
	lender = contender_at(HIGH, touch, locks);
	other = contender_at(0, touch, locks);
	actor_stop(lender);
	call(holder, marklock_exit, locks);
	EXPECT_EQ(0, actor_result(other));
	actor_continue(lender);
	EXPECT_EQ(0, actor_result(lender));
	await_no_loans(holder);
}

TEST_F(rt, a_deadlock_sleeps)
{
	struct actor *ring[3];
	uint64_t parks, start;

	for (size_t i = 0; i < ARRAY_SIZE(ring); i++)
		ring[i] = holder_at(LOW + (int)i, &locks[i]);
	for (size_t i = 0; i < ARRAY_SIZE(ring); i++)
		block(ring[i], touch, &locks[(i + 1) % ARRAY_SIZE(ring)], ENTERING);

	start = now_ns();
	parks = stats_of(region).parks;
	outlast_timers();
	parks = stats_of(region).parks - parks;
	/* Each lender looks ten times a second, and disturbs the next. Spinning makes thousands. */
	EXPECT_GT(20 * (1 + (now_ns() - start) / 100000000), parks);
	for (size_t i = 0; i < ARRAY_SIZE(ring); i++)
		AWAIT(in_kernel_sleep(actor_tid(ring[i])));
}

/* The kernel refuses the loan that would close the cycle. */
TEST_F(rt, a_loan_is_made_once_a_deadlock_is_over)
{
	struct actor *low = holder_at(LOW, &locks[0]), *high = holder_at(HIGH, &locks[1]);

	actor_call(low, touch_briefly, &locks[1]);
	block(high, touch, &locks[0], ENTERING);
	ASSERT_EQ(ETIMEDOUT, actor_result(low));
	AWAIT(priority_of(low) == HIGH);
	call(low, marklock_exit, &locks[0]);
	EXPECT_EQ(0, actor_result(high));
}

/* Start a process that has the ID 2 in a new PID namespace, and runs @fn. Returns its grandparent. */
static pid_t start_in_namespace(void (*fn)(void))
{
	pid_t child = fork_child();

	if (child)
		return child;
	unshare_as_root(CLONE_NEWPID);
	for (int generation = 0; generation < 2; generation++) {
		child = fork_child();
		if (child)
			_exit(child_status(child));
	}
	fn();
	_exit(0);
}

/* /proc is still that of the test's namespace. */
static pid_t outer_pid(void)
{
	char text[16] = "";

	require(readlink("/proc/self", text, sizeof(text) - 1) > 0);
	return (pid_t)strtol(text, NULL, 10);
}

static void hold_until_told(void)
{
	require(!marklock_enter(locks));
	AWAIT(board->go);
	require(!marklock_exit(locks));
}

/* The caller has the holder's ID, in a namespace of its own. */
static void stand_by_a_contender(void)
{
	struct actor *contender = actor_start(region, ACTOR_THREAD);

	set_priority(actor_tid(contender), HIGH);
	require(actor_call(contender, touch, locks) == ENTERING);
	board->stranger = outer_pid();
	require(!actor_result(contender));
}

TEST_F(rt, no_stranger_is_boosted_across_pid_namespaces)
{
	pid_t holder, contender;

	use_processes();
	holder = start_in_namespace(hold_until_told);
	AWAIT(info_of(locks).depth);
	contender = start_in_namespace(stand_by_a_contender);
	AWAIT(board->stranger);
	for (int i = 0; i < 100; i++, usleep(1000))
		ASSERT_EQ(0, effective_priority(board->stranger));
	board->go = true;
	EXPECT_EQ(0, child_status(holder));
	EXPECT_EQ(0, child_status(contender));
}

/* Whatever the low thread has yet to do, it cannot do at its own priority. */
TEST_F(rt, a_hog_does_not_keep_a_high_thread_waiting)
{
	stay_on_one_cpu();
	set_priority(0, DIRECTOR);
	for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
		struct actor *middle = actor_at(MIDDLE), *high = actor_at(HIGH), *low;

		prepare(&locks[i], states[i]);
		low = holder_at(LOW, &locks[i]);
		board->nr_served = 0;
		actor_begin(middle, hog, NULL);
		actor_begin(low, marklock_exit, &locks[i]);
		actor_begin(high, enter_and_sign, &locks[i]);
		EXPECT_EQ(0, actor_result(middle) ?: actor_result(high) ?: actor_result(low));
	}
}

static int find_lender(const struct marklock_claim *claim, void *lender)
{
	if (claim->lends)
		*(struct marklock_claim *)lender = *claim;
	return claim->lends;
}

TEST_F(rt, a_survey_shows_the_loan)
{
	struct actor *holder = holder_at(0, locks), *lender;
	struct marklock_claim claim;

	contender_at(0, touch, locks);
	EXPECT_EQ(0, marklock_survey(region, find_lender, &claim));
	lender = contender_at(HIGH, touch, locks);
	AWAIT(marklock_survey(region, find_lender, &claim));
	EXPECT_EQ(MARKLOCK_CONTENDER, claim.role);
	EXPECT_EQ(actor_tid(lender), claim.thread.tid);
	EXPECT_EQ(HIGH, claim.priority);
	call(holder, marklock_exit, locks);
	ASSERT_EQ(0, actor_result(lender));
	EXPECT_EQ(0, marklock_survey(region, find_lender, &claim));
}

TEST_HARNESS_MAIN
