/* SPDX-License-Identifier: MIT */
/* What this CPU charges for the things that a lock is made of. Ratios between locks follow these. */
#ifndef BENCH_COSTS_H
#define BENCH_COSTS_H

struct costs {
	double atomic_ns; /* one compare-and-swap that succeeds, on a line that is in the cache */
	double call_ns;	  /* one empty call into a shared library */
};

/* Takes some milliseconds. Each is the least of several runs, as noise only adds. */
struct costs costs_measure(void);

#endif
