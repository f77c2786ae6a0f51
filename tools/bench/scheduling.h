/* SPDX-License-Identifier: MIT */
/* Where and at what priority the calling thread runs. What it starts later inherits both. */
#ifndef BENCH_SCHEDULING_H
#define BENCH_SCHEDULING_H

#include <stdbool.h>

/* SCHED_FIFO priorities, but for the first. */
enum priority {
	PRIORITY_NORMAL = 0,
	PRIORITY_LOW = 10,
	PRIORITY_HOG = 20,
	PRIORITY_HIGH = 30,
	PRIORITY_DIRECTOR = 40,
};

void pin(int cpu);
/* Go to @cpu, and stay free to leave it. */
void move_to(int cpu);
/* The CPU of number @index, from 0, among those that the caller may use. */
int allowed_cpu(unsigned int index);

void set_priority(enum priority priority);
/* Whether every priority may be set. The caller must have one thread. */
bool realtime_allowed(void);

#endif
