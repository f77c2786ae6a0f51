// SPDX-License-Identifier: GPL-2.0
/* What a notify costs, and buckets whose cells are full or whose lock has lost its holder. */
#include <marklock/domain.h>
#include <marklock/slot.h>
#include <marklock/word.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "kselftest_harness.h"
#include "support/actor.h"
#include "support/region_bias.h"
#include "support/step.h"
#include "support/steppable_clock.h"
#include "support/support.h"

#define FEW	   8U
#define MANY	   2000U
#define MANY_SLOW  200U /* for the module, which runs in an emulator */
#define STACK_SIZE (128 << 10)
#define AWAKE	   (MARKLOCK_CELLS + 3)
#define MAX_POINTS 2000U

static marklock_region_t *region;
static volatile struct marklock_header *header;
static const volatile struct marklock_slot *slots;
static struct {
	marklock_t lock;
	marklock_cond_t cond;
} * arena;

static int await_notify(marklock_t *lock)
{
	return marklock_enter(lock)			      ?:
		       marklock_cond_wait(&arena->cond, lock) ?:
								marklock_exit(lock);
}

static int notify_all(marklock_t *lock)
{
	return marklock_enter(lock)			      ?:
		       marklock_cond_notify_all(&arena->cond) ?:
								marklock_exit(lock);
}

struct sums {
	unsigned int waiters, cells, strays, locked;
};

static void find_header(void)
{
	/* A contended exit may close the view that own_slot() goes by. */
	require(!marklock_enter(&arena->lock));
	header = (void *)(uintptr_t)own_slot()->base;
	slots = own_slot() - (own_slot()->who.identity & MARKLOCK_FIELD_MAX(MARKLOCK_SLOT_BITS));
	require(!marklock_exit(&arena->lock));
}

static const volatile struct marklock_slot *slot_of(uint32_t thread)
{
	return &slots[thread & MARKLOCK_FIELD_MAX(MARKLOCK_SLOT_BITS)];
}

static struct sums bucket_sums(void)
{
	struct sums sums = {};

	for (unsigned int i = 0; i < MARKLOCK_BUCKETS; i++) {
		sums.waiters += header->buckets[i].sleepers[MARKLOCK_QUEUE_WAIT];
		for (unsigned int j = 0; j < MARKLOCK_CELLS; j++)
			sums.cells += !!header->buckets[i].cells[j];
		sums.strays += header->buckets[i].strays;
		sums.locked += !!header->buckets[i].index_lock;
	}
	return sums;
}

static void *waiter_main(void *unused)
{
	require(!await_notify(&arena->lock));
	return unused;
}

static void start_waiters(pthread_t *threads, unsigned int count)
{
	pthread_attr_t attr;

	require(!pthread_attr_init(&attr) && !pthread_attr_setstacksize(&attr, STACK_SIZE));
	for (unsigned int i = 0; i < count; i++)
		require(!pthread_create(&threads[i], &attr, waiter_main, NULL));
	find_header();
	AWAIT(bucket_sums().waiters == count && !bucket_sums().strays);
}

/* The fewest instructions of a few rounds, since a waiter that is slow to run adds some. */
static unsigned int measure(pid_t child)
{
	unsigned int fewest = UINT_MAX;

	for (int round = 0; round < 2; round++) {
		unsigned int count = 0;

		step_attach(child);
		while (step(child))
			count++;
		step_detach(child, 0);
		fewest = count < fewest ? count : fewest;
	}
	return fewest;
}

static atomic_bool measuring;

/* A sleeper that a watch wakes could take the lock by itself, and spare the exit its wake-up. */
static void stay_out_of_it(void *unused __attribute__((unused)))
{
	AWAIT(!measuring);
}

static void be_measured(unsigned int count)
{
	static const struct marklock_hooks hooks = { .after = stay_out_of_it };
	static pthread_t threads[MANY];

	marklock_set_hooks(&hooks);
	start_waiters(threads, count);
	for (int round = 0; round < 2; round++) {
		AWAIT(!info_of(&arena->lock).contenders && !info_of(&arena->lock).depth);
		require(!marklock_enter(&arena->lock));
		measuring = true;
		steps_begin();
		require(!marklock_cond_notify(&arena->cond) && !marklock_exit(&arena->lock));
		steps_end();
		measuring = false;
	}
	require(!notify_all(&arena->lock));
	for (unsigned int i = 0; i < count; i++)
		require(!pthread_join(threads[i], NULL));
}

FIXTURE(cost){};

