/* SPDX-License-Identifier: MIT */
/* Time, in nanoseconds. */
#ifndef ML_CLOCK_H
#define ML_CLOCK_H

#include <linux/types.h>
#include <time.h>

__u64 ml_nanoseconds(const struct timespec *time);
__u64 ml_clock(int clock);
__u64 ml_now(void);
void ml_pause(__u64 ns);

#endif /* ML_CLOCK_H */
