// SPDX-License-Identifier: MIT
#include "table.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "util.h"

const struct peer *const columns[COLUMN_COUNT] = {
	[COLUMN_INLINE] = &peer_marklock_inline,
	[COLUMN_EXPORTED] = &peer_marklock_exported,
	[COLUMN_FIRST_PEER] = &peer_glibc,
	&peer_glibc_adaptive,
	&peer_nsync,
	&peer_abseil,
	&peer_parking_lot,
};

static void add_row(struct table *table, const struct workload *workload, unsigned int size)
{
	struct row *row = &table->rows[table->count++];

	row->workload = workload;
	row->size = size;
	if (size)
		snprintf(row->label, sizeof(row->label), "%s/%u", workload->name, size);
	else
		snprintf(row->label, sizeof(row->label), "%s", workload->name);
}

struct table table_new(const struct options *options)
{
	struct table table = { .rows = calloc(workload_count * MAX_SIZES, sizeof(struct row)) };

	if (!table.rows)
		die("out of memory");
	for (size_t i = 0; i < workload_count; i++) {
		const struct workload *workload = &workloads[i];
		const unsigned int *sizes = workload->sizes;

		if (!options_select(options, workload))
			continue;
		if (workload->threaded && options->threads[0])
			sizes = options->threads;
		add_row(&table, workload, sizes[0]);
		for (size_t next = 1; next < MAX_SIZES && sizes[next]; next++)
			add_row(&table, workload, sizes[next]);
	}
	return table;
}

static int compare_doubles(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

double entry_median(const struct entry *entry, enum metric metric)
{
	double values[MAX_REPETITIONS];
	unsigned int count = entry->count;

	if (entry->failed || !count || isnan(entry->samples[0].metrics[metric]))
		return NAN;
	for (unsigned int i = 0; i < count; i++)
		values[i] = entry->samples[i].metrics[metric];
	qsort(values, count, sizeof(*values), compare_doubles);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

double row_ratio(const struct row *row)
{
	double fastest = NAN;

	/* fmin() passes over a NAN. */
	for (int column = COLUMN_FIRST_PEER; column < COLUMN_COUNT; column++)
		fastest = fmin(fastest, entry_median(&row->entries[column], METRIC_TIME));
	return fastest / entry_median(&row->entries[COLUMN_INLINE], METRIC_TIME);
}
