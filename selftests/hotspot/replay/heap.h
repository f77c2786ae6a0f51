/* SPDX-License-Identifier: GPL-2.0 */
/* The classes and objects of a recording, and a collector that copies them between two spaces. */
#ifndef REPLAY_HEAP_H
#define REPLAY_HEAP_H

#include "recording.h"

struct object {
	marklock_t *lock;    /* NULL until it is allocated; changes at each collection */
	uint32_t first_hash; /* 0 until a hash is taken */
};

/* Returns the region, or NULL for private memory. */
marklock_region_t *heap_open(const struct recording *recording, bool in_region);
void heap_add_class(size_t class);
void heap_allocate(uint32_t number, size_t class);
struct object *heap_object(uint32_t number);

void heap_deflate(void);
/* Age and move everything. @blocked threads are in the library, and all others are idle. */
void heap_collect(size_t blocked);

#endif /* REPLAY_HEAP_H */
