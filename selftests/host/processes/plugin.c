// SPDX-License-Identifier: GPL-2.0
/* A plugin that uses the library, as a shared one or as a copy of its own. */
#include <marklock.h>

#include "plugin.h"

static int enter(marklock_t *lock)
{
	return marklock_try_enter(lock);
}

static int leave(marklock_t *lock)
{
	return marklock_exit(lock);
}

const struct plugin plugin = { enter, leave, marklock_hash, marklock_region_open,
			       marklock_region_data };
