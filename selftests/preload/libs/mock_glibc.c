// SPDX-License-Identifier: GPL-2.0
/*
 * Makes the glibc in use look like another, by changing its symbol table while the process is still
 * being relocated. Its conditions then have their attributes in word FLAGS_WORD, and with
 * MARK_MUTEXES a new mutex is not all zeros.
 */
#include <linux/futex.h>
#include <pthread.h>

#include "../../../lib/preload/symbols.c" /* NOLINT(bugprone-suspicious-include) */

#ifndef FLAGS_WORD
#define FLAGS_WORD 11
#endif
#ifndef MARK_MUTEXES
#define MARK_MUTEXES 0
#endif

#define SEQUENCE_WORD 5
#define SHARED	      0x100U
#define MONOTONIC     0x40U

static __typeof__(pthread_mutex_lock) *real_lock, *real_unlock;
static __typeof__(pthread_mutex_init) *real_init;

static int mock_mutex_init(pthread_mutex_t *mutex, const pthread_mutexattr_t *attr)
{
	int err = real_init(mutex, attr);

	((char *)(mutex + 1))[-1] = MARK_MUTEXES;
	return err;
}

static int mock_init(u32 *cond, const pthread_condattr_t *attr)
{
	clockid_t clock = CLOCK_REALTIME;
	int shared = 0;

	memset(cond, 0, sizeof(pthread_cond_t));
	if (attr) {
		pthread_condattr_getclock(attr, &clock);
		pthread_condattr_getpshared(attr, &shared);
	}
	cond[FLAGS_WORD] = (shared ? SHARED : 0) | (clock == CLOCK_MONOTONIC ? MONOTONIC : 0);
	return 0;
}

static int mock_clockwait(u32 *cond, pthread_mutex_t *mutex, clockid_t clock,
			  const struct timespec *time)
{
	u32 sequence = load_acquire(&cond[SEQUENCE_WORD]);
	long result;

	real_unlock(mutex);
	result = ml_syscall(SYS_futex, (long)&cond[SEQUENCE_WORD],
			    FUTEX_WAIT_BITSET |
				    (clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0),
			    sequence, (long)time, 0, FUTEX_BITSET_MATCH_ANY);
	real_lock(mutex);
	return result == -ETIMEDOUT ? ETIMEDOUT : 0;
}

static int mock_timedwait(u32 *cond, pthread_mutex_t *mutex, const struct timespec *time)
{
	return mock_clockwait(
		cond, mutex, cond[FLAGS_WORD] & MONOTONIC ? CLOCK_MONOTONIC : CLOCK_REALTIME, time);
}

static int mock_wait(u32 *cond, pthread_mutex_t *mutex)
{
	return mock_timedwait(cond, mutex, NULL);
}

static int mock_wake(u32 *cond)
{
	__atomic_fetch_add(&cond[SEQUENCE_WORD], 1, __ATOMIC_SEQ_CST);
	ml_syscall(SYS_futex, (long)&cond[SEQUENCE_WORD], FUTEX_WAKE, INT32_MAX, 0, 0, 0);
	return 0;
}

static int mock_destroy(u32 *cond unused_arg)
{
	return 0;
}

/* Returns what the symbol stood for. */
static void *replace(const struct symbols *libc, const char *name, void *mock)
{
	void *real = symbols_default(libc, name);

	symbols_for_each_version(symbol, libc, name) {
		if (symbol_address(libc, symbol) == real)
			symbol_redirect(libc, symbol, mock);
	}
	return real;
}

static void nothing(void)
{
}

/* An IFUNC resolver, as those run before even the first constructor. */
__attribute__((used)) static __typeof__(nothing) *install(void)
{
	const struct link_map *object = _r_debug.r_map;
	struct symbols libc;

	do {
		libc = symbols_of(object);
		object = object->l_next;
	} while (!symbols_soname_is(&libc, "libc.so.6"));

	real_lock = symbols_default(&libc, "pthread_mutex_lock");
	real_unlock = symbols_default(&libc, "pthread_mutex_unlock");
	symbols_set_writable(&libc, true);
	real_init = replace(&libc, "pthread_mutex_init", mock_mutex_init);
	replace(&libc, "pthread_cond_init", mock_init);
	replace(&libc, "pthread_cond_wait", mock_wait);
	replace(&libc, "pthread_cond_timedwait", mock_timedwait);
	replace(&libc, "pthread_cond_clockwait", mock_clockwait);
	replace(&libc, "pthread_cond_signal", mock_wake);
	replace(&libc, "pthread_cond_broadcast", mock_wake);
	replace(&libc, "pthread_cond_destroy", mock_destroy);
	symbols_set_writable(&libc, false);
	return nothing;
}

static void installed(void) __attribute__((ifunc("install")));
__attribute__((used)) static void (*const trigger)(void) = installed;
