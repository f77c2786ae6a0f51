// SPDX-License-Identifier: GPL-2.0
#define CREATE_TRACE_POINTS
#include "trace.h"

/* The jiffies at which the unpark tracepoint last went from no probe to one. See patrol.c. */
unsigned long ml_tracer_came_at;

int ml_tracer_came(void)
{
	WRITE_ONCE(ml_tracer_came_at, jiffies);
	return 0;
}
