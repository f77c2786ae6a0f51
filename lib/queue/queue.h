/* SPDX-License-Identifier: MIT */
/*
 * What blocked threads publish in their slots. One compare-and-swap on a slot's state decides
 * between a notify, a timeout and an interrupt, whether the thread spins or sleeps, and with
 * either back end. The module keeps its own queues of those that sleep.
 */
#ifndef ML_QUEUE_H
#define ML_QUEUE_H

#include "domain/slot.h"

#define ML_QUEUED (MARKLOCK_STATE_WAITING | MARKLOCK_STATE_ENTERING)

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
	struct ml_member *me; /* NULL to read only */
	u64 key;
	u32 next_group;
	u64 bits;
	struct ml_queued at;
};

/* Visit, as scan.at, each live thread that is blocked on the lock or the wait set at @offset. */
#define ml_for_each_queued(scan, domain_, me_, offset)                                    \
	for (struct ml_scan scan = { .domain = (domain_), .me = (me_), .key = (offset) }; \
	     ml_scan_next(&(scan));)

/* The threads that contend for a lock, leaving out the caller. */
struct ml_rivals {
	u64 oldest;		  /* ticket; ML_NEVER if there is none */
	u64 oldest_heir;	  /* likewise */
	u64 oldest_answering;	  /* of heirs and sleepers; one that is neither may be stopped */
	struct ml_queued sleeper; /* the oldest that is parked; no slot if there is none */
	bool brisk; /* one is awake that will soon wait again, and then call in another */
};

struct ml_notice {
	u64 key; /* a wait set */
	bool all;
	bool every_set;	   /* of the lock at @key */
	bool in_batch;	   /* the notifier is likely to be back for the lock at once */
	u64 notify_ticket; /* only waiters with a lower ticket; 0 for any */
};

static inline u32 ml_state_next(u32 old, u32 clear, u32 set)
{
	return ((old + MARKLOCK_STATE_STEP) & ~clear) | set;
}

static inline bool ml_state_brisk_awake(u32 state)
{
	return (state & (MARKLOCK_STATE_BATCHING | MARKLOCK_STATE_PARKED |
			 MARKLOCK_STATE_SUCCESSOR)) == MARKLOCK_STATE_BATCHING;
}

/* queue.c */
bool ml_scan_next(struct ml_scan *scan);
void ml_queue_join(struct ml_member *me, u64 lock, u64 set, u32 state);
u32 ml_queue_update(struct marklock_slot *slot, u32 clear, u32 set);
void ml_queue_leave(struct ml_member *me);
void ml_queue_evict(struct ml_member *me);
void ml_queue_rekey(struct ml_member *me, const struct ml_queued *thread, u64 from, u64 to);
bool ml_queue_empty(const struct ml_domain *domain, u64 offset);
struct ml_rivals ml_queue_summarize(struct ml_member *me, u64 lock);

/* wake.c */
void ml_wake(struct ml_member *me, u64 lock);
void ml_kick(struct ml_member *me, struct marklock_slot *slot);
bool ml_notify(struct ml_member *me, const struct ml_notice *notice);

#endif /* ML_QUEUE_H */
