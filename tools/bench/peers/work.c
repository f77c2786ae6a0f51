// SPDX-License-Identifier: MIT
#include "work.h"

struct work_steps work_steps = { .inside = WORK_STEPS_INSIDE, .outside = WORK_STEPS_OUTSIDE };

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
	*shared_state = churn(*shared_state, work_steps.inside);
}

void work_outside(void)
{
	churn(0, work_steps.outside);
}
