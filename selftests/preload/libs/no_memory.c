// SPDX-License-Identifier: GPL-2.0
/* Refuses the preload's mappings: all of them, or with MAIN_HAS_MEMORY set those of other threads. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The headers make this mmap64(). */
void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	struct dl_find_object caller;

	if (!_dl_find_object(__builtin_return_address(0), &caller) &&
	    strstr(caller.dlfo_link_map->l_name, "libmarklock-preload") &&
	    !(getenv("MAIN_HAS_MEMORY") && gettid() == getpid())) {
		errno = ENOMEM;
		return MAP_FAILED;
	}
	return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}
