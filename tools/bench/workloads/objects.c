// SPDX-License-Identifier: MIT
#include "objects.h"

#include <string.h>
#include <sys/mman.h>

#include "../util.h"

void *object_at(const struct cell *cell, void *objects, size_t index)
{
	return (char *)objects + index * cell->peer->loops->object_size;
}

void *objects_new(const struct cell *cell, size_t count)
{
	size_t size = count * cell->peer->loops->object_size;
	void *objects;

	if (cell->need == NEED_REGION)
		objects = memset(cell->peer->map_region(cell->region_path, size), 0, size);
	else
		objects = map_zeroed(size, MAP_PRIVATE);
	for (size_t i = 0; i < count; i++)
		cell->peer->init(object_at(cell, objects, i), cell->need);
	return objects;
}

void *monitor_new(const struct cell *cell)
{
	void *monitor = map_zeroed(cell->peer->loops->monitor_size, MAP_PRIVATE);

	cell->peer->init(monitor, cell->need);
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
