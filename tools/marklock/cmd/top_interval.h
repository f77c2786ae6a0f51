/* SPDX-License-Identifier: MIT */
/* One interval of `marklock top`: the snapshots that were taken in it, added up. */
#ifndef CMD_TOP_INTERVAL_H
#define CMD_TOP_INTERVAL_H

#include <jansson.h>
#include <stdio.h>

#include "model/snapshot.h"

struct interval {
	struct snapshot seen; /* each lock as it last was, with its samples */
	unsigned int nr_samples;
	uint64_t length_ns;
	json_t *counters_before; /* the module's; empty without it */
	json_t *counters;
};

/* Start the next interval. The first time, @interval is all zero. Returns a status. */
int interval_begin(struct interval *interval);
/* Count the locks of the sorted @sample on which a thread is blocked. */
void interval_add(struct interval *interval, const struct snapshot *sample);
/* End the interval, and put its most contended lock first. Returns a status. */
int interval_end(struct interval *interval, uint64_t length_ns);
void interval_free(struct interval *interval);

void interval_print(FILE *out, const struct interval *interval);
json_t *interval_json(const struct interval *interval);

#endif /* CMD_TOP_INTERVAL_H */
