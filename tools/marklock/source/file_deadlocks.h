/* SPDX-License-Identifier: MIT */
/* Deadlocks as the regions' files show them, with no help from the module. */
#ifndef SOURCE_FILE_DEADLOCKS_H
#define SOURCE_FILE_DEADLOCKS_H

#include "model/cycles.h"
#include "source/targets.h"

/* A file does not show deadlines, so a thread counts once it has been blocked for this long. */
#define SETTLED_NS 1000000000

/* Fill @deadlocks with those among the regions of @targets. May take a second. Returns a status. */
int file_deadlocks(const struct targets *targets, struct deadlocks *deadlocks);

#endif /* SOURCE_FILE_DEADLOCKS_H */
