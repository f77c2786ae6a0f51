/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The module hosts the queues of inflated locks. Only a reader of /proc ever looks at a mark word.
 *
 *	domain	 a process's private memory, or one region
 *	member	 one task's part in one domain
 *	monitor	 the entry queue and the wait sets of one lock in one domain
 *
 * Each file calls only those below it:
 *
 *	device.c				the ioctls
 *	task.c		park.c	  handshake.c	proc.c
 *	member.c				deadlock.c
 *	alert.c					snapshot.c
 *	monitor.c				peek.c
 *	domain.c
 *	stats.c, trace.c
 *
 * None of domains_lock, tasks_lock and ml_domain.lock nests in another. Users decide how many
 * members and monitors there are, so a walk over them lets go of the lock after every ML_BATCH.
 */
#ifndef MARKLOCK_INTERNAL_H
#define MARKLOCK_INTERNAL_H

#include <linux/percpu.h>
#include <linux/rbtree.h>
#include <linux/refcount.h>
#include <linux/sched/signal.h>
#include <linux/seq_file.h>
#include <linux/spinlock.h>
#include <linux/types.h>
#include <linux/workqueue.h>

#include <marklock/ioctl.h>
#include <marklock/word.h>

#define ML_BATCH 64

/* Where a domain's header lies: an inode and an offset in it, or an mm and an address in it. */
struct ml_domain_key {
	const void *object;
	u64 offset;
};

struct ml_domain {
	struct ml_domain_key key;
	u64 id;
	/* One for all @users together; one for each closed member, run of @alert and reader. */
	refcount_t refs;
	struct work_struct alert;

	/* Under domains_lock. */
	unsigned int users; /* each is a member, which pins key.object */
	struct rb_node node;

	spinlock_t lock;	 /* guards the rest, and all its monitors */
	struct rb_root members;	 /* by short id, then id */
	struct rb_root monitors; /* by lock */
	unsigned int nr_members;
	unsigned int nr_monitors;
};

struct ml_totals {
	u64 parks;
	u64 waits;
	u64 wakes;
	u64 blocked_ns; /* in the entry queue */
};

/*
 * A member keeps the monitor on which it last parked, so that the totals survive moments in which
 * nobody sleeps. So there are never more monitors than members. Guarded by the domain's lock.
 */
struct ml_monitor {
	u64 lock;	    /* the number that the library chose for it */
	unsigned int users; /* the members that keep it */
	struct ml_totals totals;
	struct rb_node node;
	struct rb_root entering; /* by ticket */
	struct rb_root waiting;	 /* by set, then ticket */
};

/* The enter or wait for which a member last parked. It may have ended since. */
struct ml_blocking {
	u64 lock;
	u64 ticket;
	u64 since; /* its first park with this lock and ticket */
	/* User addresses, which only a reader of /proc looks at. */
	u64 word;
	u64 name;
	u64 class_name;
	bool waiting; /* in a wait set, not the entry queue */
	bool brief;   /* it will soon give up, and so is no part of a deadlock */
};

/* A task in a domain. Only that task frees it, so it needs no reference while the task calls. */
struct ml_member {
	struct task_struct *task;
	struct ml_domain *domain;
	u64 id;	  /* chosen by the library */
	u64 slot; /* the user address of its struct marklock_slot, or 0 */
	u64 data_offset;
	struct mm_struct *mm; /* pins a private domain's key, and is where /proc looks */

	/* Only the task uses these. */
	struct ml_monitor *spare_monitor; /* so that queueing cannot fail */
	struct rb_node by_domain;

	/* Under domain->lock. */
	struct rb_node by_id;
	struct file *file; /* pins a shared domain's inode */
	bool closed;	   /* it has given up @file, and is no user of the domain any more */
	struct ml_monitor *monitor; /* on which it last parked */
	struct ml_blocking blocking;
	struct rb_node queued;
	u64 set;
	u64 parked_at;
	u64 queued_at; /* when it joined its present queue */
	/* What PARK returns, or -EINPROGRESS while queued. The task also reads it with no lock. */
	int verdict;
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
	ML_STAT_REVOCATIONS,
	ML_STAT_BULK_REBIASES,
	ML_STAT_BULK_REVOKES,
	ML_STAT_DEATHS,
	ML_NR_STATS
};

