// SPDX-License-Identifier: GPL-2.0
/* What the plugin depends on. It can also open a library that its own RUNPATH finds. */
#include <dlfcn.h>

#include "preload/game.h"

extern const struct calls dependency_calls;
void *dependency_dlmopen(const char *name);

const struct calls dependency_calls = BOUND_CALLS;

void *dependency_dlmopen(const char *name)
{
	void *volatile handle = dlmopen(LM_ID_NEWLM, name, RTLD_NOW); /* not as a tail call */

	return handle;
}
