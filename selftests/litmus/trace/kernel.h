/* SPDX-License-Identifier: GPL-2.0 */
/* As much of the kernel as kmod/handshake.c needs to run in a process, with its barriers traced. */
#ifndef SELFTESTS_KERNEL_H
#define SELFTESTS_KERNEL_H

#include <errno.h>
#include <stddef.h>
#include <stdint.h>

#include "trace.h"

#define CONFIG_SMP

typedef uint64_t u64;

struct task_struct {
	int on_rq, on_cpu, cpu;
};

struct ml_member {
	struct task_struct *task;
};

struct ml_domain {
	int lock;
	struct ml_member target; /* the only member besides the caller, who runs on CPU 0 */
};

#define LOADED(p, order)    (*(int *)trace_event(p, TRACE_LOAD, order))
#define READ_ONCE(x)	    LOADED(&(x), __ATOMIC_RELAXED)
#define WRITE_ONCE(x, v)    (*(int *)trace_event(&(x), TRACE_STORE, __ATOMIC_RELAXED) = (v))
#define smp_load_acquire(p) LOADED(p, __ATOMIC_ACQUIRE)
#define smp_rmb()	    trace_event(NULL, TRACE_FENCE, __ATOMIC_ACQUIRE)
#define smp_mb()	    trace_event(NULL, TRACE_FENCE, __ATOMIC_SEQ_CST)
#define spin_lock(p)	    trace_event(p, TRACE_UPDATE, __ATOMIC_ACQUIRE)
#define spin_unlock(p)	    trace_event(p, TRACE_STORE, __ATOMIC_RELEASE)

#define current		   NULL
#define task_cpu(task)	   READ_ONCE((task)->cpu)
#define smp_processor_id() 0
#define preempt_disable()
#define preempt_enable()

typedef unsigned long cpumask_var_t[1];

#define zalloc_cpumask_var(mask, flags) ((*(mask))[0] = 0, true)
#define free_cpumask_var(mask)
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define __cpumask_set_cpu(cpu, mask)   (*(unsigned long *)(mask) |= 1UL << (cpu))
#define __cpumask_clear_cpu(cpu, mask) (*(unsigned long *)(mask) &= ~(1UL << (cpu)))
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* The test's: run @fn on each CPU in @mask. */
void interrupt_cpus(unsigned long mask, void (*fn)(void *));

#define smp_call_function_single(cpu, fn, arg, wait) interrupt_cpus(1UL << (cpu), fn)
#define smp_call_function_many(mask, fn, arg, wait)  interrupt_cpus(*(mask), fn)

#define ml_domain_member(domain, id)	    ((void)(id), &(domain)->target)
#define ml_domain_walk(domain, visit, data) (visit(&(domain)->target, data), 0)
#define ml_stat_add(stat, count)	    ((void)0)
#define trace_marklock_handshake(...)

void ml_handshake_thread(struct ml_domain *domain, u64 id);
int ml_handshake_domain(struct ml_domain *domain);

#endif /* SELFTESTS_KERNEL_H */
