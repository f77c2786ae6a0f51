// SPDX-License-Identifier: MIT
#include "steps.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdbool.h>
#include <ucontext.h>

#include "../util.h"

#if defined(__x86_64__) || defined(__i386__)

#define TRAP_FLAG 0x100
#define ROUNDS	  UINT64_C(8)

static volatile sig_atomic_t stepping, steps;

static void on_trap(int number, siginfo_t *info, void *context)
{
	greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];

	(void)number;
	(void)info;
	steps++;
	*flags = stepping ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
}

static __attribute__((noinline)) double count_steps(pairs_fn *pairs, void *object, uint64_t rounds)
{
	steps = 0;
	stepping = true;
	raise(SIGTRAP);
	pairs(object, rounds);
	stepping = false;
	return steps;
}

/* What is run only once cancels out in the difference of two counts. */
double steps_per_round(pairs_fn *pairs, void *object)
{
	struct sigaction action = { .sa_sigaction = on_trap, .sa_flags = SA_SIGINFO };
	double few;

	if (sigaction(SIGTRAP, &action, NULL))
		die_errno(errno, "sigaction");
	few = count_steps(pairs, object, ROUNDS);
	return (count_steps(pairs, object, 2 * ROUNDS) - few) / ROUNDS;
}

#else

double steps_per_round(pairs_fn *pairs, void *object)
{
	(void)pairs;
	(void)object;
	return NAN;
}

#endif
