// SPDX-License-Identifier: MIT
/* System calls that a sandbox may refuse. */
#include <sched.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/base.h"

/* The caller's CPU plus one, or 0 if that is not known. */
u16 ml_cpu(void)
{
	int saved_errno = errno;
	int cpu = sched_getcpu();

	errno = saved_errno;
	return (u16)(cpu + 1);
}

/* For stamps and hashes, which must differ but need not be secret. */
u64 ml_random(void)
{
	u64 value = 0;

	ml_syscall(SYS_getrandom, (long)&value, sizeof(value), GRND_NONBLOCK, 0, 0, 0);
	return value ^ ml_now();
}

/* Returns a negative errno, like the kernel. */
long ml_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	int saved_errno = errno;
	long result = syscall(number, a, b, c, d, e, f);

	if (result == -1)
		result = -errno;
	errno = saved_errno;
	return result;
}

bool ml_multiprocessor(void)
{
	static long cpus;

	if (unlikely(!load_relaxed(&cpus))) {
		ML_SAVE_ERRNO_NO_CANCEL;

		store_relaxed(&cpus, sysconf(_SC_NPROCESSORS_ONLN));
	}
	return load_relaxed(&cpus) > 1;
}

struct ml_scheduling ml_scheduling(void)
{
	cpu_set_t allowed;
	int policy;
	ML_SAVE_ERRNO_NO_CANCEL;

	policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;
	return (struct ml_scheduling){
		.realtime = policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE,
		.confined = !sched_getaffinity(0, sizeof(allowed), &allowed) &&
			    CPU_COUNT(&allowed) == 1,
	};
}
