// SPDX-License-Identifier: GPL-2.0
#define CREATE_TRACE_POINTS
#include "trace.h"

/* A tracer attaches its probes before it is ready for their events. */
#define TRACER_SETUP_MS 50

/* The jiffies at which the park or the unpark tracepoint last went from no probe to one. */
unsigned long ml_tracer_came_at;
/* How many of those two have a probe, or are getting one. */
static atomic_t nr_traced;

int ml_tracer_came(void)
{
	atomic_inc(&nr_traced);
	/* Pairs with the acquire in ml_tracer_is_new(). */
	smp_store_release(&ml_tracer_came_at, jiffies);
	return 0;
}

void ml_tracer_left(void)
{
	atomic_dec(&nr_traced);
}

/*
 * Whether a tracer has come since @known, and would now see sleepers wake and sleep again. If so, this
 * brings @known up to date. A tracepoint is enabled only some time after its registration.
 */
bool ml_tracer_is_new(unsigned long *known)
{
	/* Pairs with the release in ml_tracer_came(). */
	unsigned long came_at = smp_load_acquire(&ml_tracer_came_at);

	if (came_at == *known || jiffies - came_at < msecs_to_jiffies(TRACER_SETUP_MS) ||
	    !trace_marklock_unpark_enabled() ||
	    (atomic_read(&nr_traced) > 1 && !trace_marklock_park_enabled()))
		return false;
	*known = came_at;
	return true;
}
