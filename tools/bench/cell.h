/* SPDX-License-Identifier: MIT */
/*
 * A cell is one run of one workload on one lock. Each has a process to itself, because locks
 * learn: marklock's default classes give up their bias after some tens of revocations.
 */
#ifndef BENCH_CELL_H
#define BENCH_CELL_H

#include <sys/types.h>

#include "peers/peer.h"

#define CELL_DIRECTORY "/dev/shm/marklock-bench.XXXXXX"

enum metric {
	METRIC_TIME,	 /* elapsed nanoseconds per operation, of all workers together */
	METRIC_CPU,	 /* CPU nanoseconds per operation */
	METRIC_STEPS,	 /* instructions in one round of the loop around a pair */
	METRIC_ADDED,	 /* those of them that the same code has not without the lock */
	METRIC_SHARE,	 /* the slowest worker's operations, in percent of the mean */
	METRIC_WAIT,	 /* the 99.9th percentile of the nanoseconds that an enter takes */
	METRIC_TENURE,	 /* the most nanoseconds that the lock stayed with one worker */
	METRIC_OVERDUE,	 /* the percentage of the time that lay in tenures of over a millisecond */
	METRIC_VISIT,	 /* the mean nanoseconds of an occasional visitor's pair */
	METRIC_WOKEN,	 /* how many threads ran, of those that had nothing to do */
	METRIC_SYSCALLS, /* this and the next two are per operation */
	METRIC_INTERRUPTS,
	METRIC_SWITCHES,
	METRIC_BARRIERS, /* barriers that marklock ran */
	METRIC_EVENTS,	 /* that the library counted, per millisecond of the cell */
	METRIC_COUNT,
};

struct sample {
	double metrics[METRIC_COUNT]; /* NAN where the workload measures none */
	char backend[16];	      /* empty unless the lock is marklock */
};

enum setting {
	SETTING_FREE,
	SETTING_PINNED, /* to one CPU */
	SETTING_HOG,	/* beside a process that never sleeps */
};

struct cell {
	const char *workload;
	const struct peer *peer; /* NULL if another program runs the workload */
	enum need need;
	unsigned int size;  /* threads, processes or depth, as the workload takes it */
	unsigned int shape; /* of the caller: see shapes/shapes.h */
	uint64_t duration_ns;
	enum setting setting;
	const char *backend; /* that marklock must use; NULL leaves the choice to it */
	bool count_syscalls; /* slows them, so the times of such a run are of no use */
	bool count_events;
	bool count_steps;	 /* after the timed part */
	const char *region_path; /* set by cell_run(), for NEED_REGION */
	/* For plain files. Unless it is set, cell_run() makes one and removes it again. */
	char directory[sizeof(CELL_DIRECTORY)];
};

/* Runs in the cell's process, and dies if its result is wrong. Nothing needs to be freed. */
typedef void workload_fn(const struct cell *cell, struct sample *sample);

/* Returns NULL on success, and else why the cell failed. The caller must have one thread. */
const char *cell_run(workload_fn *workload, struct cell cell, uint64_t timeout_ns,
		     struct sample *sample);

/* Kill and reap a child. */
void cell_kill(pid_t child);

/* fork(), but the child dies with its parent and has a second, idle thread. */
pid_t cell_fork(void);

#endif
