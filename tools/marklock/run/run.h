/* SPDX-License-Identifier: MIT */
/* The parts of `marklock run`. */
#ifndef RUN_RUN_H
#define RUN_RUN_H

#include <stdint.h>

struct tally;

/* marklock run. Returns the exit status, if it returns. */
int run_main(int argc, char **argv);

/* check.c: remark on a program into which the dynamic linker will preload nothing. */
void run_check_program(const char *name);

/* report.c: make the tally and name it in the environment. NULL after a message. */
const struct tally *run_tally_create(int *descriptor);
void run_tally_print(const struct tally *tally, uint64_t top);

#endif /* RUN_RUN_H */
