// SPDX-License-Identifier: MIT
/* One thread that has many regions open. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "../util.h"
#include "objects.h"
#include "workloads.h"

/* Operations between two looks at the clock. */
#define BATCH 16384

static void allow_many_files(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		die_errno(errno, "getrlimit");
	limit.rlim_cur = limit.rlim_max;
	if (setrlimit(RLIMIT_NOFILE, &limit))
		die_errno(errno, "setrlimit");
}

void run_regions(const struct cell *cell, struct sample *sample)
{
	void **objects = (void **)map_zeroed(cell->size * sizeof(*objects), MAP_PRIVATE);
	uint64_t batch = BATCH / cell->size + 1;
	uint64_t start, elapsed, rounds = 0;

	allow_many_files();
	for (unsigned int i = 0; i < cell->size; i++) {
		struct cell each = *cell;
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "%s.%u", cell->region_path, i);
		each.region_path = path;
		objects[i] = objects_new(&each, 1);
	}

	cell->peer->tour(objects, cell->size, batch);
	start = clock_ns(CLOCK_MONOTONIC);
	do {
		cell->peer->tour(objects, cell->size, batch);
		rounds += batch;
		elapsed = clock_ns(CLOCK_MONOTONIC) - start;
	} while (elapsed < cell->duration_ns);

	for (unsigned int i = 0; i < cell->size; i++)
		objects_check(cell, objects[i], 1, batch + rounds);
	sample->metrics[METRIC_TIME] = (double)elapsed / (double)(rounds * cell->size);
}
