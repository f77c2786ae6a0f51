// SPDX-License-Identifier: MIT
#include "report.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "counters.h"
#include "machine.h"
#include "verdict.h"

#define LABEL_WIDTH  31
#define FIGURE_WIDTH 8

static const char *const metric_labels[METRIC_COUNT] = {
	[METRIC_CPU] = "  CPU time",
	[METRIC_STEPS] = "  instructions",
	[METRIC_ADDED] = "  of which the pair adds",
	[METRIC_SHARE] = "  least share, %",
	[METRIC_WAIT] = "  99.9% wait",
	[METRIC_TENURE] = "  longest tenure",
	[METRIC_OVERDUE] = "  tenures > 1 ms, %",
	[METRIC_VISIT] = "  one visit",
	[METRIC_WOKEN] = "  threads woken",
	[METRIC_SYSCALLS] = "  system calls",
	[METRIC_INTERRUPTS] = "  interrupts",
	[METRIC_SWITCHES] = "  context switches",
	[METRIC_BARRIERS] = "  barriers",
	[METRIC_EVENTS] = "  counts per ms",
};

/* 0 for a column that ran nowhere, and is left out. */
static int column_width(const struct table *table, int column)
{
	for (size_t i = 0; i < table->count; i++) {
		const struct entry *entry = &table->rows[i].entries[column];

		if (entry->count || entry->failed)
			return MAX(FIGURE_WIDTH, (int)strlen(columns[column].name));
	}
	return 0;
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
	printf("Costs:    %.2f ns for one atomic, %.2f ns for an empty call into a library\n",
	       table->costs.atomic_ns, table->costs.call_ns);
	printf("Kernel:   %s %s %s\n", machine.kernel.sysname, machine.kernel.release,
	       machine.kernel.machine);
	print_backend(table, false);
	print_backend(table, true);
	if (!syscalls_countable())
		printf("System calls: not available without the raw_syscalls tracepoint\n");
	if (machine.emulated)
		printf("EMULATED GUEST: neither times nor ratios carry over to real hardware.\n");

	printf("\nNanoseconds per operation, median of %u%s\n\n", options->repetitions,
	       options->repetitions_given ? "" : " (fewer in slow rows, more in close ones)");
	printf("%-*s", LABEL_WIDTH, "workload");
	for (int column = 0; column < COLUMN_COUNT; column++) {
		if (column_width(table, column))
			printf(" %*s", column_width(table, column), columns[column].name);
	}
	printf("  ratio (goal)\n");
}

static void print_figures(const struct table *table, const struct row *row, enum metric metric)
{
	bool is_time = metric == METRIC_TIME || metric == METRIC_CPU;
	bool is_rate = metric >= METRIC_SYSCALLS && metric != METRIC_BARRIERS;

	printf("%-*s", LABEL_WIDTH, metric == METRIC_TIME ? row->label : metric_labels[metric]);
	for (int column = 0; column < COLUMN_COUNT; column++) {
		const struct entry *entry = &row->entries[column];
		double value = entry_median(entry, metric);
		int decimals = !is_time || value >= 100 ? 0 : value >= 10 ? 1 : 2;
		int width = column_width(table, column);

		if (!width)
			continue;
		if (isnan(value))
			printf(" %*s", width, entry->failed ? "FAILED" : "-");
		else if ((is_rate && value < 10) || value >= 1e8)
			printf(" %*.2g", width, value);
		else
			printf(" %*.*f", width, decimals, value);
	}
}

static void print_verdict(const struct verdict *verdict)
{
	const char *missed = verdict->met ? "" : " missed";

	if (verdict->kind != VERDICT_RATIO) {
		printf("%g %s (at %s %g%s)", verdict_shown(verdict), verdict->against,
		       verdict->kind == VERDICT_AT_MOST ? "most" : "least", verdict->goal, missed);
		return;
	}
	printf("%.2fx ", verdict_shown(verdict));
	if (verdict->high > 0)
		printf("[%.3f, %.3f] ", verdict->low, verdict->high);
	printf("%s (%gx%s)", verdict->against, verdict->goal, missed);
}

