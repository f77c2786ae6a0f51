/* SPDX-License-Identifier: MIT */
/* The results: a row for each workload and size, a column for each lock. */
#ifndef BENCH_TABLE_H
#define BENCH_TABLE_H

#include "options.h"

enum column {
	COLUMN_INLINE,
	COLUMN_EXPORTED,
	COLUMN_FIRST_PEER,
	COLUMN_COUNT = COLUMN_FIRST_PEER + 5,
};

extern const struct peer *const columns[COLUMN_COUNT];

struct entry {
	struct sample samples[MAX_REPETITIONS];
	unsigned int count;
	bool failed;
};

struct row {
	const struct workload *workload;
	unsigned int size;
	char label[32];
	struct entry entries[COLUMN_COUNT];
};

struct table {
	struct row *rows;
	size_t count;
};

/* The rows that the options ask for, with no samples yet. */
struct table table_new(const struct options *options);

/* NAN if the entry failed or has no such figure. */
double entry_median(const struct entry *entry, enum metric metric);

/* How many times as fast as the fastest peer inline marklock is. NAN if either has no figure. */
double row_ratio(const struct row *row);

#endif
