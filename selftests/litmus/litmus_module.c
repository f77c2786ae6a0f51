// SPDX-License-Identifier: GPL-2.0
/*
 * The barriers of kmod/handshake.c, whose own source runs here. models/handshake.pml shows that
 * these orders are enough against the scheduler. litmus.c says how to read them.
 */
#include <kselftest_harness.h>

#include "litmus/trace/kernel.h"
#include "support/support.h"

static struct task_struct target = { .cpu = 1 };
static struct ml_domain domain = { .target.task = &target };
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

FIXTURE_SETUP(handshake)
{
}

FIXTURE_TEARDOWN(handshake)
{
}

static bool request_and_look(u64 thread)
{
	int err = 0;

	WRITE_ONCE(request, 1);
	if (thread)
		ml_handshake_thread(&domain, thread);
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

TEST_HARNESS_MAIN
