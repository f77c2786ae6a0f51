/* SPDX-License-Identifier: MIT */
/* USDT probes, of the provider "marklock". Each is one nop, on a slow path. */
#ifndef ML_PROBES_H
#define ML_PROBES_H

#include "state/op.h"

/* sparse cannot read the probes' assembly. */
#if defined(__CHECKER__) || defined(ML_UNCOUNTED)
#define ml_probe(name, ...) ((void)0)
#else
#define SDT_USE_VARIADIC
#include <sys/sdt.h>

#define ml_probe(name, ...) STAP_PROBEV(marklock, name, __VA_ARGS__)
#endif

static inline void ml_note_inflation(const struct ml_op *op)
{
	ml_count(op->me->domain, MARKLOCK_COUNT_INFLATIONS);
	ml_probe(inflate, op->lock);
}

static inline void ml_note_deflation(const struct ml_op *op)
{
	ml_count(op->me->domain, MARKLOCK_COUNT_DEFLATIONS);
	ml_probe(deflate, op->lock);
}

#endif /* ML_PROBES_H */
