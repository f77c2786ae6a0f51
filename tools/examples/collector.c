// SPDX-License-Identifier: MIT
/*
 * A copying collector whose objects have a marklock for a header.
 *
 *	usage: collector [OBJECTS [COLLECTIONS]]
 *
 * Threads lock, hash and wait on the objects, and stop for the collector with locks held. Each
 * collection moves every object and then makes the old space inaccessible, so any use of an old
 * address, by the program or by the library, is a crash.
 */
#include <errno.h>
#include <marklock.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MUTATORS  3U
#define MIN_STEPS 2000U /* between two collections */
#define MAX_AGE	  15U

/* The first objects have parts to play. The mutators crowd on the hot ones, and visit the rest. */
enum {
	NESTED,
	CONTENDED,
	AWAITED,
	FIRST_HOT,
	FIRST_COLD = FIRST_HOT + 4,
};

struct object {
	marklock_t header;
	struct object *partner;
	uint32_t number;
	uint32_t hash; /* as first seen; under the lock */
	uint32_t visits;
};

struct census {
	unsigned long moved, held, nested, contended, awaited, hashed;
};

/* An address is good until the next safepoint or blocking call, so threads go by these. */
static struct object **roots;
static uint32_t nr_objects;
static struct object *space, *space_top;

static struct {
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	unsigned int running; /* threads that may be using addresses */
	atomic_bool stopping;
} world = { .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };

static atomic_ulong steps;
static atomic_bool finished;

static void check(int err)
{
	if (err) {
		fprintf(stderr, "collector: %s: %s\n", strerror(err), marklock_error());
		exit(1);
	}
}

static void verify(bool right, const char *claim)
{
	if (!right) {
		fprintf(stderr, "collector: it is not true that %s\n", claim);
		exit(1);
	}
}

static marklock_t *lock_of(uint32_t number)
{
	return &roots[number]->header;
}

static void leave_heap(void *unused __attribute__((unused)))
{
	pthread_mutex_lock(&world.mutex);
	if (!--world.running)
		pthread_cond_broadcast(&world.changed);
	pthread_mutex_unlock(&world.mutex);
}

static void enter_heap(void *unused __attribute__((unused)))
{
	pthread_mutex_lock(&world.mutex);
	while (world.stopping)
		pthread_cond_wait(&world.changed, &world.mutex);
	world.running++;
	pthread_mutex_unlock(&world.mutex);
}

static void safepoint(void)
{
	if (world.stopping) {
		leave_heap(NULL);
		enter_heap(NULL);
	}
}

static void stop_world(void)
{
	pthread_mutex_lock(&world.mutex);
	world.stopping = true;
	while (world.running)
		pthread_cond_wait(&world.changed, &world.mutex);
	pthread_mutex_unlock(&world.mutex);
}

static void resume_world(void)
{
	pthread_mutex_lock(&world.mutex);
	world.stopping = false;
	pthread_cond_broadcast(&world.changed);
	pthread_mutex_unlock(&world.mutex);
}

static struct marklock_info inspect(const marklock_t *lock)
{
	struct marklock_info info;

	check(marklock_inspect(lock, &info));
	return info;
}

