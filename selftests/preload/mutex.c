// SPDX-License-Identifier: GPL-2.0
/* What glibc's mutexes do, whatever state the preload has them in. */
#include <kselftest_harness.h>
#include <sys/mman.h>

#include "actor.h"

FIXTURE(mutex)
{
	pthread_mutex_t mutex;
};

FIXTURE_VARIANT(mutex)
{
	enum past past;
	bool crowded; /* the holder loses its record */
};

#define VARIANT(name, ...)               \
	FIXTURE_VARIANT_ADD(mutex, name) \
	{                                \
		__VA_ARGS__              \
	}

VARIANT(alone, ALONE, false);
VARIANT(biased, BIASED, false);
VARIANT(thin, THIN, false);
VARIANT(inflated, INFLATED, false);
VARIANT(biased_crowded, BIASED, true);
VARIANT(thin_crowded, THIN, true);
VARIANT(inflated_crowded, INFLATED, true);

FIXTURE_SETUP(mutex)
{
}

FIXTURE_TEARDOWN(mutex)
{
}

static pthread_mutex_t *locked(pthread_mutex_t *mutex, int type,
			       const FIXTURE_VARIANT(mutex) * variant)
{
	mutex_make(mutex, type, variant->past);
	require(!pthread_mutex_lock(mutex) && mutex_shows(mutex, variant->past));
	if (variant->crowded)
		lock_many_others();
	return mutex;
}

#define LOCKED(type) locked(&self->mutex, PTHREAD_MUTEX_##type, variant)

static int lock_briefly(pthread_mutex_t *mutex)
{
	struct timespec deadline = after_ms(CLOCK_REALTIME, 2);

	return pthread_mutex_timedlock(mutex, &deadline);
}

TEST_F(mutex, normal)
{
	pthread_mutex_t *mutex = LOCKED(NORMAL);
	struct actor contender;

	EXPECT_EQ(EBUSY, pthread_mutex_trylock(mutex));
	EXPECT_EQ(ETIMEDOUT, lock_briefly(mutex));
	EXPECT_EQ(EBUSY, pthread_mutex_destroy(mutex));
	EXPECT_EQ(EBUSY, elsewhere(try_and_unlock, mutex));
	actor_block(&contender, lock_and_unlock, mutex);
	EXPECT_EQ(0, pthread_mutex_unlock(mutex));
	EXPECT_EQ(0, actor_join(&contender));

	EXPECT_EQ(0, try_and_unlock(mutex));
	EXPECT_EQ(0, pthread_mutex_destroy(mutex));
	EXPECT_EQ(EINVAL, pthread_mutex_lock(mutex));
}

TEST_F(mutex, recursive)
{
	pthread_mutex_t *mutex = LOCKED(RECURSIVE);

	EXPECT_EQ(0, pthread_mutex_lock(mutex));
	EXPECT_EQ(0, pthread_mutex_trylock(mutex));
	EXPECT_EQ(0, lock_briefly(mutex));
	for (int depth = 4; depth; depth--) {
		EXPECT_EQ(EPERM, elsewhere(pthread_mutex_unlock, mutex));
		EXPECT_EQ(ETIMEDOUT, elsewhere(lock_briefly, mutex));
		EXPECT_EQ(0, pthread_mutex_unlock(mutex));
	}
	EXPECT_EQ(EPERM, pthread_mutex_unlock(mutex));
	EXPECT_EQ(0, elsewhere(try_and_unlock, mutex));
}

TEST_F(mutex, error_checking)
{
	pthread_mutex_t *mutex = LOCKED(ERRORCHECK);

	EXPECT_EQ(EDEADLK, pthread_mutex_lock(mutex));
	EXPECT_EQ(EDEADLK, lock_briefly(mutex));
	EXPECT_EQ(EBUSY, pthread_mutex_trylock(mutex));
	EXPECT_EQ(EPERM, elsewhere(pthread_mutex_unlock, mutex));
	EXPECT_EQ(0, pthread_mutex_unlock(mutex));
	EXPECT_EQ(EPERM, pthread_mutex_unlock(mutex));
}

TEST_F(mutex, unlocked_by_another_thread)
{
	pthread_mutex_t *mutex = LOCKED(ADAPTIVE_NP);
	struct actor contender;

	EXPECT_EQ(0, elsewhere(pthread_mutex_unlock, mutex));
	EXPECT_EQ(0, elsewhere(pthread_mutex_trylock, mutex));
	/* This thread's record is stale, and the new holder has ended. */
	EXPECT_EQ(EBUSY, pthread_mutex_trylock(mutex));
	actor_block(&contender, lock_and_unlock, mutex);
	EXPECT_EQ(0, pthread_mutex_unlock(mutex));
	EXPECT_EQ(0, actor_join(&contender));
	EXPECT_EQ(0, try_and_unlock(mutex));
}

