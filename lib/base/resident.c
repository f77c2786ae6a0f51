// SPDX-License-Identifier: MIT
/*
 * A thread that has used the library runs its destructors when it ends, so the code must outlast
 * dlclose(). The shared library is linked that way. A plugin that has the static one is not.
 */
#include <dlfcn.h>
#include <link.h>

#include "base/base.h"

/* Of the object that this code is linked into. A static program has none. */
/* NOLINTNEXTLINE(readability-redundant-declaration): <link.h> lacks the attributes */
extern ElfW(Dyn) _DYNAMIC[] __attribute__((weak, visibility("hidden")));

static bool can_be_unloaded(void)
{
	for (const ElfW(Dyn) *entry = _DYNAMIC; entry && entry->d_tag != DT_NULL; entry++) {
		/* Only a program has the first. */
		if (entry->d_tag == DT_DEBUG ||
		    (entry->d_tag == DT_FLAGS_1 && (entry->d_un.d_val & DF_1_NODELETE)))
			return false;
	}
	return _DYNAMIC;
}

/* Keep the object that has this copy of the library mapped until the process ends. */
void ml_stay_loaded(void)
{
	void *(*open_object)(const char *path, int flags);
	Dl_info self;
	ML_SAVE_ERRNO_NO_CANCEL;

	if (!can_be_unloaded() || !dladdr(_DYNAMIC, &self))
		return;
	/* By name, or the linker would warn every static program about dlopen(). */
	open_object = dlsym(RTLD_DEFAULT, "dlopen");
	if (open_object)
		open_object(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}
