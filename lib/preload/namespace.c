// SPDX-License-Identifier: MIT
/*
 * dlmopen(), which gives a new namespace a libc of its own and no preloaded library.
 *
 * A program that is seen to use it at start-up keeps glibc's mutexes: see start.c. This is for a call
 * from code that is loaded later. The namespace gets its libc first, redirected like the program's,
 * and then the library that was asked for. RTLD_DEEPBIND keeps that one first in its own look-ups.
 */
#include "preload/preload.h"

#define MAX_NAMESPACES 16 /* glibc's */

/* The libcs that were opened here, each with the thread that did. */
static struct {
	u32 tid; /* 0 if the entry is free */
	void *libc;
} opened[MAX_NAMESPACES];

static bool namespace_is_empty(void *libc)
{
	struct link_map *object;
	unsigned int count = 0;

	if (dlinfo(libc, RTLD_DI_LINKMAP, &object))
		return false;
	for (; object && count <= 2; object = object->l_next)
		count++;
	return count <= 2; /* libc and the dynamic linker */
}

/* Close the caller's namespaces that it has emptied. Another thread may be about to fill its own. */
static void close_empty(void)
{
	for (size_t i = 0; i < MAX_NAMESPACES; i++) {
		if (load_relaxed(&opened[i].tid) == caller_tid() &&
		    namespace_is_empty(opened[i].libc)) {
			dlclose(opened[i].libc);
			/* Pairs with the compare-and-swap in remember(). */
			store_release(&opened[i].tid, 0);
		}
	}
}

static void remember(void *libc)
{
	for (size_t i = 0; i < MAX_NAMESPACES; i++) {
		if (cas32(&opened[i].tid, 0, caller_tid())) {
			opened[i].libc = libc;
			return;
		}
	}
}

/* Returns a new namespace that has only a redirected libc, or LM_ID_NEWLM with dlerror() set. */
static __attribute__((noinline)) Lmid_t namespace_new(void)
{
	struct link_map *object;
	struct symbols symbols;
	Lmid_t namespace;
	void *libc;

	close_empty();
	libc = glibc.dlmopen(LM_ID_NEWLM, preload_libc->l_name, RTLD_NOW);
	if (!libc || dlinfo(libc, RTLD_DI_LMID, &namespace) ||
	    dlinfo(libc, RTLD_DI_LINKMAP, &object))
		return LM_ID_NEWLM;
	remember(libc);

	symbols = symbols_of(object);
	if (glibc_redirect(&symbols, false))
		ml_die("dlmopen() would bring in a second kind of mutex, as mprotect(2) is refused",
		       EPERM);

	/* The program's libc will not hear of the threads that the other starts. */
	if (caller_enter())
		caller_leave();
	__libc_single_threaded = 0;
	return namespace;
}

/* dlmopen() searches by its return address, so these two end in jumps: see build.mk. */
void *namespace_dlmopen(Lmid_t namespace, const char *file, int mode)
{
	if (namespace == LM_ID_NEWLM && file) {
		namespace = namespace_new();
		if (namespace == LM_ID_NEWLM)
			return NULL;
		mode |= RTLD_DEEPBIND;
	}
	return glibc.dlmopen(namespace, file, mode);
}

EXPORT void *dlmopen(Lmid_t namespace, const char *file, int mode)
{
	preload_on();
	return next.dlmopen(namespace, file, mode);
}
