// SPDX-License-Identifier: GPL-2.0
/* What glibc's reader-writer locks do, whether the preload counts their readers or has records. */
#include <dlfcn.h>
#include <kselftest_harness.h>
#include <marklock/word.h>
#include <signal.h>
#include <stdatomic.h>

#include "actor.h"

#define LONG_READ  16000 /* more than it takes to open the word */
#define MANY_LOCKS 300	 /* more than a thread has records */
#define READER	   PTHREAD_RWLOCK_PREFER_READER_NP
#define WRITER	   PTHREAD_RWLOCK_PREFER_WRITER_NP
#define STRICT	   PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP

/* An actor passes its argument on as a mutex. */
#define ACT(name, call)                                    \
	static int name(pthread_mutex_t *argument)         \
	{                                                  \
		pthread_rwlock_t *lock = (void *)argument; \
                                                           \
		return call;                               \
	}
#define ELSEWHERE(fn, lock)    elsewhere(fn, (void *)(lock))
#define BLOCK(actor, fn, lock) actor_block(actor, fn, (void *)(lock))

static _Atomic unsigned int turns;
static unsigned int readers_turn, writers_turn;

static int take_turn(pthread_rwlock_t *lock, unsigned int *turn)
{
	*turn = ++turns;
	return pthread_rwlock_unlock(lock);
}

static int briefly(int (*fn)(pthread_rwlock_t *, clockid_t, const struct timespec *),
		   pthread_rwlock_t *lock)
{
	struct timespec deadline = after_ms(CLOCK_MONOTONIC, 2);

	return fn(lock, CLOCK_MONOTONIC, &deadline) ?: pthread_rwlock_unlock(lock);
}

ACT(read_and_keep, pthread_rwlock_rdlock(lock))
ACT(unlock, pthread_rwlock_unlock(lock))
ACT(read_once, pthread_rwlock_rdlock(lock) ?: pthread_rwlock_unlock(lock))
ACT(write_once, pthread_rwlock_wrlock(lock) ?: pthread_rwlock_unlock(lock))
ACT(try_read, pthread_rwlock_tryrdlock(lock) ?: pthread_rwlock_unlock(lock))
ACT(try_write, pthread_rwlock_trywrlock(lock) ?: pthread_rwlock_unlock(lock))
ACT(read_briefly, briefly(pthread_rwlock_clockrdlock, lock))
ACT(write_briefly, briefly(pthread_rwlock_clockwrlock, lock))
ACT(read_in_turn, pthread_rwlock_rdlock(lock) ?: take_turn(lock, &readers_turn))
ACT(write_in_turn, pthread_rwlock_wrlock(lock) ?: take_turn(lock, &writers_turn))
/* A thread's first read is counted. */
ACT(read_twice_and_keep, read_once(argument) ?: pthread_rwlock_rdlock(lock))

FIXTURE(rwlock)
{
	pthread_rwlock_t lock;
};

FIXTURE_VARIANT(rwlock)
{
	int kind;
	bool hot; /* it has long been read */
};

#define VARIANT(name, ...)                \
	FIXTURE_VARIANT_ADD(rwlock, name) \
	{                                 \
		__VA_ARGS__               \
	}

VARIANT(reader, READER, false);
VARIANT(writer, WRITER, false);
VARIANT(strict, STRICT, false);
VARIANT(reader_hot, READER, true);
VARIANT(writer_hot, WRITER, true);
VARIANT(strict_hot, STRICT, true);

static void heat(pthread_rwlock_t *lock)
{
	for (int i = 0; i < LONG_READ; i++)
		require(!read_once((void *)lock));
}

static void make(pthread_rwlock_t *lock, const FIXTURE_VARIANT(rwlock) * variant)
{
	pthread_rwlockattr_t attr;
	uint64_t word;

	require(!pthread_rwlockattr_init(&attr) &&
		!pthread_rwlockattr_setkind_np(&attr, variant->kind));
	require(!pthread_rwlock_init(lock, &attr));
	if (!variant->hot)
		return;
	require(!ELSEWHERE(read_once, lock));
	heat(lock);
	memcpy(&word, lock, sizeof(word));
	require(!setting_of("CHECK_PAST", 0) || marklock_word_open(word));
}

