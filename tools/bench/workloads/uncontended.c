// SPDX-License-Identifier: MIT
/* One thread on a few locks that nobody else wants, after various histories. */
#include "../shapes/shapes.h"
#include "../shapes/steps.h"
#include "objects.h"
#include "team.h"
#include "workloads.h"

/* Operations between two looks at the clock: enough to hide even a slow clock source. */
#define BATCH 65536

#define CONTENDERS    4
#define CONTENTION_NS (10 * NSEC_PER_MSEC)

/* What to time: @rounds, with @operations enter-exit pairs each, spread over @count objects. */
struct solo {
	void (*rounds)(void *objects, uint64_t rounds); /* NULL for the nest loop */
	void *objects;
	size_t count;
	size_t operations;
};

/* Returns nanoseconds per operation. */
static double repeat(const struct cell *cell, const struct solo *solo, uint64_t duration_ns)
{
	uint64_t rounds = BATCH / solo->operations;
	uint64_t start = clock_ns(CLOCK_MONOTONIC);
	uint64_t elapsed, operations = 0;

	do {
		if (solo->rounds)
			solo->rounds(solo->objects, rounds);
		else
			cell->peer->loops->nest(solo->objects, solo->count > 1, solo->operations,
						rounds);
		operations += rounds * solo->operations;
		elapsed = clock_ns(CLOCK_MONOTONIC) - start;
	} while (elapsed < duration_ns);

	objects_check(cell, solo->objects, solo->count, operations / solo->count);
	return (double)elapsed / (double)operations;
}

static void time_solo(const struct cell *cell, const struct solo *solo, struct sample *sample)
{
	repeat(cell, solo, cell->duration_ns / 10);
	sample->metrics[METRIC_TIME] = repeat(cell, solo, cell->duration_ns);
}

static void time_object(const struct cell *cell, void (*rounds)(void *, uint64_t), void *object,
			struct sample *sample)
{
	struct solo solo = { .rounds = rounds, .objects = object, .count = 1, .operations = 1 };

	time_solo(cell, &solo, sample);
}

/* Time the pairs loop in the cell's shape, and count its instructions in the state that it reached. */
static void time_pairs(const struct cell *cell, void *object, struct sample *sample)
{
	pairs_fn *pairs = shape_pairs(cell->shape, cell->peer);

	time_object(cell, pairs, object, sample);
	if (!cell->count_steps)
		return;
	sample->metrics[METRIC_STEPS] = steps_per_round(pairs, object);
	sample->metrics[METRIC_ADDED] = sample->metrics[METRIC_STEPS] -
					steps_per_round(shape_bare(cell->shape), object);
}

static void time_nest(const struct cell *cell, size_t count, struct sample *sample)
{
	struct solo solo = {
		.objects = objects_new(cell, count),
		.count = count,
		.operations = cell->size,
	};

	time_solo(cell, &solo, sample);
}

void run_own(const struct cell *cell, struct sample *sample)
{
	time_pairs(cell, objects_new(cell, 1), sample);
}

void run_after_two(const struct cell *cell, struct sample *sample)
{
	void *object = objects_new(cell, 1);

	/* This thread goes first and stays alive, so a bias has to be revoked, not inherited. */
	cell->peer->loops->pairs(object, 1);
	objects_check(cell, object, 1, 1);
	contend(cell, object, 1, 0);
	time_pairs(cell, object, sample);
}

void run_after_contention(const struct cell *cell, struct sample *sample)
{
	void *object = objects_new(cell, 1);

	contend(cell, object, CONTENDERS, CONTENTION_NS);
	time_pairs(cell, object, sample);
}

void run_try(const struct cell *cell, struct sample *sample)
{
	time_object(cell, cell->peer->loops->try_pairs, objects_new(cell, 1), sample);
}

void run_nested(const struct cell *cell, struct sample *sample)
{
	time_nest(cell, cell->size, sample);
}

void run_recursive(const struct cell *cell, struct sample *sample)
{
	time_nest(cell, 1, sample);
}

void run_hash(const struct cell *cell, struct sample *sample)
{
	time_object(cell, cell->peer->hashes, objects_new(cell, 1), sample);
}

void run_deadline(const struct cell *cell, struct sample *sample)
{
	time_object(cell, cell->peer->timed_pairs, objects_new(cell, 1), sample);
}
