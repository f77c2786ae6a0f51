/* SPDX-License-Identifier: GPL-2.0 */
/* What differs between kernels. Kbuild includes this first; no other file tests a version. */
#ifndef MARKLOCK_COMPAT_H
#define MARKLOCK_COMPAT_H

#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/sched/coredump.h>
#include <linux/sched/task.h>
#include <linux/version.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 1, 0)
#error "marklock needs Linux 6.1 or later"
#endif

#ifdef CONFIG_PREEMPT_RT
#error "marklock takes spinlocks in tracepoints, which PREEMPT_RT forbids"
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 5, 0)
#define get_user_pages_remote(mm, start, nr_pages, flags, pages, locked) \
	get_user_pages_remote(mm, start, nr_pages, flags, pages, NULL, locked)
#endif

/* Until then, overlayfs gave a mapping's backing file the path that the user knows. */
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 7, 0)
#define file_user_path(file) (&(file)->f_path)
#endif

/* The arguments of the sched_process_exit tracepoint. */
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 16, 0)
#define ML_EXIT_PROBE_ARGS(task) struct task_struct *task
#else
#define ML_EXIT_PROBE_ARGS(task) struct task_struct *task, bool group_dead
#endif

#if LINUX_VERSION_CODE >= KERNEL_VERSION(7, 2, 0)
#include <linux/sched/exec_state.h>
#endif

/*
 * Returns the namespace whose CAP_SYS_PTRACE opens @mm, which @task has or had before an exec. Sets
 * @dumpable if @mm is open to its own user too. Call it, and use the result, under rcu_read_lock().
 */
static inline struct user_namespace *ml_mm_user_ns(struct task_struct *task, struct mm_struct *mm,
						   bool *dumpable)
{
#if LINUX_VERSION_CODE < KERNEL_VERSION(7, 2, 0)
	*dumpable = get_dumpable(mm) == SUID_DUMP_USER;
	return mm->user_ns;
#else
	const struct task_exec_state *state;

	/* An exec replaces both under this lock. The new state says nothing of the old mm. */
	task_lock(task);
	state = task->mm == mm ? rcu_dereference(task->exec_state) : NULL;
	task_unlock(task);

	*dumpable = state && READ_ONCE(state->dumpable) == TASK_DUMPABLE_OWNER;
	return state ? state->user_ns : &init_user_ns;
#endif
}

#endif /* MARKLOCK_COMPAT_H */
