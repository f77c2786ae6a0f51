// SPDX-License-Identifier: GPL-2.0
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "support/support.h"
#include "heap.h"
#include "verdict.h"

/* Room in a region beyond what the recording declares. */
#define SPARE	      64
#define DEFAULT_HOLDS 262144

static struct {
	const struct recording *recording;
	marklock_region_t *region;
	marklock_class_t **classes;

	/* Those of the heap, and after them the class locks, which do not move. */
	struct object *objects;
	size_t nr_objects;
	marklock_t *space;
	marklock_t *other_space;
} heap;

/* A thread that wakes to recheck its lock must not do so during a collection. */
static pthread_mutex_t collecting = PTHREAD_MUTEX_INITIALIZER;
static atomic_size_t sleepers;

static void before_sleep(void *unused __attribute__((unused)))
{
	sleepers++;
}

static void after_sleep(void *unused __attribute__((unused)))
{
	pthread_mutex_lock(&collecting);
	sleepers--;
	pthread_mutex_unlock(&collecting);
}

static void check(int err)
{
	if (err)
		fail("%s", marklock_error());
}

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count + 1, size);

	if (!memory)
		fail("there is no memory for %zu objects", heap.nr_objects);
	return memory;
}

static marklock_t *open_region(size_t words)
{
	const struct recording *recording = heap.recording;
	struct marklock_region_options options = { .size = (words + 1) * sizeof(marklock_t) };

	options.max_threads = recording->threads.count + SPARE;
	options.max_classes = recording->classes.count + SPARE;
	if (heap.nr_objects > DEFAULT_HOLDS / 2)
		options.max_holds = 2 * heap.nr_objects;
	check(marklock_region_open_with(NULL, &options, &heap.region));
	return marklock_region_data(heap.region);
}

marklock_region_t *heap_open(const struct recording *recording, bool in_region)
{
	static const struct marklock_hooks hooks = { before_sleep, after_sleep, NULL };
	size_t words = 2 * recording->heap_size;

	heap.recording = recording;
	heap.nr_objects = recording->heap_size + recording->classes.count;
	heap.objects = allocate(heap.nr_objects, sizeof(*heap.objects));
	heap.classes = allocate(recording->classes.count, sizeof(marklock_class_t *));
	heap.space = in_region ? open_region(words) : allocate(words, sizeof(marklock_t));
	heap.other_space = heap.space + recording->heap_size;
	marklock_set_hooks(&hooks);
	return heap.region;
}

void heap_add_class(size_t class)
{
	const char *name = heap.recording->classes.name[class];

	check(marklock_class_open(heap.region, name, &heap.classes[class]));
	heap.objects[heap.recording->heap_size + class].lock =
		marklock_class_lock(heap.classes[class]);
}

struct object *heap_object(uint32_t number)
{
	const struct batch *batch = recording_batch(heap.recording, number);

	if (batch->class_lock)
		return &heap.objects[heap.recording->heap_size + batch->index];
	return &heap.objects[batch->index + (number - batch->first)];
}

void heap_allocate(uint32_t number, size_t class)
{
	struct object *object = heap_object(number);

	object->lock = &heap.space[object - heap.objects];
	check(marklock_init(object->lock, heap.classes[class]));
}

void heap_deflate(void)
{
	for (size_t i = 0; i < heap.nr_objects; i++) {
		int err = heap.objects[i].lock ? marklock_deflate(heap.objects[i].lock) : 0;

		if (err != EBUSY)
			check(err);
	}
}

void heap_collect(size_t blocked)
{
	marklock_t *to = heap.other_space;

	pthread_mutex_lock(&collecting);
	AWAIT(sleepers == blocked);

	for (size_t i = 0; i < heap.nr_objects; i++) {
		marklock_t *from = heap.objects[i].lock;

		if (!from)
			continue;
		check(marklock_grow_older(from, NULL));
		if (i >= heap.recording->heap_size)
			continue;
		check(marklock_move(from, &to[i]));
		/* So that any later use of the old place fails. */
		check(marklock_mark(from, &to[i]));
		heap.objects[i].lock = &to[i];
	}
	heap.other_space = heap.space;
	heap.space = to;
	pthread_mutex_unlock(&collecting);
}
