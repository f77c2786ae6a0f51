// SPDX-License-Identifier: MIT
/* glibc's mutexes: normal, adaptive, recursive, priority-inheriting, and robust between processes. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../util.h"

struct object {
	volatile uint64_t count;
	pthread_mutex_t lock;
};

struct monitor {
	struct object object;
	pthread_cond_t condition;
};

INLINE void enter(struct object *object)
{
	must(pthread_mutex_lock(&object->lock), "pthread_mutex_lock");
}

INLINE bool try_enter(struct object *object)
{
	return !pthread_mutex_trylock(&object->lock);
}

INLINE void leave(struct object *object)
{
	must(pthread_mutex_unlock(&object->lock), "pthread_mutex_unlock");
}

static inline void init_condition(void *monitor)
{
	must(pthread_cond_init(&((struct monitor *)monitor)->condition, NULL), "pthread_cond_init");
}

static inline void await(struct monitor *monitor)
{
	must(pthread_cond_wait(&monitor->condition, &monitor->object.lock), "pthread_cond_wait");
}

static inline void notify(struct monitor *monitor)
{
	must(pthread_cond_signal(&monitor->condition), "pthread_cond_signal");
}

static inline void notify_all(struct monitor *monitor)
{
	must(pthread_cond_broadcast(&monitor->condition), "pthread_cond_broadcast");
}

static inline int enter_status(struct object *object)
{
	return pthread_mutex_lock(&object->lock);
}

static inline int enter_until(struct object *object, const struct timespec *deadline)
{
	return pthread_mutex_clocklock(&object->lock, CLOCK_MONOTONIC, deadline);
}

static inline int make_consistent(struct object *object)
{
	return pthread_mutex_consistent(&object->lock);
}

#include "loops.h"
#include "recoverable.h"
#include "calls.h"

struct page {
	volatile uint64_t left, right;
	pthread_rwlock_t lock;
};

static void init_page(void *page, enum need need)
{
	pthread_rwlockattr_t attr;

	must(pthread_rwlockattr_init(&attr), "pthread_rwlockattr_init");
	if (need == NEED_REGION)
		must(pthread_rwlockattr_setpshared(&attr, PTHREAD_PROCESS_SHARED),
		     "pthread_rwlockattr_setpshared");
	must(pthread_rwlock_init(&((struct page *)page)->lock, &attr), "pthread_rwlock_init");
	pthread_rwlockattr_destroy(&attr);
}

INLINE void read_begin(struct page *page)
{
	must(pthread_rwlock_rdlock(&page->lock), "pthread_rwlock_rdlock");
}

INLINE void read_end(struct page *page)
{
	must(pthread_rwlock_unlock(&page->lock), "pthread_rwlock_unlock");
}

INLINE void write_begin(struct page *page)
{
	must(pthread_rwlock_wrlock(&page->lock), "pthread_rwlock_wrlock");
}

INLINE void write_end(struct page *page)
{
	must(pthread_rwlock_unlock(&page->lock), "pthread_rwlock_unlock");
}

#include "readers.h"

static void init_mutex(struct object *object, int type, int protocol, bool robust_shared)
{
	pthread_mutexattr_t attr;

	must(pthread_mutexattr_init(&attr), "pthread_mutexattr_init");
	must(pthread_mutexattr_settype(&attr, type), "pthread_mutexattr_settype");
	must(pthread_mutexattr_setprotocol(&attr, protocol), "pthread_mutexattr_setprotocol");
	if (robust_shared) {
		must(pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED),
		     "pthread_mutexattr_setpshared");
		must(pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST),
		     "pthread_mutexattr_setrobust");
	}
	must(pthread_mutex_init(&object->lock, &attr), "pthread_mutex_init");
	pthread_mutexattr_destroy(&attr);
}

static void init(void *object, enum need need)
{
	int type = need == NEED_REENTRANT ? PTHREAD_MUTEX_RECURSIVE : PTHREAD_MUTEX_NORMAL;

	init_mutex(object, type, PTHREAD_PRIO_NONE, need == NEED_REGION);
}

static void init_lending(void *object, enum need need)
{
	init_mutex(object, PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_INHERIT, need == NEED_REGION);
}

static void init_shared_condition(void *memory)
{
	struct monitor *monitor = memory;
	pthread_condattr_t attr;

	must(pthread_condattr_init(&attr), "pthread_condattr_init");
	must(pthread_condattr_setpshared(&attr, PTHREAD_PROCESS_SHARED),
	     "pthread_condattr_setpshared");
	must(pthread_cond_init(&monitor->condition, &attr), "pthread_cond_init");
	pthread_condattr_destroy(&attr);
}

static void init_adaptive(void *object, enum need need)
{
	(void)need;
	init_mutex(object, PTHREAD_MUTEX_ADAPTIVE_NP, PTHREAD_PRIO_NONE, false);
}

static void *map_region(const char *path, size_t size, unsigned int threads)
{
	int fd = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
	void *memory;

	(void)threads;
	if (fd < 0 || ftruncate(fd, (off_t)size))
		die_errno(errno, path);
	memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		die_errno(errno, "mmap");
	close(fd);
	return memory;
}

const struct peer peer_glibc = {
	.meets = NEED_PLAIN | NEED_CLASS | NEED_REENTRANT | NEED_REGION | NEED_DEADLINE |
		 NEED_READERS,
	.loops = &loops,
	.readers = &readers,
	.init = init,
	.init_lending = init_lending,
	.map_region = map_region,
	.init_shared_condition = init_shared_condition,
	.tour = tour,
	.calls = &calls,
	.timed_pairs = timed_pairs,
	.inherit = inherit,
};

const struct peer peer_glibc_adaptive = {
	.meets = NEED_PLAIN | NEED_CLASS | NEED_DEADLINE,
	.loops = &loops,
	.init = init_adaptive,
	.timed_pairs = timed_pairs,
};
