/* SPDX-License-Identifier: MIT */
/* Sleeping, and the watchdog timeout that bounds each sleep. */
#ifndef ML_PARK_H
#define ML_PARK_H

#include "base/tuning.h"
#include "state/op.h"

/* Why a sleep has ended. */
enum ml_wakeup {
	ML_WOKE_CHANGED, /* the slot's state may have changed; also before the first sleep */
	ML_WOKE_CHOSEN,	 /* the back end has made the caller the successor */
	ML_WOKE_TIMEOUT,
	ML_WOKE_DEATH, /* a thread may have died */
};

/* park.c */
enum ml_wakeup ml_park(struct ml_op *op, u32 state, u64 until, u32 holder);

/* watchdog.c */
u64 ml_watchdog_next(const struct ml_domain *domain, u64 interval);
bool ml_watchdog_shared(const struct ml_domain *domain);
bool ml_watchdog_covered(const struct ml_domain *domain, u64 key, bool waiting);

/* rescue.c */
enum ml_wakeup ml_rescue_audit(struct ml_op *op, u64 deadline);
void ml_rescue_after_death(const struct ml_op *op);

#endif /* ML_PARK_H */
