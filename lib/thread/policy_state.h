/* SPDX-License-Identifier: MIT */
/* What the contention policy remembers about one thread. All zero is a new thread's. */
#ifndef ML_POLICY_STATE_H
#define ML_POLICY_STATE_H

#include "base/tuning.h"

/* How long spinning has lately been worth it. See contend/spin.c. */
struct ml_spinner {
	u32 halvings;
	u32 failures_left; /* until the next trial of the whole budget */
};

/* See contend/timeslice.c. */
struct ml_timeslice {
	const struct marklock_record *record; /* only to compare; NULL outside a timeslice */
	u64 end;
	u64 looked_at;
	int stride; /* exits between two looks at the clock */
	int exits_left;
};

/* See contend/streak.h. */
struct ml_streak {
	const marklock_t *lock, *leased; /* only to compare */
	u32 holds;
};

/* Only contend/ and the functions below read or change these fields. */
struct ml_policy {
	struct ml_timeslice timeslice;
	struct ml_streak streak;
	struct ml_spinner lock_spinner;
	struct ml_spinner wait_spinner;
	bool realtime;
	bool confined; /* to one CPU */

	/* inherit.c */
	u32 priority; /* its own, at its last sleep */
	bool priority_known;
	bool loan_refused; /* by the kernel, so its next sleep is an ordinary one */

	/* batch.c */
	u32 notifies;	     /* since its last wait */
	bool batching;	     /* it notified more than once between its last two waits */
	bool expects_answer; /* one of those notifies has ended a wait */
	bool cascades;	     /* it slept until a notify-all, and has not left the lock since */
	u64 resumed_at;	     /* from that wait, or from an earlier one */

	/* tight_loop.c */
	u32 tight_loop_score; /* rises each time that it comes straight back to a contended lock */
	u32 contended_holds;
	bool sampling; /* its next slow exit starts a measurement of that */
	u64 left_at;   /* when that exit was; 0 if no measurement is under way */
	u64 clock_cost;

	u32 bias_misses; /* in its slots' tables of biases, because another class had the place */
	u32 fenced_reads;
	u32 closes; /* of words that were open to readers */
};

/* A sleeper as the process's watch sees it. See contend/watch.c. */
struct ml_watched {
	struct ml_member *member;
	u32 stage;
	bool has_word;
	bool watches;
	bool suspect;
};

/* Whether the thread is likely to be back for its lock before a second successor could get it. */
static inline bool ml_comes_straight_back(const struct ml_policy *policy)
{
	return (policy->tight_loop_score >= ML_TIGHT_SCORE || policy->batching) &&
	       !policy->realtime;
}

/* The exit request that @record, one of the thread's own, keeps when the others are answered. */
static inline u16 ml_standing_request(const struct ml_policy *policy,
				      const struct marklock_record *record)
{
	return policy->timeslice.record == record ? MARKLOCK_REQUEST_TIMESLICE : 0;
}

/* Count a read with a fence. True if the lock's trust should rise, which a write undoes. */
static inline bool ml_reads_are_quiet(struct ml_policy *policy)
{
	return ++policy->fenced_reads % ML_QUIET_READS == 0;
}

/* Count a write that follows reads. True if it is time to unlist the lock's idle readers. */
static inline bool ml_listing_is_due(struct ml_policy *policy)
{
	return ++policy->closes % ML_UNLIST_PERIOD == 0;
}

#endif /* ML_POLICY_STATE_H */
