/* SPDX-License-Identifier: MIT */
/* Chains of blocked threads that lead out of sight, and so may be part of a cycle. */
#ifndef SOURCE_LOOSE_ENDS_H
#define SOURCE_LOOSE_ENDS_H

#include "source/targets.h"

/* Remark on each among the locks of @targets, and set @found. May take a second. Returns a status. */
int loose_ends_report(struct targets *targets, bool *found);

#endif /* SOURCE_LOOSE_ENDS_H */
