/* SPDX-License-Identifier: MIT */
/* What the contention policy remembers about one thread. All zero is a new thread's. */
#ifndef ML_POLICY_STATE_H
#define ML_POLICY_STATE_H

#include "base/base.h"

/* How long spinning has lately been worth it. See spin.c. */
struct ml_spinner {
	u32 halvings;
	u32 failures;
	u32 next_trial;
};

/* See turn.c. */
struct ml_turn {
	const struct marklock_record *record; /* only to compare; NULL outside a turn */
	u64 end;
	u64 looked_at;
	int stride; /* exits between two looks at the clock */
	int exits_left;
};

struct ml_policy {
	struct ml_turn turn;
	struct ml_spinner lock_spinner;
	struct ml_spinner wait_spinner;
	bool realtime;
	bool confined;	/* to one CPU */
	u32 notifies;	/* since its last wait */
	bool bursts;	/* it notified more than once between its last two waits */
	u64 resumed_at; /* from its last wait, or from an earlier one */
	bool relays;	/* it slept in that wait, and has not left the lock since */
	u32 greed;	/* how often it has come straight back to a contended lock */
	u32 contended_holds;
	u32 bias_misses; /* of its slots' tables of biases, for the sake of another class */
	bool sampling;	 /* its next slow exit starts a measurement of that */
	u64 left_at;
	u64 clock_cost;
};

#endif /* ML_POLICY_STATE_H */
