// SPDX-License-Identifier: MIT
/* Entering, in every case that the faster paths leave. */
#include "api/lock.h"
#include "base/tsan.h"
#include "queue/queue.h"
#include "state/share.h"

/* Count one more enter in the caller's record, in the mode that it has. */
int ml_nest(struct ml_op *op)
{
	if (marklock_word_tag(ml_word(op)) == MARKLOCK_TAG_MARKED)
		return ml_word_check(op->lock, ml_word(op));
	ml_assert(ml_op_sound(op), "a nested enter is by the holder");
	if (!marklock_nest(op->record))
		return ml_fail(EAGAIN, "a lock cannot be entered more than %u times over",
			       MARKLOCK_DEPTH_MAX);
	return 0;
}

/* Enter a lock for which the caller has a record that is not stale. */
static int reenter(struct ml_op *op, u64 deadline)
{
	struct ml_levels levels = ml_levels_of(op->record);

	if (ml_record_kind(op->record) == MARKLOCK_KIND_SHARED)
		return deadline ?
			       ml_fail(EDEADLK, "a reader of the lock at %p would wait for itself",
				       (void *)op->lock) :
			       EBUSY;
	if (!ml_record_holds(op->record) || ml_word_shared(ml_word(op)))
		return ml_interrupted_itself(op);
	levels.exclusive++;
	return levels.shared ? ml_levels_set(op, levels) : ml_nest(op);
}

static enum ml_outcome wait_once(struct ml_op *op, u64 deadline)
{
	return op->closing ? ml_drain(op, deadline) : ml_contend(op, deadline, false);
}

/*
 * Wait for a busy lock, or for its readers. A deadline on the program's clock has passed only when
 * that clock says so.
 */
static inline enum ml_outcome wait_until(struct ml_op *op, u64 deadline)
{
	if (likely(!(deadline & ML_PROGRAM_CLOCK)))
		return wait_once(op, deadline);

	deadline -= ML_PROGRAM_CLOCK;
	for (;;) {
		enum ml_outcome outcome = wait_once(op, ml_own_deadline(CLOCK_MONOTONIC, deadline));

		if (outcome != ML_TIMED_OUT || ml_op_interrupted(op) ||
		    ml_clock(CLOCK_MONOTONIC) >= deadline)
			return outcome;
		/* It has left the queue, and so passes the lock on before it joins again. */
		if (op->queued)
			ml_wake(op->me, op->offset, ML_IN_ANY_CASE);
		op->queued = false;
		op->may_take_handoff = false;
		op->last_try = false;
	}
}

/*
 * Take the lock for a caller that has no record of it. Returns an enum ml_outcome, or the errno of a
 * limit. After any but ML_DONE and ML_HOLDER_DIED it has no record again.
 */
int ml_acquire(struct ml_op *op, u64 deadline)
{
	int err = ml_record_add(op->me->domain, op->me->id, op->offset, &op->record);

	if (unlikely(err)) {
		ml_orphans_sweep(op->me);
		err = ml_record_add(op->me->domain, op->me->id, op->offset, &op->record);
	}
	if (unlikely(err))
		return err;

	op->check = deadline ? ML_CHECK_NONE : ML_CHECK_LIVENESS;
	op->last_try = !deadline;
	err = ml_try_acquire(op);
	if (err == ML_BUSY)
		err = deadline ? wait_until(op, deadline) : ml_try_past_handoff(op);
	if (op->closing)
		err = wait_until(op, deadline);
	if (unlikely(op->closing)) {
		ml_reopen(op);
		err = deadline ? err : ML_BUSY;
	}

	if (unlikely(err && err != ML_HOLDER_DIED)) {
		ml_policy_gave_up(op->me->thread);
		ml_withdraw(op);
	} else {
		ml_tsan_acquire(op->lock);
	}
	return err;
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
		return reenter(&op, deadline);

	op.site = (uintptr_t)site;
	op.interruptible = interruptible;
	err = ml_acquire(&op, deadline);
	return unlikely(err == ML_HOLDER_DIED) ? ml_repair(&op) : err;
}

unsigned int marklock_depth(marklock_t *lock)
{
	struct ml_op op;

	return ml_op_begin_own(&op, lock) ? 0 : ml_levels_of(op.record).exclusive;
}
