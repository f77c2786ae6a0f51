// SPDX-License-Identifier: MIT
/* A process dies with locks held, while another sleeps on the first of them. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../util.h"
#include "objects.h"
#include "workloads.h"

#define DEATHS 15

/* Time for the heir to fall asleep. It varies, so as not to keep step with a lock that polls. */
#define LINGER_NS      (5 * NSEC_PER_MSEC)
#define LINGER_STEP_NS UINT64_C(730000)

struct victim {
	atomic_bool holding;
	_Atomic uint64_t death_ns;
};

/* Nanoseconds from the death until the caller holds the last of the @count locks. */
static double outlive(const struct cell *cell, void *objects, size_t count, uint64_t linger_ns)
{
	struct victim *victim = map_zeroed(sizeof(*victim), MAP_SHARED);
	const struct peer *peer = cell->peer;
	pid_t process = cell_fork();
	uint64_t end = 0;

	if (!process) {
		for (size_t i = 0; i < count; i++)
			peer->loops->hold(object_at(cell, objects, i));
		victim->holding = true;
		sleep_ns(linger_ns);
		victim->death_ns = clock_ns(CLOCK_MONOTONIC);
		kill(getpid(), SIGKILL);
	}
	while (!victim->holding)
		sleep_ns(NSEC_PER_MSEC / 10);
	for (size_t i = 0; i < count; i++) {
		peer->inherit(object_at(cell, objects, i));
		if (i == count - 1)
			end = clock_ns(CLOCK_MONOTONIC);
		peer->loops->release(object_at(cell, objects, i));
	}
	cell_kill(process);

	if (!victim->death_ns || end < victim->death_ns)
		die("a lock was taken from a living holder");
	objects_check(cell, objects, count, 1);
	return (double)(end - victim->death_ns);
}

void run_death(const struct cell *cell, struct sample *sample)
{
	void *object = objects_new(cell, 1);
	double times[DEATHS];

	for (size_t i = 0; i < DEATHS; i++)
		times[i] = outlive(cell, object, 1, LINGER_NS + i * LINGER_STEP_NS);
	sample->metrics[METRIC_TIME] = median(times, DEATHS);
}

void run_recovery(const struct cell *cell, struct sample *sample)
{
	void *objects = objects_new(cell, cell->size);

	sample->metrics[METRIC_TIME] = outlive(cell, objects, cell->size, LINGER_NS) / cell->size;
}
