/* SPDX-License-Identifier: MIT */
/*
 * Who is blocked on what, as each thread publishes it in its slot. Nothing here knows of a word.
 *
 * One compare-and-swap on a slot's state decides between a notify, a timeout and an interrupt,
 * whether the thread spins or sleeps, and with either back end.
 *
 * A waker looks in two places, whatever the number of threads: the few cells of the lock's bucket,
 * and the back end's queues. A scan of the slots is for inspection, collectors and recovery, and
 * stands in when either place is out of reach.
 */
#ifndef ML_QUEUE_H
#define ML_QUEUE_H

#include "backend/backend.h"

#define ML_QUEUED      (MARKLOCK_STATE_WAITING | MARKLOCK_STATE_ENTERING)
#define ML_RESPONSIBLE (MARKLOCK_STATE_PARKED | MARKLOCK_STATE_SUCCESSOR)
#define ML_STATE_FLAGS (MARKLOCK_STATE_STEP - 1)

/* One consistent reading of a slot. */
struct ml_queued {
	struct marklock_slot *slot;
	u32 state;
	u64 lock;
	u64 set;
	u64 ticket;
};

/* Which of the threads that are blocked on a lock or a wait set a scan visits. */
enum ml_reach {
	ML_EVERYBODY,
	ML_IN_CELLS,
	ML_NEARBY, /* those, and the two that the bucket's hints name */
};

struct ml_scan {
	const struct ml_domain *domain;
	struct ml_member *me; /* reaps the dead threads that it meets; NULL to read only */
	u64 key;
	enum ml_reach reach;
	u32 next; /* group of slots, or cell */
	u64 bits;
	struct ml_queued at;
};

/* Visit, as scan.at, live threads that are blocked on the lock or the wait set at @offset. */
#define ml_for_each_within(scan, domain_, me_, offset, reach_) \
	for (struct ml_scan scan = { .domain = (domain_),      \
				     .me = (me_),              \
				     .key = (offset),          \
				     .reach = (reach_) };      \
	     ml_scan_next(&(scan));)

#define ml_for_each_queued(scan, domain, me, offset) \
	ml_for_each_within(scan, domain, me, offset, ML_EVERYBODY)

/* The contender that was last woken for a lock, as far as its bucket knows. */
enum ml_successor {
	ML_NO_SUCCESSOR,
	ML_SUCCESSOR_ON_ITS_WAY,
	ML_SUCCESSOR_LATE, /* it has not run for a while, and may be stopped or short of a CPU */
};

/* Whether a wake-up is needed though a successor is on its way. */
enum ml_urge {
	ML_UNLESS_SUCCESSOR,
	ML_IN_ANY_CASE,
};

/* Whom a notify is for. */
struct ml_notice {
	u64 key; /* a wait set */
	bool all;
	bool every_set;	   /* of the lock at @key */
	bool by_holder;	   /* of the lock at @key */
	bool in_batch;	   /* the notifier is likely to be back for the lock at once */
	u64 notify_ticket; /* only waiters with a lower ticket; 0 for any */
};

/* Read the place in the queues of any thread, live or dead. */
static inline void ml_queue_read(const struct marklock_slot *slot, struct ml_queued *at)
{
	at->slot = (struct marklock_slot *)slot;
	/* The acquires pair with ml_queue_update(), and keep the fields between the two states. */
	do {
		at->state = load_acquire(&slot->state);
		at->lock = load_acquire(&slot->lock);
		at->set = load_acquire(&slot->set);
		at->ticket = load_acquire(&slot->ticket);
	} while (load_relaxed(&slot->state) != at->state);
}

/*
 * Show that the caller may owe a wake-up, until ml_waking_end(). The two nest. Only the count of
 * rescues depends on this: see contend/rescue.c.
 */
static inline void ml_waking_begin(const struct ml_member *me)
{
	store_relaxed(&me->slot->waking, load_relaxed(&me->slot->waking) + 1);
}

static inline void ml_waking_end(const struct ml_member *me)
{
	/* Follows the change to the sleeper's state. Pairs with the acquire in may_wake(). */
	store_release(&me->slot->waking, load_relaxed(&me->slot->waking) - 1);
}

