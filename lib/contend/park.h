/* SPDX-License-Identifier: MIT */
/* Sleeping, and what looks after a sleeper. */
#ifndef ML_PARK_H
#define ML_PARK_H

#include "backend/backend.h"
#include "base/tuning.h"
#include "state/op.h"

/* park.c */
enum marklock_wakeup ml_park(struct ml_op *op, const struct ml_sleep *wanted);
void ml_park_abort(struct ml_member *me);
bool ml_queue_stalled(const struct ml_domain *domain, u64 lock, u64 word);

/* watch.c */
void ml_watch_begin(struct ml_member *me, bool has_word);
u64 ml_watch_keep(struct ml_thread *thread, bool timed_out);
bool ml_watch_suspects(struct ml_thread *thread);
void ml_watch_end(struct ml_thread *thread);
void ml_watch_take(struct ml_thread *thread);
void ml_watch_give_up(void);
bool ml_holder_is_gone(const struct ml_domain *domain, u64 word);

/* inherit.c */
bool ml_priority_refresh(struct ml_member *me);
u32 ml_borrowed(const struct ml_member *me);
bool ml_loan_begin(struct ml_op *op);
void ml_loan_alarms(const struct ml_member *me, struct ml_sleep *sleep);
void ml_loan_alert(struct ml_op *op);

/* rescue.c */
void ml_rescue_audit(struct ml_op *op, u64 deadline);
void ml_rescue_after_death(const struct ml_op *op);

#endif /* ML_PARK_H */
