/* SPDX-License-Identifier: MIT */
/* What the kernel counts. */
#ifndef BENCH_COUNTERS_H
#define BENCH_COUNTERS_H

#include <stdbool.h>
#include <stdint.h>

/* Of the whole machine, timer ticks included. NAN if /proc/stat does not tell. */
double count_interrupts(void);
/* Of the calling thread. */
uint64_t count_switches(void);

/* Whether tracefs is mounted, and perf_event_open() allows its raw_syscalls tracepoint. */
bool syscalls_countable(void);
/* Count for the caller, and the threads and processes that it starts later. -1 if not allowed. */
int syscalls_open(void);
/* NAN if @counter is -1. */
double syscalls_read(int counter);

#endif
