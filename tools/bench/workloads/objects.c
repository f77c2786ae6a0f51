// SPDX-License-Identifier: MIT
#include "objects.h"

#include <string.h>
#include <sys/mman.h>

#include "../util.h"

void *object_at(const struct cell *cell, void *objects, size_t index)
{
	return (char *)objects + index * cell->peer->loops->object_size;
}

static void *memory_new(const struct cell *cell, size_t size, unsigned int threads)
{
	if (cell->need != NEED_REGION)
		return map_zeroed(size, MAP_PRIVATE);
	return memset(cell->peer->map_region(cell->region_path, size, threads), 0, size);
}

static void *array_new(const struct cell *cell, size_t count, void (*init)(void *, enum need))
{
	void *objects = memory_new(cell, count * cell->peer->loops->object_size, 1);

	for (size_t i = 0; i < count; i++)
		init(object_at(cell, objects, i), cell->need);
	return objects;
}

void *objects_new(const struct cell *cell, size_t count)
{
	return array_new(cell, count, cell->peer->init);
}

void *objects_new_lending(const struct cell *cell, size_t count)
{
	return array_new(cell, count, cell->peer->init_lending ?: cell->peer->init);
}

void *monitor_new(const struct cell *cell, unsigned int threads)
{
	void *monitor = memory_new(cell, cell->peer->loops->monitor_size, threads);

	cell->peer->init(monitor, cell->need);
	if (cell->need == NEED_REGION && cell->peer->init_shared_condition)
		cell->peer->init_shared_condition(monitor);
	else
		cell->peer->loops->init_condition(monitor);
	return monitor;
}

void objects_check(const struct cell *cell, void *objects, size_t count, uint64_t expected)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t *counter = object_at(cell, objects, i);

		expect_equal("an object's count", *counter, expected);
		*counter = 0;
	}
}

uint64_t objects_total(const struct cell *cell, void *objects, size_t count)
{
	uint64_t total = 0;

	for (size_t i = 0; i < count; i++)
		total += *(uint64_t *)object_at(cell, objects, i);
	return total;
}
