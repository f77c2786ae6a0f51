/* SPDX-License-Identifier: MIT */
/*
 * The library's own memory. It never calls malloc(): an allocator's lock may be a marklock, and an
 * allocator may be locked while the fork handlers run.
 */
#ifndef ML_MEMORY_H
#define ML_MEMORY_H

#include "base/base.h"

static inline int ml_no_memory(void)
{
	return ml_fail(ENOMEM, "there is no memory or address space for marklock's tables");
}

/* memory.c */
void *ml_pages_alloc(size_t size);
void ml_pages_free(void *pages, size_t size);
int ml_peek(const void *address, u64 *value);

#endif /* ML_MEMORY_H */
