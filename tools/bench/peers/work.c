// SPDX-License-Identifier: MIT
#include "work.h"

/* A step takes about four cycles, so a fifth of the work, some 250 cycles, is serial. */
#define STEPS_INSIDE  64
#define STEPS_OUTSIDE 256

/* A chain of dependent multiplications, which neither the compiler nor the CPU can shorten. */
static uint64_t churn(uint64_t state, unsigned int steps)
{
	while (steps--) {
		state = state * UINT64_C(6364136223846793005) + 1;
		__asm__ volatile("" : "+r"(state));
	}
	return state;
}

void work_inside(uint64_t *shared_state)
{
	*shared_state = churn(*shared_state, STEPS_INSIDE);
}

void work_outside(void)
{
	churn(0, STEPS_OUTSIDE);
}
