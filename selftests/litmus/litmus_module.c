// SPDX-License-Identifier: GPL-2.0
/*
 * The barriers of the module, whose own functions run here. models/handshake.pml shows that the
 * orders of a handshake are enough against the scheduler. README.md says how to read these tests.
 */
#include <kselftest_harness.h>

#include "litmus/trace/module.h"
#include "support/support.h"

static struct task_struct target = { .cpu = 1 };
static struct ml_bucket bucket;
static struct ml_queue queue = { .bucket = &bucket, .kind = MARKLOCK_QUEUE_WAIT };
static struct ml_bell bell;
static struct marklock_slot slot = { .state = MARKLOCK_STATE_WAITING };
static struct ml_domain domain = { .buckets = &bucket };
static struct ml_member *const member = &domain.target;
static int request, record;
static unsigned long interrupted;

/* The interrupt comes between the target's store and its load. */
void interrupt_cpus(unsigned long mask, void (*fn)(void *))
{
	interrupted = mask;
	if (!mask)
		return;
	WRITE_ONCE(record, 1);
	fn(NULL);
	(void)READ_ONCE(request);
}

FIXTURE(handshake){};

FIXTURE_VARIANT(handshake)
{
	u64 thread;
};

FIXTURE_VARIANT_ADD(handshake, thread){ 1 };
FIXTURE_VARIANT_ADD(handshake, domain){ 0 };

static void attach(void)
{
	*member = (struct ml_member){ .task = &target,
				      .bell = &bell,
				      .domain = &domain,
				      .slot = (uintptr_t)&slot,
				      .monitor = &queue };
}

FIXTURE_SETUP(handshake)
{
	attach();
}

FIXTURE_TEARDOWN(handshake)
{
}

static bool request_and_look(u64 thread)
{
	int err;

	WRITE_ONCE(request, 1);
	if (thread)
		err = ml_handshake_thread(&domain, thread);
	else
		err = ml_handshake_domain(&domain);
	(void)READ_ONCE(record);
	return !err;
}

TEST_F(handshake, a_sleeping_target_is_ordered_by_the_scheduler)
{
	TRACE(request_and_look(variant->thread));
	EXPECT_EQ(0, interrupted);
	EXPECT_LE(FULL, order_to_next(STORE(request), LOAD(target.on_rq)));	    /* (C) */
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(target.on_rq), LOAD(target.on_cpu))); /* (D) */
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(target.on_cpu), LOAD(record)));
}

TEST_F(handshake, a_runnable_target_runs_a_barrier)
{
	target.on_rq = 1;
	TRACE(request_and_look(variant->thread));
	EXPECT_EQ(1 << 1, interrupted);
	EXPECT_LE(FULL, order_to_next(STORE(request), LOAD(target.cpu)));
	EXPECT_LE(FULL, order_to_next(STORE(record), LOAD(request)));
	EXPECT_LE(FULL, order_to_next(LOAD(request), LOAD(record)));
}

TEST_F(handshake, so_does_one_that_is_still_on_its_way_to_sleep)
{
	target.on_cpu = 1;
	TRACE(request_and_look(variant->thread));
	EXPECT_EQ(1 << 1, interrupted);
}

TEST(a_thread_that_is_off_its_cpu_has_shown_its_stores)
{
	TRACE(!ml_on_cpu(&target) && !READ_ONCE(record));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(target.on_cpu), LOAD(record)));
}

FIXTURE(module){};

FIXTURE_SETUP(module)
{
	attach();
}

FIXTURE_TEARDOWN(module)
{
}

/* A PARK, whose sleep ends at once. Returns why, as the library is told. */
static int park(u32 flags)
{
	const struct marklock_park args = { .state = MARKLOCK_STATE_WAITING, .flags = flags };

	return ml_park(member, &args) & ~MARKLOCK_ANSWER;
}

static bool store_and_wake(bool anywhere)
{
	WRITE_ONCE(slot.state, 0);
	return ml_wake_thread(&domain, 1, anywhere);
}

