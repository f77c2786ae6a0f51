/* SPDX-License-Identifier: MIT */
/* Running other programs. */
#ifndef BENCH_PROGRAM_H
#define BENCH_PROGRAM_H

#include <stdio.h>

/* An empty file with no name. */
FILE *scratch_file(void);

/* Die unless the program succeeds. @input may be NULL. */
void program_run(const char *const argv[], FILE *input, FILE *output);

#endif
