/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An actor is a thread or a process that makes one call at a time for a test. The test learns that
 * the call has returned or is blocked by seeing it so, and never by waiting for a while.
 */
#ifndef SELFTESTS_ACTOR_H
#define SELFTESTS_ACTOR_H

#include <marklock.h>
#include <sys/types.h>

/* What a call is doing, if it has not returned 0 or an errno. */
#define ENTERING (-1)
#define WAITING	 (-2)

enum actor_kind {
	ACTOR_THREAD,
	ACTOR_PROCESS
};

struct actor;

/* marklock_enter and its like fit this. */
typedef int actor_fn(marklock_t *lock);

/* The actor blocks only on locks of @region. A process sees memory as it is now. */
struct actor *actor_start(marklock_region_t *region, enum actor_kind kind);
marklock_thread_t actor_identity(const struct actor *actor);
pid_t actor_tid(const struct actor *actor);

/* Start a call, and do not wait for it. */
void actor_begin(struct actor *actor, actor_fn *fn, marklock_t *lock);
/* Wait until the last call has returned or is blocked, and say which. */
int actor_status(struct actor *actor);
/* Both of those. */
int actor_call(struct actor *actor, actor_fn *fn, marklock_t *lock);
/* Wait until the last call has returned. */
int actor_result(struct actor *actor);

/* An idle actor ends in the ordinary way, with whatever it holds. */
void actor_end(struct actor *actor);
/* A process gets SIGKILL. An idle thread makes the exit system call, with no clean-up. */
void actor_kill(struct actor *actor);
/* Stop a process with SIGSTOP, and wait until it has stopped. */
void actor_stop(struct actor *actor);
void actor_continue(struct actor *actor);

#endif /* SELFTESTS_ACTOR_H */
