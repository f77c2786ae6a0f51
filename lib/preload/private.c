// SPDX-License-Identifier: MIT
/*
 * This copy of the core has the private domain and no region. These definitions keep the linker
 * from taking the files that deal with regions, and with them liburcu, malloc() and /proc, none of
 * which can be used from inside an allocator's lock.
 */
#include "region/region.h"

u32 ml_ranges_version;

void ml_range_find(const void *address unused_arg, struct ml_range *range)
{
	*range = ML_ALL_PRIVATE;
}

/* glibc.c registers the handlers. */
void ml_fork_start(void)
{
}

/* A mutex that is not process-shared is this process's, wherever it lies and whoever left it. */
bool ml_stamp_inherited(u32 stamp unused_arg)
{
	return true;
}

bool ml_memory_is_private(uintptr_t address unused_arg)
{
	return true;
}

int ml_claim_begin(struct marklock_region *region unused_arg, u32 slot unused_arg)
{
	return 0;
}

void ml_claim_end(struct marklock_region *region unused_arg, u32 slot unused_arg)
{
}

int ml_pulse_start(struct marklock_region *region unused_arg, u64 identity unused_arg)
{
	return 0;
}

void ml_pulse_stop(struct marklock_region *region unused_arg, u64 identity unused_arg)
{
}

bool ml_pulse_beats(const struct marklock_region *region unused_arg, u64 identity unused_arg)
{
	return true;
}

void ml_region_put(struct marklock_region *region unused_arg)
{
}

int ml_file_allocate(const struct marklock_region *region unused_arg, u64 offset unused_arg,
		     u64 size unused_arg)
{
	return EINVAL;
}
