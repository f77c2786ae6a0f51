// SPDX-License-Identifier: MIT
/* No lock: two empty calls into a shared library, in the pairs loop of loops.h. */
#include "empty/empty.h"

#include "../util.h"
#include "peer.h"

struct object {
	volatile uint64_t count;
	uint64_t lock;
};

static void pairs(void *memory, uint64_t rounds)
{
	struct object *object = memory;

	while (rounds--) {
		must(empty_enter(&object->lock), "empty_enter");
		object->count++;
		must(empty_exit(&object->lock), "empty_exit");
	}
}

static void init(void *object, enum need need)
{
	(void)object;
	(void)need;
}

static const struct loops loops = { .object_size = sizeof(struct object), .pairs = pairs };

const struct peer peer_empty = { .meets = NEED_PLAIN, .loops = &loops, .init = init };
