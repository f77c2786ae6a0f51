/* SPDX-License-Identifier: GPL-2.0 */
/* Threads that make one call each, and mutexes with a past. These tests also run on plain glibc. */
#ifndef SELFTESTS_PRELOAD_ACTOR_H
#define SELFTESTS_PRELOAD_ACTOR_H

#include <pthread.h>

#include "../support/support.h"

typedef int mutex_fn(pthread_mutex_t *mutex);

struct actor {
	mutex_fn *fn;
	pthread_mutex_t *mutex;
	pthread_t thread;
	_Atomic pid_t tid;
	_Atomic bool done;
	int result;
};

void actor_start(struct actor *actor, mutex_fn *fn, pthread_mutex_t *mutex);
/* Start it, and return once it sleeps in @fn. Aborts if @fn returns. */
void actor_block(struct actor *actor, mutex_fn *fn, pthread_mutex_t *mutex);
/* What @fn returned, or ECANCELED. */
int actor_join(struct actor *actor);
/* Call @fn in a thread that then ends. */
int elsewhere(mutex_fn *fn, pthread_mutex_t *mutex);

mutex_fn lock_and_unlock, try_and_unlock;

/* How the preload comes to keep the caller's next hold. */
enum past {
	ALONE, /* the process has one thread */
	BIASED,
	THIN,
	INFLATED,
};

void mutex_make(pthread_mutex_t *mutex, int type, enum past past);
/* Whether the held @mutex is as @past says. Other settings change that, so only CHECK_PAST=1 looks. */
bool mutex_shows(const pthread_mutex_t *mutex, enum past past);
/* Lock and unlock so many other mutexes that no lock record of the caller's survives. */
void lock_many_others(void);

#endif /* SELFTESTS_PRELOAD_ACTOR_H */
