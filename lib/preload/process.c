// SPDX-License-Identifier: MIT
/* The events in a process's life that the core must hear of: new threads, forks and filters. */
#include <stdarg.h>
#include <sys/prctl.h>

#include "preload/preload.h"

/* What pthread_atfork() calls. */
EXPORT int __register_atfork(fork_fn *prepare, fork_fn *parent, fork_fn *child, void *object);

static void in_child(void)
{
	if (preload_off)
		return;
	caller_in_child();
	bridge_forked();
	gate_forked();
	report_forked();
}

/* Register the fork handler. Returns NULL, or why that failed. */
const char *process_watch_forks(void)
{
	if (!glibc.register_atfork || glibc.register_atfork(NULL, NULL, in_child, NULL))
		return "a fork handler cannot be registered";
	return NULL;
}

/* Any other handler may lock, so the preload's must be registered first, to run first in a child. */
int __register_atfork(fork_fn *prepare, fork_fn *parent, fork_fn *child, void *object)
{
	preload_on();
	return next.register_atfork(prepare, parent, child, object);
}

/* The holds that a thread took while it was alone name FIRST_THREAD, so it must be first to attach. */
static void before_new_thread(void)
{
	if (preload_on() && __libc_single_threaded)
		caller_show();
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*fn)(void *),
			  void *arg)
{
	before_new_thread();
	return next.pthread_create(thread, attr, fn, arg);
}

EXPORT int thrd_create(thrd_t *thread, thrd_start_t fn, void *arg)
{
	before_new_thread();
	return next.thrd_create(thread, fn, arg);
}

int process_pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*fn)(void *),
			   void *arg)
{
	before_new_thread();
	return glibc.pthread_create(thread, attr, fn, arg);
}

int process_thrd_create(thrd_t *thread, thrd_start_t fn, void *arg)
{
	before_new_thread();
	return glibc.thrd_create(thread, fn, arg);
}

/* A program sets no_new_privs just before it installs a seccomp filter, which may kill. */
EXPORT int prctl(int option, ...)
{
	unsigned long args[4];
	va_list list;

	va_start(list, option);
	for (size_t i = 0; i < ARRAY_SIZE(args); i++)
		args[i] = va_arg(list, unsigned long);
	va_end(list);

	if (preload_on() && (option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECCOMP)) {
		report_map_all();
		ml_sandbox_expect_filter();
	}
	return next.prctl(option, args[0], args[1], args[2], args[3]);
}