FIXTURE_SETUP(rwlock)
{
	make(&self->lock, variant);
}

FIXTURE_TEARDOWN(rwlock)
{
}

#define LOCK (&self->lock)

TEST_F(rwlock, readers_keep_out_only_writers)
{
	ASSERT_EQ(0, pthread_rwlock_rdlock(LOCK));
	ASSERT_EQ(0, pthread_rwlock_tryrdlock(LOCK));
	EXPECT_EQ(EBUSY, pthread_rwlock_trywrlock(LOCK));
	EXPECT_EQ(ETIMEDOUT, write_briefly((void *)LOCK));
	EXPECT_EQ(0, ELSEWHERE(try_read, LOCK));
	ASSERT_EQ(0, pthread_rwlock_unlock(LOCK));
	EXPECT_EQ(EBUSY, ELSEWHERE(try_write, LOCK));
	EXPECT_EQ(ETIMEDOUT, ELSEWHERE(write_briefly, LOCK));
	EXPECT_EQ(0, ELSEWHERE(read_briefly, LOCK));
	ASSERT_EQ(0, pthread_rwlock_unlock(LOCK));
	EXPECT_EQ(0, ELSEWHERE(try_write, LOCK));
	EXPECT_EQ(0, pthread_rwlock_destroy(LOCK));
}

TEST_F(rwlock, a_writer_keeps_out_all)
{
	ASSERT_EQ(0, pthread_rwlock_wrlock(LOCK));
	EXPECT_EQ(EDEADLK, pthread_rwlock_rdlock(LOCK));
	EXPECT_EQ(EDEADLK, pthread_rwlock_wrlock(LOCK));
	EXPECT_EQ(EDEADLK, read_briefly((void *)LOCK));
	EXPECT_EQ(EBUSY, pthread_rwlock_tryrdlock(LOCK));
	EXPECT_EQ(EBUSY, pthread_rwlock_trywrlock(LOCK));
	EXPECT_EQ(ETIMEDOUT, ELSEWHERE(read_briefly, LOCK));
	EXPECT_EQ(ETIMEDOUT, ELSEWHERE(write_briefly, LOCK));
	ASSERT_EQ(0, pthread_rwlock_unlock(LOCK));
	EXPECT_EQ(0, ELSEWHERE(try_read, LOCK));
	EXPECT_EQ(0, ELSEWHERE(try_write, LOCK));
}

TEST_F(rwlock, deadlines)
{
	const struct timespec bad = { .tv_nsec = 1000000000 }, past = { .tv_sec = -1 };

	EXPECT_EQ(EINVAL, pthread_rwlock_timedrdlock(LOCK, &bad));
	EXPECT_EQ(EINVAL, pthread_rwlock_timedwrlock(LOCK, &bad));
	EXPECT_EQ(EINVAL, pthread_rwlock_clockrdlock(LOCK, CLOCK_BOOTTIME, &past));
	EXPECT_EQ(EINVAL, pthread_rwlock_clockwrlock(LOCK, CLOCK_BOOTTIME, &past));
	ASSERT_EQ(0, pthread_rwlock_timedrdlock(LOCK, &past));
	EXPECT_EQ(ETIMEDOUT, pthread_rwlock_timedwrlock(LOCK, &past));
	ASSERT_EQ(0, pthread_rwlock_unlock(LOCK));
	EXPECT_EQ(0, pthread_rwlock_timedwrlock(LOCK, &past));
}

