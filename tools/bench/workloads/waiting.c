// SPDX-License-Identifier: MIT
/* Threads that wait and notify. */
#include <sys/mman.h>

#include "objects.h"
#include "team.h"
#include "workloads.h"

struct exchange {
	void *monitor;
	struct channel *channel;
};

static struct tally play(const struct worker *worker)
{
	const struct loops *loops = worker->team->cell->peer->loops;
	const struct exchange *exchange = worker->team->context;

	return (struct tally){
		.count = loops->volley(exchange->monitor, exchange->channel, worker->index),
	};
}

static bool is_producer(const struct worker *worker)
{
	return worker->index % 2 == 0;
}

static struct tally trade(const struct worker *worker)
{
	const struct loops *loops = worker->team->cell->peer->loops;
	const struct exchange *exchange = worker->team->context;

	if (is_producer(worker))
		return loops->produce(exchange->monitor, exchange->channel);
	return loops->consume(exchange->monitor, exchange->channel);
}

/* Run the workers on @channel for the cell's duration, then close it and wait for them. */
static const struct team *run_exchange(const struct cell *cell, unsigned int workers,
				       worker_fn *body, struct channel *channel)
{
	struct exchange exchange = { .monitor = monitor_new(cell, workers + 1),
				     .channel = channel };
	struct team *team = team_start(cell, workers, body, &exchange);

	sleep_ns(cell->duration_ns);
	cell->peer->loops->close(exchange.monitor, channel);
	team_join(team);
	return team;
}

void run_ping_pong(const struct cell *cell, struct sample *sample)
{
	struct channel *channel = map_zeroed(sizeof(*channel), MAP_PRIVATE);
	const struct team *team = run_exchange(cell, 2, play, channel);
	uint64_t turns = channel->put;

	expect_equal("the first player's count", team->workers[0].tally.count, (turns + 1) / 2);
	expect_equal("the second player's count", team->workers[1].tally.count, turns / 2);
	team_record_times(team, turns, sample);
}

void run_queue(const struct cell *cell, struct sample *sample)
{
	struct channel *channel = map_zeroed(sizeof(*channel), MAP_PRIVATE);
	const struct team *team = run_exchange(cell, 2 * cell->size, trade, channel);
	struct tally produced = { 0 }, consumed = { 0 };

	for (unsigned int i = 0; i < team->size; i++) {
		const struct worker *worker = &team->workers[i];
		struct tally *total = is_producer(worker) ? &produced : &consumed;

		total->count += worker->tally.count;
		total->sum += worker->tally.sum;
	}
	expect_equal("the number of items produced", produced.count, channel->put);
	expect_equal("the number of items consumed", consumed.count, produced.count);
	expect_equal("the sum of the items consumed", consumed.sum, produced.sum);
	team_record_times(team, consumed.count, sample);
}
