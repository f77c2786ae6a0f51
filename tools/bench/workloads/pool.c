// SPDX-License-Identifier: MIT
/*
 * A pool of threads that wait on one monitor. They are threads in a region too, and end with the
 * cell's process. They report by a semaphore, which is the same for every lock.
 */
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../counters.h"
#include "../util.h"
#include "objects.h"
#include "workloads.h"

#define STACK_SIZE ((size_t)256 * 1024)

/* Time for a thread that has begun to wait to stop spinning and fall asleep. */
#define SETTLE_NS      (10 * NSEC_PER_MSEC)
#define IDLE_SETTLE_NS (100 * NSEC_PER_MSEC)

/* Enough to hide what reading the CPU time of 10,000 threads costs. */
#define MIN_JOBS 1000

/* Threads beside the waiters: the cell's own, and any that a lock starts. */
#define OTHER_THREADS 16

/* To count the system calls of idle threads, the caller sleeps and reads the count. */
#define OWN_SYSCALLS 2

struct pool {
	const struct peer *peer;
	void *monitor;
	int syscall_counter;
	pthread_t last; /* the waiter that started last */
	sem_t done;

	/* Under the monitor. */
	uint64_t put CACHE_ALIGNED;
	uint64_t taken;
	uint64_t awaited; /* post @done when @taken reaches it */
};

/* Totals of the whole process. */
struct usage {
	double time_ns;
	double cpu_ns;
	double switches;
	double syscalls;
};

/* Add @sign times the totals: -1 at the start of a timed part, and 1 at its end. */
static void usage_add(struct usage *usage, const struct pool *pool, int sign)
{
	/* The kernel visits every thread for these, so the clocks are read on the inside. */
	if (sign > 0) {
		usage->time_ns += (double)clock_ns(CLOCK_MONOTONIC);
		usage->cpu_ns += (double)clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	}
	usage->switches += sign * (double)count_process_switches();
	usage->syscalls += sign * syscalls_read(pool->syscall_counter);
	if (sign < 0) {
		usage->cpu_ns -= (double)clock_ns(CLOCK_PROCESS_CPUTIME_ID);
		usage->time_ns -= (double)clock_ns(CLOCK_MONOTONIC);
	}
}

static void usage_record(const struct usage *usage, double operations, struct sample *sample)
{
	sample->metrics[METRIC_TIME] = usage->time_ns / operations;
	sample->metrics[METRIC_CPU] = usage->cpu_ns / operations;
	sample->metrics[METRIC_SWITCHES] = usage->switches / operations;
	sample->metrics[METRIC_SYSCALLS] = usage->syscalls / operations;
}

/* Count one more as taken, and exit. */
static void take(struct pool *pool)
{
	bool report = ++pool->taken == pool->awaited;

	pool->peer->loops->release(pool->monitor);
	if (report)
		sem_post(&pool->done);
}

/* Each job is for one waiter. */
static void *take_jobs(void *argument)
{
	struct pool *pool = argument;

	pool->peer->loops->hold(pool->monitor);
	sem_post(&pool->done);
	for (;;) {
		while (pool->taken == pool->put)
			pool->peer->calls->await(pool->monitor);
		take(pool);
		pool->peer->loops->hold(pool->monitor);
	}
	return NULL;
}

/* Each job is for every waiter. */
static void *take_news(void *argument)
{
	struct pool *pool = argument;

	pool->peer->loops->hold(pool->monitor);
	sem_post(&pool->done);
	for (uint64_t seen = 0;; seen++) {
		while (seen == pool->put)
			pool->peer->calls->await(pool->monitor);
		take(pool);
		pool->peer->loops->hold(pool->monitor);
	}
	return NULL;
}

static void expect_taken(struct pool *pool, uint64_t expected)
{
	pool->peer->loops->hold(pool->monitor);
	expect_equal("the number of jobs taken", pool->taken, expected);
	pool->peer->loops->release(pool->monitor);
}

/* Returns once @size threads wait. */
static struct pool *pool_start(const struct cell *cell, unsigned int size, void *(*body)(void *))
{
	struct pool *pool = map_zeroed(sizeof(*pool), MAP_PRIVATE);
	pthread_attr_t attr;

	pool->peer = cell->peer;
	pool->monitor = monitor_new(cell, size + OTHER_THREADS);
	pool->syscall_counter = cell->count_syscalls ? syscalls_open() : -1;
	semaphore_init(&pool->done);
	must(pthread_attr_init(&attr), "pthread_attr_init");
	must(pthread_attr_setstacksize(&attr, STACK_SIZE), "pthread_attr_setstacksize");
	for (unsigned int i = 0; i < size; i++) {
		must(pthread_create(&pool->last, &attr, body, pool), "pthread_create");
		semaphore_wait(&pool->done);
	}
	pthread_attr_destroy(&attr);
	expect_taken(pool, 0);
	sleep_ns(SETTLE_NS);
	return pool;
}

/* Put one job, and have @done posted when @awaited are taken in all, unless that is 0. */
static void put(struct pool *pool, void (*notify)(void *monitor), uint64_t awaited)
{
	pool->peer->loops->hold(pool->monitor);
	pool->put++;
	pool->awaited = awaited;
	notify(pool->monitor);
	pool->peer->loops->release(pool->monitor);
}

