/* SPDX-License-Identifier: MIT */
/* How inline marklock, or the preload, stands against each goal of a row. */
#ifndef BENCH_VERDICT_H
#define BENCH_VERDICT_H

#include "table.h"

#define MAX_VERDICTS 16

enum verdict_kind {
	VERDICT_RATIO,	 /* the value is the other's figure divided by marklock's */
	VERDICT_AT_MOST, /* the value is marklock's own figure, as in the next */
	VERDICT_AT_LEAST,
};

struct verdict {
	const char *against;
	enum metric metric;
	enum verdict_kind kind;
	double value;
	double low, high; /* a ratio's confidence interval, or 0 */
	double goal;
	bool met;
};

/* The value rounded to two decimals, for the worse, so that a miss never reads as its goal. */
double verdict_shown(const struct verdict *verdict);

/* Returns how many there are. */
size_t row_verdicts(const struct row *row, struct verdict verdicts[MAX_VERDICTS]);

#endif