FIXTURE_VARIANT(cost)
{
	bool shared;
};

FIXTURE_VARIANT_ADD(cost, private){ false };
FIXTURE_VARIANT_ADD(cost, region){ true };

FIXTURE_SETUP(cost)
{
	region = arena_open(variant->shared, sizeof(*arena), &arena);
}

FIXTURE_TEARDOWN(cost)
{
}

TEST_F_TIMEOUT(cost, of_a_notify_grows_with_neither_sleepers_nor_past_threads, 200)
{
	unsigned int crowd = regions_have_bias() ? MANY_SLOW : MANY, few, many, afterwards;
	pid_t child = fork_child();

	if (!child) {
		be_measured(FEW);
		be_measured(crowd);
		be_measured(FEW);
		_exit(0);
	}
	few = measure(child);
	many = measure(child);
	afterwards = measure(child);
	ASSERT_EQ(0, child_status(child));
	TH_LOG("instructions: %u, %u with %u waiters, and %u afterwards", few, many, crowd,
	       afterwards);
	EXPECT_GE(few + few / 4, many);
	EXPECT_GE(few + few / 4, afterwards);
}

/* A child that stands before its first step through @fn, and holds the lock if @holds. */
static pid_t start_stepped(actor_fn *fn, bool holds)
{
	pid_t child = fork_child();

	if (!child) {
		require(!(holds ? marklock_enter : touch)(&arena->lock));
		steps_begin();
		require(!fn(&arena->lock));
		steps_end();
		_exit(0);
	}
	step_attach(child);
	return child;
}

static int wait_and_exit(marklock_t *lock)
{
	return marklock_cond_wait(&arena->cond, lock) ?: marklock_exit(lock);
}

static int still_waits(const struct marklock_claim *claim, void *tid)
{
	return claim->role == MARKLOCK_WAITER && claim->thread.tid == *(pid_t *)tid;
}

static void set_index_locks(uint32_t holder)
{
	for (unsigned int i = 0; i < MARKLOCK_BUCKETS; i++)
		header->buckets[i].index_lock = holder;
}

FIXTURE(no_cell){};

FIXTURE_VARIANT(no_cell)
{
	bool strays; /* they cannot join the back end's queue instead, as its lock is taken */
};

FIXTURE_VARIANT_ADD(no_cell, queued){ false };
FIXTURE_VARIANT_ADD(no_cell, stray){ true };

FIXTURE_SETUP(no_cell)
{
	if (variant->strays)
		ASSERT_EQ(0, setenv("MARKLOCK_BACKEND", "futex", true));
	region = arena_open(true, sizeof(*arena), &arena);
	find_header();
	if (variant->strays)
		set_index_locks((uint32_t)own_slot()->who.identity);
}

FIXTURE_TEARDOWN(no_cell)
{
}

TEST_F_TIMEOUT(no_cell, awake_waiters_are_notified_in_their_turn, 200)
{
	struct actor *sleepers[AWAKE];
	uintptr_t released = 0;
	pid_t tids[AWAKE][2];

	for (unsigned int i = 0; i < AWAKE; i++) {
		tids[i][0] = start_stepped(wait_and_exit, true);
		ASSERT_TRUE(!released || step_to(tids[i][0], released));
		while (marklock_word_thread(*(volatile uint64_t *)&arena->lock.word))
			ASSERT_TRUE(step(tids[i][0]));
		released = step_address(tids[i][0]);
		sleepers[i] = actor_start(region, ACTOR_THREAD);
		tids[i][1] = actor_tid(sleepers[i]);
		ASSERT_EQ(WAITING, actor_call(sleepers[i], await_notify, &arena->lock));
	}

	ASSERT_EQ(0, marklock_enter(&arena->lock));
	ASSERT_EQ(MARKLOCK_CELLS, bucket_sums().cells);
	ASSERT_EQ(variant->strays ? 2 * AWAKE - MARKLOCK_CELLS : 0, bucket_sums().strays);
	for (unsigned int i = 0; i < 2 * AWAKE; i++) {
		ASSERT_EQ(1, marklock_survey(region, still_waits, &tids[i / 2][i % 2]));
		ASSERT_EQ(0, marklock_cond_notify(&arena->cond));
		ASSERT_EQ(0, marklock_survey(region, still_waits, &tids[i / 2][i % 2]));
	}
	if (variant->strays)
		set_index_locks(0);
	for (unsigned int i = 0; i < AWAKE; i++)
		step_detach(tids[i][0], 0);
	ASSERT_EQ(0, marklock_exit(&arena->lock));
	for (unsigned int i = 0; i < AWAKE; i++)
		EXPECT_EQ(0, child_status(tids[i][0]) ?: actor_result(sleepers[i]));
	EXPECT_EQ(0, bucket_sums().strays);
}

