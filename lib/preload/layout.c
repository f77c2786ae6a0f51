// SPDX-License-Identifier: MIT
/*
 * What the preload needs to know of glibc's private fields, found by trying the glibc in use.
 *
 * glibc initialises every mutex and condition, since a process without the preload may be the one
 * to initialise a shared one. So their attributes have to be read from where glibc puts them.
 */
#include "preload/rwlock.h"

#define WORDS(type) (sizeof(type) / sizeof(u32))

/* The first words of a private condition are the preload's: see cond.c. */
#define COND_OWN_WORDS 2

struct cond_flag cond_shared, cond_monotonic;

union probe_cond {
	pthread_cond_t cond;
	u32 words[WORDS(pthread_cond_t)];
};

union probe_mutex {
	pthread_mutex_t pthread;
	struct mutex ours;
	u32 words[WORDS(pthread_mutex_t)];
};

/* Returns false unless @attr sets bits in just one word of a condition, which @flag then names. */
static bool learn_cond_flag(const pthread_condattr_t *attr, struct cond_flag *flag)
{
	union probe_cond probe = {};
	unsigned int nr_set = 0;

	if (!glibc.cond_init || glibc.cond_init(&probe.cond, attr))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(probe.words); i++) {
		if (probe.words[i]) {
			*flag = (struct cond_flag){ .word = i, .mask = probe.words[i] };
			nr_set++;
		}
	}
	return nr_set == 1 && flag->word >= COND_OWN_WORDS;
}

static bool learn_cond(void)
{
	pthread_condattr_t shared, monotonic;

	pthread_condattr_init(&shared);
	pthread_condattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);

	/* A bit that init sets for every condition would show in both. */
	return learn_cond_flag(&shared, &cond_shared) &&
	       learn_cond_flag(&monotonic, &cond_monotonic) &&
	       (cond_shared.word != cond_monotonic.word ||
		!(cond_shared.mask & cond_monotonic.mask));
}

static bool make_mutex(const struct symbols *libc, union probe_mutex *probe, int type, int shared,
		       int robust)
{
	int (*init)(pthread_mutex_t * mutex,
		    const pthread_mutexattr_t *attr) = symbols_default(libc, "pthread_mutex_init");
	pthread_mutexattr_t attr;

	return init && !pthread_mutexattr_init(&attr) && !pthread_mutexattr_settype(&attr, type) &&
	       !pthread_mutexattr_setpshared(&attr, shared) &&
	       !pthread_mutexattr_setrobust(&attr, robust) && !init(&probe->pthread, &attr);
}

static bool all_zeros(const u32 *words, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (words[i])
			return false;
	}
	return true;
}

/* Whether a new private mutex of @type is all zeros, but for a kind that gives the type. */
static bool type_is_known(const struct symbols *libc, int type)
{
	union probe_mutex probe;

	if (!make_mutex(libc, &probe, type, PTHREAD_PROCESS_PRIVATE, PTHREAD_MUTEX_STALLED) ||
	    (probe.ours.kind & ~KIND_NO_ELISION) != (u32)type)
		return false;
	probe.ours.kind = 0;
	return all_zeros(probe.words, ARRAY_SIZE(probe.words));
}

static bool stays_with_glibc(const struct symbols *libc, int shared, int robust)
{
	union probe_mutex probe;

	return make_mutex(libc, &probe, PTHREAD_MUTEX_NORMAL, shared, robust) &&
	       (probe.ours.kind & ~KIND_OURS);
}

/*
 * Whether glibc, too, keeps the thread ID in the owner field and the count that forbids destruction
 * in the next, and marks a destroyed mutex in the same way. This checks caller_find_tid() as well.
 */
static bool use_is_known(void)
{
	union probe_mutex probe = { .pthread = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP };

	return !glibc.mutex_lock(&probe.pthread) && probe.ours.owner == caller_find_tid() &&
	       probe.ours.waiters == 1 && !glibc.mutex_unlock(&probe.pthread) &&
	       !glibc.mutex_destroy(&probe.pthread) && probe.ours.kind == KIND_DESTROYED;
}

/*
 * The priority protocols are not tried, as their initialisation makes system calls that a sandbox
 * may kill for.
 */
static bool mutex_is_known(const struct symbols *libc)
{
	for (u32 type = 0; type <= KIND_TYPE; type++) {
		if (!type_is_known(libc, (int)type))
			return false;
	}
	return stays_with_glibc(libc, PTHREAD_PROCESS_SHARED, PTHREAD_MUTEX_STALLED) &&
	       stays_with_glibc(libc, PTHREAD_PROCESS_PRIVATE, PTHREAD_MUTEX_ROBUST) &&
	       use_is_known();
}

union probe_rwlock {
	pthread_rwlock_t pthread;
	struct rwlock ours;
	u32 words[WORDS(pthread_rwlock_t)];
};

/* Whether a new reader-writer lock is all zeros, but for the fields that give @kind and @shared. */
static bool rwlock_kind_is_known(const struct symbols *libc, int kind, int shared)
{
	int (*init)(pthread_rwlock_t * lock, const pthread_rwlockattr_t *attr) =
		symbols_default(libc, "pthread_rwlock_init");
	union probe_rwlock probe;
	pthread_rwlockattr_t attr;

	for (size_t i = 0; i < ARRAY_SIZE(probe.words); i++)
		store_relaxed(&probe.words[i], UINT32_MAX); /* or the compiler calls memset() */
	if (!init || pthread_rwlockattr_init(&attr) || pthread_rwlockattr_setkind_np(&attr, kind) ||
	    pthread_rwlockattr_setpshared(&attr, shared) || init(&probe.pthread, &attr) ||
	    probe.ours.kind != (u32)kind ||
	    !probe.ours.shared != (shared == PTHREAD_PROCESS_PRIVATE))
		return false;
	probe.ours.kind = 0;
	probe.ours.shared = 0;
	return all_zeros(probe.words, ARRAY_SIZE(probe.words));
}

static bool rwlock_is_known(const struct symbols *libc)
{
	for (int kind = 0; kind <= PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP; kind++) {
		if (!rwlock_kind_is_known(libc, kind, PTHREAD_PROCESS_PRIVATE))
			return false;
	}
	return rwlock_kind_is_known(libc, PTHREAD_RWLOCK_DEFAULT_NP, PTHREAD_PROCESS_SHARED);
}

/* Set cond_shared and cond_monotonic, and check the locks. Returns NULL, or what is amiss. */
const char *layout_learn(const struct symbols *libc)
{
	if (!mutex_is_known(libc))
		return "this glibc has an unknown layout of pthread_mutex_t";
	if (!learn_cond())
		return "this glibc has an unknown layout of pthread_cond_t";
	if (!rwlock_is_known(libc))
		return "this glibc has an unknown layout of pthread_rwlock_t";
	return NULL;
}