static _Atomic bool unlocking;

static int unlock_once_main_sleeps(pthread_mutex_t *mutex)
{
	AWAIT(in_kernel_sleep(getpid()));
	unlocking = true;
	return pthread_mutex_unlock(mutex);
}

TEST_F(mutex, relock_blocks_until_another_thread_unlocks)
{
	pthread_mutex_t *mutex = LOCKED(NORMAL);
	struct actor rescuer;

	actor_start(&rescuer, unlock_once_main_sleeps, mutex);
	EXPECT_EQ(0, pthread_mutex_lock(mutex));
	EXPECT_TRUE((bool)unlocking);
	EXPECT_EQ(0, actor_join(&rescuer));
	EXPECT_EQ(EBUSY, elsewhere(try_and_unlock, mutex));
	EXPECT_EQ(0, pthread_mutex_unlock(mutex));
	EXPECT_EQ(0, elsewhere(try_and_unlock, mutex));
}

TEST_F(mutex, overwritten_while_locked)
{
	pthread_mutex_t *mutex = LOCKED(NORMAL);

	*mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	EXPECT_EQ(0, pthread_mutex_unlock(mutex));
	EXPECT_EQ(0, elsewhere(pthread_mutex_trylock, mutex));
	EXPECT_EQ(ETIMEDOUT, lock_briefly(mutex));

	EXPECT_EQ(0, pthread_mutex_init(mutex, NULL));
	EXPECT_EQ(0, pthread_mutex_lock(mutex));
	EXPECT_EQ(EBUSY, elsewhere(try_and_unlock, mutex));
	EXPECT_EQ(0, pthread_mutex_unlock(mutex));
	EXPECT_EQ(0, elsewhere(try_and_unlock, mutex));
}

TEST_F(mutex, unmapped_while_locked)
{
	void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	locked(page, PTHREAD_MUTEX_NORMAL, variant);
	ASSERT_EQ(0, mprotect(page, 1, PROT_NONE));
	lock_many_others();
	ASSERT_EQ(0, mprotect(page, 1, PROT_READ | PROT_WRITE));
	memset(page, 0, sizeof(pthread_mutex_t));
	EXPECT_EQ(0, elsewhere(try_and_unlock, page));
}

TEST_F(mutex, moved)
{
	pthread_mutex_t *mutex = LOCKED(NORMAL), while_locked = *mutex, while_unlocked;

	EXPECT_EQ(0, pthread_mutex_unlock(mutex));
	while_unlocked = *mutex;
	EXPECT_EQ(0, elsewhere(try_and_unlock, &while_unlocked));

	EXPECT_EQ(ETIMEDOUT, elsewhere(lock_briefly, &while_locked));
	EXPECT_EQ(0, pthread_mutex_unlock(&while_locked));
	EXPECT_EQ(0, elsewhere(try_and_unlock, &while_locked));
}

/* The copy has a bias, and the holder of the mutex that it replaces still has its record. */
TEST_F(mutex, replaced_by_a_used_one_while_locked)
{
	pthread_mutex_t used, *mutex;

	mutex_make(&used, PTHREAD_MUTEX_NORMAL, variant->past);
	mutex = LOCKED(NORMAL);
	*mutex = used;
	EXPECT_EQ(0, elsewhere(try_and_unlock, mutex));
	EXPECT_EQ(0, pthread_mutex_lock(mutex));
	EXPECT_EQ(EBUSY, elsewhere(try_and_unlock, mutex));
	EXPECT_EQ(0, pthread_mutex_unlock(mutex));
}

TEST_F(mutex, freed_while_locked_and_made_again)
{
	pthread_mutex_t *mutex = LOCKED(RECURSIVE);

	*mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	EXPECT_EQ(0, pthread_mutex_lock(mutex));
	EXPECT_EQ(EBUSY, elsewhere(try_and_unlock, mutex));
	EXPECT_EQ(0, pthread_mutex_unlock(mutex));
	EXPECT_EQ(EPERM, pthread_mutex_unlock(mutex));
	EXPECT_EQ(0, elsewhere(try_and_unlock, mutex));
}

TEST_F(mutex, across_fork)
{
	pthread_mutex_t *mutex = LOCKED(NORMAL), theirs, checked;
	pid_t child;

	locked(&checked, PTHREAD_MUTEX_ERRORCHECK, variant);
	child = fork_child();
	if (!child) {
		require(pthread_mutex_trylock(mutex) == EBUSY && !pthread_mutex_unlock(mutex));
		require(!elsewhere(try_and_unlock, mutex));
		require(pthread_mutex_unlock(&checked) == EPERM);
		_exit(0);
	}
	EXPECT_EQ(0, child_status(child));

	mutex_make(&theirs, PTHREAD_MUTEX_NORMAL, variant->past);
	ASSERT_EQ(0, elsewhere(pthread_mutex_lock, &theirs));
	child = fork_child();
	if (!child) {
		require(lock_briefly(&theirs) == ETIMEDOUT && !pthread_mutex_unlock(&theirs));
		_exit(try_and_unlock(&theirs));
	}
	EXPECT_EQ(0, child_status(child));
}

