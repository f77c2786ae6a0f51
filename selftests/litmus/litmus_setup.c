// SPDX-License-Identifier: GPL-2.0
/* The barriers by which threads, regions and forks come and go. README.md says how to read these. */
#include "litmus/trace/atomics.h"

#include <kselftest_harness.h>

#include "region/region.h"
#include "support/support.h"
#include "thread/thread.h"

static marklock_t lock;
static int data;

FIXTURE(setup)
{
	marklock_region_t *region;
	struct ml_domain *domain;
	marklock_t *shared;
};

/* A case begins with the trace of the making of a region. */
FIXTURE_SETUP(setup)
{
	require(!setenv("MARKLOCK_BACKEND", "futex", true) && !touch(&lock));
	TRACE(self->region = arena_open(true, sizeof(*self->shared), &self->shared));
	self->domain = &self->region->domain;
}

FIXTURE_TEARDOWN(setup)
{
}

TEST_F(setup, a_new_thread_sees_the_request_or_is_seen)
{
	struct marklock_slot *slot;

	TRACE(!touch(self->shared));
	slot = own_slot();
	EXPECT_LE(ONE_WAY, order_to_next(STORE(slot->rebiasing), STORE(slot->life)));
	EXPECT_LE(FULL, order_to_next(STORE(slot->life), LOAD(self->domain->header->backend)));
}

TEST_F(setup, a_first_opener_sees_the_new_thread_or_shows_it_the_back_end)
{
	const struct marklock_header *header = self->domain->header;

	EXPECT_LE(FULL, order_to_next(STORE(header->backend), LOAD(header->nr_slots)));
}

TEST_F(setup, a_closer_sees_the_new_user_or_shows_it_the_phase)
{
	const struct marklock_header *header = self->domain->header;

	/* The store stands for the taking of the file lock. */
	TRACE((store_relaxed(&data, 1), !ml_phase_join(self->domain)));
	EXPECT_LE(FULL, order_to_next(STORE(data), LOAD(header->phase)));

	TRACE_CALLS(ml_phase_close(self->region, self->domain, true));
	EXPECT_LE(FULL, order_to_next(STORE(header->phase), LOAD(header->nr_slots)));
}

TEST_F(setup, a_search_of_the_ranges_sees_no_change_or_a_new_version)
{
	const volatile u32 *count;
	struct ml_range range;

	TRACE((ml_range_find(self->shared, &range), range.domain == self->domain));
	count = trace_load_after(LOAD(ml_ranges_version));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(ml_ranges_version), LOAD(*count)));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(*count), ANY_LOAD));
	EXPECT_LE(ONE_WAY, order_to_next(ANY_LOAD, LOAD(ml_ranges_version)));

	TRACE_CALLS(ml_ranges_remove(self->domain));
	EXPECT_LE(ONE_WAY, order_to_next(STORE(ml_ranges_version), ANY_STORE));
	EXPECT_LE(ONE_WAY, order_to_next(STORE(*count), STORE(ml_ranges_version)));

	TRACE(!ml_ranges_add(self->domain, self->shared));
	EXPECT_LE(ONE_WAY, order_to_next(ANY_STORE, STORE(*count)));
}

TEST_F(setup, a_new_view_sees_the_new_ranges_or_is_withdrawn)
{
	struct ml_thread *thread = ml_self;
	struct ml_view *view = &thread->views[thread->next_view % ML_VIEWS];

	EXPECT_LE(FULL,
		  order_to_next(STORE(ml_ranges_version), STORE(thread->views[0].fast.words)));

	TRACE(!touch(&lock));
	EXPECT_LE(FULL, order_to_next(STORE(view->fast.words), LOAD(ml_ranges_version)));
}

static bool fork_and_wait(void)
{
	pid_t child = fork_child();

	if (!child)
		_exit(0);
	return !child_status(child);
}

TEST_F(setup, a_fork_is_noticed_or_copies_the_store)
{
	TRACE((store_relaxed(&data, 1), !ml_forked_since(ml_nr_forks)));
	EXPECT_LE(FULL, order_to_next(STORE(data), LOAD(ml_forks_under_way)));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(ml_forks_under_way), LOAD(ml_nr_forks)));

	/* The parent's ID comes before the increase, and the count of forks before the decrease. */
	TRACE(fork_and_wait());
	EXPECT_LE(ONE_WAY, order_to_next(ANY_STORE, STORE(ml_forks_under_way)));

	ml_forks_under_way = 1;
	TRACE_CALLS(ml_fork_notice());
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(ml_forks_under_way), ANY_LOAD));
}

TEST_HARNESS_MAIN
