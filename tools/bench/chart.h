/* SPDX-License-Identifier: MIT */
/* The ratios and their goals as an SVG chart, drawn by gnuplot. */
#ifndef BENCH_CHART_H
#define BENCH_CHART_H

#include "table.h"

/* Removes an older chart, and draws none, if no row has a ratio. */
void chart_write(const struct table *table, const char *path);

#endif
