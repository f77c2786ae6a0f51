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

struct finding {
	const struct row *row;
	struct verdict verdict;
};

/* Likewise, but each is the worst among the row_shapes() rows that begin with @row. */
size_t row_worst(const struct row *row, struct finding findings[MAX_VERDICTS]);

/*
 * The geometric mean of the preload's ratios in @metric, over the headline programs. Returns how
 * many of those ran. @verdict is set unless that is 0.
 */
size_t programs_verdict(const struct table *table, enum metric metric, struct verdict *verdict);

#endif
