/* SPDX-License-Identifier: MIT */
/* Workers that start together: processes if the cell needs a region, and else threads. */
#ifndef BENCH_TEAM_H
#define BENCH_TEAM_H

#include <pthread.h>
#include <stdatomic.h>

#include "../cell.h"
#include "../util.h"

struct worker;
typedef struct tally worker_fn(const struct worker *worker);

struct worker {
	struct team *team;
	unsigned int index;
	pthread_t thread;
	pid_t process;

	/* Written by the worker, and valid after team_join(). */
	struct tally tally;
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t cpu_ns;
	uint64_t switches;
} CACHE_ALIGNED;

struct team {
	const struct cell *cell;
	worker_fn *body;
	void *context;
	unsigned int size;
	bool apart;
	int syscall_counter;
	double syscalls; /* this and the next: at the start, and after team_join() since then */
	double interrupts;
	atomic_bool stop;
	pthread_barrier_t gate;
	struct worker workers[];
};

/* Returns once all workers are ready, as they begin to run @body. */
struct team *team_start(const struct cell *cell, unsigned int size, worker_fn *body, void *context);

/* Likewise for two workers that spin for each other: each starts on a CPU of its own. */
struct team *team_start_apart(const struct cell *cell, worker_fn *body, void *context);

/* Ask the workers to stop, and wait for them. Returns the total of their counts. */
uint64_t team_join(struct team *team);

static inline bool team_stopping(const struct team *team)
{
	return atomic_load_explicit(&team->stop, memory_order_relaxed);
}

/* Record times and the kernel's counts per operation, from the first start to the last end. */
void team_record_times(const struct team *team, uint64_t operations, struct sample *sample);
void team_record_share(const struct team *team, uint64_t operations, struct sample *sample);

#endif
