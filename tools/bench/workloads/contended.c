// SPDX-License-Identifier: MIT
/* Several threads or processes on one lock. */
#include <sys/mman.h>

#include "../peers/work.h"
#include "fairness.h"
#include "objects.h"
#include "team.h"
#include "workloads.h"

/* Operations between two looks at the stop flag. Small, since each worker ends its last batch. */
#define PAIRS_BATCH 128
#define WORK_BATCH  8

#define VISIT_PERIOD_NS NSEC_PER_MSEC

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
	compete(cell, hammer, objects_new(cell, 1), sample);
}

void run_fairness(const struct cell *cell, struct sample *sample)
{
	void *object = objects_new(cell, 1);

	compete(cell, hammer, object, sample);
	fairness_measure(cell, object, sample);
}

void run_work(const struct cell *cell, struct sample *sample)
{
	compete(cell, labour, objects_new(cell, 1), sample);
}

void run_work_short(const struct cell *cell, struct sample *sample)
{
	work_steps.inside /= 4;
	work_steps.outside /= 4;
	run_work(cell, sample);
}

void run_work_long(const struct cell *cell, struct sample *sample)
{
	work_steps.inside *= 8;
	work_steps.outside *= 8;
	run_work(cell, sample);
}

/* Visits are due at fixed times. A visitor that is kept waiting past one goes again at once. */
void run_look_in(const struct cell *cell, struct sample *sample)
{
	struct arena arena = { .object = objects_new(cell, 1) };
	struct team *team = team_start(cell, 1, hammer, &arena);
	uint64_t start = clock_ns(CLOCK_MONOTONIC), now = start;
	uint64_t operations, visits = 0, waited = 0;

	do {
		uint64_t asked, due = start + ++visits * VISIT_PERIOD_NS;

		if (now < due)
			sleep_ns(due - now);
		asked = clock_ns(CLOCK_MONOTONIC);
		cell->peer->loops->pairs(arena.object, 1);
		now = clock_ns(CLOCK_MONOTONIC);
		waited += now - asked;
	} while (now - start < cell->duration_ns);

	operations = team_join(team) + visits;
	objects_check(cell, arena.object, 1, operations);
	team_record_times(team, operations, sample);
	sample->metrics[METRIC_VISIT] = (double)waited / (double)visits;
}

struct relay {
	void *object;
	atomic_uint runner CACHE_ALIGNED;
};

/* The resting thread spins: taking a bias from a running thread costs the most. */
static struct tally run_legs(const struct worker *worker)
{
	const struct cell *cell = worker->team->cell;
	struct relay *relay = worker->team->context;
	struct tally tally = { 0 };

	do {
		/* Pairs with the other's store below. */
		if (atomic_load_explicit(&relay->runner, memory_order_acquire) != worker->index)
			continue;
		cell->peer->loops->pairs(relay->object, cell->size);
		tally.count += cell->size;
		atomic_store_explicit(&relay->runner, !worker->index, memory_order_release);
	} while (!team_stopping(worker->team));
	return tally;
}

void run_relay(const struct cell *cell, struct sample *sample)
{
	struct relay relay = { .object = objects_new(cell, 1) };
	struct team *team = team_start_apart(cell, run_legs, &relay);
	uint64_t operations;

	sleep_ns(cell->duration_ns);
	operations = team_join(team);
	objects_check(cell, relay.object, 1, operations);
	team_record_times(team, operations, sample);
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