void run_pool(const struct cell *cell, struct sample *sample)
{
	struct pool *pool = pool_start(cell, cell->size, take_jobs);
	struct usage usage = { 0 };
	uint64_t end, jobs = 0;

	usage_add(&usage, pool, -1);
	end = clock_ns(CLOCK_MONOTONIC) + cell->duration_ns;
	do {
		put(pool, pool->peer->calls->notify, ++jobs);
		semaphore_wait(&pool->done);
	} while (clock_ns(CLOCK_MONOTONIC) < end || jobs < MIN_JOBS);
	usage_add(&usage, pool, 1);

	expect_taken(pool, jobs);
	usage_record(&usage, (double)jobs, sample);
}

void run_notify_all(const struct cell *cell, struct sample *sample)
{
	struct pool *pool = pool_start(cell, cell->size, take_news);
	uint64_t end = clock_ns(CLOCK_MONOTONIC) + cell->duration_ns;
	struct usage usage = { 0 };
	uint64_t rounds = 0;

	do {
		usage_add(&usage, pool, -1);
		put(pool, pool->peer->calls->notify_all, ++rounds * cell->size);
		semaphore_wait(&pool->done);
		usage_add(&usage, pool, 1);
		expect_taken(pool, rounds * cell->size);
		sleep_ns(SETTLE_NS);
	} while (clock_ns(CLOCK_MONOTONIC) < end);
	usage_record(&usage, (double)rounds, sample);
}

void run_paced(const struct cell *cell, struct sample *sample)
{
	struct pool *pool = pool_start(cell, 1, take_jobs);
	uint64_t now, end, cpu_start, events = 0;
	struct usage usage = { 0 };
	clockid_t consumer;

	must(pthread_getcpuclockid(pool->last, &consumer), "pthread_getcpuclockid");
	cpu_start = clock_ns(consumer);
	usage_add(&usage, pool, -1);
	now = clock_ns(CLOCK_MONOTONIC);
	end = now + cell->duration_ns;
	do {
		/* A producer that is late does not catch up, as that would make a burst. */
		now = spin_until(now + cell->size * NSEC_PER_USEC);
		events++;
		put(pool, pool->peer->calls->notify, now < end ? 0 : events);
	} while (now < end);
	semaphore_wait(&pool->done);
	usage_add(&usage, pool, 1);
	usage.cpu_ns = (double)(clock_ns(consumer) - cpu_start);

	expect_taken(pool, events);
	usage_record(&usage, (double)events, sample);
}

struct sleeper {
	pid_t thread;
	struct thread_usage usage;
};

/* Note every thread of the process but the caller. Returns how many there are. */
static size_t list_sleepers(struct sleeper *sleepers, size_t room)
{
	DIR *tasks = opendir("/proc/self/task");
	const struct dirent *task;
	pid_t self = gettid();
	size_t count = 0;

	if (!tasks)
		die_errno(errno, "/proc/self/task");
	while ((task = readdir(tasks))) {
		pid_t thread = (pid_t)strtol(task->d_name, NULL, 10);

		if (!thread || thread == self)
			continue;
		if (count == room)
			die("the process has more than %zu threads", room);
		sleepers[count++] = (struct sleeper){ thread, count_thread(thread) };
	}
	closedir(tasks);
	return count;
}

void run_idle(const struct cell *cell, struct sample *sample)
{
	struct pool *pool = pool_start(cell, cell->size, take_news);
	size_t count, room = cell->size + OTHER_THREADS;
	struct sleeper *sleepers = map_zeroed(room * sizeof(*sleepers), MAP_PRIVATE);
	double seconds, syscalls, cpu_ns = 0;
	uint64_t start, wakes = 0;
	unsigned int woken = 0;

	/* Reading all threads takes a while, so each pass is timed from its start. */
	sleep_ns(IDLE_SETTLE_NS);
	start = clock_ns(CLOCK_MONOTONIC);
	count = list_sleepers(sleepers, room);
	syscalls = syscalls_read(pool->syscall_counter);
	sleep_ns(cell->duration_ns);
	syscalls = syscalls_read(pool->syscall_counter) - syscalls - OWN_SYSCALLS;
	seconds = (double)(clock_ns(CLOCK_MONOTONIC) - start) / (double)NSEC_PER_SEC;
	for (size_t i = 0; i < count; i++) {
		struct thread_usage usage = count_thread(sleepers[i].thread);

		cpu_ns += (double)(usage.cpu_ns - sleepers[i].usage.cpu_ns);
		wakes += usage.runs - sleepers[i].usage.runs;
		woken += usage.runs != sleepers[i].usage.runs;
	}

	/* They were waiters all along. */
	put(pool, pool->peer->calls->notify_all, cell->size);
	semaphore_wait(&pool->done);
	expect_taken(pool, cell->size);

	sample->metrics[METRIC_TIME] = cpu_ns / seconds;
	sample->metrics[METRIC_WOKEN] = woken;
	sample->metrics[METRIC_SWITCHES] = (double)wakes / seconds;
	sample->metrics[METRIC_SYSCALLS] = syscalls * (double)NSEC_PER_SEC /
					   (double)cell->duration_ns;
}
