/* SPDX-License-Identifier: MIT */
/* How inline marklock, or the preload, stands against each goal of a row. */
#ifndef BENCH_VERDICT_H
#define BENCH_VERDICT_H

#include "table.h"

#define MAX_VERDICTS 11

struct verdict {
	const char *against;
	enum metric metric;
	double ratio;	  /* the other's figure divided by marklock's */
	double low, high; /* its confidence interval, or 0 */
	double goal;
	bool is_count; /* @ratio is marklock's own figure, and @goal the most that it may be */
	bool met;
};

/* The ratio rounded down to two decimals, so that a miss never reads as equal to its goal. */
double verdict_shown(const struct verdict *verdict);

/* Returns how many there are. */
size_t row_verdicts(const struct row *row, struct verdict verdicts[MAX_VERDICTS]);

#endif
