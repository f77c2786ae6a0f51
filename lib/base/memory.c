// SPDX-License-Identifier: MIT
/* Memory that comes straight from the kernel. */
#include <sys/mman.h>

#include "base/memory.h"

/* Zeroed pages, or NULL. */
void *ml_pages_alloc(size_t size)
{
	void *pages;
	ML_SAVE_ERRNO_NO_CANCEL;

	pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return pages == MAP_FAILED ? NULL : pages;
}

void ml_pages_free(void *pages, size_t size)
{
	ML_SAVE_ERRNO_NO_CANCEL;

	munmap(pages, size);
}
