/* SPDX-License-Identifier: MIT */
/* The steps of a wait, for a caller that has work of its own to do between them. */
#ifndef ML_WAIT_H
#define ML_WAIT_H

#include "contend/policy.h"
#include "queue/queue.h"

struct ml_wait {
	struct ml_op op; /* with no lock and no record if the caller unlocks and locks by itself */
	u64 deadline;
	u64 gives_way_until; /* it leaves a dead holder's lock to contenders; or 0 */
	int clock;
	bool interruptible;
	bool cancellable; /* then the caller's clean-up handler calls ml_wait_abort() */
	int outcome;	  /* 0 for a notify, ETIMEDOUT or EINTR */
};

enum ml_outcome ml_wait_sleep(struct ml_wait *w);
void ml_wait_abort(struct ml_wait *w);
int ml_wait_finish(struct ml_wait *w, enum ml_outcome outcome);
bool ml_wait_notify(struct ml_member *me, struct ml_notice notice);
int ml_cond_wait_interruptible(marklock_cond_t *cond, marklock_t *lock,
			       const struct timespec *deadline);
int ml_set_offset(const struct ml_op *op, const marklock_cond_t *cond, u64 *set);

#endif /* ML_WAIT_H */
