/* SPDX-License-Identifier: GPL-2.0 */
/*
 * As much of the kernel as the module's excerpts need to run in a process. Each primitive is traced
 * with the order that it has on arm64, or with less if the kernel promises less.
 */
#ifndef SELFTESTS_KERNEL_H
#define SELFTESTS_KERNEL_H

#include <errno.h>
#include <linux/types.h>
#include <stdint.h>
#include <sys/param.h>

#include "trace.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define CONFIG_SMP
#define __user

typedef __u32 u32;
typedef __u64 u64;
typedef __s64 ktime_t;

#define TRACED(p, kind, order) (*(__typeof__(p))trace_event(p, kind, order))

#define READ_ONCE(x)		 TRACED(&(x), TRACE_LOAD, __ATOMIC_RELAXED)
#define WRITE_ONCE(x, v)	 (TRACED(&(x), TRACE_STORE, __ATOMIC_RELAXED) = (v))
#define smp_load_acquire(p)	 TRACED(p, TRACE_LOAD, __ATOMIC_ACQUIRE)
#define smp_store_release(p, v)	 (TRACED(p, TRACE_STORE, __ATOMIC_RELEASE) = (v))
#define smp_rmb()		 trace_event(NULL, TRACE_FENCE, __ATOMIC_ACQUIRE)
#define smp_mb()		 trace_event(NULL, TRACE_FENCE, __ATOMIC_SEQ_CST)
#define smp_store_mb(x, v)	 (WRITE_ONCE(x, v), smp_mb())
#define smp_mb__before_atomic()	 smp_mb()
#define smp_mb__after_atomic()	 smp_mb()
#define spin_lock(p)		 trace_event(p, TRACE_UPDATE, __ATOMIC_ACQUIRE)
#define spin_unlock(p)		 trace_event(p, TRACE_STORE, __ATOMIC_RELEASE)
#define atomic_read(p)		 READ_ONCE(*(p))
#define test_bit(bit, p)	 (READ_ONCE(*(p)) >> (bit)&1)
#define set_bit(bit, p)		 (TRACED(&*(p), TRACE_UPDATE, __ATOMIC_RELAXED) |= 1UL << (bit))
#define rcu_dereference(p)	 READ_ONCE(p)
#define rcu_assign_pointer(p, v) smp_store_release(&(p), v)
#define RCU_INIT_POINTER(p, v)	 WRITE_ONCE(p, v)
#define rcu_read_lock()
#define rcu_read_unlock()
#define __release(lock)

/* A swap that fails orders nothing. */
#define cmpxchg(p, old, new) \
	(*(p) == (old) ? (smp_mb(), WRITE_ONCE(*(p), new), smp_mb(), (old)) : READ_ONCE(*(p)))
/* On some architectures this one orders only what follows it. */
#define futex_atomic_cmpxchg_inatomic(found, p, old, new) \
	(*(found) = *(p),                                 \
	 TRACED(p, TRACE_UPDATE, __ATOMIC_ACQUIRE) = *(p) == (old) ? (new) : *(p), 0)

struct cred {
	int fsuid, uid, suid, euid, fsgid, gid, sgid, egid, user_ns;
};

struct file {
	const struct cred *f_cred;
};

struct mm_struct {
	bool dumpable;
};

struct task_struct {
	int on_rq, on_cpu, cpu;
	unsigned int rt_priority;
	const struct cred *real_cred;
};

#define __task_cred(task)	       rcu_dereference((task)->real_cred)
#define uid_eq(a, b)		       ((a) == (b))
#define gid_eq(a, b)		       ((a) == (b))
#define cap_issubset(a, b)	       true
#define file_ns_capable(file, ns, cap) ((void)(ns), false)
#define get_task_struct(task)	       (task)
#define ktime_get_ns()		       0

/* A page is its own address. */
struct page;

#undef PAGE_SIZE /* musl has one */
#define PAGE_SIZE		4096
#define IS_ALIGNED(value, to)	((value) % (to) == 0)
#define offset_in_page(address) ((address) % PAGE_SIZE)
#define u64_to_user_ptr(value)	((void *)(uintptr_t)(value))
#define kmap_local_page(page)	((void *)(page))
#define kunmap_local(address)
#define put_page(page)

#define current		   (&(struct task_struct){ 0 })
#define max		   MAX
#define task_cpu(task)	   READ_ONCE((task)->cpu)
#define smp_processor_id() 0
#define preempt_disable()
#define preempt_enable()

typedef unsigned long cpumask_var_t[1];

#define zalloc_cpumask_var(mask, flags) ((*(mask))[0] = 0, true)
#define free_cpumask_var(mask)
#define __cpumask_set_cpu(cpu, mask)   (*(unsigned long *)(mask) |= 1UL << (cpu))
#define __cpumask_clear_cpu(cpu, mask) (*(unsigned long *)(mask) &= ~(1UL << (cpu)))
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* The test's: run @fn on each CPU in @mask. */
void interrupt_cpus(unsigned long mask, void (*fn)(void *));

#define smp_call_function_single(cpu, fn, arg, wait) interrupt_cpus(1UL << (cpu), fn)
#define smp_call_function_many(mask, fn, arg, wait)  interrupt_cpus(*(mask), fn)

#endif /* SELFTESTS_KERNEL_H */
