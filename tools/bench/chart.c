// SPDX-License-Identifier: MIT
#include "chart.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "machine.h"
#include "program.h"
#include "util.h"
#include "verdict.h"

#define MARGIN_PIXELS 130
#define LINE_PIXELS   18

/* A bar runs from 1x to the ratio. The columns are label, ratio, goal, and whether it is met. */
static const char plot[] =
	"set logscale x 2\n"
	"set format x '%gx'\n"
	"set offsets graph 0.03, graph 0.03, 0, 0\n"
	"set grid xtics\n"
	"set ytics scale 0\n"
	"set key below\n"
	"set style fill solid noborder\n"
	"plot $ratios using 2:0:(1):($4 > 0 ? $2 : 1):($0 - 0.35):($0 + 0.35):ytic(1)"
	" with boxxyerror linecolor '#0072b2' title 'met',"
	" $ratios using 2:0:(1):($4 > 0 ? 1 : $2):($0 - 0.35):($0 + 0.35)"
	" with boxxyerror linecolor '#e69f00' title 'missed',"
	" $ratios using 3:0 with points pointtype 13 linecolor 'black' title 'goal'\n";

/* A row's first ratio of what it is judged by, in its worst shape. Returns the lines printed. */
static size_t print_ratio(FILE *script, const struct row *row)
{
	struct finding findings[MAX_VERDICTS];
	size_t count = row_worst(row, findings);

	for (size_t i = 0; i < count; i++) {
		const struct verdict *verdict = &findings[i].verdict;

		if (verdict->kind != VERDICT_RATIO || verdict->metric != row->workload->judged)
			continue;
		fprintf(script, "\"%s: %.2fx %s%s\" %g %g %d\n", row->label, verdict_shown(verdict),
			verdict->against, verdict->metric == METRIC_CPU ? ", CPU" : "",
			verdict->value, verdict->goal, verdict->met);
		return 1;
	}
	return 0;
}

/* Returns the number of lines. */
static size_t print_ratios(FILE *script, const struct table *table)
{
	bool headlines = false;
	size_t lines = 0;

	for (size_t i = 0; i < table->count; i++)
		headlines |= table->rows[i].workload->headline;
	fputs("$ratios << END\n", script);
	for (size_t i = 0; i < table->count; i += row_shapes(&table->rows[i])) {
		if (table->rows[i].workload->headline == headlines)
			lines += print_ratio(script, &table->rows[i]);
	}
	fputs("END\n", script);
	return lines;
}

void chart_write(const struct table *table, const char *path)
{
	FILE *script = scratch_file(), *chart;
	size_t lines = print_ratios(script, table);

	unlink(path);
	if (lines) {
		fprintf(script,
			"set terminal svg size 900,%zu font 'sans-serif,12' noenhanced background 'white'\n",
			MARGIN_PIXELS + LINE_PIXELS * lines);
		fprintf(script, "set title 'How many times as fast marklock is%s'\n",
			machine_describe().emulated ? " (emulated guest)" : "");
		fprintf(script, "set yrange [%zu - 0.4:-0.6]\n%s", lines, plot);
		rewind(script);
		chart = fopen(path, "w");
		if (!chart)
			die_errno(errno, path);
		program_run((const char *[]){ "gnuplot", "--default-settings", NULL }, script,
			    chart);
		fclose(chart);
	}
	fclose(script);
}
