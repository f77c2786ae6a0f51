// SPDX-License-Identifier: MIT
/* Abseil's Mutex and CondVar. */
#include <absl/synchronization/mutex.h>

#include <cstdint>
#include <new>

#include "../util.h"

/* Every peer has a struct object of its own, which in C++ must not be visible to the linker. */
namespace
{

struct object {
	volatile uint64_t count;
	absl::Mutex lock;
};

struct monitor {
	struct object object;
	absl::CondVar condition;
};

} // namespace

INLINE void enter(struct object *object)
{
	object->lock.Lock();
}

INLINE bool try_enter(struct object *object)
{
	return object->lock.TryLock();
}

INLINE void leave(struct object *object)
{
	object->lock.Unlock();
}

static inline void init_condition(void *monitor)
{
	new (&static_cast<struct monitor *>(monitor)->condition) absl::CondVar;
}

static inline void await(struct monitor *monitor)
{
	monitor->condition.Wait(&monitor->object.lock);
}

static inline void notify(struct monitor *monitor)
{
	monitor->condition.Signal();
}

static inline void notify_all(struct monitor *monitor)
{
	monitor->condition.SignalAll();
}

#include "loops.h"

static void init_mutex(absl::Mutex *lock)
{
	/* A library built without NDEBUG would otherwise track the order of all locks. */
	absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
	new (lock) absl::Mutex;
}

static void init(void *memory, enum need)
{
	init_mutex(&static_cast<struct object *>(memory)->lock);
}

namespace
{

struct page {
	volatile uint64_t left, right;
	absl::Mutex lock;
};

} // namespace

static void init_page(void *page, enum need)
{
	init_mutex(&static_cast<struct page *>(page)->lock);
}

INLINE void read_begin(struct page *page)
{
	page->lock.ReaderLock();
}

INLINE void read_end(struct page *page)
{
	page->lock.ReaderUnlock();
}

INLINE void write_begin(struct page *page)
{
	page->lock.Lock();
}

INLINE void write_end(struct page *page)
{
	page->lock.Unlock();
}

#include "readers.h"

const struct peer peer_abseil = {
	.meets = NEED_PLAIN | NEED_CLASS | NEED_READERS,
	.loops = &loops,
	.readers = &readers,
	.init = init,
	.init_lending = nullptr,
	.map_region = nullptr,
	.init_shared_condition = nullptr,
	.tour = nullptr,
	.calls = nullptr,
	.hashes = nullptr,
	.timed_pairs = nullptr,
	.inherit = nullptr,
	.backend = nullptr,
	.barriers = nullptr,
	.events = nullptr,
};
