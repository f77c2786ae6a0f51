// SPDX-License-Identifier: MIT
/* Memory for threads' own state. It is not malloc()'s, as an allocator's lock may be a marklock. */
#include <sys/mman.h>

#include "thread/thread.h"

#define CHUNK_THREADS 256U

static struct ml_thread *spares;
static struct ml_thread *chunk;
static u32 left_in_chunk;

/* Zeroed, or NULL. */
struct ml_thread *ml_thread_alloc(void)
{
	struct ml_thread *thread = spares;

	if (thread) {
		spares = thread->next_spare;
		return memset(thread, 0, sizeof(*thread));
	}
	if (!left_in_chunk) {
		chunk = mmap(NULL, CHUNK_THREADS * sizeof(*chunk), PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (chunk == MAP_FAILED)
			return NULL;
		left_in_chunk = CHUNK_THREADS;
	}
	left_in_chunk--;
	return chunk++;
}

void ml_thread_dealloc(struct ml_thread *thread)
{
	thread->next_spare = spares;
	spares = thread;
}
