// SPDX-License-Identifier: MIT
/* Memory that comes straight from the kernel. */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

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

/*
 * Read the 8 bytes at @address, which the program may have unmapped. Returns 0, ENOMEM if nothing
 * is mapped there, or another errno if they cannot be read.
 */
int ml_peek(const void *address, u64 *value)
{
	struct iovec to = { value, sizeof(*value) }, from = { (void *)address, sizeof(*value) };
	uintptr_t page = (uintptr_t)address & -(uintptr_t)getpagesize();

	if (!ml_may_call(ML_CALL_PROCESS_VM_READV))
		return EPERM;
	if (ml_syscall(SYS_process_vm_readv, gettid(), (long)&to, 1, (long)&from, 1, 0) ==
	    sizeof(*value))
		return 0;
	return ml_syscall(SYS_msync, (long)page, 1, MS_ASYNC, 0, 0, 0) == -ENOMEM ? ENOMEM : EFAULT;
}