static struct actor *others[2];

FIXTURE(index_lock){};

FIXTURE_VARIANT(index_lock)
{
	actor_fn *part;	  /* of the victim */
	bool holds;	  /* the lock, at first */
	actor_fn *others; /* what those are blocked in */
};

static int notify_all_unlocked(marklock_t *unused __attribute__((unused)))
{
	return marklock_cond_notify_all(&arena->cond);
}

FIXTURE_VARIANT_ADD(index_lock, enqueue){ wait_and_exit, true, await_notify };
FIXTURE_VARIANT_ADD(index_lock, notify){ notify_all_unlocked, false, await_notify };
FIXTURE_VARIANT_ADD(index_lock, wake){ marklock_exit, true, touch };

FIXTURE_SETUP(index_lock)
{
	ASSERT_EQ(0, setenv("MARKLOCK_BACKEND", "futex", true) ?: marklock_set("spin", "off"));
	region = arena_open(true, sizeof(*arena), &arena);
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		others[i] = actor_start(region, ACTOR_THREAD);
	find_header();
}

FIXTURE_TEARDOWN(index_lock)
{
}

static void others_block(actor_fn *fn)
{
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		require(actor_call(others[i], fn, &arena->lock) ==
			(fn == touch ? ENTERING : WAITING));
}

static void others_finish(void)
{
	require(!notify_all(&arena->lock));
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		require(!actor_result(others[i]));
}

static pid_t set_scene(const FIXTURE_VARIANT(index_lock) * variant)
{
	pid_t victim;

	if (variant->others != touch)
		others_block(variant->others);
	victim = start_stepped(variant->part, variant->holds);
	if (variant->others == touch)
		others_block(touch);
	return victim;
}

/* The others take index locks too, each time that they look at the lock again. */
static bool has_index_lock(pid_t victim)
{
	for (unsigned int i = 0; i < MARKLOCK_BUCKETS; i++) {
		uint32_t holder = header->buckets[i].index_lock;

		if (holder && slot_of(holder)->who.pid == victim)
			return true;
	}
	return false;
}

static void kill_and_go_on(pid_t victim)
{
	require(!kill(victim, SIGKILL) && child_status(victim) == 128 + SIGKILL);
	others_finish();
	others_block(await_notify);
	others_finish();
	require(!bucket_sums().locked);
}

/*
 * A victim that has just taken an index lock, at the address @first, which is set if it is 0. The
 * watch can wake the others while it is on its way, and it then has no need to.
 */
static pid_t start_index_holder(const FIXTURE_VARIANT(index_lock) * variant, uintptr_t *first)
{
	for (;;) {
		pid_t victim = set_scene(variant);

		if (*first)
			step_to(victim, *first);
		while (!*first && !has_index_lock(victim) && step(victim))
			;
		if (has_index_lock(victim)) {
			*first = step_address(victim);
			return victim;
		}
		kill_and_go_on(victim);
	}
}

/* Odd tries leave it stopped while the others finish and begin again. All end with its death. */
TEST_F_TIMEOUT(index_lock, survives_a_holder_that_stops_or_dies, 200)
{
	unsigned int count = 0, tries = 0, stride;
	uintptr_t first = 0;
	pid_t victim = start_index_holder(variant, &first);

	for (; has_index_lock(victim); count++)
		ASSERT_TRUE(step(victim) && count < MAX_POINTS);
	kill_and_go_on(victim);

	stride = setting_of("STRIDE", 1 + count / 8);
	for (unsigned int steps = 0; steps < count; steps += stride) {
		victim = start_index_holder(variant, &first);
		for (unsigned int i = 0; i < steps && has_index_lock(victim); i++)
			ASSERT_TRUE(step(victim));
		if (tries++ % 2) {
			others_finish();
			others_block(await_notify);
		}
		kill_and_go_on(victim);
	}
	TH_LOG("%u instructions, %u tries", count, tries);
}

/* The module has no index lock, and the host has run those cases. */
int main(int argc, char **argv)
{
	char *without[] = { argv[0], "-F", "index_lock" };

	if (argc == 1 && regions_have_bias())
		return test_harness_run(ARRAY_SIZE(without), without);
	return test_harness_run(argc, argv);
}
