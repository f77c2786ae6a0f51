// SPDX-License-Identifier: MIT
/*
 * Taking glibc's place.
 *
 * A mutex that one caller locks here and another in glibc has two holders. LD_PRELOAD alone leaves
 * many ways to glibc's functions: RTLD_DEEPBIND, dlsym() on libc's handle, RTLD_NEXT from a later
 * library, dlvsym(). Each ends in libc's dynamic symbol table, so that table is changed to name this
 * library's functions. No code is changed, and glibc's calls to itself stay as they are.
 */
#include "preload/preload.h"

struct functions glibc, next, glibc_old;

/* What the linker makes of the core's calls. */
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);

enum route {
	DIRECT,	  /* the libraries after this one never see the call */
	DEADLINE, /* they see it if one of them fakes the clock, and so must translate deadlines */
	THROUGH,  /* they see it */
};

struct function {
	const char *name;
	size_t offset; /* in struct functions */
	enum route route;
	void *replacement;     /* for libc's symbol; NULL leaves it alone */
	void *old_replacement; /* for an older version of it, where that is another function */
};

#define FUNCTION(name, field, ...)                                   \
	{                                                            \
		name, offsetof(struct functions, field), __VA_ARGS__ \
	}

#ifdef __x86_64__
#define OLD(name) old_cond_##name
#else
#define OLD(name) NULL
#endif

static const struct function functions[] = {
	FUNCTION("pthread_mutex_lock", mutex_lock, DIRECT, mutex_lock, NULL),
	FUNCTION("pthread_mutex_trylock", mutex_trylock, DIRECT, mutex_trylock, NULL),
	FUNCTION("pthread_mutex_unlock", mutex_unlock, DIRECT, mutex_unlock, NULL),
	FUNCTION("pthread_mutex_destroy", mutex_destroy, DIRECT, mutex_destroy, NULL),
	FUNCTION("pthread_mutex_timedlock", mutex_timedlock, DEADLINE, mutex_timedlock, NULL),
	FUNCTION("pthread_mutex_clocklock", mutex_clocklock, DEADLINE, mutex_clocklock, NULL),
	FUNCTION("pthread_cond_wait", cond_wait, DIRECT, cond_wait, OLD(wait)),
	FUNCTION("pthread_cond_timedwait", cond_timedwait, DEADLINE, cond_timedwait,
		 OLD(timedwait)),
	FUNCTION("pthread_cond_clockwait", cond_clockwait, DEADLINE, cond_clockwait, NULL),
	FUNCTION("pthread_cond_signal", cond_signal, DIRECT, cond_signal, OLD(signal)),
	FUNCTION("pthread_cond_broadcast", cond_broadcast, DIRECT, cond_broadcast, OLD(broadcast)),
	FUNCTION("pthread_cond_destroy", cond_destroy, DEADLINE, cond_destroy, OLD(destroy)),
	FUNCTION("pthread_rwlock_rdlock", rwlock_rdlock, DIRECT, rwlock_rdlock, NULL),
	FUNCTION("pthread_rwlock_tryrdlock", rwlock_tryrdlock, DIRECT, rwlock_tryrdlock, NULL),
	FUNCTION("pthread_rwlock_wrlock", rwlock_wrlock, DIRECT, rwlock_wrlock, NULL),
	FUNCTION("pthread_rwlock_trywrlock", rwlock_trywrlock, DIRECT, rwlock_trywrlock, NULL),
	FUNCTION("pthread_rwlock_unlock", rwlock_unlock, DIRECT, rwlock_unlock, NULL),
	FUNCTION("pthread_rwlock_destroy", rwlock_destroy, DIRECT, rwlock_destroy, NULL),
	FUNCTION("pthread_rwlock_timedrdlock", rwlock_timedrdlock, DEADLINE, rwlock_timedrdlock,
		 NULL),
	FUNCTION("pthread_rwlock_timedwrlock", rwlock_timedwrlock, DEADLINE, rwlock_timedwrlock,
		 NULL),
	FUNCTION("pthread_rwlock_clockrdlock", rwlock_clockrdlock, DEADLINE, rwlock_clockrdlock,
		 NULL),
	FUNCTION("pthread_rwlock_clockwrlock", rwlock_clockwrlock, DEADLINE, rwlock_clockwrlock,
		 NULL),
	FUNCTION("pthread_create", pthread_create, THROUGH, process_pthread_create, NULL),
	FUNCTION("thrd_create", thrd_create, THROUGH, process_thrd_create, NULL),
	FUNCTION("dlmopen", dlmopen, THROUGH, namespace_dlmopen, NULL),
	FUNCTION("pthread_cond_init", cond_init, THROUGH, NULL, NULL),
	FUNCTION("clock_gettime", clock_gettime, THROUGH, NULL, NULL),
	FUNCTION("prctl", prctl, THROUGH, NULL, NULL),
	FUNCTION("__register_atfork", register_atfork, THROUGH, NULL, NULL),
};

