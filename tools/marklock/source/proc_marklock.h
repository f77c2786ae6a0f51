/* SPDX-License-Identifier: MIT */
/* What the module tells in /proc/marklock. Calls return a status, and have said why if it is not OK. */
#ifndef SOURCE_PROC_MARKLOCK_H
#define SOURCE_PROC_MARKLOCK_H

#include <jansson.h>

#include "model/cycles.h"

bool module_loaded(void);
/* Adds each to the object @counters, as an integer. */
int module_stats(json_t *counters);
int module_monitors(struct snapshot *snapshot);
int module_deadlocks(struct deadlocks *deadlocks);
/* For an answer of "none": say what the module does not show to this user. */
void module_remark_on_limits(void);

#endif /* SOURCE_PROC_MARKLOCK_H */
