// SPDX-License-Identifier: GPL-2.0
/* Mutexes in a process's awkward moments. This program's allocator locks one too. */
#include <kselftest_harness.h>
#include <seccomp.h>
#include <stdatomic.h>
#include <threads.h>

#include "actor.h"

#define THREADS 4

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void __libc_free(void *memory);

static pthread_mutex_t heap = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_mutex_t mutexes[300];
static volatile unsigned long counts[ARRAY_SIZE(mutexes)];
static __thread bool in_allocator;

/* As a real allocator would, it breaks if locking calls it again. */
static void heap_lock(void)
{
	require(!in_allocator);
	in_allocator = true;
	require(!pthread_mutex_lock(&heap));
}

static void *heap_unlock(void *result)
{
	require(!pthread_mutex_unlock(&heap));
	in_allocator = false;
	return result;
}

void *malloc(size_t size)
{
	heap_lock();
	return heap_unlock(__libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
	heap_lock();
	return heap_unlock(__libc_calloc(count, size));
}

void free(void *memory)
{
	heap_lock();
	__libc_free(memory);
	heap_unlock(NULL);
}

static void lock_first(void)
{
	require(!pthread_mutex_lock(mutexes));
}

static void unlock_first(void)
{
	require(!pthread_mutex_unlock(mutexes));
}

/* Before any constructor, the preload's too. */
static void earliest(void)
{
	require(!lock_and_unlock(mutexes) &&
		!pthread_atfork(lock_first, unlock_first, unlock_first));
}

static void (*preinit)(void) __attribute__((section(".preinit_array"), used)) = earliest;

static void count(size_t i)
{
	counts[i] = counts[i] + 1;
}

static int count_first(pthread_mutex_t *mutex)
{
	require(!pthread_mutex_lock(mutex));
	count(0);
	return pthread_mutex_unlock(mutex);
}

#define ROUNDS 20000
#define NEST   3

/* Nested holds that collide in the records, some of them ended by whichever thread comes next. */
static void hammer(void *unused, unsigned int index)
{
	static pthread_mutex_t *_Atomic handed;
	uint64_t seed = index + 1;

	(void)unused;
	for (int round = 0; round < ROUNDS; round++) {
		size_t band = ARRAY_SIZE(mutexes) / NEST, held[NEST];
		pthread_mutex_t *other;

		for (size_t i = 0; i < NEST; i++) {
			held[i] = i * band + next_random(&seed) % (round % 2 ? band : 2);
			require(!pthread_mutex_lock(&mutexes[held[i]]));
			count(held[i]);
		}
		require(!pthread_mutex_unlock(&mutexes[held[0]]));
		require(!pthread_mutex_unlock(&mutexes[held[1]]));
		other = atomic_exchange(&handed, &mutexes[held[2]]);
		require(!other || !pthread_mutex_unlock(other));
		other = atomic_exchange(&handed, NULL);
		require(!other || !pthread_mutex_unlock(other));
	}
}

static bool excludes(void)
{
	unsigned long total = 0;

	memset((void *)counts, 0, sizeof(counts));
	run_together(THREADS, false, hammer, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(mutexes); i++)
		total += counts[i];
	return total == (unsigned long)THREADS * ROUNDS * NEST;
}

TEST(exclusion)
{
	EXPECT_TRUE(excludes());
}

#define MOVES 2000

static pthread_barrier_t moved;

/* In each round one thread copies in a mutex that is biased to it, and then all race to lock that. */
static void move_and_race(void *unused, unsigned int index)
{
	(void)unused;
	for (unsigned int round = 0; round < MOVES; round++) {
		if (round % THREADS == index) {
			pthread_mutex_t used = PTHREAD_MUTEX_INITIALIZER;

			require(!lock_and_unlock(&used));
			mutexes[0] = used;
		}
		pthread_barrier_wait(&moved);
		for (int i = 0; i < 10; i++)
			require(!count_first(mutexes));
		pthread_barrier_wait(&moved);
	}
}

TEST(exclusion_right_after_a_move)
{
	ASSERT_EQ(0, pthread_barrier_init(&moved, NULL, THREADS));
	run_together(THREADS, false, move_and_race, NULL);
	EXPECT_EQ(10UL * MOVES * THREADS, counts[0]);
}

TEST(with_every_key_taken_and_a_small_stack)
{
	pthread_attr_t attr;
	pthread_key_t key;

	while (!pthread_key_create(&key, NULL))
		;
	pthread_attr_init(&attr);
	ASSERT_EQ(0, pthread_attr_setstacksize(&attr, PTHREAD_STACK_MIN + 24 * 1024));
	ASSERT_EQ(0, pthread_setattr_default_np(&attr));
	EXPECT_TRUE(excludes());
}

static int allocate(pthread_mutex_t *unused)
{
	void *volatile memory = malloc(1);

	free(memory);
	return !!unused;
}

TEST(first_lock_is_the_allocators_with_many_keys)
{
	pthread_key_t key;

	for (int i = 0; i < 100; i++)
		ASSERT_EQ(0, pthread_key_create(&key, NULL));
	EXPECT_EQ(0, elsewhere(allocate, NULL));
}

static pthread_key_t again;

static void count_and_come_again(void *mutex)
{
	require(!count_first(mutex) && !pthread_setspecific(again, mutex));
}

static int set_destructor(pthread_mutex_t *mutex)
{
	return count_first(mutex) ?: pthread_setspecific(again, mutex);
}

TEST(in_every_round_of_thread_destructors)
{
	ASSERT_EQ(0, elsewhere(count_first, mutexes));
	ASSERT_EQ(0, pthread_key_create(&again, count_and_come_again));
	for (int i = 0; i < 100; i++)
		ASSERT_EQ(0, elsewhere(set_destructor, mutexes));
	EXPECT_EQ(1 + 100 * (1 + PTHREAD_DESTRUCTOR_ITERATIONS), counts[0]);
}

static _Atomic bool stop;

static int count_until_stopped(pthread_mutex_t *mutex)
{
	while (!stop)
		count_first(mutex);
	return 0;
}

TEST(fork_handlers_beside_running_threads)
{
	struct actor actors[2];

	for (int i = 0; i < 2; i++)
		actor_start(&actors[i], count_until_stopped, mutexes);
	for (int i = 0; i < 20; i++) {
		pid_t child = fork_child();

		if (!child)
			_exit(count_first(mutexes) ?: elsewhere(count_first, mutexes));
		ASSERT_EQ(0, child_status(child));
	}
	stop = true;
	EXPECT_EQ(0, actor_join(&actors[0]) ?: actor_join(&actors[1]));
}

static int lock_cancellably(pthread_mutex_t *mutex)
{
	/* NOLINTNEXTLINE(cert-pos47-c,concurrency-thread-canceltype-asynchronous) */
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	return pthread_mutex_lock(mutex);
}

TEST(only_asynchronous_cancellation_ends_a_lock)
{
	struct actor cancelled, deferred;

	lock_first();
	actor_block(&cancelled, lock_cancellably, mutexes);
	actor_block(&deferred, lock_and_unlock, mutexes);
	ASSERT_EQ(0, pthread_cancel(deferred.thread) ?: pthread_cancel(cancelled.thread));
	EXPECT_EQ(ECANCELED, actor_join(&cancelled));
	unlock_first();
	EXPECT_EQ(0, actor_join(&deferred));
}

TEST(after_closing_every_descriptor)
{
	ASSERT_EQ(0, elsewhere(count_first, mutexes));
	closefrom(STDERR_FILENO + 1);
	EXPECT_TRUE(excludes());
}

TEST(under_a_filter_that_refuses_the_newer_calls)
{
	static const char *const calls[] = { "membarrier", "futex_waitv", "ioctl", "getrandom" };
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		ASSERT_EQ(0, seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM),
					      seccomp_syscall_resolve_name(calls[i]), 0));
	ASSERT_EQ(0, seccomp_load(filter));
	EXPECT_TRUE(excludes());
}

