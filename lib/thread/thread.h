/* SPDX-License-Identifier: MIT */
/* A thread's own state: the domains it has joined, and its views of them. */
#ifndef ML_THREAD_H
#define ML_THREAD_H

#include <pthread.h>

#include "domain/robust.h"
#include "thread/policy_state.h"

#define ML_VIEWS 8

/* A range of addresses that a thread has looked up, with what it needs to lock there. */
struct ml_view {
	struct marklock_view fast;
	struct ml_thread *thread;
	struct ml_member *member;
	const struct ml_domain *domain; /* the member's, which spares the semifast path a load */
};

struct ml_thread {
	struct ml_view views[ML_VIEWS];
	struct ml_view suspended; /* has no address */
	u32 next_view;
	struct ml_member private; /* and from its next on, the regions, under ml_threads_lock */

	struct ml_policy policy;
	struct ml_watched watched;
	u64 hash_state;
	u32 destructor_rounds;
	struct ml_robust_chain chain; /* has the slots of its regions, in their order */

	/* The pool leaves these as they are. */
	struct ml_table members; /* by the number of their region */
	struct ml_thread *next_spare;
} __attribute__((aligned(64)));

/* Guards the set of threads, their lists of members, and the claiming of slots. */
extern pthread_mutex_t ml_threads_lock;

/* Counts those who sleep under the watch, and those who keep it. See contend/watch.c. */
extern u32 ml_sleepers_watched;

/* The addresses of one region's tables or data, or the private memory between two such. */
struct ml_range {
	uintptr_t start;
	uintptr_t end;
	struct ml_domain *domain;
	uintptr_t shift; /* from a mirror, which is a further mapping of the data, to the first */
};

/* thread.c; the last two under ml_threads_lock */
int ml_thread_start(void);
struct ml_thread *ml_thread_next(u32 *cursor);
void ml_threads_forked(void);

/* member.c; from ml_members_leave() on, under ml_threads_lock */
int ml_member_of(struct ml_domain *domain, struct ml_member **member);
struct ml_member *ml_member_existing(const struct ml_domain *domain);
void ml_member_abandon(const struct ml_domain *domain);
int ml_domain_check_idle(const struct ml_domain *domain);
void ml_members_leave(struct ml_thread *thread, u32 status);
void ml_members_forget(struct ml_thread *thread);
bool ml_domain_close(struct ml_domain *domain);
void ml_domain_evict(struct ml_domain *domain, const struct ml_domain *alias);
void ml_domain_set_origin(struct ml_domain *domain, uintptr_t origin);
void ml_domain_put(struct ml_domain *domain);

/* slot.c; under ml_threads_lock */
int ml_slot_claim(struct ml_member *me);
void ml_slot_free(struct marklock_slot *slot, const struct ml_domain *domain, u64 identity,
		  u32 status);
void ml_slot_inherit(struct ml_member *me);

/* pool.c; under ml_threads_lock */
struct ml_thread *ml_thread_alloc(void);
void ml_thread_dealloc(struct ml_thread *thread);

/* ranges.c */
extern u32 ml_ranges_version;

u32 ml_range_find(const void *address, struct ml_range *range);
const void *ml_range_resolve(const void *address);
int ml_ranges_add(struct ml_domain *domain, const void *data);
int ml_ranges_add_mirror(struct ml_domain *domain, const void *mirror);
int ml_ranges_replace(struct ml_domain *domain, const void *data, u64 capacity);
void ml_ranges_remove(const struct ml_domain *domain);
void ml_ranges_remove_mirror(struct ml_domain *domain, const void *mirror);
void ml_ranges_forget(void);

/* view.c */
int ml_view_switch(const void *address, struct ml_member **member);
void ml_view_adopt(struct ml_thread *thread);
void ml_view_suspend(void);
void ml_views_forget(struct ml_thread *thread, const struct ml_member *member);
void ml_views_withdraw(const struct ml_domain *loser);

static inline const struct ml_view *ml_view(void)
{
	return (const struct ml_view *)marklock_current_v2.view;
}

static inline struct marklock_slot *ml_view_slot(const struct ml_view *view)
{
	return (void *)((char *)view->fast.records - offsetof(struct marklock_slot, records));
}

/* The calling thread, or NULL if it has joined no domain. */
#define ml_self (ml_view()->thread)

/* The caller in the domain of @address, which must be aligned. */
static inline int ml_member_at(const void *address, struct ml_member **member)
{
	const struct ml_view *view = ml_view();

	if (unlikely(!marklock_in_view(&view->fast, address)))
		return ml_view_switch(address, member);
	*member = view->member;
	return 0;
}

/* Records and queues know a lock of @domain only by its address in the first mapping. */
static inline marklock_t *ml_resolve(const struct ml_domain *domain, const void *lock)
{
	return (marklock_t *)(unlikely(load_relaxed(&domain->nr_mirrors)) ? ml_range_resolve(lock) :
									    lock);
}

/* The slot that follows @member's in its thread's robust chain, or NULL. */
static inline struct marklock_slot *ml_slot_after(const struct ml_member *member)
{
	do
		member = member->next;
	while (member && member->evicted);
	return member ? member->slot : NULL;
}

static inline u64 ml_bias_of(const struct ml_member *me)
{
	return (u64)me->domain->format.stamp << MARKLOCK_STAMP_SHIFT |
	       (u64)me->id << MARKLOCK_OWNER_SHIFT;
}

/* fork.c */
extern u32 ml_nr_forks;
extern u32 ml_forks_under_way;
extern void (*ml_regions_forked)(void);

int ml_fork_start(void);
void ml_fork_notice(void);
bool ml_forked_since(u32 count);

/* inherited.c */
bool ml_stamp_inherited(u32 stamp);
bool ml_memory_is_private(uintptr_t address);
void ml_inherit(void);

#endif /* ML_THREAD_H */
