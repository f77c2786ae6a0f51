/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The module hosts the queues of inflated locks, and chooses who leaves them. It writes no mark word.
 *
 *	domain	 a process's private memory, or one region
 *	member	 one task's part in one domain
 *	queue	 the entry queue of a lock, or a wait set
 *	monitor	 an entry queue, which also has the totals of its lock
 *	bucket	 the queues of a domain whose offsets have one hash
 *	watcher	 a file through which an event loop hears of notifies; no part of the stall watch
 *
 * Each file calls only those below it:
 *
 *	device.c					the ioctls
 *	task.c		handshake.c	proc.c
 *	member.c	throttle.c	deadlock.c
 *	park.c	 wake.c	  alert.c	snapshot.c	watch.c	 patrol.c  lookout.c
 *	tables.c	  walk.c	peek.c		watcher.c
 *	queue.c
 *	domain.c
 *	stats.c, trace.c
 *
 * Two locks of buckets nest in the order of their addresses, and ml_member.lock nests in those and in
 * ml_domain.lock, as do task_lock() and domains_lock in the latter. No other lock nests in another.
 * Users decide how many members and queues there are, so a walk over them lets go of the lock after
 * every ML_BATCH.
 */
#ifndef MARKLOCK_INTERNAL_H
#define MARKLOCK_INTERNAL_H

#include <linux/ktime.h>
#include <linux/percpu.h>
#include <linux/rbtree.h>
#include <linux/refcount.h>
#include <linux/sched/signal.h>
#include <linux/seq_file.h>
#include <linux/seqlock.h>
#include <linux/spinlock.h>
#include <linux/types.h>
#include <linux/workqueue.h>

#include <marklock/bucket.h>
#include <marklock/ioctl.h>
#include <marklock/word.h>

#define ML_BATCH 64
#define ML_KINDS 2 /* MARKLOCK_QUEUE_ENTRY and MARKLOCK_QUEUE_WAIT */

/* Where a domain's header lies: an inode and an offset in it, or an mm and an address in it. */
struct ml_domain_key {
	const void *object;
	u64 offset;
};

/* So small that a domain's buckets fill one page. */
struct ml_bucket {
	spinlock_t lock;       /* guards the rest, its queues, and the places of their members */
	u16 queued[ML_KINDS];  /* members */
	struct rb_root queues; /* by kind, then offset */
};

struct ml_domain {
	struct ml_domain_key key;
	u64 id;
	struct ml_bucket *buckets;
	/* One for all @users together; one for each closed member, queued work and reader. */
	refcount_t refs;
	atomic_t nr_queues;
	struct work_struct alert;
	struct delayed_work watch;
	struct delayed_work patrol;
	struct delayed_work lookout;
	struct rcu_head rcu;
	/* The buckets that may have sleepers in entry queues. Cleared under the bucket's lock. */
	DECLARE_BITMAP(watched, MARKLOCK_BUCKETS);

	/* Only @patrol uses these. */
	unsigned int blind_patrols;   /* in a row, that could not read the header */
	unsigned long tracer_came_at; /* the last tracer that it has seen to */

	/* Under domains_lock. */
	unsigned int users; /* each is a member or a watcher, which pins key.object */
	struct rb_node node;

	spinlock_t lock; /* guards the rest */
	seqcount_spinlock_t members_seq;
	struct rb_root members; /* by short id, then id; also searched under RCU */
	unsigned int nr_members;
	unsigned int deaths;	 /* also read with no lock */
	struct rb_root watchers; /* by id */
	unsigned int nr_watchers;
};

/* The functions of a domain's work items, which lie in the files above domain.c. */
struct ml_domain_workers {
	work_func_t alert;
	work_func_t watch;
	work_func_t patrol;
	work_func_t lookout;
};

/*
 * A member keeps the monitor and the wait set on which it last parked. So the totals survive moments
 * in which nobody sleeps, a notify allocates nothing, and there are at most two queues a member.
 */
struct ml_queue {
	struct ml_bucket *bucket;
	u64 offset; /* the number that the library chose for the lock or the wait set */
	u32 kind;

	/* Under the bucket's lock. */
	unsigned int users; /* the members that keep it */
	struct rb_node node;
	struct rb_root asleep; /* in PARK; by place */
	struct rb_root awake;
	bool suspect;		  /* the watch's last look found a stall */
	unsigned int blind_looks; /* in a row, that could not tell */

	/* Of a monitor. Its waiters can be in other buckets. */
	atomic_t sleepers;
	atomic64_t parks;
	atomic64_t waits;
	atomic64_t wakes;
	atomic64_t blocked_ns; /* in the entry queue */
};

struct ml_place {
	u64 ticket;
	u32 priority;
};

