/* SPDX-License-Identifier: MIT */
/* marklock trace */
#ifndef TRACE_TRACE_H
#define TRACE_TRACE_H

/* Parses its own options, and returns the exit status. */
int trace_main(int argc, char **argv);

#endif /* TRACE_TRACE_H */