TEST_F(rwlock, a_new_reader_and_a_waiting_writer)
{
	struct actor writer, reader;

	ASSERT_EQ(0, pthread_rwlock_rdlock(LOCK));
	BLOCK(&writer, write_in_turn, LOCK);
	if (variant->kind == STRICT) {
		AWAIT(ELSEWHERE(try_read, LOCK) == EBUSY);
		BLOCK(&reader, read_in_turn, LOCK);
	} else {
		EXPECT_EQ(0, ELSEWHERE(try_read, LOCK));
		EXPECT_EQ(0, ELSEWHERE(read_in_turn, LOCK));
	}
	ASSERT_EQ(0, pthread_rwlock_unlock(LOCK));
	EXPECT_EQ(0, actor_join(&writer));
	if (variant->kind == STRICT)
		require(!actor_join(&reader));
	EXPECT_EQ(variant->kind == STRICT ? 1U : 2U, writers_turn);
}

TEST_F(rwlock, who_follows_a_writer)
{
	struct actor writer, reader;

	ASSERT_EQ(0, pthread_rwlock_wrlock(LOCK));
	BLOCK(&writer, write_in_turn, LOCK);
	BLOCK(&reader, read_in_turn, LOCK);
	ASSERT_EQ(0, pthread_rwlock_unlock(LOCK));
	EXPECT_EQ(0, actor_join(&writer));
	EXPECT_EQ(0, actor_join(&reader));
	EXPECT_EQ(variant->kind == READER ? 1U : 2U, readers_turn);
}

TEST_F(rwlock, another_thread_ends_a_read)
{
	struct actor writer;

	ASSERT_EQ(0, pthread_rwlock_rdlock(LOCK));
	BLOCK(&writer, write_once, LOCK);
	ASSERT_EQ(0, ELSEWHERE(unlock, LOCK));
	EXPECT_EQ(0, actor_join(&writer));
	heat(LOCK);
	EXPECT_EQ(0, ELSEWHERE(try_write, LOCK));
}

TEST_F(rwlock, a_read_outlives_its_thread)
{
	ASSERT_EQ(0, ELSEWHERE(read_twice_and_keep, LOCK));
	ASSERT_EQ(0, ELSEWHERE(read_and_keep, LOCK));
	for (int i = 0; i < 2; i++) {
		pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

		EXPECT_EQ(0, elsewhere(lock_and_unlock, &mutex)); /* it wants a slot */
		EXPECT_EQ(ETIMEDOUT, ELSEWHERE(write_briefly, LOCK));
		ASSERT_EQ(0, pthread_rwlock_unlock(LOCK));
	}
	EXPECT_EQ(0, pthread_rwlock_trywrlock(LOCK));
}

TEST_F(rwlock, many_reads_and_mutexes)
{
	static pthread_rwlock_t locks[MANY_LOCKS];

	for (int i = 0; i < MANY_LOCKS; i++) {
		make(&locks[i], variant);
		ASSERT_EQ(0, pthread_rwlock_rdlock(&locks[i]));
	}
	lock_many_others();
	for (int i = 0; i < MANY_LOCKS; i++) {
		EXPECT_EQ(EBUSY, pthread_rwlock_trywrlock(&locks[i]));
		ASSERT_EQ(0, pthread_rwlock_unlock(&locks[i]));
		EXPECT_EQ(0, pthread_rwlock_trywrlock(&locks[i]));
	}
}

static int lock_amid_reads(pthread_mutex_t *mutex)
{
	static pthread_rwlock_t locks[4 * MANY_LOCKS];

	for (size_t i = 0; i < ARRAY_SIZE(locks); i++) {
		heat(&locks[i]);
		require(!pthread_rwlock_rdlock(&locks[i]));
	}
	turns++;
	require(!lock_and_unlock(mutex));
	for (size_t i = 0; i < ARRAY_SIZE(locks); i++) {
		require(pthread_rwlock_trywrlock(&locks[i]) == EBUSY);
		require(!pthread_rwlock_unlock(&locks[i]));
		require(!read_once((void *)&locks[i]) && !try_write((void *)&locks[i]));
	}
	return 0;
}

