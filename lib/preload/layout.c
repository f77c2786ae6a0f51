// SPDX-License-Identifier: MIT
/*
 * What the preload needs to know of glibc's private fields, found by trying the glibc in use.
 *
 * glibc initialises every mutex and condition, since a process without the preload may be the one
 * to initialise a shared one. So their attributes have to be read from where glibc puts them.
 */
#include "preload/preload.h"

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

/* Whether a new private mutex of @type is all zeros, but for a kind that gives the type. */
static bool type_is_known(const struct symbols *libc, int type)
{
	union probe_mutex probe;

	if (!make_mutex(libc, &probe, type, PTHREAD_PROCESS_PRIVATE, PTHREAD_MUTEX_STALLED) ||
	    (probe.ours.kind & ~KIND_NO_ELISION) != (u32)type)
		return false;
	probe.ours.kind = 0;
	for (size_t i = 0; i < ARRAY_SIZE(probe.words); i++) {
		if (probe.words[i])
			return false;
	}
	return true;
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

/* Set cond_shared and cond_monotonic, and check struct mutex. Returns NULL, or what is amiss. */
const char *layout_learn(const struct symbols *libc)
{
	if (!mutex_is_known(libc))
		return "this glibc has an unknown layout of pthread_mutex_t";
	if (!learn_cond())
		return "this glibc has an unknown layout of pthread_cond_t";
	return NULL;
}
