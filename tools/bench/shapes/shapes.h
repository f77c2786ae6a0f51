/* SPDX-License-Identifier: MIT */
/* Shapes of caller: the same pair costs more or less with the code that is around it. */
#ifndef BENCH_SHAPES_H
#define BENCH_SHAPES_H

#include "../peers/peer.h"
#include "callers.h"

/* Shape 0 is the peer's own pairs loop. The others go up to this, exclusive. */
#define SHAPE_COUNT 9

/* NULL for shape 0. */
const char *shape_name(unsigned int shape);

/* Dies if @peer has no such shape. Inline marklock and its peers have them all. */
pairs_fn *shape_pairs(unsigned int shape, const struct peer *peer);

/* The same code with no lock. */
pairs_fn *shape_bare(unsigned int shape);

#endif
