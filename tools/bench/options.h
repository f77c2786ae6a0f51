/* SPDX-License-Identifier: MIT */
/* The command line. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include "workloads/workloads.h"

#define MAX_REPETITIONS 99

struct options {
	char *const *names; /* the chosen workloads, up to NULL */
	bool quick;	    /* none was named: the headline rows, with fewer columns and runs */
	unsigned int threads[MAX_SIZES]; /* up to the first 0; none means each workload's own */
	unsigned int duration_ms;	 /* 0 means each workload's own */
	unsigned int repetitions;
	bool repetitions_given;
	uint32_t locks; /* a bit for each chosen column */
	unsigned int timeout_s;
	const char *json; /* where to write it, or NULL; likewise the chart */
	const char *chart;
	bool hotspot;
};

/* Exits with status 0 after --help, and with 2 after a message about a bad argument. */
struct options options_parse(int argc, char **argv);

/* Returns how many rows of @workload are chosen, and sets their sizes: 0 if it takes none. */
size_t options_select(const struct options *options, const struct workload *workload,
		      unsigned int sizes[MAX_SIZES]);

#endif
