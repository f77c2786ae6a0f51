// SPDX-License-Identifier: GPL-2.0
/*
 * Handshakes: run a full barrier on other threads, so that their fast paths need none. This is
 * barrier (B) of lib/include/marklock/inline.h.
 *
 *	caller				target, as the scheduler runs it
 *	  user stores			  on_rq = 1
 *	  smp_mb()		(C)	  smp_mb__after_spinlock() in __schedule()	(E)
 *	  load on_rq			  on_cpu = 1
 *	  smp_rmb()		(D)	  user loads and stores
 *	  load-acquire on_cpu		  smp_mb__after_spinlock() in __schedule()	(F)
 *	  interrupt it, unless		  on_rq = 0
 *	    both were 0			  store-release on_cpu = 0			(G)
 *
 * If on_rq was 0, the target's next wake-up had not happened, and (C) and (E) show it the caller's
 * stores. If on_cpu was 0 after that, (G) shows the caller all that the target did before. on_cpu
 * alone would not do: between two threads of a process, no barrier need follow on_cpu = 1.
 *
 * A target that leaves the CPU before the interrupt arrives passes through (F), and one that
 * moves to another passes through (E) after the caller read its old CPU. So it does not matter how
 * long throttle.c holds the interrupt back.
 */
#include <linux/cpumask.h>
#include <linux/slab.h>
#include <linux/smp.h>

#include "trace.h"

/* Whether @task is running now. If not, the caller sees all that it did when it last ran. */
bool ml_on_cpu(const struct task_struct *task)
{
#ifdef CONFIG_SMP
	/* Pairs with (G), in finish_task(). */
	return smp_load_acquire(&task->on_cpu);
#else
	return task == current;
#endif
}

/* Whether @task may be running, so that the scheduler's barriers do not cover it. */
static bool needs_interrupt(const struct task_struct *task)
{
	if (task == current)
		return false;
	if (READ_ONCE(task->on_rq))
		return true;
	smp_rmb(); /* (D), pairs with (F) */
	if (ml_on_cpu(task))
		return true;

	ml_stat_add(ML_STAT_INTERRUPTS_SAVED, 1);
	return false;
}

static void run_barrier(void *sender)
{
	smp_mb(); /* pairs with (C) */
	ml_throttle_charge(sender);
	ml_stat_add(ML_STAT_INTERRUPTS_SENT, 1);
}

/*
 * Returns 0 once the member @id has passed a full barrier since the call began, or is not running;
 * or -EINTR if the caller is being killed.
 */
int ml_handshake_thread(struct ml_domain *domain, u64 id)
{
	struct ml_member *target;
	ktime_t due = 0;
	int cpu = -1;

	smp_mb(); /* (C) */

	/* A thread that is gone, or yet to come, is ordered by the lock. */
	spin_lock(&domain->lock);
	target = ml_domain_member(domain, id);
	if (target && needs_interrupt(target->task)) {
		cpu = task_cpu(target->task);
		due = ml_throttle_due(target->task, ml_on_cpu(target->task), cpu);
	}
	/* Whatever else wants this CPU is not running now. */
	if (cpu == smp_processor_id()) {
		ml_stat_add(ML_STAT_INTERRUPTS_SAVED, 1);
		cpu = -1;
	}
	spin_unlock(&domain->lock);

	if (ml_throttle_wait(due))
		return -EINTR;

	/* This fails only for an offline CPU, which runs nobody. */
	if (cpu >= 0)
		smp_call_function_single(cpu, run_barrier, current, true);

	smp_mb(); /* the caller's loads come after; pairs with run_barrier() */
	ml_stat_add(ML_STAT_HANDSHAKES, 1);
	trace_marklock_handshake(domain, id, cpu >= 0);
	return 0;
}

struct targets {
	cpumask_var_t cpus;
	ktime_t due; /* when all of them may be interrupted */
};

static bool collect_cpu(struct ml_member *target, void *data)
{
	struct targets *targets = data;
	ktime_t due;
	int cpu;

	if (!needs_interrupt(target->task))
		return false;
	cpu = task_cpu(target->task);
	__cpumask_set_cpu(cpu, targets->cpus);
	due = ml_throttle_due(target->task, ml_on_cpu(target->task), cpu);
	targets->due = max(targets->due, due);
	return false;
}

/* Run a full barrier on every member that may be running. Returns 0, -ENOMEM or -EINTR. */
int ml_handshake_domain(struct ml_domain *domain)
{
	struct targets targets = {};
	int err;

	if (!zalloc_cpumask_var(&targets.cpus, GFP_KERNEL_ACCOUNT))
		return -ENOMEM;

	smp_mb(); /* (C) */

	/* A thread that comes or goes during the walk is ordered by the lock. */
	err = ml_domain_walk(domain, collect_cpu, &targets) ?: ml_throttle_wait(targets.due);
	if (err) {
		free_cpumask_var(targets.cpus);
		return err;
	}

	/* No target is running on the current CPU. */
	preempt_disable();
	__cpumask_clear_cpu(smp_processor_id(), targets.cpus);
	smp_call_function_many(targets.cpus, run_barrier, current, true);
	preempt_enable();

	smp_mb(); /* the caller's loads come after; pairs with run_barrier() */
	trace_marklock_handshake(domain, 0, cpumask_weight(targets.cpus));
	free_cpumask_var(targets.cpus);
	ml_stat_add(ML_STAT_DOMAIN_HANDSHAKES, 1);
	return 0;
}
