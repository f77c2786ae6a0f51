// SPDX-License-Identifier: MIT
/* Reader-writer locks. */
#include <semaphore.h>
#include <sys/mman.h>

#include "team.h"
#include "workloads.h"

#define READS_BATCH	1024
#define MANY_THREADS	16
#define FREQUENT_WRITES 10

struct reading {
	void *page;
	uint64_t period; /* the mean number of operations to one write; 0 for no writes */
	sem_t has_read, may_end;
};

/* The sum counts the writes. They come at random, so that the workers do not fall into step. */
static struct tally read_and_write(const struct worker *worker)
{
	const struct reader_loops *loops = worker->team->cell->peer->readers;
	const struct reading *reading = worker->team->context;
	uint64_t state = worker->index, torn = 0;
	struct tally tally = { 0 };

	do {
		uint64_t reads = READS_BATCH;

		if (reading->period) {
			state = state * UINT64_C(6364136223846793005) + 1;
			reads = (state >> 32) * (2 * reading->period - 1) >> 32;
			loops->write(reading->page);
			tally.sum++;
		}
		torn |= loops->reads(reading->page, reads);
		tally.count += reads;
	} while (!team_stopping(worker->team));

	expect_equal("the difference that readers saw", torn, 0);
	tally.count += tally.sum;
	return tally;
}

static struct reading reading_new(const struct cell *cell, uint64_t period)
{
	const struct reader_loops *loops = cell->peer->readers;
	void *page = cell->need == NEED_REGION ?
			     cell->peer->map_region(cell->region_path, loops->page_size, 1) :
			     map_zeroed(loops->page_size, MAP_PRIVATE);

	loops->init(page, cell->need);
	return (struct reading){ .page = page, .period = period };
}

static void measure(const struct cell *cell, unsigned int workers, struct reading *reading,
		    struct sample *sample)
{
	struct team *team = team_start(cell, workers, read_and_write, reading);
	uint64_t operations, writes = 0;

	sleep_ns(cell->duration_ns);
	operations = team_join(team);
	for (unsigned int i = 0; i < workers; i++)
		writes += team->workers[i].tally.sum;
	expect_equal("the number of writes", *(uint64_t *)reading->page, writes);
	team_record_times(team, operations, sample);
}

void run_read(const struct cell *cell, struct sample *sample)
{
	struct reading reading = reading_new(cell, 0);

	measure(cell, cell->size, &reading, sample);
}

void run_mixed(const struct cell *cell, struct sample *sample)
{
	struct reading reading = reading_new(cell, cell->size);

	measure(cell, 2, &reading, sample);
}

void run_mixed_many(const struct cell *cell, struct sample *sample)
{
	struct reading reading = reading_new(cell, cell->size);

	measure(cell, MANY_THREADS, &reading, sample);
}

static struct tally read_once_and_idle(const struct worker *worker)
{
	struct reading *reading = worker->team->context;

	worker->team->cell->peer->readers->reads(reading->page, 1);
	sem_post(&reading->has_read);
	semaphore_wait(&reading->may_end);
	return (struct tally){ .count = 1 };
}

void run_mixed_idle(const struct cell *cell, struct sample *sample)
{
	struct reading reading = reading_new(cell, FREQUENT_WRITES);
	struct team *idlers;

	sem_init(&reading.has_read, 0, 0);
	sem_init(&reading.may_end, 0, 0);
	idlers = team_start(cell, cell->size, read_once_and_idle, &reading);
	for (unsigned int i = 0; i < cell->size; i++)
		semaphore_wait(&reading.has_read);

	measure(cell, 1, &reading, sample);
	for (unsigned int i = 0; i < cell->size; i++)
		sem_post(&reading.may_end);
	team_join(idlers);
}
