// SPDX-License-Identifier: MIT
/*
 * Finding glibc's own functions, and what must happen before a process first forks or starts a
 * thread. Any entry point can be the first: other libraries' constructors run before this one's.
 */
#include <dlfcn.h>
#include <threads.h>

#include "preload/preload.h"

typedef void fork_fn(void);

/* What pthread_atfork() calls, and what the linker makes of the core's calls. */
EXPORT int __register_atfork(fork_fn *prepare, fork_fn *parent, fork_fn *child, void *object);
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex);

static struct glibc functions;
static __typeof__(__register_atfork) *next_register_atfork;
static __typeof__(pthread_create) *next_pthread_create;
static __typeof__(thrd_create) *next_thrd_create;

static void *next(const char *name)
{
	void *function = dlsym(RTLD_NEXT, name);

	if (!function)
		ml_die(name, ENOSYS);
	return function;
}

/* Before glibc 2.36, dlsym() finds the older of a function's two versions. */
static void *next_cond(const char *name)
{
#ifdef __x86_64__
	return dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
#else
	return next(name);
#endif
}

static void in_child(void)
{
	caller_in_child();
	bridge_forked();
	tally_forked();
}

static void start(void)
{
	int err;
	ML_SAVE_ERRNO_NO_CANCEL;

	functions = (struct glibc){
		.mutex_lock = next("pthread_mutex_lock"),
		.mutex_trylock = next("pthread_mutex_trylock"),
		.mutex_clocklock = next("pthread_mutex_clocklock"),
		.mutex_unlock = next("pthread_mutex_unlock"),
		.mutex_destroy = next("pthread_mutex_destroy"),
		.cond_wait = next_cond("pthread_cond_wait"),
		.cond_clockwait = next("pthread_cond_clockwait"),
		.cond_signal = next_cond("pthread_cond_signal"),
		.cond_broadcast = next_cond("pthread_cond_broadcast"),
	};
	next_register_atfork = next("__register_atfork");
	next_pthread_create = next("pthread_create");
	next_thrd_create = next("thrd_create");

	err = next_register_atfork(NULL, NULL, in_child, NULL);
	if (err)
		ml_die("cannot prepare for fork", err);
}

const struct glibc *glibc(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static bool ready;

	/* Pairs with the release below. */
	if (unlikely(!load_acquire(&ready))) {
		pthread_once(&once, start);
		store_release(&ready, true);
	}
	return &functions;
}

/* Later on, dlsym() would wipe a message that the program has yet to get from dlerror(). */
__attribute__((constructor)) static void start_early(void)
{
	glibc();
}

/* Every other handler may lock, so ours must be the last before a fork and the first after it. */
int __register_atfork(fork_fn *prepare, fork_fn *parent, fork_fn *child, void *object)
{
	glibc();
	return next_register_atfork(prepare, parent, child, object);
}

/* The holds that the thread took while it was alone name it as FIRST_THREAD. */
static void before_new_thread(void)
{
	caller_tid();
	if (__libc_single_threaded && caller_enter())
		caller_leave();
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*fn)(void *),
			  void *arg)
{
	before_new_thread();
	return next_pthread_create(thread, attr, fn, arg);
}

EXPORT int thrd_create(thrd_t *thread, thrd_start_t fn, void *arg)
{
	before_new_thread();
	return next_thrd_create(thread, fn, arg);
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
	return glibc()->mutex_lock(mutex);
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
	return glibc()->mutex_unlock(mutex);
}
