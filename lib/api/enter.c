// SPDX-License-Identifier: MIT
/* Entering, in every case that the faster paths leave. */
#include "api/lock.h"
#include "base/tsan.h"
#include "queue/queue.h"

/* Enter a lock for which the caller has a record that is not stale. */
static int reenter(struct ml_op *op)
{
	if (!ml_record_holds(op->record))
		return ml_fail(EDEADLK, "a hook or a signal handler entered the lock at %p",
			       (void *)op->lock);
	if (marklock_word_tag(ml_word(op)) == MARKLOCK_TAG_MARKED)
		return ml_word_check(op->lock, ml_word(op));
	ml_assert(ml_op_sound(op), "a nested enter is by the holder");
	if (!marklock_nest(op->record))
		return ml_fail(EAGAIN, "a lock cannot be entered more than %u times over",
			       MARKLOCK_DEPTH_MAX);
	return 0;
}

/* Wait for a busy lock. A deadline on the program's clock has passed only when that clock says so. */
static inline enum ml_outcome contend_until(struct ml_op *op, u64 deadline)
{
	if (likely(!(deadline & ML_PROGRAM_CLOCK)))
		return ml_contend(op, deadline, false);

	deadline -= ML_PROGRAM_CLOCK;
	for (;;) {
		enum ml_outcome outcome = ml_contend(op, ml_own_deadline(CLOCK_MONOTONIC, deadline),
						     false);

		if (outcome != ML_TIMED_OUT || ml_op_interrupted(op) ||
		    ml_clock(CLOCK_MONOTONIC) >= deadline)
			return outcome;
		/* It has left the queue, and so passes the lock on before it joins again. */
		if (op->queued)
			ml_wake(op->me, op->offset, ML_IN_ANY_CASE);
		op->queued = false;
		op->may_take_handoff = false;
	}
}

/*
 * Enter a lock in any state. @site is the program's call. If @interruptible, an interrupt acts as the
 * deadline, and stays pending. Returns 0 or an errno.
 */
int ml_enter_as(marklock_t *lock, u64 deadline, const void *site, bool interruptible)
{
	struct ml_op op;
	int err;

	ml_policy_enter(lock);

	/* Often the only trouble was that the last lock lay in another domain. */
	if (!marklock_in_view(&ml_view()->fast, lock)) {
		struct marklock_record *begun;

		err = ml_view_switch(lock, &op.me);
		if (err || marklock_fast_enter(lock, &begun, MARKLOCK_NESTED) ||
		    !ml_semifast_enter(lock, begun, ML_SEMIFAST_ONLY, site))
			return err;
	}

	err = ml_op_begin_own(&op, lock);
	if (unlikely(err))
		return err;
	if (op.record)
		return reenter(&op);

	err = ml_record_add(op.me->domain, op.me->id, op.offset, &op.record);
	if (unlikely(err)) {
		ml_orphans_sweep(op.me);
		err = ml_record_add(op.me->domain, op.me->id, op.offset, &op.record);
	}
	if (unlikely(err))
		return err;

	op.site = (uintptr_t)site;
	op.interruptible = interruptible;
	op.check = deadline ? ML_CHECK_NONE : ML_CHECK_LIVENESS;
	err = ml_try_acquire(&op);
	if (err == ML_BUSY)
		err = deadline ? contend_until(&op, deadline) : ml_try_past_handoff(&op);
	if (unlikely(err && err != ML_HOLDER_DIED)) {
		ml_policy_gave_up(op.me->thread);
		ml_withdraw(&op);
	} else {
		ml_tsan_acquire(op.lock);
	}
	return unlikely(err == ML_HOLDER_DIED) ? ml_repair(&op) : err;
}

unsigned int marklock_depth(marklock_t *lock)
{
	struct ml_op op;

	if (ml_op_begin_own(&op, lock) || !ml_record_holds(op.record))
		return 0;
	return op.record->nested + 1;
}
