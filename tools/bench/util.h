/* SPDX-License-Identifier: MIT */
/* Failure, clocks and memory, as every part of the benchmark needs them. */
#ifndef BENCH_UTIL_H
#define BENCH_UTIL_H

#include <semaphore.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define NSEC_PER_USEC	  UINT64_C(1000)
#define NSEC_PER_MSEC	  UINT64_C(1000000)
#define NSEC_PER_SEC	  UINT64_C(1000000000)

/* For every lock alike: its calls stand in the timed loops as if they were written there. */
#define INLINE static inline __attribute__((always_inline))

/* Two lines, because adjacent-line prefetch makes neighbouring lines contend as well. */
#define CACHE_ALIGNED __attribute__((aligned(128)))

/* Print the message and end the process with status 1. */
__attribute__((noreturn, cold, format(printf, 1, 2))) void die(const char *format, ...);
__attribute__((noreturn, cold)) void die_errno(int err, const char *call);

/* For calls that return 0 or an errno value. */
static inline void must(int err, const char *call)
{
	if (__builtin_expect(err, 0))
		die_errno(err, call);
}

void expect_equal(const char *what, uint64_t actual, uint64_t expected);

/* Sorts @values. */
double median(double *values, size_t count);

uint64_t clock_ns(clockid_t clock);
struct timespec ns_to_timespec(uint64_t ns);
void sleep_ns(uint64_t ns);
/* Keep the CPU until the monotonic clock reads @deadline_ns. Returns what it reads then. */
uint64_t spin_until(uint64_t deadline_ns);

/* A semaphore at zero, which processes can share. */
void semaphore_init(sem_t *semaphore);
void semaphore_wait(sem_t *semaphore);

/* Zeroed, page-aligned and already faulted in. @sharing is MAP_PRIVATE or MAP_SHARED. */
void *map_zeroed(size_t size, int sharing);

#ifdef __cplusplus
}
#endif

#endif
