/* SPDX-License-Identifier: GPL-2.0 */
/* Every kind of sleep, wake-up and barrier, for tests that first take something from the library. */
#ifndef SELFTESTS_ORDEAL_H
#define SELFTESTS_ORDEAL_H

#include <marklock.h>
#include <stdint.h>

#include "actor.h"

#define ORDEAL_LOCKS 64

/* Zeroed at first. A test can bias some of @counted before it takes anything away. */
struct ordeal {
	marklock_t contended;
	marklock_t waited;
	marklock_t orphaned;
	struct {
		marklock_t lock;
		volatile unsigned int count;
	} counted[ORDEAL_LOCKS];
};

/* Require that @actor, which is blocked, uses next to no CPU time. */
void require_idle(const struct actor *actor);

/* Require that locks work between the caller and new actors of @kind, and that no sleeper spins. */
void ordeal_run(struct ordeal *ordeal, marklock_region_t *region, enum actor_kind kind);

/* Answer @system_call with @action in all threads: always, or if its second argument is @second. */
#define ANY_ARGUMENT (-1)
void filter_call(int system_call, long second, uint32_t action);

/* Likewise, unless its first argument is @first. */
void filter_call_except(int system_call, long first, uint32_t action);

#endif /* SELFTESTS_ORDEAL_H */
