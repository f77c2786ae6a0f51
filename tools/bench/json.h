/* SPDX-License-Identifier: MIT */
/* The results as JSON. */
#ifndef BENCH_JSON_H
#define BENCH_JSON_H

#include "table.h"

void json_write(const struct table *table, const char *path);

#endif
