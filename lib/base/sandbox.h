/* SPDX-License-Identifier: MIT */
/* System calls that a sandbox may refuse. */
#ifndef ML_SANDBOX_H
#define ML_SANDBOX_H

#include <linux/types.h>
#include <stdbool.h>

struct ml_scheduling {
	bool realtime;
	bool confined; /* to one CPU */
};

long ml_syscall(long number, long a, long b, long c, long d, long e, long f);
__u16 ml_cpu(void);
bool ml_multiprocessor(void);
struct ml_scheduling ml_scheduling(void);
__u64 ml_random(void);

#endif /* ML_SANDBOX_H */
