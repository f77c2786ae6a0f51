// SPDX-License-Identifier: MIT
/*
 * A thread wants a lock, behind others that cannot run. The cell's own thread directs a scene, in
 * which each actor is a team of one, and so a process in a region.
 */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../counters.h"
#include "../scheduling.h"
#include "objects.h"
#include "team.h"
#include "workloads.h"

#define SCENES	   5
#define MAX_ACTORS 16

/* Time for a contender to fall asleep, and to have waited for longer than any lock's turn. */
#define SETTLE_NS (5 * NSEC_PER_MSEC)
/* How long others are kept from running, at most: so a stall that long may be an endless one. */
#define HINDER_NS (300 * NSEC_PER_MSEC)
/* What the low holder has left to do. */
#define HOLD_NS	  (2 * NSEC_PER_MSEC)

struct scene {
	const struct cell *cell;
	void *objects;
	void *wanted;
	void *spare; /* for a thread's first enter, which is slower */
	int syscall_counter;
	bool starve; /* hinder by a hog on @hog_cpu, and not by a signal */
	int hog_cpu;
	struct team *actors[MAX_ACTORS];
	unsigned int actor_count;
	unsigned int holders;
	sem_t ready, low_go, hog_go, high_go;
	atomic_bool over;

	uint64_t start_ns;
	double start_syscalls;
	struct sample result;
};

/* Returns once the actor has posted @ready. */
static const struct worker *actor_start(struct scene *scene, worker_fn *body)
{
	struct team *team;

	if (scene->actor_count == MAX_ACTORS)
		die("a scene has at most %d actors", MAX_ACTORS);
	team = team_start(scene->cell, 1, body, scene);
	scene->actors[scene->actor_count++] = team;
	semaphore_wait(&scene->ready);
	return &team->workers[0];
}

static void start_clock(struct scene *scene)
{
	scene->start_syscalls = syscalls_read(scene->syscall_counter);
	scene->start_ns = clock_ns(CLOCK_MONOTONIC);
}

