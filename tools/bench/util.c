// SPDX-License-Identifier: MIT
#include "util.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void die(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fputs("bench: ", stderr);
	vfprintf(stderr, format, args);
	fputc('\n', stderr);
	va_end(args);
	/* Other threads may be inside a lock, so run no destructors. */
	_exit(EXIT_FAILURE);
}

void die_errno(int err, const char *call)
{
	die("%s: %s", call, strerror(err));
}

void expect_equal(const char *what, uint64_t actual, uint64_t expected)
{
	if (actual != expected)
		die("%s is %" PRIu64 " but should be %" PRIu64, what, actual, expected);
}

uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	if (clock_gettime(clock, &now))
		die_errno(errno, "clock_gettime");
	return (uint64_t)now.tv_sec * NSEC_PER_SEC + (uint64_t)now.tv_nsec;
}

struct timespec ns_to_timespec(uint64_t ns)
{
	return (struct timespec){
		.tv_sec = (time_t)(ns / NSEC_PER_SEC),
		.tv_nsec = (long)(ns % NSEC_PER_SEC),
	};
}

void sleep_ns(uint64_t ns)
{
	struct timespec left = ns_to_timespec(ns);

	while (nanosleep(&left, &left) && errno == EINTR)
		;
}

uint64_t spin_until(uint64_t deadline_ns)
{
	uint64_t now;

	do {
		now = clock_ns(CLOCK_MONOTONIC);
	} while (now < deadline_ns);
	return now;
}

void semaphore_init(sem_t *semaphore)
{
	if (sem_init(semaphore, 1, 0))
		die_errno(errno, "sem_init");
}

void semaphore_wait(sem_t *semaphore)
{
	while (sem_wait(semaphore)) {
		if (errno != EINTR)
			die_errno(errno, "sem_wait");
	}
}

void *map_zeroed(size_t size, int sharing)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		die_errno(errno, "mmap");
	return memset(memory, 0, size);
}

static int compare_doubles(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

double median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare_doubles);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}
