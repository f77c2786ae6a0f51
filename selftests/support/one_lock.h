/* SPDX-License-Identifier: GPL-2.0 */
/* A fixture that runs each test on a lock in every state, in private memory and in a region. */
#ifndef SELFTESTS_ONE_LOCK_H
#define SELFTESTS_ONE_LOCK_H

#include "kselftest_harness.h"

#include "actor.h"
#include "support.h"

#define ARENA_SIZE (1 << 20)

FIXTURE(one_lock)
{
	marklock_region_t *region;
	marklock_t *lock;     /* at the start of ARENA_SIZE bytes */
	enum actor_kind kind; /* processes in a region, and threads otherwise */
};

FIXTURE_VARIANT(one_lock)
{
	bool shared;
	enum marklock_state state;
};

FIXTURE_VARIANT_ADD(one_lock, private_biased){ false, MARKLOCK_BIASED };
FIXTURE_VARIANT_ADD(one_lock, private_thin){ false, MARKLOCK_THIN };
FIXTURE_VARIANT_ADD(one_lock, private_inflated){ false, MARKLOCK_INFLATED };
FIXTURE_VARIANT_ADD(one_lock, region_fresh){ true, MARKLOCK_BIASED };
FIXTURE_VARIANT_ADD(one_lock, region_thin){ true, MARKLOCK_THIN };
FIXTURE_VARIANT_ADD(one_lock, region_inflated){ true, MARKLOCK_INFLATED };

FIXTURE_SETUP(one_lock)
{
	self->region = arena_open(variant->shared, ARENA_SIZE, &self->lock);
	self->kind = variant->shared ? ACTOR_PROCESS : ACTOR_THREAD;
	prepare(self->lock, variant->state);
}

FIXTURE_TEARDOWN(one_lock)
{
}

static inline struct actor *new_actor(FIXTURE_DATA(one_lock) * self)
{
	return actor_start(self->region, self->kind);
}

/* An actor whose call has come as far as @expected. */
static inline struct actor *actor_in(FIXTURE_DATA(one_lock) * self, actor_fn *fn, int expected)
{
	struct actor *actor = new_actor(self);

	require(actor_call(actor, fn, self->lock) == expected);
	/* Until the kernel has it, a change of the word wakes it, and it may pass its elders. */
	if (expected == ENTERING)
		AWAIT(in_kernel_sleep(actor_tid(actor)) || actor_status(actor) != ENTERING);
	return actor;
}

static inline int enter_and_notify(marklock_t *lock)
{
	return marklock_enter(lock) ?: marklock_notify(lock) ?: marklock_exit(lock);
}

#endif /* SELFTESTS_ONE_LOCK_H */
