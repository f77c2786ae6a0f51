/* SPDX-License-Identifier: MIT */
/* Counting instructions by single steps, which needs no hardware counter. */
#ifndef BENCH_STEPS_H
#define BENCH_STEPS_H

#include "callers.h"

/*
 * The instructions of one round of @pairs on @object, with those of the loop itself and of any
 * library that it calls. Adds to the object's count. NAN except on x86.
 */
double steps_per_round(pairs_fn *pairs, void *object);

#endif
