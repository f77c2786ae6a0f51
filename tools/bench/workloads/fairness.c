// SPDX-License-Identifier: MIT
#include "fairness.h"

#include <math.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "objects.h"
#include "team.h"

/* Waits are counted in buckets of 1 ns up to 32 ns, and from there in 16 for each doubling. */
#define STEP_BITS 4
#define STEPS	  (1U << STEP_BITS)
#define BUCKETS	  (64 * STEPS)

struct watch {
	void *object;
	atomic_uint arrived;

	struct {
		const struct worker *holder;
		uint64_t since_ns;
		uint64_t longest_ns;
		uint64_t total_ns;
		uint64_t overdue_ns;
	} guarded CACHE_ALIGNED;

	uint64_t waits[][BUCKETS] CACHE_ALIGNED; /* for each worker */
};

static unsigned int bucket_of(uint64_t ns)
{
	unsigned int shift = 63 - STEP_BITS - __builtin_clzll(ns | STEPS);

	return shift * STEPS + (unsigned int)(ns >> shift);
}

static double bucket_end_ns(unsigned int bucket)
{
	unsigned int shift = MAX(bucket / STEPS, 1) - 1;

	return ldexp(bucket - shift * STEPS + 1, (int)shift);
}

/* A tenure lasts until another worker has the lock, and counts once a second worker wants it. */
static void note_holder(struct watch *watch, const struct worker *worker, uint64_t now)
{
	if (watch->guarded.holder == worker || atomic_load(&watch->arrived) < 2)
		return;
	if (watch->guarded.holder) {
		uint64_t tenure = now - watch->guarded.since_ns;

		watch->guarded.longest_ns = MAX(watch->guarded.longest_ns, tenure);
		watch->guarded.total_ns += tenure;
		watch->guarded.overdue_ns += tenure > NSEC_PER_MSEC ? tenure : 0;
	}
	watch->guarded.holder = worker;
	watch->guarded.since_ns = now;
}

static struct tally take_turns(const struct worker *worker)
{
	const struct loops *loops = worker->team->cell->peer->loops;
	struct watch *watch = worker->team->context;
	struct tally tally = { 0 };

	atomic_fetch_add(&watch->arrived, 1);
	do {
		uint64_t asked = clock_ns(CLOCK_MONOTONIC), got;

		loops->hold(watch->object);
		got = clock_ns(CLOCK_MONOTONIC);
		note_holder(watch, worker, got);
		loops->release(watch->object);

		watch->waits[worker->index][bucket_of(got - asked)]++;
		tally.count++;
	} while (!team_stopping(worker->team));
	return tally;
}

/* The wait that only @rank others exceed, rounded up to the end of its bucket. */
static double wait_at_rank(const struct watch *watch, unsigned int workers, uint64_t rank)
{
	unsigned int bucket = BUCKETS;
	uint64_t seen = 0;

	while (bucket && seen <= rank) {
		bucket--;
		for (unsigned int i = 0; i < workers; i++)
			seen += watch->waits[i][bucket];
	}
	return bucket_end_ns(bucket);
}

void fairness_measure(const struct cell *cell, void *object, struct sample *sample)
{
	struct watch *watch = map_zeroed(sizeof(*watch) + cell->size * sizeof(watch->waits[0]),
					 MAP_SHARED);
	uint64_t operations;
	struct team *team;

	watch->object = object;
	team = team_start(cell, cell->size, take_turns, watch);
	sleep_ns(cell->duration_ns / 4);
	operations = team_join(team);

	objects_check(cell, object, 1, operations);
	sample->metrics[METRIC_WAIT] = wait_at_rank(watch, cell->size, operations / 1000);
	if (!watch->guarded.longest_ns)
		return;
	sample->metrics[METRIC_TENURE] = (double)watch->guarded.longest_ns;
	sample->metrics[METRIC_OVERDUE] = 100.0 * (double)watch->guarded.overdue_ns /
					  (double)watch->guarded.total_ns;
}
