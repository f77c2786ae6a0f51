/* SPDX-License-Identifier: MIT */
/* System calls that the library can do without, and whether a seccomp filter would kill for them. */
#ifndef ML_SANDBOX_H
#define ML_SANDBOX_H

#include <linux/types.h>
#include <stdbool.h>

#include "base/syscall.h"

enum ml_call {
	ML_CALL_CLOCK_GETRES,
	ML_CALL_FCNTL,
	ML_CALL_FUTEX_PI,
	ML_CALL_FUTEX_WAITV,
	ML_CALL_GETCPU,
	ML_CALL_IOCTL,
	ML_CALL_MEMBARRIER,
	ML_CALL_PRCTL,
	ML_CALL_PROCESS_VM_READV,
	ML_CALL_SCHED_GETAFFINITY,
	ML_CALL_SCHED_GETPARAM,
	ML_CALL_SCHED_GETSCHEDULER,
	ML_CALL_SCHED_YIELD,
	ML_CALL_TIMER_CREATE,
	ML_CALL_TIMER_DELETE,
	ML_CALL_TIMER_SETTIME,
	ML_NR_CALLS
};

struct ml_scheduling {
	bool realtime;
	bool confined; /* to one CPU */
};

/*
 * Whether a sleep that ended early with @result was ended by the kernel, and is worth repeating.
 * A filter can answer with any errno, but it gives the same one to @when_invalid, which is the
 * result of the same call with an invalid argument.
 */
static inline bool ml_sleep_was_real(long result, long when_invalid)
{
	return (result >= 0 || result == -EINTR || result == -EAGAIN || result == -ETIMEDOUT) &&
	       when_invalid == -EINVAL;
}

/* sandbox.c */
bool ml_sandboxed(void);
bool ml_sandbox_inherited(void);
bool ml_sandbox_tightened(void);
void ml_sandbox_expect_filter(void);
bool ml_may_call(enum ml_call call);
bool ml_may_still_call(enum ml_call call);

/* cpu.c */
__u16 ml_cpu(void);
__u32 ml_nr_cpus(void);
struct ml_scheduling ml_scheduling(void);
__u32 ml_priority(int tid);
void ml_yield(void);
__u64 ml_random(void);

#endif /* ML_SANDBOX_H */