/* The place of @at in its queue. With no slot, it is behind everybody. */
static inline struct marklock_bound ml_place_of(const struct ml_queued *at)
{
	if (!at->slot)
		return (struct marklock_bound){ 0 };
	return (struct marklock_bound){
		.ticket = at->ticket,
		.priority = (u32)min_u64(load_relaxed(&at->slot->priority), MARKLOCK_PRIORITY_MAX),
	};
}

/* A hint: whether the caller, or another contender of @lock, is a real-time thread. */
static inline bool ml_order_matters(const struct ml_member *me, u64 lock)
{
	return load_relaxed(&me->slot->priority) ||
	       load_relaxed(&ml_bucket(me->domain, lock)->urgent);
}

/* Make @at the @first if it goes before that one. */
static inline void ml_keep_first(struct ml_queued *first, const struct ml_queued *at)
{
	if (!first->slot ||
	    ml_goes_before(ml_place_of(at).priority, at->ticket, ml_place_of(first)))
		*first = *at;
}

/* queue.c */
bool ml_scan_next(struct ml_scan *scan);
void ml_queue_join(struct ml_member *me, u64 lock, u64 set, u32 state);
u32 ml_queue_update(struct marklock_slot *slot, u32 clear, u32 set);
u32 ml_queue_reset(struct ml_member *me, u32 flags);
void ml_queue_leave(struct ml_member *me);
void ml_queue_evict(struct ml_member *me);
void ml_queue_rekey(struct ml_member *me, const struct ml_queued *thread, u64 from, u64 to);
bool ml_queue_empty(const struct ml_domain *domain, u64 offset);
void ml_queue_recover(struct ml_member *me, u64 offset);
bool ml_queue_has_lost_notify(const struct ml_domain *domain, u64 set);

/* cell.c */
void ml_register(const struct ml_domain *domain, struct marklock_slot *slot, u64 key);
void ml_register_stray(const struct ml_domain *domain, struct marklock_slot *slot, u64 key);
void ml_unregister(const struct ml_domain *domain, struct marklock_slot *slot);
void ml_note_wait(const struct ml_member *me);
bool ml_enqueue(struct ml_member *me, const struct ml_sleep *sleep);
void ml_stop_straying(struct ml_member *me, u32 state);
u32 ml_own_cell(const struct ml_member *me);
bool ml_is_stray(const struct ml_member *me);
enum ml_reach ml_reach_for(const struct ml_domain *domain, u64 key);
bool ml_lock_may_be_wanted(const struct ml_member *me, u64 lock, u32 flags);
void ml_queues_forget(const struct ml_domain *domain);

/* wake.c */
enum ml_successor ml_successor_of(const struct ml_domain *domain, u64 lock,
				  struct ml_queued *successor);
enum ml_successor ml_other_successor(const struct ml_member *me, u64 lock);
void ml_successor_note(const struct ml_domain *domain, u64 lock, const struct marklock_slot *slot,
		       u64 now);
void ml_successor_dismiss(struct ml_member *me, u64 lock);
void ml_wake(struct ml_member *me, u64 lock, enum ml_urge urge);
struct ml_queued ml_contender_ahead(struct ml_member *me, u64 lock);
void ml_wake_urgently(const struct ml_domain *domain, u64 lock);
void ml_kick(struct ml_member *me, struct marklock_slot *slot);
void ml_poke(struct ml_member *me, struct marklock_slot *slot);

/* notify.c */
bool ml_notify(struct ml_member *me, const struct ml_notice *notice);
void ml_notify_every_set(struct ml_member *me, u64 lock);
void ml_notify_forward(struct ml_member *me, const struct ml_queued *waiter, u64 notify_ticket);
struct ml_queued ml_first_waiter(const struct ml_domain *domain, const struct ml_notice *notice);

/* reap.c */
void ml_reap(struct ml_member *me, const struct ml_queued *dead);
void ml_forward_acknowledge(const struct ml_domain *domain, const struct marklock_slot *slot,
			    u32 state);

#endif /* ML_QUEUE_H */
