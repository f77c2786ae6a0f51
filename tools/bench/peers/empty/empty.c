// SPDX-License-Identifier: MIT
#include "empty.h"

int empty_enter(void *lock)
{
	(void)lock;
	return 0;
}

int empty_exit(void *lock)
{
	(void)lock;
	return 0;
}