static void print_verdicts(const struct row *row, enum metric metric)
{
	struct verdict verdicts[MAX_VERDICTS];
	size_t count = row_verdicts(row, verdicts);
	size_t printed = 0;

	for (size_t i = 0; i < count; i++) {
		if (verdicts[i].metric != metric)
			continue;
		fputs(printed++ ? ", " : "  ", stdout);
		print_verdict(&verdicts[i]);
	}
}

static bool has_metric(const struct row *row, enum metric metric)
{
	for (int column = 0; column < COLUMN_COUNT; column++) {
		if (!isnan(entry_median(&row->entries[column], metric)))
			return true;
	}
	return false;
}

static void print_row(const struct table *table, const struct row *row)
{
	if (row->not_run) {
		printf("%-*s NOT RUN: %s\n", LABEL_WIDTH, row->label, row->not_run);
		return;
	}
	for (enum metric metric = METRIC_TIME; metric < METRIC_COUNT; metric++) {
		if (metric == METRIC_TIME || has_metric(row, metric)) {
			print_figures(table, row, metric);
			print_verdicts(row, metric);
			putchar('\n');
		}
	}
}

/* The verdicts of the headline rows once more, each from its worst shape of caller. */
static void print_headlines(const struct table *table)
{
	struct verdict wall, cpu;
	size_t programs = programs_verdict(table, METRIC_TIME, &wall), printed = 0;

	for (size_t i = 0; i < table->count; i += row_shapes(&table->rows[i])) {
		struct finding findings[MAX_VERDICTS];
		size_t count = row_worst(&table->rows[i], findings);

		for (size_t each = 0; each < count && table->rows[i].workload->headline; each++) {
			if (!printed++)
				printf("\nHeadline goals, each in its worst shape of caller\n\n");
			printf("%-*s ", LABEL_WIDTH, findings[each].row->label);
			print_verdict(&findings[each].verdict);
			putchar('\n');
		}
	}
	if (!programs)
		return;
	printf("\nGeometric mean of %zu programs: ", programs);
	print_verdict(&wall);
	if (programs_verdict(table, METRIC_CPU, &cpu))
		printf("; %.2fx in CPU time", verdict_shown(&cpu));
	putchar('\n');
}

void report_print(const struct table *table, const struct options *options)
{
	print_heading(table, options);
	for (size_t i = 0; i < table->count; i++)
		print_row(table, &table->rows[i]);
	printf("\n"
	       "operation    one enter and exit; one turn in ping-pong, one item in queue;\n"
	       "             one query, one request or one whole run of a real program;\n"
	       "             one job, notify-all, event or stall; in idle, CPU time in a second\n"
	       "ratio        the other's figure on that line, or the limit of 1 ms, divided by\n"
	       "             inline marklock's\n"
	       "[low, high]  holds the true ratio with about 95%% confidence, from runs in pairs\n"
	       "exported     marklock through the functions of its shared library\n"
	       "empty        no lock, but two empty calls into a shared library\n"
	       "futex        inline marklock without the module, if the others have it\n"
	       "counted      inline marklock; uncounted has its counters and probes compiled out\n"
	       "preload      the glibc column's code under `marklock run`; its ratio is \"preloaded\"\n"
	       "glibc        normal; recursive for recursion; robust and shared in regions;\n"
	       "             PTHREAD_PRIO_INHERIT in inversion\n"
	       "ck_brlock    Concurrency Kit's big-reader lock, which only spins. Not a peer\n"
	       "adaptive     glibc's adaptive mutex\n"
	       "JVM          HotSpot, warmed up; with biased locking in JVM-biased. Not a peer\n"
	       ":SHAPE       the caller's compiler, and the pair in the loop or in a method;\n"
	       "             Abseil's caller is always C++, and parking_lot's Rust\n"
	       "instructions of one round of the loop; a pair adds those that go with the lock\n"
	       "least share  the operations of the worker that did fewest, against the mean\n"
	       "one visit    the mean time of the second thread's enter and exit\n"
	       "99.9%% wait   of one enter, in a separate pass that reads the clock around it\n"
	       "tenure       from one worker getting the lock until another does, in that pass;\n"
	       "             those over 1 ms are given as a share of its time\n"
	       "interrupts   of the whole machine, timer ticks included\n");
	print_headlines(table);
}
