/* SPDX-License-Identifier: MIT */
/* What the module tells in /proc/marklock. Calls return a status, and have said why if it is not OK. */
#ifndef SOURCE_PROC_MARKLOCK_H
#define SOURCE_PROC_MARKLOCK_H

#include <jansson.h>

#include "model/cycles.h"

bool module_loaded(void);
/* Add each of the module's counters to the JSON object @counters, as an integer. */
int module_stats(json_t *counters);
/* Add to @snapshot each lock on which a thread sleeps in the module, with its claims. */
int module_monitors(struct snapshot *snapshot);
/* Add to @deadlocks each cycle that the module has confirmed. */
int module_deadlocks(struct deadlocks *deadlocks);
/* Say which processes the module hides from this user, if any. Call it after an empty answer. Returns whether it has. */
bool module_remark_on_limits(void);

#endif /* SOURCE_PROC_MARKLOCK_H */
