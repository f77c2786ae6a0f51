// SPDX-License-Identifier: MIT
/* Which memory a forked child has to itself, from /proc/self/maps. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "thread/thread.h"

struct span {
	uintptr_t start;
	uintptr_t end;
};

/* The private mappings when they were last read, in order. */
static pthread_mutex_t spans_lock = PTHREAD_MUTEX_INITIALIZER;
static struct span *spans;
static size_t nr_spans;
static bool unreadable;

static int span_cmp(const void *key, const void *element)
{
	const struct span *span = element;
	uintptr_t address = *(const uintptr_t *)key;

	return (address >= span->end) - (address < span->start);
}

static bool spans_have(uintptr_t address)
{
	return nr_spans && bsearch(&address, spans, nr_spans, sizeof(*spans), span_cmp);
}

static bool spans_read(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t room = 0, line_size = 0;
	char *line = NULL;

	if (!maps)
		return false;

	nr_spans = 0;
	while (getline(&line, &line_size, maps) > 0) {
		/* start-end rwxp ... */
		char *next;
		struct span span = { .start = (uintptr_t)strtoumax(line, &next, 16) };

		span.end = (uintptr_t)strtoumax(next + 1, &next, 16);
		if (next[4] != 'p')
			continue;
		if (nr_spans == room) {
			room = 2 * room + 64;
			spans = reallocarray(spans, room, sizeof(*spans));
			if (!spans)
				ml_die("cannot read the process's mappings", ENOMEM);
		}
		spans[nr_spans++] = span;
	}
	free(line);
	fclose(maps);
	return true;
}

/* Without /proc, as in a chroot, the answer is the one that a correct program needs. */
bool ml_memory_is_private(uintptr_t address)
{
	bool private;
	ML_SAVE_ERRNO_NO_CANCEL;

	pthread_mutex_lock(&spans_lock);
	if (!unreadable && !spans_have(address))
		unreadable = !spans_read();
	private = unreadable || spans_have(address);
	pthread_mutex_unlock(&spans_lock);
	return private;
}

/* Another thread may have been in the middle of a change, so the old list is left where it is. */
void ml_maps_forked(void)
{
	if (!pthread_mutex_trylock(&spans_lock))
		free(spans);
	spans_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	spans = NULL;
	nr_spans = 0;
	unreadable = false;
}
