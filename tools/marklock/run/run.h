/* SPDX-License-Identifier: MIT */
/* The parts of `marklock run`. */
#ifndef RUN_RUN_H
#define RUN_RUN_H

#include <stdint.h>

struct report;

/* marklock run. Returns the exit status, if it returns. */
int run_main(int argc, char **argv);

/* check.c: remark on a program into which the dynamic linker will preload nothing. */
void run_check_program(const char *name);

/* report.c: make the file for the counts, and name it in the environment. NULL after a message. */
const struct report *run_report_create(int *descriptor);
void run_report_print(const struct report *report, uint64_t top);

#endif /* RUN_RUN_H */
