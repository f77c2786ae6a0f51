/* SPDX-License-Identifier: MIT */
/* Finding, in our PID namespace, the threads that a region records by their own IDs. */
#ifndef SOURCE_PIDNS_H
#define SOURCE_PIDNS_H

#include "model/snapshot.h"

/*
 * In each live claim that has own_ids set, replace the IDs by those that we see, and bring the state
 * and the command up to date. A claim whose thread cannot be told for certain stays as it is, but
 * on a private lock it is dead.
 */
void pidns_translate(struct snapshot *snapshot);

#endif /* SOURCE_PIDNS_H */
