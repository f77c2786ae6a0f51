/* SPDX-License-Identifier: MIT */
/*
 * A template, to follow loops.h, for the locks that have deadlines and survive their holder. The
 * including file first defines these, static inline and returning 0 or an errno value:
 *
 *	int enter_status(struct object *);
 *	int enter_until(struct object *, const struct timespec *);
 *	int make_consistent(struct object *);
 */
#include <errno.h>

#include "../util.h"

static void timed_pairs(void *memory, uint64_t rounds)
{
	struct timespec deadline = ns_to_timespec(clock_ns(CLOCK_MONOTONIC) + 3600 * NSEC_PER_SEC);
	struct object *object = memory;

	while (rounds--) {
		must(enter_until(object, &deadline), "enter with a deadline");
		object->count++;
		leave(object);
	}
}

static void inherit(void *object)
{
	expect_equal("the status after a holder's death", enter_status(object), EOWNERDEAD);
	must(make_consistent(object), "making a lock consistent");
}

static void tour(void *const *objects, size_t count, uint64_t rounds)
{
	while (rounds--) {
		for (size_t i = 0; i < count; i++) {
			struct object *object = objects[i];

			enter(object);
			object->count++;
			leave(object);
		}
	}
}
