// SPDX-License-Identifier: GPL-2.0
#include "actor.h"

#include <marklock/word.h>
#include <unistd.h>

static void *act(void *arg)
{
	struct actor *actor = arg;

	actor->tid = gettid();
	actor->result = actor->fn(actor->mutex);
	actor->done = true;
	return NULL;
}

void actor_start(struct actor *actor, mutex_fn *fn, pthread_mutex_t *mutex)
{
	*actor = (struct actor){ .fn = fn, .mutex = mutex, .result = ECANCELED };
	require(!pthread_create(&actor->thread, NULL, act, actor));
}

void actor_block(struct actor *actor, mutex_fn *fn, pthread_mutex_t *mutex)
{
	actor_start(actor, fn, mutex);
	AWAIT(actor->done || (actor->tid && in_kernel_sleep(actor->tid)));
	require(!actor->done);
}

int actor_join(struct actor *actor)
{
	require(!pthread_join(actor->thread, NULL));
	return actor->result;
}

int elsewhere(mutex_fn *fn, pthread_mutex_t *mutex)
{
	struct actor actor;

	actor_start(&actor, fn, mutex);
	return actor_join(&actor);
}

int lock_and_unlock(pthread_mutex_t *mutex)
{
	return pthread_mutex_lock(mutex) ?: pthread_mutex_unlock(mutex);
}

int try_and_unlock(pthread_mutex_t *mutex)
{
	return pthread_mutex_trylock(mutex) ?: pthread_mutex_unlock(mutex);
}

bool mutex_shows(const pthread_mutex_t *mutex, enum past past)
{
	static const unsigned int tags[] = { [ALONE] = MARKLOCK_TAG_THIN,
					     [BIASED] = MARKLOCK_TAG_BIASED,
					     [THIN] = MARKLOCK_TAG_THIN,
					     [INFLATED] = MARKLOCK_TAG_INFLATED };
	unsigned int low = __atomic_load_n(&mutex->__data.__lock, __ATOMIC_RELAXED);

	return !setting_of("CHECK_PAST", 0) || marklock_word_tag(low) == tags[past];
}

void mutex_make(pthread_mutex_t *mutex, int type, enum past past)
{
	pthread_mutex_t other = PTHREAD_MUTEX_INITIALIZER;
	pthread_mutexattr_t attr;
	struct actor contender;

	require(!pthread_mutexattr_init(&attr) && !pthread_mutexattr_settype(&attr, type));
	require(!pthread_mutex_init(mutex, &attr));
	if (past != ALONE)
		require(!elsewhere(lock_and_unlock, past == THIN ? mutex : &other));

	require(!pthread_mutex_lock(mutex));
	if (past == INFLATED) {
		actor_block(&contender, lock_and_unlock, mutex);
		AWAIT(mutex_shows(mutex, INFLATED));
	}
	require(!pthread_mutex_unlock(mutex));
	if (past == INFLATED)
		require(!actor_join(&contender));
}

void lock_many_others(void)
{
	static __thread pthread_mutex_t others[512];

	for (size_t i = 0; i < sizeof(others) / sizeof(*others); i++)
		require(!lock_and_unlock(&others[i]));
}
