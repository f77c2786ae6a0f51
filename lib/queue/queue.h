/* SPDX-License-Identifier: MIT */
/*
 * Who is blocked on what, as each thread publishes it in its slot. Nothing here knows of a word.
 *
 * One compare-and-swap on a slot's state decides between a notify, a timeout and an interrupt,
 * whether the thread spins or sleeps, and with either back end. The module also keeps queues of
 * those that sleep.
 */
#ifndef ML_QUEUE_H
#define ML_QUEUE_H

#include "domain/slot.h"

#define ML_QUEUED      (MARKLOCK_STATE_WAITING | MARKLOCK_STATE_ENTERING)
#define ML_STATE_FLAGS (MARKLOCK_STATE_STEP - 1)

/* One consistent reading of a slot. */
struct ml_queued {
	struct marklock_slot *slot;
	u32 state;
	u64 lock;
	u64 set;
	u64 ticket;
};

struct ml_scan {
	const struct ml_domain *domain;
	struct ml_member *me; /* reaps the dead threads that it meets; NULL to read only */
	u64 key;
	u32 next_group;
	u64 bits;
	struct ml_queued at;
};

/* Visit, as scan.at, each live thread that is blocked on the lock or the wait set at @offset. */
#define ml_for_each_queued(scan, domain_, me_, offset)                                    \
	for (struct ml_scan scan = { .domain = (domain_), .me = (me_), .key = (offset) }; \
	     ml_scan_next(&(scan));)

/* The threads that contend for a lock, leaving out the caller. A ticket is ML_NEVER for none. */
struct ml_queue_summary {
	u64 oldest;
	u64 oldest_successor;
	u64 oldest_responsible; /* of successors and sleepers; one that is neither may be stopped */
	struct ml_queued sleeper; /* the oldest that is parked; no slot if there is none */
};

/* Whom a notify is for. */
struct ml_notice {
	u64 key; /* a wait set */
	bool all;
	bool every_set;	   /* of the lock at @key */
	bool in_batch;	   /* the notifier is likely to be back for the lock at once */
	u64 notify_ticket; /* only waiters with a lower ticket; 0 for any */
};

/* The state that follows @old, with the flags @clear taken away and @set added. */
static inline u32 ml_state_next(u32 old, u32 clear, u32 set)
{
	return ((old + MARKLOCK_STATE_STEP) & ~clear) | set;
}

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

/* queue.c */
bool ml_scan_next(struct ml_scan *scan);
void ml_queue_join(struct ml_member *me, u64 lock, u64 set, u32 state);
u32 ml_queue_update(struct marklock_slot *slot, u32 clear, u32 set);
u32 ml_queue_reset(struct ml_member *me, u32 flags);
void ml_queue_leave(struct ml_member *me);
void ml_queue_evict(struct ml_member *me);
void ml_queue_rekey(struct ml_member *me, const struct ml_queued *thread, u64 from, u64 to);
bool ml_queue_empty(const struct ml_domain *domain, u64 offset);
struct ml_queue_summary ml_queue_summarize(struct ml_member *me, u64 lock);

/* wake.c */
void ml_wake(struct ml_member *me, u64 lock);
void ml_kick(struct ml_member *me, struct marklock_slot *slot);

/* notify.c */
bool ml_notify(struct ml_member *me, const struct ml_notice *notice);
void ml_notify_every_set(struct ml_member *me, u64 lock);
void ml_notify_forward(struct ml_member *me, const struct ml_queued *waiter, u64 notify_ticket);
struct ml_queued ml_oldest_waiter(const struct ml_domain *domain, const struct ml_notice *notice);

/* reap.c */
void ml_reap(struct ml_member *me, const struct ml_queued *dead);
void ml_forward_acknowledge(const struct ml_domain *domain, const struct marklock_slot *slot,
			    u32 state);

#endif /* ML_QUEUE_H */
