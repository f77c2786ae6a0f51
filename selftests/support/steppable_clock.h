/* SPDX-License-Identifier: GPL-2.0 */
/* The vDSO starts again at each tick, so on a slow machine it could never be stepped through. */
#ifndef SELFTESTS_STEPPABLE_CLOCK_H
#define SELFTESTS_STEPPABLE_CLOCK_H

#include <sys/syscall.h>
#include <unistd.h>

#include "support/library_clock.h"

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	return (int)syscall(SYS_clock_gettime, clock_id, tp);
}

#endif /* SELFTESTS_STEPPABLE_CLOCK_H */