#define for_each_function(each)                         \
	for (const struct function *(each) = functions; \
	     (each) < functions + ARRAY_SIZE(functions); (each)++)

/* Programs that were linked before glibc 2.34 may use these names. Not every libc has them. */
static const struct function aliases[] = {
	{ .name = "__pthread_mutex_lock", .replacement = mutex_lock },
	{ .name = "__pthread_mutex_trylock", .replacement = mutex_trylock },
	{ .name = "__pthread_mutex_unlock", .replacement = mutex_unlock },
	{ .name = "__pthread_mutex_destroy", .replacement = mutex_destroy },
	{ .name = "__pthread_rwlock_rdlock", .replacement = rwlock_rdlock },
	{ .name = "__pthread_rwlock_tryrdlock", .replacement = rwlock_tryrdlock },
	{ .name = "__pthread_rwlock_wrlock", .replacement = rwlock_wrlock },
	{ .name = "__pthread_rwlock_trywrlock", .replacement = rwlock_trywrlock },
	{ .name = "__pthread_rwlock_unlock", .replacement = rwlock_unlock },
	{ .name = "__pthread_rwlock_destroy", .replacement = rwlock_destroy },
};

typedef void *__attribute__((may_alias)) any_function;

static any_function *place_in(struct functions *table, const struct function *function)
{
	return (any_function *)((char *)table + function->offset);
}

/* Fill @glibc and @glibc_old from @libc, which must not have been redirected. */
void glibc_find(const struct symbols *libc)
{
	for_each_function(function) {
		void *current = symbols_default(libc, function->name);

		*place_in(&glibc, function) = current;
		symbols_for_each_version(symbol, libc, function->name) {
			if (symbol_address(libc, symbol) != current)
				*place_in(&glibc_old, function) = symbol_address(libc, symbol);
		}
	}
}

/* Whether each function is there, and has no version whose behaviour this library lacks. */
static bool versions_known(void)
{
	for_each_function(function) {
		if (!*place_in(&glibc, function) ||
		    (function->replacement &&
		     !*place_in(&glibc_old, function) != !function->old_replacement))
			return false;
	}
	return true;
}

static void redirect(const struct symbols *libc, const struct function *function)
{
	void *current = symbols_default(libc, function->name);

	symbols_for_each_version(symbol, libc, function->name) {
		bool old = function->old_replacement && symbol_address(libc, symbol) != current;

		symbol_redirect(libc, symbol,
				old ? function->old_replacement : function->replacement);
	}
}

/*
 * Make every later look-up in @libc find this library's functions. The copy of libc in another
 * namespace goes on starting its own threads. Returns NULL, or why nothing was changed.
 */
const char *glibc_redirect(const struct symbols *libc, bool own_namespace)
{
	if (!versions_known())
		return "this glibc has unknown versions of the pthread functions";
	if (!symbols_set_writable(libc, true))
		return "mprotect(2) on glibc's symbol table is refused";

	for_each_function(function) {
		if (function->replacement && (own_namespace || function->route != THROUGH))
			redirect(libc, function);
	}
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
		redirect(libc, &aliases[i]);
	symbols_set_writable(libc, false);
	return NULL;
}

static void *find_next(const struct function *function)
{
	void *found = dlsym(RTLD_NEXT, function->name);

	/* Before glibc 2.36, dlsym() finds the older of a function's two versions. */
	if (!found || found == *place_in(&glibc_old, function))
		return *place_in(&glibc, function);
	return found == function->old_replacement ? function->replacement : found;
}

/* Fill @next. If the preload is @on, libc must have been redirected. */
void glibc_find_next(bool on)
{
	bool clock_faked = dlsym(RTLD_NEXT, "clock_gettime") != (void *)glibc.clock_gettime;

	for_each_function(function) {
		bool seen = !on || function->route == THROUGH ||
			    (function->route == DEADLINE && clock_faked);

		*place_in(&next, function) = seen ? find_next(function) : function->replacement;
	}
	if (on)
		return;
	for_each_function(function) {
		if (function->route != THROUGH)
			*place_in(&glibc, function) = *place_in(&next, function);
	}
}

/* The core's own mutexes are glibc's. */
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
	return glibc.mutex_lock(mutex);
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
	return glibc.mutex_unlock(mutex);
}

/* A deadline that reaches this library is one that would have reached glibc: it is not faked. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	return glibc.clock_gettime(clock, time);
}
