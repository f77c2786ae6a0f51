/* SPDX-License-Identifier: MIT */
/* How long workers wait for one lock. A pass of its own, because it reads the clock. */
#ifndef BENCH_FAIRNESS_H
#define BENCH_FAIRNESS_H

#include "../cell.h"

/* Record METRIC_WAIT, and the tenures if the lock changed hands. */
void fairness_measure(const struct cell *cell, void *object, struct sample *sample);

#endif
