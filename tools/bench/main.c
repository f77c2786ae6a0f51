// SPDX-License-Identifier: MIT
/* The benchmark: run every cell of the table, then print it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "chart.h"
#include "counters.h"
#include "json.h"
#include "peers/relaunch.h"
#include "report.h"
#include "util.h"

/* A JVM takes half a second to start and warm up. */
#define JVM_REPETITIONS 1
/* So many threads take seconds to start and to end, and their row runs once. */
#define THRONG		5000

static bool takes_part(const struct options *options, const struct row *row, unsigned int column)
{
	const struct workload *workload = row->workload;

	if (row->not_run || !(options->locks >> column & 1))
		return false;
	if (workload->rivals == RIVALS_EMPTY)
		return column == COLUMN_INLINE || column == COLUMN_EXPORTED ||
		       column == COLUMN_PRELOAD || column == COLUMN_EMPTY;
	if (row->shape)
		return column == COLUMN_INLINE ||
		       (column >= COLUMN_GLIBC && column <= COLUMN_LAST_PEER);
	if (column == COLUMN_EMPTY)
		return false;
	if (column >= COLUMN_JVM)
		return options->hotspot && !options->quick && workload->in_java;
	if (column == COLUMN_COUNTED || column == COLUMN_UNCOUNTED)
		return workload->rivals == RIVALS_UNCOUNTED;
	if (workload->rivals == RIVALS_UNCOUNTED)
		return false;
	if (workload->rivals == RIVALS_PRELOAD)
		return column == COLUMN_PRELOAD || column == COLUMN_GLIBC;
	if (workload->rivals == RIVALS_FAIR)
		return column == COLUMN_INLINE || column == COLUMN_GLIBC ||
		       column == COLUMN_PARKING_LOT;
	if ((column == COLUMN_EXPORTED || column == COLUMN_PRELOAD) && options->quick)
		return false;
	if (column == COLUMN_EXPORTED && workload->rivals == RIVALS_GLIBC)
		return false;
	if (column == COLUMN_PRELOAD && workload->need == NEED_REGION)
		return false;
	if (column == COLUMN_FUTEX && !row_on_module(row))
		return false;
	if (column >= COLUMN_GLIBC && workload->rivals == RIVALS_NONE)
		return false;
	if (column > COLUMN_GLIBC && workload->rivals == RIVALS_GLIBC)
		return false;
	return columns[column].peer->meets & workload->need;
}

/* Counting system calls slows them, so to @count them takes a second run, kept for that alone. */
static const char *sample_cell(workload_fn *run, struct cell cell, uint64_t timeout_ns, bool count,
			       struct sample *sample)
{
	const char *failure = cell_run(run, cell, timeout_ns, sample);
	struct sample counted;

	if (failure || !count || isnan(sample->metrics[METRIC_SWITCHES]) || !syscalls_countable())
		return failure;
	cell.count_syscalls = true;
	failure = cell_run(run, cell, timeout_ns, &counted);
	sample->metrics[METRIC_SYSCALLS] = counted.metrics[METRIC_SYSCALLS];
	return failure;
}

/* Returns false if the cell fails. An entry that has failed is not tried again. */
static bool measure(const struct options *options, struct row *row, unsigned int column)
{
	const struct workload *workload = row->workload;
	struct entry *entry = &row->entries[column];
	unsigned int ms = options->duration_ms ? options->duration_ms : workload->duration_ms;
	unsigned int limit = column >= COLUMN_JVM ? JVM_REPETITIONS : workload->max_repetitions;
	workload_fn *run = columns[column].run ? columns[column].run : workload->run;
	struct cell cell = {
		.workload = workload->name,
		.peer = columns[column].peer,
		.backend = columns[column].backend,
		.setting = workload->setting,
		.need = workload->need,
		.size = row->size,
		.shape = row->shape,
		.duration_ns = ms * NSEC_PER_MSEC,
		.count_events = workload->rivals == RIVALS_UNCOUNTED,
		.count_steps = !entry->count &&
			       (workload->shaped || workload->rivals == RIVALS_EMPTY),
	};
	/* Twice the duration leaves room for the warm-up. */
	uint64_t timeout_ns = 2 * cell.duration_ns + options->timeout_s * NSEC_PER_SEC;
	const char *failure;

	if (entry->failed || !takes_part(options, row, column))
		return true;
	if (!options->repetitions_given && limit && entry->count == limit)
		return true;
	failure = sample_cell(run, cell, timeout_ns, !entry->count, &entry->samples[entry->count]);
	if (failure) {
		fprintf(stderr, "bench: %s failed on %s: %s\n", row->label, columns[column].name,
			failure);
		entry->failed = true;
		return false;
	}
	entry->count++;
	return true;
}

static unsigned int rounds(const struct options *options, const struct row *row)
{
	if (options->repetitions_given)
		return options->repetitions;
	if (row->workload->threaded && row->size >= THRONG)
		return 1;
	if (options->quick)
		return row->workload->quick_repetitions ?: options->repetitions;
	return MAX(options->repetitions, row->workload->min_repetitions);
}

/* The locks take turns, forwards and then backwards, so that drift hits all alike. */
static bool measure_row(const struct options *options, struct row *row)
{
	uint64_t start = clock_ns(CLOCK_MONOTONIC);
	bool ok = true;

	for (unsigned int round = 0; round < rounds(options, row); round++) {
		for (unsigned int turn = 0; turn < COLUMN_COUNT; turn++)
			ok &= measure(options, row, round % 2 ? COLUMN_COUNT - 1 - turn : turn);
	}
	row->seconds = (double)(clock_ns(CLOCK_MONOTONIC) - start) / (double)NSEC_PER_SEC;
	return ok;
}

/* On a terminal each line replaces the last, and the cursor stays at its start for any message. */
static void show_progress(const struct table *table, size_t index)
{
	fprintf(stderr, "[%zu/%zu] %s%s", index + 1, table->count, table->rows[index].label,
		isatty(STDERR_FILENO) ? "\033[K\r" : "\n");
}

static int run_table(int argc, char **argv)
{
	struct options options = options_parse(argc, argv);
	struct table table = table_new(&options);
	bool ok = true;

	for (size_t i = 0; i < table.count; i++) {
		show_progress(&table, i);
		ok &= measure_row(&options, &table.rows[i]);
	}
	if (isatty(STDERR_FILENO))
		fputs("\033[K", stderr);

	report_print(&table, &options);
	if (fflush(stdout))
		die("cannot write the table");
	if (options.json)
		json_write(&table, options.json);
	if (options.chart)
		chart_write(&table, options.chart);
	free(table.rows);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	return argc == 2 && !strcmp(argv[1], RELAUNCH_OPTION) ? relaunched_main() :
								run_table(argc, argv);
}
