// SPDX-License-Identifier: GPL-2.0
/*
 * Tasks and their deaths. A task is attached to a domain until it detaches, exits or execs.
 * Descriptors play no part, since closing one is not a death, and inheriting one is not
 * membership.
 */
#include <linux/binfmts.h>
#include <linux/err.h>
#include <linux/hashtable.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/tracepoint.h>

#include "trace.h"

/*
 * A task that is attached somewhere. Every exit on the machine searches one bucket of these, so
 * a task has one entry, however many domains it is in.
 */
struct ml_task {
	struct task_struct *task;
	struct hlist_node node; /* under tasks_lock and RCU */
	struct rcu_head rcu;
	struct ml_bell bell;

	/* Only the task uses these, or frees the entry. */
	struct rb_root members; /* by the domain's id */
	unsigned int nr_members;
};

static DEFINE_SPINLOCK(tasks_lock);
static DEFINE_HASHTABLE(tasks, 12);

/* Returns the caller's entry, or NULL. Only the caller frees it, so it outlives the RCU section. */
static struct ml_task *task_find(void)
{
	struct ml_task *self;

	rcu_read_lock();
	hash_for_each_possible_rcu(tasks, self, node, (unsigned long)current) {
		if (self->task == current)
			break;
	}
	rcu_read_unlock();
	return self;
}

static struct ml_task *task_create(void)
{
	struct ml_task *self = kzalloc(sizeof(*self), GFP_KERNEL_ACCOUNT);

	if (!self)
		return NULL;
	self->task = current;

	/* The open file holds a reference already. */
	__module_get(THIS_MODULE);
	spin_lock(&tasks_lock);
	hash_add_rcu(tasks, &self->node, (unsigned long)current);
	spin_unlock(&tasks_lock);
	return self;
}

/*
 * This may drop the module's last reference while running its code. That is safe: the caller is in
 * an ioctl or a probe, and unloading waits for both.
 */
static void task_destroy(struct ml_task *self)
{
	spin_lock(&tasks_lock);
	hash_del_rcu(&self->node);
	spin_unlock(&tasks_lock);

	kfree_rcu(self, rcu);
	module_put(THIS_MODULE);
}

static struct ml_member *own_member(const struct rb_node *node)
{
	return rb_entry_safe(node, struct ml_member, by_domain);
}

static int member_cmp_domain(const void *domain, const struct rb_node *node)
{
	return ml_cmp(*(const u64 *)domain, own_member(node)->domain->id);
}

static bool member_before(struct rb_node *new, const struct rb_node *node)
{
	return own_member(new)->domain->id < own_member(node)->domain->id;
}

/* Returns the caller's member in the domain with the id @domain, or NULL. */
struct ml_member *ml_task_member(u64 domain)
{
	struct ml_task *self = task_find();

	return self ? own_member(rb_find(&domain, &self->members, member_cmp_domain)) : NULL;
}

static struct ml_member *task_join(struct ml_task *self, const struct marklock_attach *args)
{
	struct ml_member *member = ml_member_create(args, &self->bell);
	int err;

	if (IS_ERR(member))
		return member;

	err = ml_task_member(member->domain->id) ? -EEXIST : ml_member_join(member);
	if (err) {
		ml_member_free(member);
		return ERR_PTR(err);
	}
	rb_add(&member->by_domain, &self->members, member_before);
	self->nr_members++;
	return member;
}

/* Attach the caller to the domain that @args names. Returns its new member, or an ERR_PTR(). */
struct ml_member *ml_task_attach(const struct marklock_attach *args)
{
	struct ml_task *self = task_find() ?: task_create();
	struct ml_member *member;

	if (!self)
		return ERR_PTR(-ENOMEM);
	if (self->nr_members == MARKLOCK_MAX_DOMAINS_PER_THREAD)
		return ERR_PTR(-EAGAIN);

	member = task_join(self, args);
	if (!self->nr_members)
		task_destroy(self);
	return member;
}

/* Take the caller's @member out of its domain and free it. This is no death, and wakes nobody. */
void ml_task_detach(struct ml_member *member)
{
	struct ml_task *self = task_find();

	trace_marklock_detach(member);
	rb_erase(&member->by_domain, &self->members);
	ml_member_leave(member, NULL);
	if (!--self->nr_members)
		task_destroy(self);
}

/* The caller is exiting or has called exec: take it out of every domain, and alert each. */
static void current_died(void)
{
	struct ml_task *self = task_find();
	unsigned int alert_budget = ML_BATCH;
	struct ml_member *member, *next;

	if (!self)
		return;

	ml_stat_add(ML_STAT_DEATHS, self->nr_members);
	rbtree_postorder_for_each_entry_safe(member, next, &self->members, by_domain) {
		trace_marklock_death(member);
		ml_member_leave(member, &alert_budget);
	}
	task_destroy(self);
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

int __init ml_tasks_init(void)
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

void ml_tasks_exit(void)
{
	tracepoint_probe_unregister(exec_point, probe_exec, NULL);
	tracepoint_probe_unregister(exit_point, probe_exit, NULL);
	tracepoint_synchronize_unregister();
}
