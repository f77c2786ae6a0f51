/* SPDX-License-Identifier: MIT */
/* Having the kernel mark a thread's slots when it dies. */
#ifndef ML_ROBUST_H
#define ML_ROBUST_H

#include <pthread.h>

#include "domain/slot.h"

/* The part of a thread's robust list that has its slots in regions. All zero has none. */
struct ml_robust_chain {
	pthread_mutex_t ends[2];
	/* The links of those two, in the kernel's order. NULL if it follows no list. */
	struct robust_list *first;
	struct robust_list *last;
	long futex_offset; /* from a link to its word */
	bool started;
};

extern u32 ml_death_bell;

bool ml_robust_lists_work(void);
bool ml_bell_works(void);
void ml_bell_arm(void);
bool ml_robust_start(struct marklock_slot *slot);
void ml_robust_stop(struct marklock_slot *slot);
bool ml_chain_start(struct ml_robust_chain *chain);
void ml_chain_stop(struct ml_robust_chain *chain);
void ml_chain_link(const struct ml_robust_chain *chain, struct marklock_slot *before,
		   struct marklock_slot *slot, struct marklock_slot *after, pid_t tid);
void ml_chain_unlink(const struct ml_robust_chain *chain, struct marklock_slot *before,
		     struct marklock_slot *after);
void ml_robust_forked(void);

#endif /* ML_ROBUST_H */
