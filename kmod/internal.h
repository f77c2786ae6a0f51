/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The module hosts the monitors of inflated locks. It never reads a mark word and keeps nothing
 * for an idle lock: a monitor exists from its first sleeper to its last.
 *
 * None of domains_lock, tasks_lock and ml_domain.lock nests in another. Users decide how many threads
 * and monitors there are, so a walk over them lets go of the lock after every ML_BATCH.
 */
#ifndef MARKLOCK_INTERNAL_H
#define MARKLOCK_INTERNAL_H

#include <linux/percpu.h>
#include <linux/rbtree.h>
#include <linux/refcount.h>
#include <linux/sched.h>
#include <linux/spinlock.h>
#include <linux/types.h>
#include <linux/workqueue.h>

#include <marklock/ioctl.h>

#define ML_BATCH 64

/* An inode and an offset in it, or an mm and an address in it. */
struct ml_domain_key {
	const void *object;
	u64 offset;
};

struct ml_domain {
	struct ml_domain_key key;
	u64 id;
	refcount_t refs; /* one for all its users, and one for each run of @alert */
	struct work_struct alert;

	/* Under domains_lock. */
	unsigned int users; /* each is a thread, which pins key.object */
	struct rb_node node;

	spinlock_t lock;	 /* guards the rest, and all its monitors */
	struct rb_root threads;	 /* by id */
	struct rb_root monitors; /* by lock */
	unsigned int nr_threads;
	unsigned int nr_monitors;
};

struct ml_monitor {
	u64 lock;
	struct rb_node node;
	struct rb_root entering; /* by ticket */
	struct rb_root waiting;	 /* by set, then ticket */
};

/* A task in a domain. Only that task frees it, so it needs no reference while the task calls. */
struct ml_thread {
	struct task_struct *task;
	struct ml_domain *domain;
	u64 id;
	struct file *file;	  /* pins a shared domain's inode */
	struct mm_struct *mm;	  /* pins a private domain's mm_struct */
	struct ml_monitor *spare; /* so that queueing cannot fail; only the task uses it */
	struct rb_node by_domain; /* likewise */

	/* Under domain->lock. */
	struct rb_node by_id;
	struct ml_monitor *monitor; /* while queued */
	struct rb_node queued;
	bool waiting;
	u64 set;
	u64 ticket;
	int verdict; /* what its PARK returns; also read locklessly by the task */
};

enum ml_stat {
	ML_STAT_DOMAINS,
	ML_STAT_THREADS,
	ML_STAT_MONITORS,
	ML_STAT_INFLATIONS,
	ML_STAT_PARKS,
	ML_STAT_WAITS,
	ML_STAT_WAKES,
	ML_STAT_NOTIFIES,
	ML_STAT_TIMEOUTS,
	ML_STAT_HANDSHAKES,
	ML_STAT_DOMAIN_HANDSHAKES,
	ML_STAT_INTERRUPTS_SENT,
	ML_STAT_INTERRUPTS_SAVED,
	ML_STAT_DEATHS,
	ML_NR_STATS
};

static inline int ml_cmp(u64 a, u64 b)
{
	return (a > b) - (a < b);
}

/* pthread_join() can return before the exit tracepoint fires, but not before this is true. */
static inline bool ml_thread_exiting(const struct ml_thread *thread)
{
	return READ_ONCE(thread->task->flags) & PF_EXITING;
}

/* stats.c */
DECLARE_PER_CPU(long, ml_stats[ML_NR_STATS]);

static inline void ml_stat_add(enum ml_stat stat, long delta)
{
	this_cpu_add(ml_stats[stat], delta);
}

int ml_stats_init(void);
void ml_stats_exit(void);

/* domain.c */
int ml_domain_join(struct ml_thread *thread, unsigned long base, bool shared);
void ml_domain_leave(struct ml_thread *thread, unsigned int *alert_budget);
struct ml_thread *ml_domain_thread(struct ml_domain *domain, u64 id);
struct ml_thread *ml_domain_thread_from(struct ml_domain *domain, u64 id);
int ml_domains_init(void);
void ml_domains_exit(void);

/* thread.c */
struct ml_thread *ml_thread_current(u64 domain);
struct ml_thread *ml_thread_attach(u64 id, unsigned long base, bool shared);
void ml_thread_detach(struct ml_thread *thread);
int ml_threads_init(void);
void ml_threads_exit(void);

/* monitor.c: all under domain->lock */
void ml_monitor_enqueue(struct ml_thread *thread, const struct marklock_park *args);
void ml_monitor_dequeue(struct ml_thread *thread, int verdict);
u64 ml_monitor_wake_successor(struct ml_domain *domain, u64 lock);
u64 ml_monitor_wake_thread(struct ml_domain *domain, u64 id);
int ml_monitor_notify(struct ml_domain *domain, const struct marklock_notify *args);
bool ml_monitors_alert(struct ml_domain *domain, u64 *from);

/* park.c */
int ml_park(struct ml_thread *thread, const struct marklock_park *args);

/* handshake.c */
bool ml_task_on_cpu(const struct task_struct *task);
void ml_handshake_thread(struct ml_domain *domain, u64 id);
int ml_handshake_domain(struct ml_domain *domain);

#endif /* MARKLOCK_INTERNAL_H */
