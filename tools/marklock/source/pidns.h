/* SPDX-License-Identifier: MIT */
#ifndef SOURCE_PIDNS_H
#define SOURCE_PIDNS_H

#include "model/snapshot.h"

/* Give each live claim that has its own IDs ours instead, with its present state and command. */
void pidns_translate(struct snapshot *snapshot);

#endif /* SOURCE_PIDNS_H */