static void new_space(void)
{
	space = mmap(NULL, nr_objects * sizeof(*space), PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	check(space == MAP_FAILED ? errno : 0);
	space_top = space;
}

/* Frees the memory and keeps the addresses, so that nothing else comes to lie there. */
static void retire_space(struct object *old)
{
	void *guard = mmap(old, nr_objects * sizeof(*old), PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);

	check(guard == MAP_FAILED ? errno : 0);
}

static void count(struct census *census, const struct object *object)
{
	struct marklock_info info = inspect(&object->header);

	census->moved++;
	census->held += info.depth > 0;
	census->nested += info.depth > 1;
	census->contended += info.contenders > 0;
	census->awaited += info.waiters > 0;
	census->hashed += info.hash != 0;
}

static struct object *forward(struct object *old, struct census *census)
{
	struct object *new;
	void *forwardee;

	if (marklock_marked(&old->header, &forwardee))
		return forwardee;

	new = space_top++;
	*new = *old;
	check(marklock_move(&old->header, &new->header));
	check(marklock_grow_older(&new->header, NULL));
	check(marklock_mark(&old->header, new));
	count(census, new);
	return new;
}

/* Cheney's algorithm: the new space is its own work list. */
static struct census collect(void)
{
	struct object *old = space;
	struct census census = { 0 };
	struct object *scan;

	stop_world();
	new_space();
	scan = space;
	for (uint32_t i = 0; i < nr_objects; i++) {
		roots[i] = forward(roots[i], &census);
		for (; scan < space_top; scan++)
			scan->partner = forward(scan->partner, &census);
	}
	retire_space(old);
	resume_world();
	return census;
}

static uint32_t partner_of(uint32_t number)
{
	return nr_objects - 1 - number;
}

static void populate(void)
{
	marklock_class_t *klass;

	check(marklock_class_open(NULL, "Object", &klass));
	roots = calloc(nr_objects, sizeof(struct object *));
	check(roots ? 0 : ENOMEM);
	new_space();
	for (uint32_t i = 0; i < nr_objects; i++) {
		roots[i] = space_top++;
		roots[i]->number = i;
		roots[i]->partner = &space[partner_of(i)];
		check(marklock_init(lock_of(i), klass));
	}
}

static void check_hash(struct object *object)
{
	uint32_t hash;

	check(marklock_hash(&object->header, &hash));
	verify(!object->hash || object->hash == hash, "a hash never changes");
	object->hash = hash;
}

static void wait_briefly(uint32_t number)
{
	struct timespec deadline;
	int err;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_nsec += 100000;
	deadline.tv_sec += deadline.tv_nsec / 1000000000;
	deadline.tv_nsec %= 1000000000;
	err = marklock_wait_until(lock_of(number), &deadline);
	check(err == ETIMEDOUT ? 0 : err);
}

static void visit(uint32_t number, uint32_t dice)
{
	unsigned int depth = 1 + dice % 3;
	uint32_t visits;

	for (unsigned int i = 0; i < depth; i++)
		check(marklock_enter(lock_of(number)));

	/* A second holder would lose a visit here. */
	visits = roots[number]->visits;
	safepoint();
	roots[number]->visits = visits + 1;

	if (dice % 4 == 0)
		check_hash(roots[number]);
	if (dice % 7 == 0)
		check(marklock_notify(lock_of(number)));
	if (dice % 61 == 0)
		wait_briefly(number);

	verify(marklock_depth(lock_of(number)) == depth, "a holder keeps its depth");
	while (depth--)
		check(marklock_exit(lock_of(number)));
}

static void *mutate(void *arg)
{
	unsigned int seed = (unsigned int)(uintptr_t)arg;

	enter_heap(NULL);
	while (!finished) {
		uint32_t choices = (rand_r(&seed) % 2 ? FIRST_COLD : nr_objects) - FIRST_HOT;
		uint32_t number = FIRST_HOT + (uint32_t)rand_r(&seed) % choices;

		visit(number, (uint32_t)rand_r(&seed));
		steps++;
	}
	leave_heap(NULL);
	return NULL;
}

/* Stays blocked through every collection, as does the next. */
static void *contend(void *unused)
{
	enter_heap(NULL);
	check(marklock_enter(lock_of(CONTENDED)));
	verify(finished, "a contender stays out");
	check(marklock_exit(lock_of(CONTENDED)));
	leave_heap(NULL);
	return unused;
}

static void *await(void *unused)
{
	enter_heap(NULL);
	check(marklock_enter(lock_of(AWAITED)));
	check(marklock_wait(lock_of(AWAITED)));
	verify(finished, "a waiter wakes only when notified");
	check(marklock_exit(lock_of(AWAITED)));
	leave_heap(NULL);
	return unused;
}

static void start(pthread_t threads[MUTATORS + 2])
{
	check(marklock_enter(lock_of(NESTED)));
	check(marklock_enter(lock_of(NESTED)));
	check(marklock_enter(lock_of(CONTENDED)));
	check(pthread_create(&threads[MUTATORS], NULL, contend, NULL));
	check(pthread_create(&threads[MUTATORS + 1], NULL, await, NULL));
	while (!inspect(lock_of(CONTENDED)).contenders || !inspect(lock_of(AWAITED)).waiters)
		usleep(100);
	for (uintptr_t i = 0; i < MUTATORS; i++)
		check(pthread_create(&threads[i], NULL, mutate, (void *)i));
}

static void finish(pthread_t threads[MUTATORS + 2])
{
	finished = true;
	enter_heap(NULL);
	check(marklock_exit(lock_of(NESTED)));
	check(marklock_exit(lock_of(NESTED)));
	check(marklock_exit(lock_of(CONTENDED)));
	check(marklock_enter(lock_of(AWAITED)));
	check(marklock_notify(lock_of(AWAITED)));
	check(marklock_exit(lock_of(AWAITED)));
	leave_heap(NULL);
	for (unsigned int i = 0; i < MUTATORS + 2; i++)
		check(pthread_join(threads[i], NULL));
}

static void audit(unsigned int age)
{
	unsigned long visits = 0;

	for (uint32_t i = 0; i < nr_objects; i++) {
		struct marklock_info info = inspect(lock_of(i));

		verify(roots[i]->number == i && roots[i]->partner == roots[partner_of(i)],
		       "references follow their objects");
		verify(info.age == age, "each collection adds one to the age");
		verify(info.hash == roots[i]->hash, "a hash moves with its object");
		verify(!info.depth && !info.contenders && !info.waiters, "every lock ends idle");
		visits += roots[i]->visits;
	}
	verify(visits == steps, "every visit is counted");
	printf("%u objects intact at age %u, after %lu visits\n", nr_objects, age, visits);
}

static uint32_t argument(const char *text, uint32_t least)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	if (*end || value < least || value > 50000000) {
		fprintf(stderr, "collector: \"%s\" is not a number from %u to 50000000\n", text,
			least);
		fprintf(stderr, "usage: collector [OBJECTS [COLLECTIONS]]\n");
		exit(2);
	}
	return (uint32_t)value;
}

int main(int argc, char **argv)
{
	static const struct marklock_hooks hooks = { .before = leave_heap, .after = enter_heap };
	uint32_t collections = argc > 2 ? argument(argv[2], 1) : 5;
	pthread_t threads[MUTATORS + 2];

	nr_objects = argc > 1 ? argument(argv[1], FIRST_COLD) : 1000000;
	marklock_set_hooks(&hooks);
	populate();
	start(threads);

	for (uint32_t i = 1; i <= collections; i++) {
		unsigned long goal = steps + MIN_STEPS;
		struct census c;

		while (steps < goal)
			usleep(1000);
		c = collect();
		printf("collection %u moved %lu objects: %lu held, %lu nested, %lu contended, %lu waited on, %lu hashed\n",
		       i, c.moved, c.held, c.nested, c.contended, c.awaited, c.hashed);
		verify(c.moved == nr_objects, "every object moves once");
		verify(c.nested && c.contended && c.awaited, "busy objects move too");
	}

	finish(threads);
	audit(collections < MAX_AGE ? collections : MAX_AGE);
	return 0;
}
