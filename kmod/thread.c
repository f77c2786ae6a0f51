// SPDX-License-Identifier: GPL-2.0
/*
 * Threads: a task is attached to a domain until it detaches, exits or execs. Descriptors play no
 * part, since closing one is not a death and inheriting one is not membership.
 */
#include <linux/binfmts.h>
#include <linux/err.h>
#include <linux/hashtable.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/tracepoint.h>

#include "internal.h"

static DEFINE_SPINLOCK(tasks_lock);
static DEFINE_HASHTABLE(tasks, 12);

#define for_each_own_thread(thread) \
	hash_for_each_possible_rcu(tasks, thread, by_task, (unsigned long)current)

struct ml_thread *ml_thread_current(u64 domain)
{
	struct ml_thread *thread;

	rcu_read_lock();
	for_each_own_thread(thread) {
		if (thread->task == current && thread->domain->id == domain)
			break;
	}
	rcu_read_unlock();
	return thread;
}

static unsigned int count_own_threads(void)
{
	struct ml_thread *thread;
	unsigned int count = 0;

	rcu_read_lock();
	for_each_own_thread(thread)
		count += thread->task == current;
	rcu_read_unlock();
	return count;
}

struct ml_thread *ml_thread_attach(u64 id, unsigned long base, bool shared)
{
	struct ml_thread *thread;
	int err;

	if (count_own_threads() >= MARKLOCK_MAX_DOMAINS_PER_THREAD)
		return ERR_PTR(-EAGAIN);

	thread = kzalloc(sizeof(*thread), GFP_KERNEL_ACCOUNT);
	if (!thread)
		return ERR_PTR(-ENOMEM);
	thread->task = current;
	thread->id = id;

	err = ml_domain_join(thread, base, shared);
	if (err) {
		kfree(thread);
		return ERR_PTR(err);
	}

	/* The open file holds a reference already. */
	__module_get(THIS_MODULE);
	spin_lock(&tasks_lock);
	hash_add_rcu(tasks, &thread->by_task, (unsigned long)current);
	spin_unlock(&tasks_lock);

	ml_stat_add(ML_STAT_THREADS, 1);
	return thread;
}

/* The caller runs in an ioctl or a probe, and unloading waits for both. */
void ml_thread_detach(struct ml_thread *thread, bool died)
{
	spin_lock(&tasks_lock);
	hash_del_rcu(&thread->by_task);
	spin_unlock(&tasks_lock);

	ml_domain_leave(thread, died);
	kfree(thread->spare);
	kfree_rcu(thread, rcu);

	ml_stat_add(ML_STAT_THREADS, -1);
	ml_stat_add(ML_STAT_DEATHS, died);
	module_put(THIS_MODULE);
}

static void current_died(void)
{
	struct ml_thread *thread;

	rcu_read_lock();
	for_each_own_thread(thread) {
		if (thread->task == current)
			ml_thread_detach(thread, true);
	}
	rcu_read_unlock();
}

static void probe_exit(void *data, ML_EXIT_PROBE_ARGS(task))
{
	current_died();
}

static void probe_exec(void *data, struct task_struct *task, pid_t old_pid,
		       struct linux_binprm *bprm)
{
	current_died();
}

/* These tracepoints are not exported, so they are found by name. */
static struct tracepoint *exit_point, *exec_point;

static void __init match_tracepoint(struct tracepoint *point, void *data)
{
	if (!strcmp(point->name, "sched_process_exit"))
		exit_point = point;
	else if (!strcmp(point->name, "sched_process_exec"))
		exec_point = point;
}

int __init ml_threads_init(void)
{
	int err;

	for_each_kernel_tracepoint(match_tracepoint, NULL);
	if (!exit_point || !exec_point)
		return -ENOENT;

	err = tracepoint_probe_register(exit_point, probe_exit, NULL);
	if (err)
		return err;
	err = tracepoint_probe_register(exec_point, probe_exec, NULL);
	if (err) {
		tracepoint_probe_unregister(exit_point, probe_exit, NULL);
		tracepoint_synchronize_unregister();
	}
	return err;
}

void ml_threads_exit(void)
{
	tracepoint_probe_unregister(exec_point, probe_exec, NULL);
	tracepoint_probe_unregister(exit_point, probe_exit, NULL);
	tracepoint_synchronize_unregister();
}
