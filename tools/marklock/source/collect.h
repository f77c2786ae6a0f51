/* SPDX-License-Identifier: MIT */
/* One snapshot from two sources: the regions' files, and the module. */
#ifndef SOURCE_COLLECT_H
#define SOURCE_COLLECT_H

#include "source/targets.h"

/*
 * Fill @snapshot with the locks of @targets, sorted. With @totals, a region's locks also get the
 * module's totals. Returns a status. The caller frees @snapshot even after a failure.
 */
int collect_snapshot(const struct targets *targets, struct snapshot *snapshot, bool totals);
/* Add the unrecoverable locks of the regions of @targets, in which no thread need have a part. */
void collect_unrecoverable(const struct targets *targets, struct snapshot *snapshot);

#endif /* SOURCE_COLLECT_H */
