/* SPDX-License-Identifier: MIT */
/* Stand-ins for real work. They are out of line so that every lock runs the same machine code. */
#ifndef BENCH_WORK_H
#define BENCH_WORK_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

void work_inside(uint64_t *shared_state);
void work_outside(void);

#ifdef __cplusplus
}
#endif

#endif
