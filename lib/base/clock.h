/* SPDX-License-Identifier: MIT */
/*
 * Time, in nanoseconds. A program may interpose clock_gettime(), as faketime does. Its deadlines
 * are then on clocks that the kernel does not know, so the library keeps the two kinds apart.
 */
#ifndef ML_CLOCK_H
#define ML_CLOCK_H

#include <linux/time_types.h>
#include <linux/types.h>
#include <time.h>

__u64 ml_nanoseconds(const struct timespec *time);
struct __kernel_timespec ml_kernel_time(__u64 ns);
__u64 ml_clock(int clock);
__u64 ml_now(void);
__u64 ml_now_real(void);
__u64 ml_own_deadline(int clock, __u64 deadline);
__u64 ml_tick(void);
void ml_pause(__u64 ns);

#endif /* ML_CLOCK_H */