static inline int ml_cmp(u64 a, u64 b)
{
	return (a > b) - (a < b);
}

/* The part of a member's id that a mark word has room for. */
static inline u32 ml_short_id(u64 id)
{
	return id & MARKLOCK_FIELD_MAX(MARKLOCK_THREAD_BITS);
}

static inline bool ml_member_queued(const struct ml_member *member)
{
	return member->verdict == -EINPROGRESS;
}

/* Call between two batches of a long job. Returns -EINTR if the caller is being killed, or 0. */
static inline int ml_yield(void)
{
	cond_resched();
	return fatal_signal_pending(current) ? -EINTR : 0;
}

/*
 * Whether the task has begun to exit, and so counts as dead although it is still a member.
 * pthread_join() can return before the exit tracepoint fires, but not before this is true.
 */
static inline bool ml_member_exiting(const struct ml_member *member)
{
	return READ_ONCE(member->task->flags) & PF_EXITING;
}

/* stats.c */
DECLARE_PER_CPU(s64, ml_stats[ML_NR_STATS]);

static inline void ml_stat_add(enum ml_stat stat, s64 delta)
{
	this_cpu_add(ml_stats[stat], delta);
}

int ml_stats_show(struct seq_file *file, void *unused);

/* domain.c */
struct ml_domain *ml_domain_get(const struct ml_domain_key *key, work_func_t alert);
void ml_domain_put(struct ml_domain *domain);
struct ml_domain *ml_domain_next(struct ml_domain *previous);
void ml_domain_unref(struct ml_domain *domain);
pid_t ml_domain_tid(struct ml_domain *domain, u32 short_id);
int ml_domain_walk(struct ml_domain *domain, bool (*visit)(struct ml_member *member, void *data),
		   void *data);

/* domain.c, under domain->lock */
int ml_domain_add(struct ml_member *member);
void ml_domain_remove(struct ml_member *member);
struct ml_member *ml_domain_member(struct ml_domain *domain, u64 id);

/* monitor.c, under domain->lock */
void ml_monitor_enqueue(struct ml_member *member, const struct marklock_park *args);
void ml_monitor_dequeue(struct ml_member *member, int verdict);
void ml_monitor_leave(struct ml_member *member);
u64 ml_monitor_wake_successor(struct ml_domain *domain, u64 lock);
u64 ml_monitor_wake_member(struct ml_domain *domain, u64 id);
int ml_monitor_notify(struct ml_domain *domain, const struct marklock_notify *args);
bool ml_monitors_alert(struct ml_domain *domain, u64 *from);

/* alert.c */
void ml_alert(struct ml_domain *domain, unsigned int *budget);
void ml_alert_work(struct work_struct *work);
int ml_alerts_init(void);
void ml_alerts_exit(void);

/* member.c */
struct ml_member *ml_member_create(const struct marklock_attach *args);
void ml_member_free(struct ml_member *member);
int ml_member_join(struct ml_member *member);
int ml_member_close_process(struct ml_member *member);
void ml_member_leave(struct ml_member *member, unsigned int *alert_budget);

/* task.c */
struct ml_member *ml_task_member(u64 domain);
struct ml_member *ml_task_attach(const struct marklock_attach *args);
void ml_task_detach(struct ml_member *member);
int ml_tasks_init(void);
void ml_tasks_exit(void);

/* park.c */
int ml_park(struct ml_member *member, const struct marklock_park *args);

/* handshake.c */
bool ml_on_cpu(const struct task_struct *task);
void ml_handshake_thread(struct ml_domain *domain, u64 id);
int ml_handshake_domain(struct ml_domain *domain);

/* proc.c */
int ml_proc_init(void);
void ml_proc_exit(void);

#endif /* MARKLOCK_INTERNAL_H */
