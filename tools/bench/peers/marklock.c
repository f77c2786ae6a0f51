// SPDX-License-Identifier: MIT
/* marklock. Compiled twice: inline, and with MARKLOCK_NO_INLINE to call the exported functions. */
#include <marklock.h>
#include <stdbool.h>

#include "../util.h"

struct object {
	volatile uint64_t count;
	marklock_t lock;
};

struct monitor {
	struct object object;
};

INLINE void enter(struct object *object)
{
	must(marklock_enter(&object->lock), "marklock_enter");
}

INLINE bool try_enter(struct object *object)
{
	return !marklock_try_enter(&object->lock);
}

INLINE void leave(struct object *object)
{
	must(marklock_exit(&object->lock), "marklock_exit");
}

static inline void init_condition(void *monitor)
{
	(void)monitor;
}

static inline void await(struct monitor *monitor)
{
	must(marklock_wait(&monitor->object.lock), "marklock_wait");
}

static inline void notify(struct monitor *monitor)
{
	must(marklock_notify(&monitor->object.lock), "marklock_notify");
}

static inline void notify_all(struct monitor *monitor)
{
	must(marklock_notify_all(&monitor->object.lock), "marklock_notify_all");
}

static inline int enter_status(struct object *object)
{
	return marklock_enter(&object->lock);
}

static inline int enter_until(struct object *object, const struct timespec *deadline)
{
	return marklock_enter_until(&object->lock, deadline);
}

static inline int make_consistent(struct object *object)
{
	return marklock_consistent(&object->lock);
}

#include "loops.h"
#include "recoverable.h"
#include "calls.h"

struct page {
	volatile uint64_t left, right;
	marklock_t lock;
};

static void init_page(void *page, enum need need)
{
	(void)page;
	(void)need;
}

INLINE void read_begin(struct page *page)
{
	must(marklock_enter_shared(&page->lock), "marklock_enter_shared");
}

INLINE void read_end(struct page *page)
{
	must(marklock_exit_shared(&page->lock), "marklock_exit_shared");
}

INLINE void write_begin(struct page *page)
{
	must(marklock_enter(&page->lock), "marklock_enter");
}

INLINE void write_end(struct page *page)
{
	must(marklock_exit(&page->lock), "marklock_exit");
}

#include "readers.h"

#define DEFAULT_MAX_THREADS 4096

static marklock_region_t *region;

static void init(void *memory, enum need need)
{
	static marklock_class_t *declared;
	struct object *object = memory;

	if (need != NEED_CLASS)
		return;
	if (!declared)
		must(marklock_class_open(NULL, "bench", &declared), "marklock_class_open");
	must(marklock_init(&object->lock, declared), "marklock_init");
}

static void *map_region(const char *path, size_t size, unsigned int threads)
{
	struct marklock_region_options options = {
		.size = size,
		.max_threads = threads > DEFAULT_MAX_THREADS ? threads : 0,
	};

	if (marklock_region_open_with(path, &options, &region))
		die("%s", marklock_error());
	return marklock_region_data(region);
}

static void hashes(void *memory, uint64_t rounds)
{
	struct object *object = memory;
	uint32_t first, hash;

	must(marklock_hash(&object->lock, &first), "marklock_hash");
	while (rounds--) {
		must(marklock_hash(&object->lock, &hash), "marklock_hash");
		object->count += hash == first;
	}
}

static const char *backend(void)
{
	return region ? marklock_region_backend(region) : marklock_backend();
}

static uint64_t barriers(void)
{
	struct marklock_stats stats;

	marklock_stats(region, &stats);
	return stats.barriers;
}

static uint64_t events(void)
{
	struct marklock_stats stats;

	marklock_stats(region, &stats);
	return stats.barriers + stats.revocations + stats.bulk_rebiases + stats.bulk_revokes +
	       stats.inflations + stats.deflations + stats.parks + stats.recoveries;
}

#ifdef MARKLOCK_NO_INLINE
#define PEER peer_marklock_exported
#else
#define PEER peer_marklock_inline
#endif

const struct peer PEER = {
	.meets = NEED_PLAIN | NEED_CLASS | NEED_REENTRANT | NEED_REGION | NEED_HASH |
		 NEED_DEADLINE | NEED_READERS,
	.loops = &loops,
	.readers = &readers,
	.init = init,
	.map_region = map_region,
	.tour = tour,
	.calls = &calls,
	.timed_pairs = timed_pairs,
	.inherit = inherit,
	.hashes = hashes,
	.backend = backend,
	.barriers = barriers,
	.events = events,
};
