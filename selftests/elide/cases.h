/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The programs of run.sh check what each call returns, and must pass with the pass and without.
 * A "done" comment is a remark that -Rpass gives for its line, and no other line may get one. A
 * "missed" comment is one that -Rpass-missed gives.
 */
#ifndef SELFTESTS_ELIDE_CASES_H
#define SELFTESTS_ELIDE_CASES_H

#include <marklock.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "../support/support.h"

/* Compiled alone, and knowing nothing of its arguments. */
#define CASE	 __attribute__((noinline))
#define NOINLINE static __attribute__((noinline))

struct counter {
	marklock_t lock;
	long value;
};

#define ADD(counter, amount)                             \
	do {                                             \
		MARKLOCK_SYNCHRONIZED(&(counter)->lock); \
		(counter)->value += (amount);            \
	} while (0)

/* These are in outside.c, where the pass cannot see them. */

extern struct counter *published;
/* Calls of some of the compiler's arithmetic functions, and those made with that lock held. */
extern volatile unsigned int runtime_calls, runtime_calls_with_lock;

void nothing(void);
unsigned int published_depth(void);
/* The same, by a function that claims to touch no memory. */
unsigned int published_depth_as_const(long unused) __attribute__((const, nothrow));
void release_published(void);
/* Stands for a call that a later version of the library adds. It gives the depth. */
unsigned int marklock_from_the_future(marklock_t *lock);
/* Leaves the lock so that the next enter returns @error: 0, EOWNERDEAD or ENOTRECOVERABLE. */
struct counter *counter_giving(int error);
/* What a try_enter by another thread returns. */
int tried_elsewhere(marklock_t *lock);
/* Starts a thread that enters the lock and sets the value to -1. */
void start_contender(struct counter *counter);
/* The calls of marklock_enter() since this was last asked, with MARKLOCK_NO_INLINE. */
unsigned long real_enters(void);

#ifdef __cplusplus
}
#endif

#endif /* SELFTESTS_ELIDE_CASES_H */
