/* SPDX-License-Identifier: MIT */
/* The catalogue of workloads. */
#ifndef BENCH_WORKLOADS_H
#define BENCH_WORKLOADS_H

#include "../cell.h"

#define MAX_SIZES 16

#define GROUP_ALL      "all"
#define GROUP_HEADLINE "headline"
#define GROUP_SLEEPERS "sleepers"
#define GROUP_PROGRAMS "programs"
#define GROUP_READERS  "readers"

enum rivals {
	RIVALS_ALL,
	RIVALS_GLIBC,
	RIVALS_FAIR,  /* glibc, and parking_lot as the one that promises fairness */
	RIVALS_EMPTY, /* marklock in each way that it is called, and two empty calls */
	RIVALS_NONE,
	RIVALS_PRELOAD,	  /* a pthreads program: only glibc, with and without the preload */
	RIVALS_UNCOUNTED, /* only marklock, with and without its counters and probes */
};

struct workload {
	const char *name;
	const char *summary;
	const char *group; /* a name that selects it with others, or NULL */
	workload_fn *run;
	enum need need;
	double goal;		      /* times as fast as the fastest peer; 0 for none */
	double size_goals[MAX_SIZES]; /* each replaces it for the size in that place, unless 0 */
	double module_goal;	      /* replaces it when the back end is the module */
	double glibc_goal;	      /* times as fast as glibc */
	double preload_goal;	      /* likewise, for glibc's code under the preload */
	double limit_ns;	      /* a goal for the time itself */
	double added_goal;	      /* the most instructions that a pair may add */
	double share_goal;	      /* the least share, in percent */
	double overdue_goal;	      /* the most time in tenures of over 1 ms, likewise */
	enum metric judged;	      /* what the goals are about: the time, unless it is set */
	enum rivals rivals;
	enum setting setting;
	unsigned int max_repetitions;	/* for slow rows, unless --repetitions is given */
	unsigned int min_repetitions;	/* likewise, where the goal is within the noise */
	unsigned int quick_repetitions; /* likewise, for slow rows in a quick run */
	unsigned int duration_ms;	/* the default; 0 if the amount of work is fixed */
	unsigned int sizes[MAX_SIZES];	/* a row for each, up to the first 0; none means one row */
	bool headline;			/* part of a quick run */
	bool shaped;			/* has a further row for each shape of caller */
	bool in_java;			/* HotSpot.java has it too */
	bool realtime;			/* runs only where SCHED_FIFO is allowed */
	bool two_cpus;			/* runs only where there are two */
	bool threaded;			/* --threads replaces the sizes */
};

extern const struct workload workloads[];
extern const size_t workload_count;

bool workload_in_group(const struct workload *workload, const char *group);

/* uncontended.c */
workload_fn run_own, run_after_two, run_after_contention, run_try, run_nested, run_recursive,
	run_hash, run_deadline;

/* contended.c */
workload_fn run_saturated, run_fairness, run_look_in, run_relay, run_work, run_work_short,
	run_work_long, run_blocked;

/* Have @workers hammer the object for a while, unmeasured. */
void contend(const struct cell *cell, void *object, unsigned int workers, uint64_t duration_ns);

/* many.c */
workload_fn run_random, run_crowd, run_handover, run_own_after_handover, run_pipeline;

/* first.c */
workload_fn run_first_lock, run_region_open;

/* recovery.c */
workload_fn run_death, run_recovery;

/* programs.c, memcached.c and sqlite.c */
workload_fn run_job, run_sysbench_mutex, run_sysbench_threads, run_stress_ng, run_xz, run_start,
	run_memcached, run_sqlite_serialized, run_sqlite_nomutex;

/* pool.c */
workload_fn run_pool, run_notify_all, run_idle, run_paced;

/* stall.c */
workload_fn run_stopped, run_stopped_again, run_starved, run_starved_again, run_inversion;

/* event_loop.c */
workload_fn run_event_loop;

/* reading.c */
workload_fn run_read, run_mixed, run_mixed_many, run_mixed_idle;

/* regions.c */
workload_fn run_regions;

/* waiting.c */
workload_fn run_ping_pong, run_queue;

#endif
