// SPDX-License-Identifier: MIT
/*
 * Where RLock() and Condition() get their memory. An arena is an anonymous region that is cut into
 * cells, by any process that has it. No process knows which cells the others still use, so none is
 * given out twice. The kernel frees the whole arena when the last process has let go of it.
 */
#include "binding.h"

#define GROWTH	      ((size_t)64 << 10)
/* New locks then go to a new arena. The rest is for conditions, which must be with their locks. */
#define RETIRING_SIZE ((size_t)8 << 20)
#define MAX_SIZE      ((size_t)256 << 20)

static struct region *current;

/* The count of cells that have been given out. It takes the place of the first. */
static uint64_t *cells_used(const struct region *arena)
{
	return marklock_region_data(arena->handle);
}

/* The arena for a new lock, as a new reference. */
struct region *arena_current(void)
{
	static const struct marklock_region_options options = { .size = GROWTH,
								.max_size = MAX_SIZE };

	if (!current || marklock_region_size(current->handle) >= RETIRING_SIZE) {
		struct region *retired, *arena = region_anonymous(&options);

		if (!arena)
			return NULL;
		arena->is_arena = true;
		retired = current;
		current = arena;
		Py_XDECREF((PyObject *)retired);
	}
	Py_INCREF((PyObject *)current);
	return current;
}

struct cell *arena_allocate(struct region *arena)
{
	uint64_t index = __atomic_add_fetch(cells_used(arena), 1, __ATOMIC_RELAXED);
	size_t end;
	int err = 0;

	if (index >= MAX_SIZE / sizeof(struct cell)) {
		PyErr_SetString(PyExc_MemoryError,
				"no room for another condition beside this lock");
		return NULL;
	}
	end = (index + 1) * sizeof(struct cell);
	if (end > marklock_region_size(arena->handle))
		err = marklock_region_resize(arena->handle, (end + GROWTH - 1) / GROWTH * GROWTH);
	if (err) {
		fail(err);
		return NULL;
	}
	return (struct cell *)marklock_region_data(arena->handle) + index;
}
