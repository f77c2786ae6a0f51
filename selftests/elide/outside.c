// SPDX-License-Identifier: GPL-2.0
/* What the cases need from another translation unit. Link with --wrap for each __wrap_. */
#include <pthread.h>

#include "cases.h"

struct counter *published;
volatile unsigned int runtime_calls, runtime_calls_with_lock;

static __thread unsigned long enters;

int __real_marklock_enter(marklock_t *lock);
int __wrap_marklock_enter(marklock_t *lock);

int __wrap_marklock_enter(marklock_t *lock)
{
	enters++;
	return __real_marklock_enter(lock);
}

unsigned long real_enters(void)
{
	unsigned long count = enters;

	enters = 0;
	return count;
}

#define WATCHED(type, name, parameters, arguments)            \
	type __real_##name parameters;                        \
	type __wrap_##name parameters;                        \
	type __wrap_##name parameters                         \
	{                                                     \
		runtime_calls++;                              \
		runtime_calls_with_lock += published_depth(); \
		return __real_##name arguments;               \
	}

WATCHED(__uint128_t, __udivti3, (__uint128_t a, __uint128_t b), (a, b))
WATCHED(double, __floatuntidf, (__uint128_t a), (a))
WATCHED(double, __powidf2, (double a, int b), (a, b))

void nothing(void)
{
}

unsigned int published_depth(void)
{
	return marklock_depth(&published->lock);
}

unsigned int published_depth_as_const(long unused)
{
	(void)unused;
	return published_depth();
}

unsigned int marklock_from_the_future(marklock_t *lock)
{
	return marklock_depth(lock);
}

void release_published(void)
{
	require(marklock_exit(&published->lock) == 0);
}

static int in_thread(void *(*fn)(void *), void *arg)
{
	pthread_t thread;
	void *result;

	require(pthread_create(&thread, NULL, fn, arg) == 0);
	require(pthread_join(thread, &result) == 0);
	return (int)(intptr_t)result;
}

static void *end_holding(void *lock)
{
	return (void *)(intptr_t)marklock_enter(lock);
}

struct counter *counter_giving(int error)
{
	published = calloc(1, sizeof(*published));
	require(published);
	if (error)
		require(in_thread(end_holding, &published->lock) == 0);
	if (error == ENOTRECOVERABLE) {
		require(marklock_enter(&published->lock) == EOWNERDEAD);
		release_published();
	}
	return published;
}

static void *try_once(void *lock)
{
	int err = marklock_try_enter(lock);

	return (void *)(intptr_t)(err ?: marklock_exit(lock));
}

int tried_elsewhere(marklock_t *lock)
{
	return in_thread(try_once, lock);
}

static void *contend(void *arg)
{
	struct counter *counter = arg;

	MARKLOCK_SYNCHRONIZED(&counter->lock);
	counter->value = -1;
	return NULL;
}

void start_contender(struct counter *counter)
{
	pthread_t thread;

	require(pthread_create(&thread, NULL, contend, counter) == 0);
	require(pthread_detach(thread) == 0);
}