TEST(a_reader_of_many_blocks_on_a_mutex)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	struct actor reader;

	ASSERT_EQ(0, pthread_mutex_lock(&mutex));
	actor_start(&reader, lock_amid_reads, &mutex);
	AWAIT(turns && in_kernel_sleep(reader.tid));
	ASSERT_EQ(0, pthread_mutex_unlock(&mutex));
	EXPECT_EQ(0, actor_join(&reader));
}

TEST_F(rwlock, initialised_again_while_read)
{
	ASSERT_EQ(0, ELSEWHERE(read_twice_and_keep, LOCK));
	ASSERT_EQ(0, pthread_rwlock_rdlock(LOCK));
	make(LOCK, variant);
	EXPECT_EQ(0, ELSEWHERE(try_write, LOCK));
}

TEST_F(rwlock, an_idle_copy_is_another_lock)
{
	pthread_rwlock_t copy;

	ASSERT_EQ(0, pthread_rwlock_rdlock(LOCK));
	ASSERT_EQ(0, ELSEWHERE(unlock, LOCK));
	memcpy(&copy, LOCK, sizeof(copy));
	ASSERT_EQ(0, pthread_rwlock_rdlock(&copy));
	EXPECT_EQ(EBUSY, ELSEWHERE(try_write, &copy));
	EXPECT_EQ(0, ELSEWHERE(try_write, LOCK));
	ASSERT_EQ(0, pthread_rwlock_unlock(&copy));
	EXPECT_EQ(0, ELSEWHERE(try_write, &copy));
}

TEST_F(rwlock, a_child_inherits_reads)
{
	pid_t child;

	ASSERT_EQ(0, ELSEWHERE(read_twice_and_keep, LOCK));
	ASSERT_EQ(0, pthread_rwlock_rdlock(LOCK));
	child = fork_child();
	if (!child) {
		for (int i = 0; i < 2; i++) {
			require(pthread_rwlock_trywrlock(LOCK) == EBUSY);
			require(!pthread_rwlock_unlock(LOCK));
		}
		_exit(pthread_rwlock_trywrlock(LOCK));
	}
	EXPECT_EQ(0, child_status(child));
}

static pthread_rwlock_t *handlers_lock;
static _Atomic unsigned int handled;

static void lock_for_fork(void)
{
	require(!pthread_rwlock_wrlock(handlers_lock));
}

static void unlock_in_parent(void)
{
	require(!pthread_rwlock_unlock(handlers_lock));
}

static void renew_in_child(void)
{
	require(pthread_rwlock_tryrdlock(handlers_lock) == EBUSY);
	require(!pthread_rwlock_init(handlers_lock, NULL));
}

TEST_F(rwlock, fork_handlers_hold_it)
{
	pid_t child;

	handlers_lock = LOCK;
	ASSERT_EQ(0, pthread_atfork(lock_for_fork, unlock_in_parent, renew_in_child));
	child = fork_child();
	if (!child)
		_exit(read_once((void *)LOCK) ?: try_write((void *)LOCK));
	EXPECT_EQ(0, child_status(child));
	EXPECT_EQ(0, ELSEWHERE(try_write, LOCK));
}

static void read_in_handler(int signal __attribute__((unused)))
{
	require(!read_once((void *)handlers_lock));
	handled++;
}

TEST_F(rwlock, a_signal_handler_reads)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
	const struct itimerspec soon = { .it_value.tv_nsec = 20000 };
	timer_t timer;

	handlers_lock = LOCK;
	ASSERT_NE(SIG_ERR, signal(SIGUSR1, read_in_handler));
	ASSERT_EQ(0, timer_create(CLOCK_MONOTONIC, &event, &timer));
	for (unsigned int i = 0; i < 1000; i++) {
		ASSERT_EQ(0, timer_settime(timer, 0, &soon, NULL));
		while (handled == i)
			require(!read_once((void *)LOCK));
	}
	EXPECT_EQ(0, pthread_rwlock_trywrlock(LOCK));
}

struct ledger {
	pthread_rwlock_t *lock;
	_Atomic unsigned int readers, writers, writes;
	_Atomic unsigned int given_away; /* reads that any thread may end */
	unsigned int total;
};

