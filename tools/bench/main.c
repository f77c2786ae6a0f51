// SPDX-License-Identifier: MIT
/* The benchmark: run every cell of the table, then print it. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "report.h"
#include "util.h"

/* Returns false if the cell fails. An entry that has failed is not tried again. */
static bool measure(const struct options *options, struct row *row, unsigned int column)
{
	const struct workload *workload = row->workload;
	struct entry *entry = &row->entries[column];
	unsigned int ms = options->duration_ms ? options->duration_ms : workload->duration_ms;
	struct cell cell = {
		.peer = columns[column],
		.need = workload->need,
		.size = row->size,
		.duration_ns = ms * NSEC_PER_MSEC,
	};
	/* Twice the duration leaves room for the warm-up. */
	uint64_t timeout_ns = 2 * cell.duration_ns + options->timeout_s * NSEC_PER_SEC;
	const char *failure;

	if (entry->failed || !(cell.peer->meets & cell.need))
		return true;
	failure = cell_run(workload->run, cell, timeout_ns, &entry->samples[entry->count]);
	if (failure) {
		fprintf(stderr, "bench: %s failed on %s: %s\n", row->label, cell.peer->name,
			failure);
		entry->failed = true;
		return false;
	}
	entry->count++;
	return true;
}

/* On a terminal each line replaces the last, and the cursor stays at its start for any message. */
static void show_progress(const struct table *table, size_t index)
{
	fprintf(stderr, "[%zu/%zu] %s%s", index + 1, table->count, table->rows[index].label,
		isatty(STDERR_FILENO) ? "\033[K\r" : "\n");
}

int main(int argc, char **argv)
{
	struct options options = options_parse(argc, argv);
	struct table table = table_new(&options);
	bool ok = true;

	for (size_t i = 0; i < table.count; i++) {
		show_progress(&table, i);
		/* The locks take turns, in rotating order, so that drift hits them all alike. */
		for (unsigned int round = 0; round < options.repetitions; round++) {
			for (unsigned int turn = 0; turn < COLUMN_COUNT; turn++)
				ok &= measure(&options, &table.rows[i],
					      (round + turn) % COLUMN_COUNT);
		}
	}
	if (isatty(STDERR_FILENO))
		fputs("\033[K", stderr);

	report_print(&table, &options);
	free(table.rows);
	if (fflush(stdout))
		die("cannot write the table");
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