/* The enter that is measured, and its exit. If it @starts the clock, an exit may come first. */
static void timed_enter(struct scene *scene, bool starts, bool exit_first)
{
	const struct loops *loops = scene->cell->peer->loops;
	double *metrics = scene->result.metrics;
	uint64_t switches = count_switches();
	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	if (starts)
		start_clock(scene);
	if (exit_first)
		loops->release(scene->wanted);
	loops->hold(scene->wanted);
	metrics[METRIC_TIME] = (double)(clock_ns(CLOCK_MONOTONIC) - scene->start_ns);
	/* The reading counts itself. */
	metrics[METRIC_SYSCALLS] = syscalls_read(scene->syscall_counter) - scene->start_syscalls -
				   1;
	metrics[METRIC_CPU] = (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
	metrics[METRIC_SWITCHES] = (double)(count_switches() - switches);
	scene->over = true;
	loops->release(scene->wanted);
}

static struct tally act_hog(const struct worker *worker)
{
	struct scene *scene = worker->team->context;
	uint64_t end;

	if (scene->starve)
		pin(scene->hog_cpu);
	set_priority(PRIORITY_HOG);
	sem_post(&scene->ready);
	if (!scene->starve)
		semaphore_wait(&scene->hog_go);
	end = clock_ns(CLOCK_MONOTONIC) + HINDER_NS;
	while (!scene->over && clock_ns(CLOCK_MONOTONIC) < end)
		;
	return (struct tally){ 0 };
}

static struct tally act_elder(const struct worker *worker)
{
	struct scene *scene = worker->team->context;
	struct tally tally = { 0 };

	if (scene->starve)
		pin(scene->hog_cpu);
	sem_post(&scene->ready);
	do {
		scene->cell->peer->loops->pairs(scene->wanted, 1);
		tally.count++;
	} while (!scene->over);
	return tally;
}

static struct tally act_younger(const struct worker *worker)
{
	struct scene *scene = worker->team->context;

	if (scene->starve)
		set_priority(PRIORITY_HIGH);
	scene->cell->peer->loops->pairs(scene->spare, 1);
	sem_post(&scene->ready);
	timed_enter(scene, false, false);
	return (struct tally){ 0 };
}

/* Returns when the scene is over, or has lasted too long. */
static void await_end(const struct scene *scene)
{
	uint64_t end = clock_ns(CLOCK_MONOTONIC) + HINDER_NS;

	while (!scene->over && clock_ns(CLOCK_MONOTONIC) < end)
		sleep_ns(HINDER_NS / 30);
}

/* One thread cannot be stopped, but a handler can keep it, as a garbage collector's does. */
static void stay_in_handler(int number, siginfo_t *info, void *context)
{
	struct scene *scene = info->si_value.sival_ptr;
	int saved = errno;

	(void)number;
	(void)context;
	sem_post(&scene->ready);
	semaphore_wait(&scene->low_go);
	errno = saved;
}

static void stop(struct scene *scene, const struct worker *elder)
{
	struct sigaction action = { .sa_sigaction = stay_in_handler, .sa_flags = SA_SIGINFO };

	if (elder->process) {
		if (kill(elder->process, SIGSTOP) || waitpid(elder->process, NULL, WUNTRACED) < 0)
			die_errno(errno, "cannot stop a contender");
		return;
	}
	sigaction(SIGUSR1, &action, NULL);
	must(pthread_sigqueue(elder->thread, SIGUSR1, (union sigval){ .sival_ptr = scene }),
	     "pthread_sigqueue");
	semaphore_wait(&scene->ready);
}

/* Lets the stopped elders go on in the end, as the director may be stalled behind them. */
static struct tally act_resumer(const struct worker *worker)
{
	struct scene *scene = worker->team->context;

	sem_post(&scene->ready);
	await_end(scene);
	for (unsigned int i = 0; i < scene->cell->size; i++) {
		pid_t process = scene->actors[i]->workers[0].process;

		if (process)
			kill(process, SIGCONT);
		else
			sem_post(&scene->low_go);
	}
	return (struct tally){ 0 };
}

/* The lock is then wanted by a younger sleeper, or with @again by the director, at once. */
static void direct_stall(struct scene *scene, bool again)
{
	const struct cell *cell = scene->cell;

	cell->peer->loops->hold(scene->wanted);
	for (unsigned int i = 0; i < cell->size; i++)
		actor_start(scene, act_elder);
	sleep_ns(SETTLE_NS);
	if (!scene->starve) {
		/* So the oldest is stopped after it was woken, and the others as they sleep. */
		cell->peer->loops->release(scene->wanted);
		cell->peer->loops->hold(scene->wanted);
		for (unsigned int i = 0; i < cell->size; i++)
			stop(scene, &scene->actors[i]->workers[0]);
	}
	if (!again) {
		actor_start(scene, act_younger);
		sleep_ns(SETTLE_NS);
	}
	actor_start(scene, scene->starve ? act_hog : act_resumer);
	sleep_ns(NSEC_PER_MSEC);

	if (again) {
		timed_enter(scene, true, true);
		return;
	}
	start_clock(scene);
	cell->peer->loops->release(scene->wanted);
}

static void direct_sleeper(struct scene *scene)
{
	direct_stall(scene, false);
}

static void direct_again(struct scene *scene)
{
	direct_stall(scene, true);
}

/* Holder 0 has work left. Each further one holds its own lock, and sleeps for the one before. */
static struct tally act_holder(const struct worker *worker)
{
	struct scene *scene = worker->team->context;
	const struct cell *cell = scene->cell;
	unsigned int index = scene->holders++;

	set_priority(PRIORITY_LOW);
	cell->peer->loops->hold(object_at(cell, scene->objects, index));
	sem_post(&scene->ready);
	if (index) {
		cell->peer->loops->pairs(object_at(cell, scene->objects, index - 1), 1);
	} else {
		semaphore_wait(&scene->low_go);
		spin_until(clock_ns(CLOCK_MONOTONIC) + HOLD_NS);
	}
	cell->peer->loops->release(object_at(cell, scene->objects, index));
	return (struct tally){ 0 };
}

static struct tally act_high(const struct worker *worker)
{
	struct scene *scene = worker->team->context;

	set_priority(PRIORITY_HIGH);
	scene->cell->peer->loops->pairs(scene->spare, 1);
	sem_post(&scene->ready);
	semaphore_wait(&scene->high_go);
	timed_enter(scene, true, false);
	return (struct tally){ 0 };
}

/* All are on one CPU, so nobody runs before the director sleeps. */
static void direct_inversion(struct scene *scene)
{
	set_priority(PRIORITY_DIRECTOR);
	for (unsigned int i = 0; i < scene->cell->size; i++)
		actor_start(scene, act_holder);
	actor_start(scene, act_hog);
	actor_start(scene, act_high);
	sleep_ns(SETTLE_NS);
	sem_post(&scene->low_go);
	sem_post(&scene->hog_go);
	sem_post(&scene->high_go);
}

struct play {
	void (*direct)(struct scene *scene);
	bool starve;
	bool chain; /* of as many locks as the cell's size, which lend priorities */
};

/* A stall may need a race, so a median would hide it. */
static void record_means(const struct scene scenes[SCENES], struct sample *sample)
{
	static const enum metric metrics[] = { METRIC_TIME, METRIC_CPU, METRIC_SYSCALLS,
					       METRIC_SWITCHES };

	for (size_t metric = 0; metric < ARRAY_SIZE(metrics); metric++) {
		double total = 0;

		for (size_t i = 0; i < SCENES; i++)
			total += scenes[i].result.metrics[metrics[metric]];
		sample->metrics[metrics[metric]] = total / SCENES;
	}
}

/* Each scene has fresh locks and fresh actors. */
static void perform(const struct cell *cell, struct play play, struct sample *sample)
{
	struct scene *scenes = map_zeroed(SCENES * sizeof(*scenes), MAP_SHARED);
	size_t locks = play.chain ? cell->size : 1;
	void *objects = (play.chain ? objects_new_lending : objects_new)(cell,
									 SCENES * (locks + 1));
	int syscall_counter = cell->count_syscalls ? syscalls_open() : -1;
	int hog_cpu = play.starve ? allowed_cpu(1) : 0;

	if (play.starve)
		pin(allowed_cpu(0));
	for (size_t i = 0; i < SCENES; i++) {
		struct scene *scene = &scenes[i];
		/* Of each lock, beside those that the elders count. */
		uint64_t exits = play.chain || play.starve ? 2 : 3;

		scene->cell = cell;
		scene->objects = object_at(cell, objects, i * (locks + 1));
		scene->wanted = object_at(cell, scene->objects, locks - 1);
		scene->spare = object_at(cell, scene->objects, locks);
		scene->syscall_counter = syscall_counter;
		scene->starve = play.starve;
		scene->hog_cpu = hog_cpu;
		semaphore_init(&scene->ready);
		semaphore_init(&scene->low_go);
		semaphore_init(&scene->hog_go);
		semaphore_init(&scene->high_go);

		play.direct(scene);
		while (scene->actor_count)
			exits += team_join(scene->actors[--scene->actor_count]);
		objects_check(cell, scene->objects, locks, exits);
		/* The kernel throttles real-time threads that leave a CPU no rest. */
		sleep_ns((uint64_t)scene->result.metrics[METRIC_TIME] / 4);
	}
	record_means(scenes, sample);
}

void run_stopped(const struct cell *cell, struct sample *sample)
{
	perform(cell, (struct play){ .direct = direct_sleeper }, sample);
}

void run_stopped_again(const struct cell *cell, struct sample *sample)
{
	perform(cell, (struct play){ .direct = direct_again }, sample);
}

void run_starved(const struct cell *cell, struct sample *sample)
{
	perform(cell, (struct play){ .direct = direct_sleeper, .starve = true }, sample);
}

void run_starved_again(const struct cell *cell, struct sample *sample)
{
	perform(cell, (struct play){ .direct = direct_again, .starve = true }, sample);
}

void run_inversion(const struct cell *cell, struct sample *sample)
{
	perform(cell, (struct play){ .direct = direct_inversion, .chain = true }, sample);
}