/* The enter or wait for which a member last parked. It may have ended since. */
struct ml_blocking {
	u64 lock;
	u64 ticket;
	u64 since; /* its first park with this lock and ticket */
	/* User addresses, which only peek.c looks at. */
	u64 word;
	u64 name;
	u64 class_name;
	u32 priority;
	bool waiting; /* in a wait set, not the entry queue */
	bool brief;   /* it will soon give up, and so is no part of a deadlock */
};

/* How to wake a task in whichever domain it sleeps. It outlasts the task's members. */
struct ml_bell {
	struct ml_member __rcu *parking; /* the member whose PARK may sleep, or NULL */
	bool rung;			 /* until a PARK has returned CHANGED for it */
};

/* A task in a domain. Only that task frees it, so it needs no reference while the task calls. */
struct ml_member {
	struct task_struct *task;
	struct ml_bell *bell;
	struct ml_domain *domain;
	u64 id; /* chosen by the library */
	/* User addresses, as ATTACH gave them. */
	u64 base;
	u64 slot;
	u64 buckets;
	u64 data_offset;
	bool shared;
	struct mm_struct *mm; /* pins a private domain's key, and is where peek.c looks */
	struct rcu_head rcu;

	/* Only the task uses these. */
	struct ml_queue *wait_set; /* on which it last parked */
	struct ml_queue *spare;
	struct rb_node by_domain;
	u64 parked_at;
	unsigned int deaths; /* domain->deaths when it joined, or was last told of one */
	bool counted;	     /* @blocking is in the totals of @monitor */

	/* Under domain->lock. */
	struct rb_node by_id;
	struct file *file; /* pins a shared domain's inode */
	bool closed;	   /* it has given up @file, and is no user of the domain any more */

	spinlock_t lock;	  /* guards these three */
	struct ml_queue *monitor; /* on which it last parked; it never changes while queued */
	struct ml_blocking blocking;
	u64 entering_since;

	/* Under the lock of the bucket of @queue. Only the task itself joins a queue. */
	struct ml_queue *queue; /* NULL, @monitor or @wait_set */
	struct rb_node queued;
	struct ml_place place;
	bool asleep;

	/*
	 * -EINPROGRESS during a sleep, which the first to swap this ends: 0 for a successor, -EAGAIN
	 * for another change of state, -EOWNERDEAD, -ETIME for a stall, -ETIMEDOUT or -ERESTARTSYS.
	 */
	int verdict;
};

/* Tasks to wake once the locks are dropped. The kernel's wake_q is not exported. */
struct ml_wakeups {
	unsigned int count;
	struct task_struct *tasks[ML_BATCH];
};

/* What a walk over queues does after a visit. */
enum ml_step {
	ML_NEXT,
	ML_AGAIN,
	ML_STOP,
};

typedef enum ml_step (*ml_visit_t)(struct ml_queue *queue, struct ml_wakeups *wakeups, void *data);

