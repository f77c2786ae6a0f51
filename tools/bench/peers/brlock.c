// SPDX-License-Identifier: MIT
/* Concurrency Kit's big-reader lock. Each thread registers a counter with each lock, and all spin. */
#include <ck_brlock.h>
#include <sys/mman.h>

#include "../util.h"
#include "peer.h"

struct page {
	volatile uint64_t left, right;
	ck_brlock_t lock;
};

/* A cell has one lock. The counter outlives its thread, which never unregisters it. */
static __thread ck_brlock_reader_t *own;

static void init_page(void *page, enum need need)
{
	(void)need;
	ck_brlock_init(&((struct page *)page)->lock);
}

INLINE void read_begin(struct page *page)
{
	if (__builtin_expect(!own, 0)) {
		own = map_zeroed(sizeof(*own), MAP_PRIVATE);
		ck_brlock_read_register(&page->lock, own);
	}
	ck_brlock_read_lock(&page->lock, own);
}

INLINE void read_end(struct page *page)
{
	(void)page;
	ck_brlock_read_unlock(own);
}

INLINE void write_begin(struct page *page)
{
	ck_brlock_write_lock(&page->lock);
}

INLINE void write_end(struct page *page)
{
	ck_brlock_write_unlock(&page->lock);
}

#include "readers.h"

const struct peer peer_brlock = { .meets = NEED_READERS, .readers = &readers };
