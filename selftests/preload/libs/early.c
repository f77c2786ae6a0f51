// SPDX-License-Identifier: GPL-2.0
/* A library of the program's, whose constructor would come before a preloaded one's. */
#include <dlfcn.h>

#include "preload/game.h"

extern struct calls early_calls;

struct calls early_calls;

__attribute__((constructor)) static void look_up(void)
{
	early_calls = (struct calls){
		dlsym(RTLD_NEXT, "pthread_mutex_lock"),
		dlsym(RTLD_NEXT, "pthread_mutex_unlock"),
		dlsym(RTLD_NEXT, "pthread_cond_wait"),
		dlsym(RTLD_NEXT, "pthread_cond_signal"),
	};
}
