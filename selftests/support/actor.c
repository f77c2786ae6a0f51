// SPDX-License-Identifier: GPL-2.0
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "actor.h"
#include "support.h"

#define BUSY (-3)

struct actor {
	marklock_region_t *region;
	enum actor_kind kind;
	pthread_t thread;
	pid_t tid;
	marklock_thread_t identity;

	sem_t go;
	actor_fn *fn; /* NULL to end */
	marklock_t *lock;
	atomic_int result;
};

static void *act(void *arg)
{
	struct actor *actor = arg;

	actor->tid = gettid();
	actor->result = marklock_self(actor->region, &actor->identity);
	for (;;) {
		while (sem_wait(&actor->go))
			;
		if (!actor->fn)
			return NULL;
		actor->result = actor->fn(actor->lock);
	}
}

struct actor *actor_start(marklock_region_t *region, enum actor_kind kind)
{
	struct actor *actor = shared_memory(sizeof(*actor));

	actor->region = region;
	actor->kind = kind;
	actor->result = BUSY;
	require(!sem_init(&actor->go, true, 0));

	if (kind == ACTOR_THREAD) {
		require(!pthread_create(&actor->thread, NULL, act, actor));
	} else if (!fork_child()) {
		act(actor);
		_exit(0);
	}
	require(!actor_result(actor));
	return actor;
}

marklock_thread_t actor_identity(const struct actor *actor)
{
	return actor->identity;
}

pid_t actor_tid(const struct actor *actor)
{
	return actor->tid;
}

void actor_begin(struct actor *actor, actor_fn *fn, marklock_t *lock)
{
	require(actor->result != BUSY);
	actor->fn = fn;
	actor->lock = lock;
	actor->result = BUSY;
	require(!sem_post(&actor->go));
}

int actor_status(struct actor *actor)
{
	enum marklock_activity activity = MARKLOCK_RUNNING;

	AWAIT(actor->result != BUSY ||
	      (!marklock_activity(actor->region, actor->identity, &activity) &&
	       activity != MARKLOCK_RUNNING));
	if (activity == MARKLOCK_RUNNING)
		return actor->result;
	return activity == MARKLOCK_WAITING ? WAITING : ENTERING;
}

int actor_call(struct actor *actor, actor_fn *fn, marklock_t *lock)
{
	actor_begin(actor, fn, lock);
	return actor_status(actor);
}

int actor_result(struct actor *actor)
{
	AWAIT(actor->result != BUSY);
	return actor->result;
}

/* musl's pthread_join() waits for a store that only pthread_exit() makes. */
static void join(const struct actor *actor)
{
#ifdef __GLIBC__
	require(!pthread_join(actor->thread, NULL));
#else
	if (actor->fn)
		AWAIT(syscall(SYS_tgkill, getpid(), actor->tid, 0));
	else
		require(!pthread_join(actor->thread, NULL));
#endif
}

static void collect(struct actor *actor)
{
	if (actor->kind == ACTOR_THREAD)
		join(actor);
	else
		require(waitpid(actor->tid, NULL, 0) == actor->tid);
	munmap(actor, sizeof(*actor));
}

void actor_end(struct actor *actor)
{
	actor_begin(actor, NULL, NULL);
	collect(actor);
}

static int vanish(marklock_t *unused __attribute__((unused)))
{
	return (int)syscall(SYS_exit, 0);
}

void actor_kill(struct actor *actor)
{
	expect_rescues();
	if (actor->kind == ACTOR_THREAD)
		actor_begin(actor, vanish, NULL);
	else
		require(!kill(actor->tid, SIGKILL));
	collect(actor);
}

void actor_stop(struct actor *actor)
{
	int status;

	expect_rescues();
	require(actor->kind == ACTOR_PROCESS && !kill(actor->tid, SIGSTOP));
	require(waitpid(actor->tid, &status, WUNTRACED) == actor->tid && WIFSTOPPED(status));
}

void actor_continue(struct actor *actor)
{
	require(!kill(actor->tid, SIGCONT));
}
