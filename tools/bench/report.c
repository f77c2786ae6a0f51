// SPDX-License-Identifier: MIT
#include "report.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "machine.h"

#define LABEL_WIDTH  20
#define FIGURE_WIDTH 8

static const char *const metric_labels[METRIC_COUNT] = {
	[METRIC_CPU] = "  CPU time",
	[METRIC_SHARE] = "  least share, %",
	[METRIC_BARRIERS] = "  barriers",
};

static int column_width(int column)
{
	return MAX(FIGURE_WIDTH, (int)strlen(columns[column]->name));
}

/* The back end that the cells saw. Asking here would set marklock up before they are forked. */
static void print_backend(const struct table *table, bool region)
{
	for (size_t i = 0; i < table->count; i++) {
		const struct row *row = &table->rows[i];
		const struct entry *entry = &row->entries[COLUMN_INLINE];

		if (entry->count && (row->workload->need == NEED_REGION) == region) {
			printf("Back end: %s, for %s\n", entry->samples[0].backend,
			       region ? "regions" : "private locks");
			return;
		}
	}
}

static void print_heading(const struct table *table, const struct options *options)
{
	struct machine machine = machine_describe();

	printf("CPU:      %d x %s\n", machine.cpus, machine.cpu_model);
	printf("Kernel:   %s %s %s\n", machine.kernel.sysname, machine.kernel.release,
	       machine.kernel.machine);
	print_backend(table, false);
	print_backend(table, true);
	if (machine.emulated)
		printf("EMULATED GUEST: neither times nor ratios carry over to real hardware.\n");

	printf("\nNanoseconds per operation, median of %u\n\n", options->repetitions);
	printf("%-*s", LABEL_WIDTH, "workload");
	for (int column = 0; column < COLUMN_COUNT; column++)
		printf(" %*s", column_width(column), columns[column]->name);
	printf(" %7s %5s\n", "ratio", "goal");
}

static void print_figures(const struct row *row, enum metric metric)
{
	bool is_time = metric == METRIC_TIME || metric == METRIC_CPU;

	printf("%-*s", LABEL_WIDTH, metric == METRIC_TIME ? row->label : metric_labels[metric]);
	for (int column = 0; column < COLUMN_COUNT; column++) {
		const struct entry *entry = &row->entries[column];
		double value = entry_median(entry, metric);
		int decimals = !is_time || value >= 100 ? 0 : value >= 10 ? 1 : 2;

		if (isnan(value))
			printf(" %*s", column_width(column), entry->failed ? "FAILED" : "-");
		else
			printf(" %*.*f", column_width(column), decimals, value);
	}
}

static void print_verdict(const struct row *row)
{
	double ratio = row_ratio(row), goal = row->workload->goal;

	if (isnan(ratio))
		return;
	/* Round down, so that a miss never prints as equal to its goal. */
	printf(" %6.2fx", floor(ratio * 100) / 100);
	if (goal > 0)
		printf(" %4gx%s", goal, ratio < goal ? " missed" : "");
}

static bool has_metric(const struct row *row, enum metric metric)
{
	for (int column = 0; column < COLUMN_COUNT; column++) {
		if (!isnan(entry_median(&row->entries[column], metric)))
			return true;
	}
	return false;
}

static void print_row(const struct row *row)
{
	print_figures(row, METRIC_TIME);
	print_verdict(row);
	putchar('\n');
	for (enum metric metric = METRIC_TIME + 1; metric < METRIC_COUNT; metric++) {
		if (has_metric(row, metric)) {
			print_figures(row, metric);
			putchar('\n');
		}
	}
}

void report_print(const struct table *table, const struct options *options)
{
	print_heading(table, options);
	for (size_t i = 0; i < table->count; i++)
		print_row(&table->rows[i]);
	printf("\n"
	       "operation    one enter and exit; one turn in ping-pong, one item in queue\n"
	       "ratio        the fastest peer's time divided by inline marklock's\n"
	       "exported     marklock through the functions of its shared library\n"
	       "glibc        normal; recursive for recursion; robust and shared in regions\n"
	       "adaptive     glibc's adaptive mutex\n"
	       "least share  the operations of the worker that did fewest, against the mean\n");
}
