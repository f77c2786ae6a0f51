/* SPDX-License-Identifier: MIT */
/* The address space of a running process, or of one that left a core. */
#ifndef SOURCE_MEMORY_H
#define SOURCE_MEMORY_H

#include "source/procfs.h"

struct memory {
	int fd;
	bool is_core;
	bool truncated;		  /* of a core */
	struct mappings segments; /* of a core: what it has, and where in the file */
};

/* Open the memory of @tid's process, which goes on running. Returns 0 or an errno value. */
int memory_open_process(struct memory *memory, pid_t tid);
/* Open the core at @path, and set @pid to its process or 0. Returns false if it is no core. */
bool memory_open_core(struct memory *memory, const char *path, pid_t *pid);
void memory_close(struct memory *memory);

/*
 * Copy @size bytes at @address in @memory, a struct memory. Returns 0, EFAULT if some are not
 * there, or ESRCH if the process has ended or called exec since the open.
 */
int memory_read(void *memory, uint64_t address, void *to, size_t size);

#endif /* SOURCE_MEMORY_H */
