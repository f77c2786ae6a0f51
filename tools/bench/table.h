/* SPDX-License-Identifier: MIT */
/* The results: a row for each workload and size, a column for each lock. */
#ifndef BENCH_TABLE_H
#define BENCH_TABLE_H

#include "costs.h"
#include "options.h"

enum {
	COLUMN_INLINE,
	COLUMN_EXPORTED,
	COLUMN_FUTEX,
	COLUMN_COUNTED,
	COLUMN_UNCOUNTED,
	COLUMN_PRELOAD,
	COLUMN_EMPTY,
	COLUMN_BRLOCK,
	COLUMN_GLIBC,
	COLUMN_PARKING_LOT = COLUMN_GLIBC + 4,
	COLUMN_LAST_PEER = COLUMN_PARKING_LOT,
	COLUMN_JVM,
	COLUMN_JVM_BIASED,
	COLUMN_COUNT,
};

struct column {
	const char *name;
	const struct peer *peer;
	const char *backend;
	workload_fn *run; /* runs in place of the workload, if it is set */
};

extern const struct column columns[COLUMN_COUNT];

struct entry {
	struct sample samples[MAX_REPETITIONS];
	unsigned int count;
	bool failed;
};

struct row {
	const struct workload *workload;
	unsigned int size;
	unsigned int shape;
	char label[40];
	const char *not_run; /* why this machine cannot run it, or NULL */
	double seconds;	     /* that its runs took */
	struct entry entries[COLUMN_COUNT];
};

struct table {
	struct row *rows;
	size_t count;
	struct costs costs;
};

/* The rows that the options ask for, with no samples yet. */
struct table table_new(const struct options *options);

/* How many rows, from @row on, differ from it only in the shape of the caller. */
size_t row_shapes(const struct row *row);

/* NAN if the entry failed or has no such figure. */
double entry_median(const struct entry *entry, enum metric metric);

/* Whether inline marklock has run on the module. */
bool row_on_module(const struct row *row);

#endif
