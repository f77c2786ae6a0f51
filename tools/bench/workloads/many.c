// SPDX-License-Identifier: MIT
/* Millions of objects, where a lock's size and the cost of its first uses count. */
#include <sched.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "objects.h"
#include "team.h"
#include "workloads.h"

#define RANDOM_OBJECTS	 2000000
#define HANDOVER_OBJECTS 1000000
#define PIPELINE_OBJECTS 500000
#define PIPELINE_BATCHES 256 /* that the maker may be ahead */
#define CROWD_OBJECTS	 10000
#define CROWD_BATCH	 250 /* divides CROWD_OBJECTS */

struct heap {
	void *objects;
	uint32_t *order;
	uint32_t count;
};

static struct heap heap_new(const struct cell *cell, uint32_t count)
{
	struct heap heap = {
		.objects = objects_new(cell, count),
		.order = map_zeroed(count * sizeof(*heap.order), MAP_PRIVATE),
		.count = count,
	};

	for (uint32_t i = 0; i < count; i++)
		heap.order[i] = i;
	return heap;
}

/* Fisher-Yates from a fixed seed, so that every lock gets the same order. */
static void heap_shuffle(struct heap *heap)
{
	uint64_t state = 1;

	for (uint32_t left = heap->count; left > 1; left--) {
		uint32_t last = heap->order[left - 1];
		uint32_t pick;

		state = state * UINT64_C(6364136223846793005) + 1;
		pick = (uint32_t)((state >> 32) * left >> 32);
		heap->order[left - 1] = heap->order[pick];
		heap->order[pick] = last;
	}
}

/* Lock each object once. Returns the nanoseconds that it took. */
static uint64_t heap_visit(const struct cell *cell, const struct heap *heap)
{
	uint64_t start = clock_ns(CLOCK_MONOTONIC);

	cell->peer->loops->visit(heap->objects, heap->order, heap->count);
	return clock_ns(CLOCK_MONOTONIC) - start;
}

void run_random(const struct cell *cell, struct sample *sample)
{
	struct heap heap = heap_new(cell, RANDOM_OBJECTS);
	uint64_t elapsed = 0, passes = 0;

	heap_shuffle(&heap);
	/* First uses are the hand-over's subject, so this pass is not timed. */
	heap_visit(cell, &heap);
	do {
		elapsed += heap_visit(cell, &heap);
		passes++;
	} while (elapsed < cell->duration_ns);

	objects_check(cell, heap.objects, heap.count, passes + 1);
	sample->metrics[METRIC_TIME] = (double)elapsed / (double)(passes * heap.count);
}

/* Each worker starts elsewhere in the order. They stop themselves, as their starter may starve. */
static struct tally roam(const struct worker *worker)
{
	struct team *team = worker->team;
	const struct heap *heap = team->context;
	struct tally tally = { 0 };

	do {
		size_t next = ((size_t)worker->index * CROWD_BATCH + tally.count) % heap->count;

		team->cell->peer->loops->visit(heap->objects, heap->order + next, CROWD_BATCH);
		tally.count += CROWD_BATCH;
		if (clock_ns(CLOCK_MONOTONIC) - worker->start_ns > team->cell->duration_ns)
			atomic_store(&team->stop, true);
	} while (!team_stopping(team));
	return tally;
}

void run_crowd(const struct cell *cell, struct sample *sample)
{
	struct heap heap = heap_new(cell, CROWD_OBJECTS);
	uint64_t operations;
	struct team *team;

	heap_shuffle(&heap);
	team = team_start(cell, cell->size, roam, &heap);
	while (!team_stopping(team))
		sleep_ns(10 * NSEC_PER_MSEC);
	operations = team_join(team);
	expect_equal("the sum of the counts", objects_total(cell, heap.objects, heap.count),
		     operations);
	team_record_times(team, operations, sample);
}

struct handover {
	struct heap heap;
	uint64_t taker_ns;
};

static struct tally take_over(const struct worker *worker)
{
	struct handover *handover = worker->team->context;

	handover->taker_ns = heap_visit(worker->team->cell, &handover->heap);
	atomic_store(&worker->team->stop, true);
	return (struct tally){ .count = handover->heap.count };
}

/* Both passes are timed, so an object counts as two operations. Initialisation is not timed. */
void run_handover(const struct cell *cell, struct sample *sample)
{
	struct handover handover = { .heap = heap_new(cell, HANDOVER_OBJECTS) };
	uint64_t maker_ns = heap_visit(cell, &handover.heap);
	struct team *taker = team_start(cell, 1, take_over, &handover);

	/* The maker stays on its CPU: taking a bias from a running thread costs the most. */
	while (!team_stopping(taker))
		sched_yield();
	team_join(taker);

	objects_check(cell, handover.heap.objects, HANDOVER_OBJECTS, 2);
	sample->metrics[METRIC_TIME] = (double)(maker_ns + handover.taker_ns) /
				       (2 * HANDOVER_OBJECTS);
	if (cell->peer->barriers)
		sample->metrics[METRIC_BARRIERS] = (double)cell->peer->barriers();
}

void run_own_after_handover(const struct cell *cell, struct sample *sample)
{
	struct sample unused;

	run_handover(cell, &unused);
	run_own(cell, sample);
}

struct pipeline {
	struct heap heap;
	struct {
		atomic_size_t done CACHE_ALIGNED;
	} stages[2]; /* the maker's and the consumer's */
};

/* Each stage reads the other's progress only when it has used up what it last read. */
static struct tally run_stage(const struct worker *worker)
{
	const struct cell *cell = worker->team->cell;
	struct pipeline *pipeline = worker->team->context;
	const struct heap *heap = &pipeline->heap;
	const atomic_size_t *other = &pipeline->stages[!worker->index].done;
	size_t lead = worker->index ? 0 : (size_t)PIPELINE_BATCHES * cell->size;
	size_t done = 0, limit = 0;

	while (done < heap->count) {
		size_t batch = MIN(cell->size, heap->count - done);

		/* Pairs with the other's store below. */
		while (done + batch > limit)
			limit = atomic_load_explicit(other, memory_order_acquire) + lead;
		cell->peer->loops->visit(heap->objects, heap->order + done, batch);
		done += batch;
		atomic_store_explicit(&pipeline->stages[worker->index].done, done,
				      memory_order_release);
	}
	return (struct tally){ .count = done };
}

/* An object counts as two operations, as in the hand-over. */
void run_pipeline(const struct cell *cell, struct sample *sample)
{
	struct pipeline pipeline = { .heap = heap_new(cell, PIPELINE_OBJECTS) };
	struct team *team = team_start_apart(cell, run_stage, &pipeline);
	uint64_t operations = team_join(team);

	objects_check(cell, pipeline.heap.objects, PIPELINE_OBJECTS, 2);
	team_record_times(team, operations, sample);
	if (cell->peer->barriers)
		sample->metrics[METRIC_BARRIERS] = (double)cell->peer->barriers();
}
