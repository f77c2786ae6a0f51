// SPDX-License-Identifier: MIT
#include "costs.h"

#include <math.h>
#include <stdatomic.h>

#include "peers/empty/empty.h"
#include "util.h"

#define RUNS	   25
#define OPERATIONS 100000

static void swap(void)
{
	static atomic_uint word;

	for (unsigned int i = 0; i < OPERATIONS; i++) {
		unsigned int expected = 0;

		atomic_compare_exchange_strong(&word, &expected, 0);
	}
}

static void call(void)
{
	for (unsigned int i = 0; i < OPERATIONS; i++)
		empty_enter(NULL);
}

static double least_ns(void (*operations)(void))
{
	double least = INFINITY;

	for (unsigned int run = 0; run < RUNS; run++) {
		uint64_t start = clock_ns(CLOCK_MONOTONIC);

		operations();
		least = fmin(least, (double)(clock_ns(CLOCK_MONOTONIC) - start) / OPERATIONS);
	}
	return least;
}

struct costs costs_measure(void)
{
	return (struct costs){ .atomic_ns = least_ns(swap), .call_ns = least_ns(call) };
}
