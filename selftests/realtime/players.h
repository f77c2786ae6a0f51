/* SPDX-License-Identifier: GPL-2.0 */
/* Actors with real-time priorities, on both back ends, in private memory and in a region. */
#ifndef SELFTESTS_PLAYERS_H
#define SELFTESTS_PLAYERS_H

#include <stdatomic.h>

#include "kselftest_harness.h"
#include "support/actor.h"
#include "support/support.h"
#include "support/task.h"

#define LOW	 10
#define MIDDLE	 20
#define HIGH	 30
#define DIRECTOR 40

#define CROWD	   10U /* more than a bucket has cells */
#define HOG_LIMIT  5000000000ULL
#define LOCKS	   16
#define ARENA_SIZE (LOCKS * sizeof(marklock_t))

static marklock_region_t *region;
static enum actor_kind kind;
static marklock_t *locks;

static struct {
	pid_t served[CROWD];
	atomic_uint nr_served;
	atomic_bool go;
	atomic_int boosts;
	_Atomic pid_t stranger;
} * board;

FIXTURE(rt){};

FIXTURE_VARIANT(rt)
{
	const char *backend;
	bool shared;
};

FIXTURE_VARIANT_ADD(rt, futex_private){ "futex", false };
FIXTURE_VARIANT_ADD(rt, futex_region){ "futex", true };
FIXTURE_VARIANT_ADD(rt, module_private){ "module", false };
FIXTURE_VARIANT_ADD(rt, module_region){ "module", true };

FIXTURE_SETUP(rt)
{
	ASSERT_EQ(0, setenv("MARKLOCK_BACKEND", variant->backend, true));
	region = arena_open(variant->shared, ARENA_SIZE, &locks);
	kind = variant->shared ? ACTOR_PROCESS : ACTOR_THREAD;
	board = shared_memory(sizeof(*board));
}

FIXTURE_TEARDOWN(rt)
{
}

static struct actor *actor_at(int priority)
{
	struct actor *actor = actor_start(region, kind);

	set_priority(actor_tid(actor), priority);
	return actor;
}

static void block(struct actor *actor, actor_fn *fn, marklock_t *lock, int how)
{
	require(actor_call(actor, fn, lock) == how);
	AWAIT(in_kernel_sleep(actor_tid(actor)));
}

static struct actor *holder_at(int priority, marklock_t *lock)
{
	struct actor *actor = actor_at(priority);

	require(!actor_call(actor, marklock_enter, lock));
	return actor;
}

static struct actor *contender_at(int priority, actor_fn *fn, marklock_t *lock)
{
	struct actor *actor = actor_at(priority);

	block(actor, fn, lock, ENTERING);
	return actor;
}

static void call(struct actor *actor, actor_fn *fn, marklock_t *lock)
{
	actor_begin(actor, fn, lock);
	require(!actor_result(actor));
}

static int sign_and_exit(marklock_t *lock)
{
	board->served[board->nr_served] = gettid();
	board->nr_served++;
	return marklock_exit(lock);
}

static int enter_and_sign(marklock_t *lock)
{
	return marklock_enter(lock) ?: sign_and_exit(lock);
}

static int hog(marklock_t *unused __attribute__((unused)))
{
	for (uint64_t end = now_ns() + HOG_LIMIT; !board->nr_served;) {
		if (now_ns() > end)
			return ETIMEDOUT;
	}
	return 0;
}

#endif /* SELFTESTS_PLAYERS_H */
