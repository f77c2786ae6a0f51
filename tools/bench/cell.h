/* SPDX-License-Identifier: MIT */
/*
 * A cell is one run of one workload on one lock. Each has a process to itself, because locks
 * learn: marklock's default classes give up their bias after some tens of revocations.
 */
#ifndef BENCH_CELL_H
#define BENCH_CELL_H

#include <sys/types.h>

#include "peers/peer.h"

enum metric {
	METRIC_TIME,	 /* elapsed nanoseconds per operation, of all workers together */
	METRIC_CPU,	 /* CPU nanoseconds per operation */
	METRIC_SHARE,	 /* the slowest worker's operations, in percent of the mean */
	METRIC_BARRIERS, /* barriers that marklock ran */
	METRIC_COUNT,
};

struct sample {
	double metrics[METRIC_COUNT]; /* NAN where the workload measures none */
	char backend[16];	      /* empty unless the lock is marklock */
};

struct cell {
	const struct peer *peer;
	enum need need;
	unsigned int size; /* threads, processes or depth, as the workload takes it */
	uint64_t duration_ns;
	const char *region_path; /* set by cell_run(), for NEED_REGION */
};

/* Runs in the cell's process, and dies if its result is wrong. Nothing needs to be freed. */
typedef void workload_fn(const struct cell *cell, struct sample *sample);

/* Returns NULL on success, and else why the cell failed. The caller must have one thread. */
const char *cell_run(workload_fn *workload, struct cell cell, uint64_t timeout_ns,
		     struct sample *sample);

/* fork(), but the child dies with its parent and has a second, idle thread. */
pid_t cell_fork(void);

#endif
