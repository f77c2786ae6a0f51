/* SPDX-License-Identifier: MIT */
/* Deadlocks as regions' files and processes' memory show them, with no help from the module. */
#ifndef SOURCE_FILE_DEADLOCKS_H
#define SOURCE_FILE_DEADLOCKS_H

#include "model/cycles.h"
#include "source/targets.h"

/* Neither shows deadlines, so a thread counts once it has been blocked for this long. */
#define SETTLED_NS 1000000000

/* Sleep until a thread that has been blocked for @blocked_ns has been so for SETTLED_NS. */
void let_settle(uint64_t blocked_ns);
/* Fill @deadlocks with those among the locks of @targets. May take a second. Returns a status. */
int file_deadlocks(struct targets *targets, struct deadlocks *deadlocks);

#endif /* SOURCE_FILE_DEADLOCKS_H */
