// SPDX-License-Identifier: MIT
#include "team.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../counters.h"
#include "../scheduling.h"

/* Workers read the clock themselves: on a busy machine their starter may be the last to run. */
static void *worker_main(void *argument)
{
	struct worker *worker = argument;
	uint64_t cpu_start, switches;

	pthread_barrier_wait(&worker->team->gate);
	/* Not pinned, because a lock may wait differently in a thread that has one CPU. */
	if (worker->team->apart)
		move_to(allowed_cpu(worker->index));
	switches = count_switches();
	cpu_start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	worker->start_ns = clock_ns(CLOCK_MONOTONIC);
	worker->tally = worker->team->body(worker);
	worker->end_ns = clock_ns(CLOCK_MONOTONIC);
	worker->cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_start;
	worker->switches = count_switches() - switches;
	return NULL;
}

static void worker_start(struct worker *worker)
{
	pid_t process;

	if (worker->team->cell->need != NEED_REGION) {
		must(pthread_create(&worker->thread, NULL, worker_main, worker), "pthread_create");
		return;
	}
	process = cell_fork();
	if (!process) {
		worker_main(worker);
		_exit(EXIT_SUCCESS);
	}
	worker->process = process;
}

static void worker_join(const struct worker *worker)
{
	int status;

	if (!worker->process)
		must(pthread_join(worker->thread, NULL), "pthread_join");
	else if (waitpid(worker->process, &status, 0) < 0)
		die_errno(errno, "waitpid");
	else if (status)
		die("worker process %u ended with wait status %#x", worker->index, status);
}

static struct team *assemble(const struct cell *cell, unsigned int size, bool apart,
			     worker_fn *body, void *context)
{
	struct team *team = map_zeroed(sizeof(*team) + size * sizeof(struct worker), MAP_SHARED);
	pthread_barrierattr_t attr;

	team->cell = cell;
	team->body = body;
	team->context = context;
	team->size = size;
	team->apart = apart;
	team->syscall_counter = cell->count_syscalls ? syscalls_open() : -1;
	must(pthread_barrierattr_init(&attr), "pthread_barrierattr_init");
	must(pthread_barrierattr_setpshared(&attr, PTHREAD_PROCESS_SHARED), "setpshared");
	must(pthread_barrier_init(&team->gate, &attr, size + 1), "pthread_barrier_init");
	pthread_barrierattr_destroy(&attr);

	for (unsigned int i = 0; i < size; i++) {
		team->workers[i].team = team;
		team->workers[i].index = i;
		worker_start(&team->workers[i]);
	}
	team->interrupts = count_interrupts();
	team->syscalls = syscalls_read(team->syscall_counter);
	pthread_barrier_wait(&team->gate);
	return team;
}

struct team *team_start(const struct cell *cell, unsigned int size, worker_fn *body, void *context)
{
	return assemble(cell, size, false, body, context);
}

struct team *team_start_apart(const struct cell *cell, worker_fn *body, void *context)
{
	return assemble(cell, 2, true, body, context);
}

uint64_t team_join(struct team *team)
{
	uint64_t total = 0;

	atomic_store(&team->stop, true);
	for (unsigned int i = 0; i < team->size; i++) {
		worker_join(&team->workers[i]);
		total += team->workers[i].tally.count;
	}
	team->syscalls = syscalls_read(team->syscall_counter) - team->syscalls;
	team->interrupts = count_interrupts() - team->interrupts;
	return total;
}

void team_record_times(const struct team *team, uint64_t operations, struct sample *sample)
{
	uint64_t start = UINT64_MAX, end = 0, cpu = 0, switches = 0;

	if (!operations)
		die("no operation completed; try a longer --duration");
	for (unsigned int i = 0; i < team->size; i++) {
		start = MIN(start, team->workers[i].start_ns);
		end = MAX(end, team->workers[i].end_ns);
		cpu += team->workers[i].cpu_ns;
		switches += team->workers[i].switches;
	}
	sample->metrics[METRIC_TIME] = (double)(end - start) / (double)operations;
	sample->metrics[METRIC_CPU] = (double)cpu / (double)operations;
	sample->metrics[METRIC_SYSCALLS] = team->syscalls / (double)operations;
	sample->metrics[METRIC_INTERRUPTS] = team->interrupts / (double)operations;
	sample->metrics[METRIC_SWITCHES] = (double)switches / (double)operations;
}

void team_record_share(const struct team *team, uint64_t operations, struct sample *sample)
{
	uint64_t least = UINT64_MAX;

	for (unsigned int i = 0; i < team->size; i++)
		least = MIN(least, team->workers[i].tally.count);
	sample->metrics[METRIC_SHARE] = 100.0 * (double)least * team->size / (double)operations;
}
