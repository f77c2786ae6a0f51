/* SPDX-License-Identifier: MIT */
/* Running other programs. */
#ifndef BENCH_PROGRAM_H
#define BENCH_PROGRAM_H

#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

/* An empty file with no name. */
FILE *scratch_file(void);

/* Arguments. Nothing frees them. */
char *decimal(uint64_t number);
char *own_path(void);
/* The real path of @name, taken from the directory of this program. Dies if it is not there. */
char *beside_self(const char *name);

/* Start a program that dies with the caller. @input may be NULL. */
pid_t program_start(const char *const argv[], FILE *input, FILE *output);
/* Die unless the program succeeds. */
void program_run(const char *const argv[], FILE *input, FILE *output);

#endif
