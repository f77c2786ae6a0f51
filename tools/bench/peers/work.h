/* SPDX-License-Identifier: MIT */
/* Stand-ins for real work. They are out of line so that every lock runs the same machine code. */
#ifndef BENCH_WORK_H
#define BENCH_WORK_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A step takes about four cycles, so by default a fifth of the work, 250 cycles, is serial. */
#define WORK_STEPS_INSIDE  64
#define WORK_STEPS_OUTSIDE 256

extern struct work_steps {
	unsigned int inside;
	unsigned int outside;
} work_steps;

void work_inside(uint64_t *shared_state);
void work_outside(void);

#ifdef __cplusplus
}
#endif

#endif
