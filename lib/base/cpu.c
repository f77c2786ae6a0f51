// SPDX-License-Identifier: MIT
/* Hints about the calling thread and its CPUs. Each has a default for where it cannot be had. */
#include <pthread.h>
#include <sched.h>

#include "base/base.h"

/* Whether sched_getcpu() stays in user space: by the vDSO on x86, and elsewhere by glibc's rseq. */
static bool getcpu_is_free(void)
{
#if defined(__x86_64__) || defined(__i386__)
	return true;
#else
	extern const unsigned int __rseq_size __attribute__((weak, visibility("default")));

	return &__rseq_size && __rseq_size;
#endif
}

/* The caller's CPU plus one, or 0 if that is not known. */
u16 ml_cpu(void)
{
	int saved_errno = errno;
	int cpu = getcpu_is_free() || ml_may_call(ML_CALL_GETCPU) ? sched_getcpu() : -1;

	errno = saved_errno;
	return (u16)(cpu + 1);
}

/* The machine's CPUs; 2 if that is not known. */
u32 ml_nr_cpus(void)
{
	static long cpus;

	if (unlikely(!load_relaxed(&cpus))) {
		ML_SAVE_ERRNO_NO_CANCEL;

		/* A C library either makes that call, or reads a file and falls back on it. */
		store_relaxed(&cpus, ml_may_call(ML_CALL_SCHED_GETAFFINITY) ?
					     sysconf(_SC_NPROCESSORS_ONLN) :
					     -1);
	}
	return load_relaxed(&cpus) > 0 ? (u32)load_relaxed(&cpus) : 2;
}

static bool is_realtime(void)
{
	long policy = SCHED_OTHER;

	/* musl's sched_getscheduler() always fails. */
	if (ml_may_call(ML_CALL_SCHED_GETSCHEDULER))
		policy = ml_syscall(__NR_sched_getscheduler, 0, 0, 0, 0, 0, 0);
	policy &= ~(long)SCHED_RESET_ON_FORK;
	return policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE;
}

static bool is_confined(void)
{
	cpu_set_t allowed;

	CPU_ZERO(&allowed);
	if (ml_may_call(ML_CALL_SCHED_GETAFFINITY))
		ml_syscall(__NR_sched_getaffinity, 0, sizeof(allowed), (long)&allowed, 0, 0, 0);
	return CPU_COUNT(&allowed) == 1;
}

/* How the caller is scheduled now. What cannot be learnt is false. */
struct ml_scheduling ml_scheduling(void)
{
	return (struct ml_scheduling){ .realtime = is_realtime(), .confined = is_confined() };
}

/* The real-time priority of the thread @tid, or for 0 the caller's. 0 if none, or if not known. */
u32 ml_priority(int tid)
{
	int priority = 0;

	if (ml_may_call(ML_CALL_SCHED_GETPARAM))
		ml_syscall(__NR_sched_getparam, tid, (long)&priority, 0, 0, 0, 0);
	return (u32)priority;
}

/* Let threads of the caller's priority run first, unless a filter forbids that. */
void ml_yield(void)
{
	if (ml_may_call(ML_CALL_SCHED_YIELD))
		ml_syscall(__NR_sched_yield, 0, 0, 0, 0, 0, 0);
}

static u64 stir(u64 state, u64 value)
{
	state = (state ^ value) * 0x9e3779b97f4a7c15ULL;
	return state ^ state >> 32;
}

/*
 * For stamps and hashes, which must differ between calls, threads and processes, but need not be
 * secret. It makes no system call: a thread's CPU clock is named after its ID.
 */
u64 ml_random(void)
{
	static u32 calls;
	clockid_t thread = 0;
	u64 state = stir(0, ml_now());

	pthread_getcpuclockid(pthread_self(), &thread);
	state = stir(state, (u32)thread);
	state = stir(state, (uintptr_t)&thread);
	return stir(state, __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED));
}
