/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Stands in for kmod/internal.h, and for the functions that the excerpts call but leave out. Those
 * order nothing here, which can only make a test fail. A domain has one member and one bucket.
 */
#ifndef SELFTESTS_MODULE_H
#define SELFTESTS_MODULE_H

#include <marklock/bucket.h>
#include <marklock/ioctl.h>
#include <marklock/slot.h>

#include "kernel.h"

struct ml_bucket {
	int lock;
};

struct ml_queue {
	struct ml_bucket *bucket;
	u64 offset;
	u32 kind;
};

struct ml_place {
	u64 ticket;
	u32 priority;
};

struct ml_bell {
	struct ml_member *parking;
	bool rung;
};

struct ml_member {
	struct task_struct *task;
	struct ml_bell *bell;
	struct ml_domain *domain;
	struct mm_struct *mm;
	u64 slot;
	struct ml_queue *queue, *monitor, *wait_set;
	struct ml_place place;
	unsigned int deaths;
	bool asleep;
	int verdict;
	unsigned int sleeps; /* for the tests */
};

struct targets {
	cpumask_var_t cpus;
	ktime_t due;
};

struct ml_domain {
	int lock;
	unsigned int nr_members, nr_queues, nr_watchers, deaths;
	unsigned long watched[1];
	struct ml_bucket *buckets;
	struct ml_member target; /* whoever else calls runs on CPU 0 */
};

struct ml_wakeups {
	unsigned int count;
	struct task_struct *tasks[1];
};

struct ml_access {
	struct ml_member *caller;
};

struct ml_thread_snapshot;

/* A step that succeeds, and touches nothing. */
static inline int left_out(const void *object, ...)
{
	return !object;
}

#define attempt(access, at, operation)	    (operation)
#define load(access, to, at)		    ((to) = READ_ONCE(*(at)), 0)
#define slot_of(caller, member)		    ((struct marklock_slot *)u64_to_user_ptr((member)->slot))
#define page_at(thread, address)	    u64_to_user_ptr((address)-offset_in_page(address))
#define park_joined(access, args, now)	    ((access)->caller->sleeps++, 0)
#define ml_domain_remove(member)	    WRITE_ONCE((member)->domain->nr_members, 0)
#define ml_domain_member(domain, id)	    ((void)(id), &(domain)->target)
#define ml_domain_walk(domain, visit, data) (visit(&(domain)->target, data), 0)
#define ml_mm_user_ns(task, mm, to)	    (*(to) = READ_ONCE((mm)->dumpable), NULL)
#define ml_walk_queues(...)		    true

#define count_blocking	      left_out
#define holder_gone	      left_out
#define leave_other_queue     left_out
#define note_blocking	      left_out
#define queue_leave	      left_out
#define ml_access_retry	      left_out
#define ml_bucket_announce    left_out
#define ml_bucket_clear_cell  left_out
#define ml_bucket_publish     left_out
#define ml_domain_alert_later left_out
#define ml_domain_look_out    left_out
#define ml_member_free	      left_out
#define ml_park_forget	      left_out
#define ml_queue_add	      left_out
#define ml_wakeups_flush      left_out

#define ml_throttle_due(target, running, cpu) 0
#define ml_throttle_wait(due)		      ((void)(due), 0)
#define ml_throttle_charge(sender)
#define ml_stat_add(stat, count) ((void)0)
#define trace_marklock_handshake(...)
#define trace_marklock_wake(...)

/* The excerpts that the tests call. */
void ml_domain_keep_watching(struct ml_domain *domain, const struct ml_bucket *bucket);
struct ml_queue *ml_queue_lock_own(struct ml_member *member);
void ml_queue_remove(struct ml_member *member);
int ml_slot_read(struct ml_access *access, const struct ml_member *member, u32 *state);
int ml_slot_change(struct ml_access *access, const struct ml_member *member, u32 state, u32 clear,
		   u32 set);
bool peek(const struct ml_thread_snapshot *thread, u64 address, void *to, size_t size);
int ml_park(struct ml_member *member, const struct marklock_park *args);
bool ml_wake_thread(struct ml_domain *domain, u64 id, bool anywhere);
bool may_see(const struct file *reader, const struct ml_member *member);
void ml_member_leave(struct ml_member *member, unsigned int *alert_budget);
bool ml_on_cpu(const struct task_struct *task);
int ml_handshake_thread(struct ml_domain *domain, u64 id);
int ml_handshake_domain(struct ml_domain *domain);

#endif /* SELFTESTS_MODULE_H */
