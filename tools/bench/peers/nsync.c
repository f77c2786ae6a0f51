// SPDX-License-Identifier: MIT
/* nsync's mutex and condition variable. */
#include <nsync.h>
#include <stdbool.h>
#include <stdint.h>

#include "../util.h"

struct object {
	volatile uint64_t count;
	nsync_mu lock;
};

struct monitor {
	struct object object;
	nsync_cv condition;
};

INLINE void enter(struct object *object)
{
	nsync_mu_lock(&object->lock);
}

INLINE bool try_enter(struct object *object)
{
	return nsync_mu_trylock(&object->lock);
}

INLINE void leave(struct object *object)
{
	nsync_mu_unlock(&object->lock);
}

static inline void init_condition(void *monitor)
{
	nsync_cv_init(&((struct monitor *)monitor)->condition);
}

static inline void await(struct monitor *monitor)
{
	nsync_cv_wait(&monitor->condition, &monitor->object.lock);
}

static inline void notify(struct monitor *monitor)
{
	nsync_cv_signal(&monitor->condition);
}

static inline void notify_all(struct monitor *monitor)
{
	nsync_cv_broadcast(&monitor->condition);
}

#include "loops.h"

struct page {
	volatile uint64_t left, right;
	nsync_mu lock;
};

static void init_page(void *page, enum need need)
{
	(void)need;
	nsync_mu_init(&((struct page *)page)->lock);
}

INLINE void read_begin(struct page *page)
{
	nsync_mu_rlock(&page->lock);
}

INLINE void read_end(struct page *page)
{
	nsync_mu_runlock(&page->lock);
}

INLINE void write_begin(struct page *page)
{
	nsync_mu_lock(&page->lock);
}

INLINE void write_end(struct page *page)
{
	nsync_mu_unlock(&page->lock);
}

#include "readers.h"

static void init(void *memory, enum need need)
{
	struct object *object = memory;

	(void)need;
	nsync_mu_init(&object->lock);
}

const struct peer peer_nsync = {
	.meets = NEED_PLAIN | NEED_CLASS | NEED_READERS,
	.loops = &loops,
	.readers = &readers,
	.init = init,
};
