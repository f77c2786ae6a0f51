// SPDX-License-Identifier: MIT
/* Time. */
#include "base/base.h"

u64 ml_nanoseconds(const struct timespec *time)
{
	if (time->tv_sec < 0)
		return 0;
	if ((u64)time->tv_sec >= ML_NEVER / NSEC_PER_SEC)
		return ML_NEVER;
	return (u64)time->tv_sec * NSEC_PER_SEC + (u64)time->tv_nsec;
}

u64 ml_clock(int clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return ml_nanoseconds(&now);
}

void ml_pause(u64 ns)
{
	struct timespec time = { .tv_nsec = (long)ns };
	ML_SAVE_ERRNO_NO_CANCEL;

	nanosleep(&time, NULL);
}

u64 ml_now(void)
{
	return ml_clock(CLOCK_MONOTONIC);
}