static int lock_somehow(pthread_rwlock_t *lock, bool write, uint32_t how)
{
	struct timespec deadline;

	if (how > 1)
		return write ? pthread_rwlock_wrlock(lock) : pthread_rwlock_rdlock(lock);
	if (how)
		return write ? pthread_rwlock_trywrlock(lock) : pthread_rwlock_tryrdlock(lock);
	deadline = after_ms(CLOCK_REALTIME, 0);
	return write ? pthread_rwlock_timedwrlock(lock, &deadline) :
		       pthread_rwlock_timedrdlock(lock, &deadline);
}

static void end_those_given_away(struct ledger *ledger)
{
	for (unsigned int left = atomic_exchange(&ledger->given_away, 0); left; left--) {
		ledger->readers--;
		require(!pthread_rwlock_unlock(ledger->lock));
	}
}

/* Stretches with many writes take turns with those in which the word opens. */
static void read_and_write(void *arg, unsigned int index)
{
	struct ledger *ledger = arg;
	uint64_t seed = index + 1;

	for (unsigned int i = 0; i < setting_of("ROUNDS", 240000); i++) {
		bool write = next_random(&seed) % (i % 80000 < 2000 ? 3 : 20000) == 0;
		int err = lock_somehow(ledger->lock, write, next_random(&seed) % 8);
		_Atomic unsigned int *inside = write ? &ledger->writers : &ledger->readers;

		require(!err || err == EBUSY || err == ETIMEDOUT);
		if (err)
			continue;
		++*inside;
		if (next_random(&seed) % 4096 == 0)
			sched_yield();
		require(write ? ledger->writers == 1 && !ledger->readers : !ledger->writers);
		if (write) {
			ledger->total++;
			ledger->writes++;
		}
		if (!write && next_random(&seed) % 2048 == 0) {
			ledger->given_away++;
			sched_yield();
		} else {
			--*inside;
			require(!pthread_rwlock_unlock(ledger->lock));
		}
		end_those_given_away(ledger);
	}
}

TEST_F(rwlock, exclusion)
{
	struct ledger ledger = { .lock = LOCK };

	run_together(4, false, read_and_write, &ledger);
	EXPECT_LT(0U, ledger.total);
	EXPECT_EQ((unsigned int)ledger.writes, ledger.total);
	EXPECT_EQ(0, pthread_rwlock_trywrlock(LOCK));
}

TEST(shared_between_processes)
{
	pthread_rwlock_t *lock = shared_memory(sizeof(*lock));
	pthread_rwlockattr_t attr;
	pid_t child;

	require(!pthread_rwlockattr_init(&attr) &&
		!pthread_rwlockattr_setpshared(&attr, PTHREAD_PROCESS_SHARED));
	ASSERT_EQ(0, pthread_rwlock_init(lock, &attr));
	ASSERT_EQ(0, ELSEWHERE(read_once, lock));
	heat(lock);
	ASSERT_EQ(0, pthread_rwlock_rdlock(lock));
	child = fork_child();
	if (!child)
		_exit(write_once((void *)lock));
	AWAIT(in_kernel_sleep(child));
	ASSERT_EQ(0, pthread_rwlock_unlock(lock));
	EXPECT_EQ(0, child_status(child));
}

TEST(libcs_own_symbols_are_the_same_lock)
{
	static pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
	int (*try)(pthread_rwlock_t * lock) = dlsym(dlopen("libc.so.6", RTLD_NOW),
						    "pthread_rwlock_trywrlock");

	ASSERT_EQ(0, pthread_rwlock_rdlock(&lock));
	EXPECT_EQ(EBUSY, try(&lock));
	ASSERT_EQ(0, pthread_rwlock_unlock(&lock));
	EXPECT_EQ(0, try(&lock));
	EXPECT_EQ(EDEADLK, pthread_rwlock_rdlock(&lock));
}

TEST_HARNESS_MAIN
