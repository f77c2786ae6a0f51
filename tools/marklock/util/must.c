// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/must.h"
#include "util/status.h"

void *must(void *pointer)
{
	if (!pointer) {
		fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
		exit(STATUS_FAILED);
	}
	return pointer;
}
