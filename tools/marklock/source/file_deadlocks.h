/* SPDX-License-Identifier: MIT */
/* Deadlocks as the regions' files show them, with no help from the module. */
#ifndef SOURCE_FILE_DEADLOCKS_H
#define SOURCE_FILE_DEADLOCKS_H

#include "model/cycles.h"
#include "source/targets.h"

/* Fill @deadlocks with those among the regions of @targets. May take a second. Returns a status. */
int file_deadlocks(const struct targets *targets, struct deadlocks *deadlocks);

#endif /* SOURCE_FILE_DEADLOCKS_H */
