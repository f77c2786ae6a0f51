// SPDX-License-Identifier: MIT
/* Time, chance, system calls and error messages. */
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/base.h"

static ML_TLS char last_error[256];

u64 ml_nanoseconds(const struct timespec *time)
{
	if (time->tv_sec < 0)
		return 0;
	if ((u64)time->tv_sec >= ML_NEVER / NSEC_PER_SEC)
		return ML_NEVER;
	return (u64)time->tv_sec * NSEC_PER_SEC + (u64)time->tv_nsec;
}

u64 ml_clock(int clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return ml_nanoseconds(&now);
}

void ml_pause(u64 ns)
{
	struct timespec time = { .tv_nsec = (long)ns };
	ML_SAVE_ERRNO_NO_CANCEL;

	nanosleep(&time, NULL);
}

/* The caller's CPU plus one, or 0 if that is not known. */
u16 ml_cpu(void)
{
	int saved_errno = errno;
	int cpu = sched_getcpu();

	errno = saved_errno;
	return (u16)(cpu + 1);
}

/* For stamps and hashes, which must differ but need not be secret. */
u64 ml_random(void)
{
	u64 value = 0;

	ml_syscall(SYS_getrandom, (long)&value, sizeof(value), GRND_NONBLOCK, 0, 0, 0);
	return value ^ ml_now();
}

/* FNV-1a, which is part of the region format. */
u32 ml_hash_bytes(const void *bytes, size_t size)
{
	const unsigned char *byte = bytes;
	u32 hash = 0x811c9dc5;

	while (size--)
		hash = (hash ^ *byte++) * 0x01000193;
	return hash;
}

/* Returns a negative errno, like the kernel. */
long ml_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	int saved_errno = errno;
	long result = syscall(number, a, b, c, d, e, f);

	if (result == -1)
		result = -errno;
	errno = saved_errno;
	return result;
}

struct ml_saved ml_save(void)
{
	struct ml_saved saved = { .saved_errno = errno };

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved.cancel_state);
	return saved;
}

void ml_restore(const struct ml_saved *saved)
{
	pthread_setcancelstate(saved->cancel_state, NULL);
	errno = saved->saved_errno;
}

void ml_explain(const char *format, ...)
{
	int saved_errno = errno;
	va_list args;

	va_start(args, format);
	vsnprintf(last_error, sizeof(last_error), format, args);
	va_end(args);

	/* The message quotes paths and values, and will reach a terminal. */
	for (char *c = last_error; *c; c++) {
		if ((unsigned char)*c < ' ' || *c == 0x7f)
			*c = '?';
	}
	errno = saved_errno;
}

const char *marklock_error(void)
{
	return last_error;
}

/* Only for failures after which two threads could hold one lock, or one sleep for ever. */
void ml_die(const char *what, int err)
{
	fprintf(stderr, "marklock: %s: %s\n", what, strerror(err));
	abort();
}

void marklock_scope_abort(const char *file, int line)
{
	fprintf(stderr, "%s:%d: MARKLOCK_SYNCHRONIZED: %s\n", file, line, last_error);
	abort();
}