TEST_F(mutex, deadlines)
{
	pthread_mutex_t *mutex = LOCKED(NORMAL);
	const struct timespec bad = { .tv_nsec = 1000000000 }, past = { .tv_sec = -1 };
	struct timespec soon = after_ms(CLOCK_MONOTONIC, 2);

	errno = ERANGE;
	EXPECT_EQ(ETIMEDOUT, pthread_mutex_clocklock(mutex, CLOCK_MONOTONIC, &soon));
	EXPECT_GE(now_ns(), soon.tv_sec * 1000000000ULL + soon.tv_nsec);
	EXPECT_EQ(ETIMEDOUT, pthread_mutex_timedlock(mutex, &past));
	EXPECT_EQ(EINVAL, pthread_mutex_timedlock(mutex, &bad));
	EXPECT_EQ(0, pthread_mutex_unlock(mutex));
	EXPECT_EQ(EINVAL, pthread_mutex_clocklock(mutex, CLOCK_PROCESS_CPUTIME_ID, &soon));
	EXPECT_EQ(0, pthread_mutex_timedlock(mutex, &bad));
	EXPECT_EQ(ERANGE, errno);
}

/* New threads take the slot of the one that ended, and in the end its very name. */
TEST(stays_locked_when_its_holder_ends)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

	ASSERT_EQ(0, elsewhere(pthread_mutex_lock, &mutex));
	for (int i = 0; i < 140; i++)
		ASSERT_EQ(ETIMEDOUT, elsewhere(lock_briefly, &mutex));
}

TEST(static_initialisers)
{
	pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	pthread_mutex_t checking = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
	pthread_mutex_t adaptive = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;

	EXPECT_EQ(0, pthread_mutex_lock(&recursive) ?: pthread_mutex_lock(&recursive));
	EXPECT_EQ(EDEADLK, pthread_mutex_lock(&checking) ?: pthread_mutex_lock(&checking));
	EXPECT_EQ(EBUSY, pthread_mutex_lock(&adaptive) ?: pthread_mutex_trylock(&adaptive));
}

TEST(deeper_and_more_than_marklock_allows)
{
	enum {
		DEPTH = MARKLOCK_DEPTH_MAX + 1,
		MANY = 200000
	};
	pthread_mutex_t *many = calloc(MANY, sizeof(*many)), deep;
	int err = 0;

	mutex_make(&deep, PTHREAD_MUTEX_RECURSIVE, BIASED);
	for (int i = 0; i < 2 * DEPTH; i++)
		err |= i < DEPTH ? pthread_mutex_lock(&deep) : pthread_mutex_unlock(&deep);
	EXPECT_EQ(0, elsewhere(try_and_unlock, &deep));

	for (int i = 0; i < MANY; i++)
		err |= pthread_mutex_lock(&many[i]);
	EXPECT_EQ(ETIMEDOUT, elsewhere(lock_briefly, &many[0]));
	for (int i = 0; i < 2 * MANY; i++)
		err |= i < MANY ? pthread_mutex_unlock(&many[i]) : try_and_unlock(&many[i - MANY]);
	EXPECT_EQ(0, err);
	free(many);
}

TEST(other_kinds_are_glibcs)
{
	pthread_mutex_t *mutex = shared_memory(sizeof(*mutex));
	pthread_mutexattr_t attr;
	pid_t child;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	ASSERT_EQ(0, pthread_mutex_init(mutex, &attr) ?: pthread_mutex_lock(mutex));
	child = fork_child();
	if (!child)
		_exit(lock_and_unlock(mutex));
	AWAIT(in_kernel_sleep(child));
	EXPECT_EQ(0, pthread_mutex_unlock(mutex));
	EXPECT_EQ(0, child_status(child));

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	ASSERT_EQ(0, pthread_mutex_init(mutex, &attr) ?: elsewhere(pthread_mutex_lock, mutex));
	EXPECT_EQ(EOWNERDEAD, pthread_mutex_lock(mutex));
	EXPECT_EQ(0, pthread_mutex_consistent(mutex) ?: pthread_mutex_unlock(mutex));

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setprotocol(&attr, PTHREAD_PRIO_INHERIT);
	ASSERT_EQ(0, pthread_mutex_init(mutex, &attr) ?: pthread_mutex_lock(mutex));
	EXPECT_EQ(gettid(), mutex->__data.__lock);
}

TEST_HARNESS_MAIN