/* One request's use of the tables in its caller's memory. */
struct ml_access {
	struct ml_member *caller;
	void __user *fault; /* the address of the last -EFAULT */
	unsigned int retries;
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

static inline bool ml_place_before(const struct ml_place *a, const struct ml_place *b)
{
	return a->priority != b->priority ? a->priority > b->priority : a->ticket < b->ticket;
}

static inline struct ml_bucket *ml_bucket_of(const struct ml_domain *domain, u64 offset)
{
	return &domain->buckets[marklock_bucket_index(offset)];
}

/* Whether the task is in PARK, and nothing has ended its sleep yet. */
static inline bool ml_member_parked(const struct ml_member *member)
{
	return READ_ONCE(member->verdict) == -EINPROGRESS;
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

/* Whether the task will never return to user space, and so has no use for a lock or a notify. */
static inline bool ml_member_dying(const struct ml_member *member)
{
	return fatal_signal_pending(member->task) ||
	       (READ_ONCE(member->task->flags) & (PF_SIGNALED | PF_EXITING));
}

/* stats.c */
DECLARE_PER_CPU(s64, ml_stats[ML_NR_STATS]);

static inline void ml_stat_add(enum ml_stat stat, s64 delta)
{
	this_cpu_add(ml_stats[stat], delta);
}

int ml_stats_show(struct seq_file *file, void *unused);

/* trace.c */
extern unsigned long ml_tracer_came_at;
int ml_tracer_came(void);
void ml_tracer_left(void);
bool ml_tracer_is_new(unsigned long *known);

/* domain.c */
struct ml_domain *ml_domain_get(const struct ml_domain_key *key,
				const struct ml_domain_workers *functions);
void ml_domain_keep(struct ml_domain *domain);
void ml_domain_put(struct ml_domain *domain);
struct ml_domain *ml_domain_next(struct ml_domain *previous);
void ml_domain_unref(struct ml_domain *domain);
pid_t ml_domain_tid(struct ml_domain *domain, u32 short_id);
int ml_domain_walk(struct ml_domain *domain, bool (*visit)(struct ml_member *member, void *data),
		   void *data);
struct ml_member *ml_domain_member(struct ml_domain *domain, u64 id);
void ml_domain_alert_later(struct ml_domain *domain);
void ml_domain_watch(struct ml_domain *domain, const struct ml_bucket *bucket);
void ml_domain_keep_watching(struct ml_domain *domain, const struct ml_bucket *bucket);
void ml_domain_watch_again(struct ml_domain *domain);
void ml_domain_patrol(struct ml_domain *domain);
void ml_domain_patrol_again(struct ml_domain *domain);
int ml_domains_init(void);
void ml_domains_exit(void);

/* domain.c, under domain->lock */
void ml_domain_look_out(struct ml_domain *domain, unsigned long delay);
int ml_domain_add(struct ml_member *member);
void ml_domain_remove(struct ml_member *member);
struct ml_member *ml_domain_named(struct ml_domain *domain, u32 short_id);

/* queue.c */
struct ml_queue *ml_queue_get(struct ml_member *member, u32 kind, const struct marklock_park *args);
void ml_queue_put(struct ml_member *member, struct ml_queue *queue);
struct ml_queue *ml_queue_lock_own(struct ml_member *member);
void ml_queue_unlock_own(struct ml_queue *queue);
bool ml_wakeups_add(struct ml_wakeups *wakeups, struct ml_member *member, int verdict);
void ml_wakeups_flush(struct ml_wakeups *wakeups);

/* queue.c, under the bucket's lock */
struct ml_queue *ml_queue_find(struct ml_bucket *bucket, u32 kind, u64 offset);
struct ml_queue *ml_queue_from(struct ml_bucket *bucket, u32 kind, u64 offset);
struct ml_queue *ml_queue_next(const struct ml_queue *queue);
struct ml_member *ml_queue_first(const struct ml_queue *queue, u32 ceiling);
struct ml_member *ml_queue_first_asleep(const struct ml_queue *queue);
void ml_queue_add(struct ml_queue *queue, struct ml_member *member, struct ml_place place,
		  bool asleep);
void ml_queue_rouse(struct ml_member *member);
void ml_queue_move(struct ml_member *member, u64 now);
void ml_queue_remove(struct ml_member *member);

/* walk.c */
bool ml_walk_queues(struct ml_domain *domain, ml_visit_t visit, void *data, bool may_sleep);

/* tables.c */
bool ml_tables_valid(const struct marklock_attach *args);
int ml_slot_expect(struct ml_access *access, u32 state);
int ml_access_retry(struct ml_access *access, int err);

/* tables.c, under the bucket's lock */
int ml_slot_read(struct ml_access *access, const struct ml_member *member, u32 *state);
int ml_slot_change(struct ml_access *access, const struct ml_member *member, u32 state, u32 clear,
		   u32 set);
int ml_slot_raise_notify_ticket(struct ml_access *access, const struct ml_member *member,
				u64 ticket);
int ml_bucket_publish(struct ml_access *access, const struct ml_bucket *bucket);
int ml_bucket_announce(struct ml_access *access, const struct ml_queue *queue);
int ml_bucket_clear_cell(struct ml_access *access, const struct ml_bucket *bucket, u32 cell);

/* wake.c */
int ml_wake(struct ml_member *caller, u64 lock, const struct marklock_bound *before,
	    u64 *successor);
bool ml_wake_thread(struct ml_domain *domain, u64 id, bool anywhere);
int ml_notify(struct ml_member *caller, struct marklock_notify *args);

/* alert.c */
void ml_alert(struct ml_domain *domain, unsigned int *budget);
void ml_alert_work(struct work_struct *work);

/* watch.c */
void ml_watch_work(struct work_struct *work);

/* patrol.c */
void ml_patrol_work(struct work_struct *work);

/* watcher.c */
struct file *ml_watcher_open(struct ml_member *caller, const struct marklock_watch *args);
bool ml_watcher_raise_id(struct ml_domain *domain, u64 id, bool probe);

/* lookout.c */
void ml_lookout_work(struct work_struct *work);

/* member.c */
struct ml_member *ml_member_create(const struct marklock_attach *args, struct ml_bell *bell);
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
void ml_park_forget(struct ml_member *member);

/* throttle.c */
ktime_t ml_throttle_due(const struct task_struct *target, bool running, int cpu);
int ml_throttle_wait(ktime_t due);
void ml_throttle_charge(const struct task_struct *sender);

/* handshake.c */
bool ml_on_cpu(const struct task_struct *task);
int ml_handshake_thread(struct ml_domain *domain, u64 id);
int ml_handshake_domain(struct ml_domain *domain);

/* proc.c */
int ml_proc_init(void);
void ml_proc_exit(void);

#endif /* MARKLOCK_INTERNAL_H */
