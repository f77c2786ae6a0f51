/* SPDX-License-Identifier: MIT */
/* The ratios and their goals as an SVG chart, drawn by gnuplot. */
#ifndef BENCH_CHART_H
#define BENCH_CHART_H

#include "table.h"

/* Draws only the headline rows, if there are any. If no row has a ratio, removes an older chart. */
void chart_write(const struct table *table, const char *path);

#endif
