/* SPDX-License-Identifier: MIT */
/* What the kernel counts. */
#ifndef BENCH_COUNTERS_H
#define BENCH_COUNTERS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Of the whole machine, timer ticks included. NAN if /proc/stat does not tell. */
double count_interrupts(void);
/* Of the calling thread. */
uint64_t count_switches(void);

/* Of all threads of the process. */
uint64_t count_process_switches(void);

struct thread_usage {
	uint64_t cpu_ns;
	uint64_t runs; /* how often it was given a CPU */
};

/* Of one thread of the process. */
struct thread_usage count_thread(pid_t thread);

/* Whether tracefs is mounted, and perf_event_open() allows its raw_syscalls tracepoint. */
bool syscalls_countable(void);
/* Count for the caller, and the threads and processes that it starts later. -1 if not allowed. */
int syscalls_open(void);
/* NAN if @counter is -1. */
double syscalls_read(int counter);

#endif
