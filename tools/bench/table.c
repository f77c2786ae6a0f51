// SPDX-License-Identifier: MIT
#include "table.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"
#include "peers/hotspot.h"
#include "peers/relaunch.h"
#include "scheduling.h"
#include "shapes/shapes.h"
#include "util.h"

const struct column columns[COLUMN_COUNT] = {
	[COLUMN_INLINE] = { .name = "marklock", .peer = &peer_marklock_inline },
	[COLUMN_EXPORTED] = { .name = "exported", .peer = &peer_marklock_exported },
	[COLUMN_FUTEX] = { .name = "futex", .peer = &peer_marklock_inline, .backend = "futex" },
	[COLUMN_COUNTED] = { .name = "counted", .run = run_counted },
	[COLUMN_UNCOUNTED] = { .name = "uncounted", .run = run_uncounted },
	[COLUMN_PRELOAD] = { .name = "preload", .peer = &peer_glibc, .run = run_preloaded },
	[COLUMN_EMPTY] = { .name = "empty", .peer = &peer_empty },
	[COLUMN_BRLOCK] = { .name = "ck_brlock", .peer = &peer_brlock },
	[COLUMN_GLIBC] = { .name = "glibc", .peer = &peer_glibc },
	{ .name = "adaptive", .peer = &peer_glibc_adaptive },
	{ .name = "nsync", .peer = &peer_nsync },
	{ .name = "Abseil", .peer = &peer_abseil },
	[COLUMN_PARKING_LOT] = { .name = "parking_lot", .peer = &peer_parking_lot },
	[COLUMN_JVM] = { .name = "JVM", .run = run_hotspot },
	[COLUMN_JVM_BIASED] = { .name = "JVM-biased", .run = run_hotspot_biased },
};

static const char *obstacle(const struct workload *workload)
{
	if (workload->realtime && !realtime_allowed())
		return "SCHED_FIFO is not allowed here; `make bench-vm` runs it in a guest";
	if (workload->two_cpus && machine_describe().cpus < 2)
		return "it needs two CPUs";
	return NULL;
}

static void add_row(struct table *table, const struct workload *workload, unsigned int size,
		    unsigned int shape)
{
	struct row *row = &table->rows[table->count++];

	row->workload = workload;
	row->size = size;
	row->shape = shape;
	row->not_run = obstacle(workload);
	if (shape)
		snprintf(row->label, sizeof(row->label), "%s:%s", workload->name,
			 shape_name(shape));
	else if (size)
		snprintf(row->label, sizeof(row->label), "%s/%u", workload->name, size);
	else
		snprintf(row->label, sizeof(row->label), "%s", workload->name);
}

static_assert(SHAPE_COUNT <= MAX_SIZES, "the table has room for MAX_SIZES rows of each workload");

struct table table_new(const struct options *options)
{
	struct table table = {
		.rows = calloc(workload_count * MAX_SIZES, sizeof(struct row)),
		.costs = costs_measure(),
	};

	if (!table.rows)
		die("out of memory");
	for (size_t i = 0; i < workload_count; i++) {
		unsigned int sizes[MAX_SIZES];
		size_t count = options_select(options, &workloads[i], sizes);

		for (size_t next = 0; next < count; next++) {
			for (unsigned int shape = 0;
			     shape < (workloads[i].shaped ? SHAPE_COUNT : 1); shape++)
				add_row(&table, &workloads[i], sizes[next], shape);
		}
	}
	return table;
}

size_t row_shapes(const struct row *row)
{
	return row->workload->shaped ? SHAPE_COUNT - row->shape : 1;
}

double entry_median(const struct entry *entry, enum metric metric)
{
	double values[MAX_REPETITIONS];
	unsigned int count = 0;

	for (unsigned int i = 0; i < entry->count; i++) {
		if (!isnan(entry->samples[i].metrics[metric]))
			values[count++] = entry->samples[i].metrics[metric];
	}
	return entry->failed || !count ? NAN : median(values, count);
}

bool row_on_module(const struct row *row)
{
	return !strcmp(row->entries[COLUMN_INLINE].samples[0].backend, "module");
}
