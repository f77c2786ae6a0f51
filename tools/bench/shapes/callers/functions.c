// SPDX-License-Identifier: MIT
/* Callers in C. They check every status that a lock returns. */
#include "../callers.h"

#include <marklock.h>
#include <nsync.h>
#include <pthread.h>

#include "../../util.h"

#define DEFINE_CALLERS(name, type, enter, leave)                  \
	struct name##_object {                                    \
		volatile uint64_t count;                          \
		type lock;                                        \
	};                                                        \
                                                                  \
	INLINE void name##_pair(struct name##_object *object)     \
	{                                                         \
		enter(&object->lock);                             \
		object->count++;                                  \
		leave(&object->lock);                             \
	}                                                         \
                                                                  \
	METHOD static void name##_method(void *object)            \
	{                                                         \
		name##_pair(object);                              \
	}                                                         \
                                                                  \
	static void name##_loop(void *object, uint64_t rounds)    \
	{                                                         \
		while (rounds--)                                  \
			name##_pair(object);                      \
	}                                                         \
                                                                  \
	static void name##_methods(void *object, uint64_t rounds) \
	{                                                         \
		while (rounds--)                                  \
			name##_method(object);                    \
	}

#define NOTHING(lock)	  ((void)(lock))
#define OWN_ENTER(lock)	  must(marklock_enter(lock), "marklock_enter")
#define OWN_LEAVE(lock)	  must(marklock_exit(lock), "marklock_exit")
#define GLIBC_ENTER(lock) must(pthread_mutex_lock(lock), "pthread_mutex_lock")
#define GLIBC_LEAVE(lock) must(pthread_mutex_unlock(lock), "pthread_mutex_unlock")

DEFINE_CALLERS(bare, char, NOTHING, NOTHING)
DEFINE_CALLERS(own, marklock_t, OWN_ENTER, OWN_LEAVE)
DEFINE_CALLERS(glibc, pthread_mutex_t, GLIBC_ENTER, GLIBC_LEAVE)
DEFINE_CALLERS(nsync, nsync_mu, nsync_mu_lock, nsync_mu_unlock)

const struct callers CALLERS(c) = {
	.bare = { bare_loop, bare_methods },
	.marklock = { own_loop, own_methods },
	.glibc = { glibc_loop, glibc_methods },
	.nsync = { nsync_loop, nsync_methods },
};
