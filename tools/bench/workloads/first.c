// SPDX-License-Identifier: MIT
/* What is paid once: by a thread, and by a process that makes a region. */
#include "objects.h"
#include "team.h"
#include "workloads.h"

#define NEW_THREADS 101

static struct tally time_first_pair(const struct worker *worker)
{
	uint64_t start = clock_ns(CLOCK_MONOTONIC);

	worker->team->cell->peer->loops->pairs(worker->team->context, 1);
	return (struct tally){ .count = 1, .sum = clock_ns(CLOCK_MONOTONIC) - start };
}

/* Each thread has a fresh lock. The time includes one reading of the clock. */
void run_first_lock(const struct cell *cell, struct sample *sample)
{
	void *objects = objects_new(cell, NEW_THREADS);
	double times[NEW_THREADS];

	for (size_t i = 0; i < NEW_THREADS; i++) {
		struct team *team = team_start(cell, 1, time_first_pair,
					       object_at(cell, objects, i));

		team_join(team);
		times[i] = (double)team->workers[0].tally.sum;
	}
	objects_check(cell, objects, NEW_THREADS, 1);
	sample->metrics[METRIC_TIME] = median(times, NEW_THREADS);
}

/* Up to the first exit, so that nothing gains from being put off. */
void run_region_open(const struct cell *cell, struct sample *sample)
{
	uint64_t start = clock_ns(CLOCK_MONOTONIC);
	void *object = objects_new(cell, 1);

	cell->peer->loops->pairs(object, 1);
	sample->metrics[METRIC_TIME] = (double)(clock_ns(CLOCK_MONOTONIC) - start);
	objects_check(cell, object, 1, 1);
}
