// SPDX-License-Identifier: MIT
/*
 * Which of its ancestors' biases a forked child may take over. It gets a new stamp, so that a bias
 * in memory which it shares with its parent is not its own too. Those in private memory are.
 */
#include "base/fd.h"
#include "base/memory.h"
#include "base/proc.h"
#include "thread/thread.h"

#define MAX_ANCESTORS 64
#define FIRST_SPANS   256U

static u32 ancestors[MAX_ANCESTORS];
static u32 nr_ancestors;

struct span {
	uintptr_t start;
	uintptr_t end;
};

/* The private mappings when they were last read, in order. */
static struct spans {
	pthread_mutex_t lock;
	struct span *at;
	size_t count;
	size_t room;
	bool unreadable;
} known = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* Of a line of more than MAX_ANCESTORS forks with no exec, every stamp counts as an ancestor's. */
bool ml_stamp_inherited(u32 stamp)
{
	for (u32 i = 0; i < min_u64(nr_ancestors, MAX_ANCESTORS); i++) {
		if (ancestors[i] == stamp)
			return true;
	}
	return nr_ancestors > MAX_ANCESTORS || ml_private.owns_all_memory;
}

static bool spans_have(uintptr_t address)
{
	size_t low = 0, high = known.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (address < known.at[middle].start)
			high = middle;
		else if (address >= known.at[middle].end)
			low = middle + 1;
		else
			return true;
	}
	return false;
}

static bool spans_grow(void)
{
	size_t room = known.room ? 2 * known.room : FIRST_SPANS;
	struct span *at = ml_pages_alloc(room * sizeof(*at));

	if (!at)
		return false;
	if (known.at) {
		memcpy(at, known.at, known.count * sizeof(*at));
		ml_pages_free(known.at, known.room * sizeof(*at));
	}
	known.at = at;
	known.room = room;
	return true;
}

/* Add the mapping in @line if it is private. Stops if there is no memory. */
static bool add_span(char *line, void *arg unused_arg)
{
	struct ml_mapping mapping;
	struct span *last = known.count ? &known.at[known.count - 1] : NULL;

	ml_mapping_parse(line, &mapping);
	if (mapping.shared)
		return false;
	if (last && last->end == mapping.start) {
		last->end = (uintptr_t)mapping.end;
		return false;
	}
	if (known.count == known.room && !spans_grow())
		return true;
	known.at[known.count++] = (struct span){ (uintptr_t)mapping.start, (uintptr_t)mapping.end };
	return false;
}

/*
 * Whether the caller shares the memory at @address with no other process. If /proc does not tell,
 * as in a chroot, the answer is the one that a correct program needs.
 */
bool ml_memory_is_private(uintptr_t address)
{
	bool private;
	ML_SAVE_ERRNO_NO_CANCEL;

	if (ml_private.owns_all_memory)
		return true;

	pthread_mutex_lock(&known.lock);
	if (!known.unreadable && !spans_have(address)) {
		known.count = 0;
		known.unreadable = ml_read_lines(ML_OWN_MAPS, add_span, NULL);
	}
	private = known.unreadable || spans_have(address);
	pthread_mutex_unlock(&known.lock);
	return private;
}

/* In the child of a fork. */
void ml_inherit(void)
{
	u32 old = ml_private.format.stamp;

	if (ml_private.owns_all_memory)
		return;

	/* If another thread was in the middle of a change, the list stays where it is. */
	if (!pthread_mutex_trylock(&known.lock) && known.at)
		ml_pages_free(known.at, known.room * sizeof(*known.at));
	known = (struct spans){ .lock = PTHREAD_MUTEX_INITIALIZER };

	if (!ml_private.header)
		return;
	ancestors[nr_ancestors++ % MAX_ANCESTORS] = old;
	do
		ml_private.format.stamp = ml_stamp_new();
	while (nr_ancestors <= MAX_ANCESTORS && ml_stamp_inherited(ml_private.format.stamp));
}
