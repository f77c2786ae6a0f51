/* SPDX-License-Identifier: MIT */
/* A thread's own state: the domains it has joined, and its views of them. */
#ifndef ML_THREAD_H
#define ML_THREAD_H

#include <pthread.h>

#include "domain/slot.h"
#include "thread/policy_state.h"

#define ML_VIEWS 8

struct ml_view {
	struct marklock_view fast;
	struct ml_member *member;
	/* For the quick paths, from the member. */
	const struct ml_domain *domain;
	struct marklock_slot *slot;
};

struct ml_thread {
	struct ml_view views[ML_VIEWS];
	u32 next_view;
	struct ml_member private; /* and from its next on, the regions, under ml_threads_lock */

	struct ml_policy policy;
	u64 hash_state;
	struct ml_thread *next_spare;
} __attribute__((aligned(64)));

/* Guards the set of threads, their lists of members, and the claiming of slots. */
extern pthread_mutex_t ml_threads_lock;
extern ML_TLS struct ml_thread *ml_self;

/* thread.c */
int ml_member_of(struct ml_domain *domain, struct ml_member **member);
struct ml_member *ml_member_existing(const struct ml_domain *domain);
void ml_member_abandon(const struct ml_domain *domain);
struct ml_thread *ml_thread_next(u32 *cursor);
int ml_threads_leave(struct ml_domain *domain, int (*if_idle)(struct marklock_region *region));
void ml_threads_forked(void);

/* slot.c; all but the first two under ml_threads_lock */
void ml_slot_probe(struct ml_member *me, struct marklock_slot *slot);
void ml_slots_sweep(struct ml_domain *domain);
int ml_slot_claim(struct ml_member *me);
bool ml_slot_release(struct ml_member *me, u32 status);
void ml_slot_inherit(struct ml_member *me);

/* pool.c; under ml_threads_lock */
struct ml_thread *ml_thread_alloc(void);
void ml_thread_dealloc(struct ml_thread *thread);

/* ranges.c: the table of open regions */
struct ml_range {
	uintptr_t start;
	uintptr_t end;
	struct ml_domain *domain;
};

/* Leaves out the null pointer. */
#define ML_ALL_PRIVATE ((struct ml_range){ sizeof(marklock_t), UINTPTR_MAX, &ml_private })

extern u32 ml_ranges_version;

void ml_range_find(const void *address, struct ml_range *range);
int ml_ranges_add(struct marklock_region *region);
void ml_ranges_remove(const struct marklock_region *region);

/* view.c */
int ml_view_switch(const void *address, struct ml_member **member);
void ml_view_suspend(void);
void ml_views_forget(struct ml_thread *thread, const struct ml_member *member);
void ml_views_withdraw(void);

static inline const struct ml_view *ml_view(void)
{
	return (const struct ml_view *)marklock_current_v2.view;
}

/* The caller in the domain of @address, which must be aligned. */
static inline int ml_member_at(const void *address, struct ml_member **member)
{
	const struct ml_view *view = ml_view();

	if (unlikely(!marklock_in_view(&view->fast, address)))
		return ml_view_switch(address, member);
	*member = view->member;
	return 0;
}

static inline u64 ml_bias_of(const struct ml_member *me)
{
	return (u64)me->domain->format.stamp << MARKLOCK_STAMP_SHIFT |
	       (u64)me->id << MARKLOCK_OWNER_SHIFT;
}

/* fork.c */
void ml_fork_start(void);
bool ml_stamp_inherited(u32 stamp);

/* maps.c */
bool ml_memory_is_private(uintptr_t address);
void ml_maps_forked(void);

#endif /* ML_THREAD_H */