TEST_F(module, a_sleeper_sees_the_new_state_or_its_waker_sees_it)
{
	for (u32 flags = 0; flags <= MARKLOCK_PARK_NO_QUEUE; flags += MARKLOCK_PARK_NO_QUEUE) {
		TRACE(park(flags) == MARKLOCK_WOKE_CHANGED);
		EXPECT_LE(FULL, order_to_next(STORE(member->verdict), LOAD(slot.state))); /* (A) */
	}

	/* The swap fails, and so orders nothing. */
	member->verdict = 0;
	TRACE(!store_and_wake(false));
	EXPECT_LE(FULL, order_to_next(STORE(slot.state), LOAD(member->verdict))); /* (B) */
}

static void change_state(void)
{
	slot.state = 0;
}

TEST_F(module, a_state_that_changes_on_the_way_to_sleep_prevents_it)
{
	trace_interleave(STORE(member->verdict), change_state);
	TRACE(park(0) == MARKLOCK_WOKE_CHANGED);
	EXPECT_EQ(0, member->sleeps);
}

TEST_F(module, a_sleeper_hears_the_bell_or_its_ringer_sees_it)
{
	TRACE(!store_and_wake(true));
	EXPECT_LE(FULL, order_to_next(STORE(bell.rung), LOAD(bell.parking)));

	TRACE(park(0) == MARKLOCK_WOKE_CHANGED && !READ_ONCE(request));
	EXPECT_LE(FULL, order_to_next(STORE(bell.rung), LOAD(request)));

	slot.state = MARKLOCK_STATE_WAITING;
	TRACE(park(0) == MARKLOCK_WOKE_CHANGED);
	EXPECT_LE(FULL, order_to_next(STORE(member->verdict), LOAD(bell.rung)));
}

TEST_F(module, a_sleeper_sees_the_death_or_is_alerted)
{
	unsigned int budget = 0;

	TRACE(park(0) == MARKLOCK_WOKE_CHANGED);
	EXPECT_LE(FULL, order_to_next(STORE(member->verdict), LOAD(domain.deaths))); /* (A) */

	TRACE_CALLS(ml_member_leave(member, &budget));
	EXPECT_LE(ONE_WAY, order_to_next(STORE(domain.nr_members), STORE(domain.deaths)));
	EXPECT_LE(FULL, order_to_next(STORE(domain.deaths), LOAD(domain.nr_queues))); /* (C) */

	TRACE(park(0) == MARKLOCK_WOKE_DEATH && !READ_ONCE(record));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(domain.deaths), LOAD(record)));
}

TEST_F(module, a_member_that_leaves_a_queue_is_handed_back_whole)
{
	TRACE_CALLS(ml_queue_remove(member));
	EXPECT_LE(ONE_WAY, order_to_next(STORE(member->asleep), STORE(member->queue)));

	TRACE(!ml_queue_lock_own(member) && !READ_ONCE(member->asleep));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(member->queue), LOAD(member->asleep)));

	TRACE(park(0) == MARKLOCK_WOKE_CHANGED);
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(member->queue), ANY_STORE));
}

TEST_F(module, a_state_comes_with_its_ticket_and_goes_with_its_cause)
{
	struct ml_access access = { .caller = member };
	u32 state;

	member->queue = &queue;
	TRACE(!ml_slot_read(&access, member, &state));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(slot.state), LOAD(slot.ticket)));

	TRACE((WRITE_ONCE(request, 1), !ml_slot_change(&access, member, state, state, 0)));
	EXPECT_LE(ONE_WAY, order_to_next(STORE(request), STORE(slot.state)));
}

TEST_F(module, a_pending_watch_sees_the_new_bucket)
{
	TRACE((ml_domain_keep_watching(&domain, &bucket), !READ_ONCE(request)));
	EXPECT_LE(FULL, order_to_next(STORE(domain.watched[0]), LOAD(request)));
}

TEST(peeks_are_in_order)
{
	static _Alignas(8) u32 words[2];
	u32 copy[2];

	TRACE(peek(NULL, (uintptr_t)words, copy, sizeof(copy)));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(words[0]), LOAD(words[1])));
}

TEST_F(module, a_reader_that_sees_lower_credentials_sees_the_task_undumpable)
{
	struct cred cred = { 0 };
	struct mm_struct mm = { .dumpable = true };
	const struct file reader = { .f_cred = &cred };

	target.real_cred = &cred;
	member->mm = &mm;
	TRACE(may_see(&reader, member));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(target.real_cred), LOAD(mm.dumpable)));
}

TEST_HARNESS_MAIN
