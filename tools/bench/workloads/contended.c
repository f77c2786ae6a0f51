// SPDX-License-Identifier: MIT
/* Several threads or processes on one lock. */
#include <sys/mman.h>

#include "fairness.h"
#include "objects.h"
#include "team.h"
#include "workloads.h"

/* Operations between two looks at the stop flag. Small, since each worker ends its last batch. */
#define PAIRS_BATCH 128
#define WORK_BATCH  8

struct arena {
	void *object;
	uint64_t *state; /* what work_inside() changes */
};

static struct tally hammer(const struct worker *worker)
{
	const struct loops *loops = worker->team->cell->peer->loops;
	const struct arena *arena = worker->team->context;
	struct tally tally = { 0 };

	do {
		loops->pairs(arena->object, PAIRS_BATCH);
		tally.count += PAIRS_BATCH;
	} while (!team_stopping(worker->team));
	return tally;
}

static struct tally labour(const struct worker *worker)
{
	const struct loops *loops = worker->team->cell->peer->loops;
	const struct arena *arena = worker->team->context;
	struct tally tally = { 0 };

	do {
		loops->work(arena->object, arena->state, WORK_BATCH);
		tally.count += WORK_BATCH;
	} while (!team_stopping(worker->team));
	return tally;
}

static void compete(const struct cell *cell, worker_fn *body, void *object, struct sample *sample)
{
	struct arena arena = {
		.object = object,
		.state = map_zeroed(sizeof(*arena.state), MAP_PRIVATE),
	};
	struct team *team = team_start(cell, cell->size, body, &arena);
	uint64_t operations;

	sleep_ns(cell->duration_ns);
	operations = team_join(team);
	objects_check(cell, object, 1, operations);
	team_record_times(team, operations, sample);
	team_record_share(team, operations, sample);
}

void contend(const struct cell *cell, void *object, unsigned int workers, uint64_t duration_ns)
{
	struct cell prelude = *cell;
	struct sample unused;

	prelude.size = workers;
	prelude.duration_ns = duration_ns;
	compete(&prelude, hammer, object, &unused);
}

void run_saturated(const struct cell *cell, struct sample *sample)
{
	void *object = objects_new(cell, 1);

	compete(cell, hammer, object, sample);
	fairness_measure(cell, object, false, sample);
}

void run_work(const struct cell *cell, struct sample *sample)
{
	void *object = objects_new(cell, 1);

	compete(cell, labour, object, sample);
	fairness_measure(cell, object, true, sample);
}

static struct tally enter_once(const struct worker *worker)
{
	worker->team->cell->peer->loops->pairs(worker->team->context, 1);
	return (struct tally){ .count = 1 };
}

void run_blocked(const struct cell *cell, struct sample *sample)
{
	void *object = objects_new(cell, 1);
	struct team *team;

	cell->peer->loops->hold(object);
	team = team_start(cell, 1, enter_once, object);
	sleep_ns(NSEC_PER_SEC);
	objects_check(cell, object, 1, 0);
	cell->peer->loops->release(object);
	team_join(team);
	objects_check(cell, object, 1, 2);
	sample->metrics[METRIC_TIME] = (double)team->workers[0].cpu_ns;
}
