// SPDX-License-Identifier: MIT
/* Memory for threads' own state. A fork may come between any two steps, and loses one at most. */
#include "base/memory.h"
#include "thread/thread.h"

#define CHUNK_SIZE 16384U

static struct ml_thread *spares;

/* Zeroed up to its table of members, or NULL. */
struct ml_thread *ml_thread_alloc(void)
{
	struct ml_thread *thread;

	if (!spares) {
		struct ml_thread *chunk = ml_pages_alloc(CHUNK_SIZE);

		if (!chunk)
			return NULL;
		for (size_t i = CHUNK_SIZE / sizeof(*chunk); i--;)
			ml_thread_dealloc(&chunk[i]);
	}
	thread = spares;
	spares = thread->next_spare;
	return memset(thread, 0, offsetof(struct ml_thread, members));
}

void ml_thread_dealloc(struct ml_thread *thread)
{
	thread->next_spare = spares;
	/* A forked child finds the link first. */
	store_release(&spares, thread);
}