TEST(one_thread_makes_no_system_call)
{
	pid_t child = fork_child();

	if (!child) {
		pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
		scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);

		seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(exit_group), 0);
		_exit(seccomp_load(filter) || count_first(mutexes) || pthread_cond_signal(&cond));
	}
	EXPECT_EQ(0, child_status(child));
}

static mtx_t c11_mutex;
static cnd_t c11_cond;
static marklock_t native;

static int count_under_all(void *unused)
{
	MARKLOCK_SYNCHRONIZED(&native);

	require(mtx_lock(&c11_mutex) == thrd_success && !count_first(mutexes));
	require(cnd_signal(&c11_cond) == thrd_success && mtx_unlock(&c11_mutex) == thrd_success);
	return !!unused;
}

TEST(beside_c11_threads_and_libmarklock)
{
	thrd_t thread;

	ASSERT_EQ(thrd_success, mtx_init(&c11_mutex, mtx_plain) ?: cnd_init(&c11_cond));
	ASSERT_EQ(thrd_success,
		  mtx_lock(&c11_mutex) ?: thrd_create(&thread, count_under_all, NULL));
	while (!counts[0])
		ASSERT_EQ(thrd_success, cnd_wait(&c11_cond, &c11_mutex));
	EXPECT_EQ(thrd_success, thrd_join(thread, NULL));
	EXPECT_EQ(0, touch(&native));
}

TEST_HARNESS_MAIN
