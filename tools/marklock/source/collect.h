/* SPDX-License-Identifier: MIT */
/* One snapshot from three sources: the regions' files, the processes' memory, and the module. */
#ifndef SOURCE_COLLECT_H
#define SOURCE_COLLECT_H

#include "source/targets.h"

enum collect_extra {
	COLLECT_NO_EXTRA,
	COLLECT_TOTALS,	       /* the module's, for a region's locks too */
	COLLECT_UNRECOVERABLE, /* such locks of the regions, in which no thread need have a part */
};

/*
 * Fill @snapshot with the locks of @targets, sorted. A process that can no longer be read leaves
 * @targets incomplete. Returns a status. The caller frees @snapshot even after a failure.
 */
int collect_snapshot(struct targets *targets, struct snapshot *snapshot, enum collect_extra extra);

#endif /* SOURCE_COLLECT_H */
