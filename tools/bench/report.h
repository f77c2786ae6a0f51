/* SPDX-License-Identifier: MIT */
/* The results as text, on standard output. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include "table.h"

void report_print(const struct table *table, const struct options *options);

#endif
