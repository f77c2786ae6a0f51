// SPDX-License-Identifier: MIT
/* Wait and notify, on a lock's own wait set and on further conditions. */
#include "api/lock.h"
#include "api/wait.h"
#include "base/tsan.h"
#include "contend/park.h"
#include "queue/queue.h"
#include "state/bias.h"

static u32 own_state(const struct ml_wait *w)
{
	/* Pairs with the compare-and-swap in deliver(). */
	return load_acquire(&w->op.me->slot->state);
}

/* Why the wait is over though nobody has notified, or 0. @left is the time that remains. */
static int reason_to_stop(const struct ml_wait *w, u64 *left)
{
	u64 now = w->deadline == ML_NEVER ? 0 : ml_clock(w->clock);

	if (w->interruptible && ml_interrupt_pending(w->op.me))
		return EINTR;
	if (now >= w->deadline)
		return ETIMEDOUT;
	*left = w->deadline - now;
	return 0;
}

/* Whether the caller should still leave a lock whose holder has died to the threads that want it. */
static bool gives_way(struct ml_wait *w)
{
	if (!ml_lock_may_be_wanted(w->op.me, w->op.offset, MARKLOCK_STATE_ENTERING))
		return false;
	if (!w->gives_way_until)
		w->gives_way_until = ml_now() + ML_GIVE_WAY;
	return ml_now() < w->gives_way_until;
}

/*
 * A holder that died may have owed a notify. If no contender finds that out, a waiter takes the lock.
 * It stays in the wait set until it has, so losing that race wakes nobody falsely. Returns ML_BUSY to
 * wait on, with the word in op->seen.
 */
static enum ml_outcome watch_lock(struct ml_wait *w, enum ml_holder_check check)
{
	struct ml_op *op = &w->op;
	enum ml_outcome outcome = ML_RETRY;

	op->check = check;
	while (outcome == ML_RETRY) {
		u64 word = ml_word(op);

		op->seen = word;
		if (ml_word_left(word, MARKLOCK_MODE_INCONSISTENT) ||
		    ml_word_left(word, MARKLOCK_MODE_UNRECOVERABLE)) {
			if (gives_way(w))
				return ML_BUSY;
			op->may_take_handoff = true;
			outcome = ml_take(op, word);
		} else if (marklock_word_leased(word)) {
			/* Only without its lease does the word say whose death would matter. */
			outcome = ml_bias_drop(op, word);
		} else if (!ml_word_biasable(word) && marklock_word_holder(word)) {
			outcome = ml_holder_examine(op, word);
		} else {
			outcome = ML_BUSY;
		}
	}
	w->gives_way_until = 0;
	return outcome;
}

/* Sleep for at most @left ns, unless a notify or an interrupt has come since @state was read. */
static enum marklock_wakeup park_waiter(struct ml_wait *w, u32 state, u64 left)
{
	struct ml_sleep sleep = { .until = ML_NEVER, .cancellable = w->cancellable };
	struct ml_op *op = &w->op;
	u32 flags = MARKLOCK_STATE_PARKED;
	enum marklock_wakeup wakeup;

	ml_loan_alarms(op->me, &sleep);
	sleep.if_ordinary = ml_priority_refresh(op->me);
	/* No exit would wake a waiter that has no lock, and one with a priority has to lend it. */
	if (!op->lock || load_relaxed(&op->me->slot->priority))
		flags |= MARKLOCK_STATE_PROMPT;
	sleep.state = marklock_state_next(state, 0, flags);
	if (!cas32(&op->me->slot->state, state, sleep.state))
		return MARKLOCK_WOKE_CHANGED;

	if (w->deadline != ML_NEVER) {
		sleep.until = min_u64(ml_now() + left, ML_NEVER - 1);
		if (w->clock == CLOCK_REALTIME)
			sleep.until_real = min_u64(ml_now_real() + left, ML_NEVER - 1);
	}
	if (w->gives_way_until && w->gives_way_until < sleep.until) {
		sleep.until = w->gives_way_until;
		sleep.until_real = 0;
	}
	wakeup = ml_park(op, &sleep);
	op->may_take_handoff = !(own_state(w) & MARKLOCK_STATE_WAITING);
	return wakeup;
}

/* The sleeping part of ml_wait_sleep(). */
static enum ml_outcome await_notify(struct ml_wait *w)
{
	enum marklock_wakeup wakeup = MARKLOCK_WOKE_CHANGED;
	struct ml_op *op = &w->op;

	for (;;) {
		bool alarmed = wakeup == MARKLOCK_WOKE_DEATH || wakeup == MARKLOCK_WOKE_STALLED;
		u32 state;
		u64 left;

		/* Only one waiter of a set is told, so this is due even if its own wait is over. */
		if (alarmed)
			ml_queue_recover(op->me, op->me->slot->set);
		state = own_state(w);
		if (!(state & MARKLOCK_STATE_WAITING)) {
			w->outcome = 0;
			return ML_BUSY;
		}
		w->outcome = reason_to_stop(w, &left);
		if (w->outcome) {
			if (cas32(&op->me->slot->state, state,
				  marklock_state_next(state, ML_STATE_FLAGS,
						      MARKLOCK_STATE_ENTERING)))
				return ML_BUSY;
			continue;
		}

		if (op->me->domain->recovers_from_death) {
			enum ml_outcome outcome = watch_lock(w, alarmed ? ML_CHECK_KERNEL :
									  ML_CHECK_NONE);

			if (outcome == ML_HOLDER_DIED && wakeup == MARKLOCK_WOKE_STALLED)
				ml_rescue_after_death(op);
			if (outcome != ML_BUSY)
				return outcome;
		}
		wakeup = park_waiter(w, state, left);
	}
}

/*
 * Wait, for a caller that has joined a wait set and released the lock. Returns ML_BUSY when it is in
 * the entry queue, with the reason in w->outcome. Anything else is the outcome of an attempt on a
 * lock whose holder died, and the caller is then still in the wait set.
 */
enum ml_outcome ml_wait_sleep(struct ml_wait *w)
{
	u64 left;

	w->op.queued = true;
	w->op.contended = true;
	ml_policy_wait_begin(&w->op, reason_to_stop(w, &left) ? 0 : left);
	return await_notify(w);
}

/* Leave the wait set for the entry queue. A notify that came meanwhile goes to the next waiter. */
void ml_wait_abort(struct ml_wait *w)
{
	struct marklock_slot *slot = w->op.me->slot;
	u32 state = ml_queue_reset(w->op.me, MARKLOCK_STATE_ENTERING);
	const struct ml_notice notice = { .key = slot->set,
					  .notify_ticket = load_relaxed(&slot->notify_ticket) };

	ml_park_abort(w->op.me);
	/* It may have been woken as the successor. */
	w->op.may_take_handoff = true;
	if (state & MARKLOCK_STATE_NOTIFY_ONE)
		ml_notify(w->op.me, &notice);
}

/*
 * Get the lock back and leave the queues. @outcome is what ml_wait_sleep() returned, or ML_BUSY after
 * an abort. Returns what the wait does: 0 or an errno.
 */
int ml_wait_finish(struct ml_wait *w, enum ml_outcome outcome)
{
	struct ml_op *op = &w->op;
	bool deferred = outcome == ML_BUSY && ml_policy_should_defer(op);
	bool of_all = (own_state(w) & (MARKLOCK_STATE_NOTIFIED | MARKLOCK_STATE_NOTIFY_ONE)) ==
		      MARKLOCK_STATE_NOTIFIED;

	if (outcome == ML_BUSY && !deferred) {
		op->check = ML_CHECK_NONE;
		outcome = ml_try_acquire(op);
	}
	if (outcome == ML_BUSY)
		outcome = ml_contend(op, ML_NEVER, deferred);
	else
		ml_queue_leave(op->me);
	if (unlikely(op->closing))
		outcome = ml_drain(op, ML_NEVER);
	ml_policy_wait_end(op->me, of_all);

	if (outcome && outcome != ML_HOLDER_DIED)
		ml_withdraw(op);
	else
		ml_tsan_acquire(op->lock);
	if (!outcome && w->outcome == EINTR)
		ml_interrupt_consume(op->me);
	return (int)outcome ?: w->outcome;
}

/* Wait in the wait set at offset @set, with a lock that the caller holds and has inflated. */
static int wait_on(struct ml_wait *w, u64 set)
{
	struct ml_op *op = &w->op;
	int err;

	/* Join while holding the lock, so that the next holder's notify finds this thread. */
	ml_queue_join(op->me, op->offset, set, ml_policy_wait_state(op->me));
	ml_assert(ml_op_sound(op), "a wait is by the holder");
	err = ml_release(op, true);
	if (err) {
		ml_queue_leave(op->me);
		return err;
	}
	return ml_wait_finish(w, ml_wait_sleep(w));
}

/* As in HotSpot, a wait or a notify by another thread inflates the lock before it fails. */
static int refuse(struct ml_op *op, const char *call)
{
	u64 word;

	ml_inflate(op, &word);
	return ml_not_holder(op, call);
}

int ml_set_offset(const struct ml_op *op, const marklock_cond_t *cond, u64 *set)
{
	struct ml_op other;
	int err = ml_op_begin(&other, cond);

	if (err)
		return err;
	if (other.me != op->me)
		return ml_fail(EXDEV, "the condition at %p and its lock are not in the same region",
			       (const void *)cond);
	*set = other.offset;
	return 0;
}

/* Every public wait. @set is the lock itself or a condition, and a NULL @deadline is never. */
static int wait_until(marklock_t *lock, const void *set, int clock, const struct timespec *deadline,
		      bool interruptible)
{
	struct ml_wait w = {
		.deadline = deadline ? ml_nanoseconds(deadline) : ML_NEVER,
		.clock = clock,
		.interruptible = interruptible,
	};
	int err = ml_op_begin_own(&w.op, lock);
	u64 offset, word;

	if (!err)
		err = ml_set_offset(&w.op, set, &offset);
	if (err)
		return err;
	if (!ml_record_holds(w.op.record))
		return refuse(&w.op, "wait");

	err = ml_inflate(&w.op, &word);
	if (err)
		return err;
	if (marklock_word_mode(word) == MARKLOCK_MODE_INCONSISTENT)
		return ml_fail(EOWNERDEAD, "the lock at %p must be made consistent before a wait",
			       (void *)lock);
	if (interruptible && ml_interrupt_consume(w.op.me))
		return EINTR;
	err = wait_on(&w, offset);
	return unlikely(err == EOWNERDEAD) ? ml_repair(&w.op) : err;
}

int marklock_wait(marklock_t *lock)
{
	return wait_until(lock, lock, CLOCK_MONOTONIC, NULL, false);
}

int marklock_wait_until(marklock_t *lock, const struct timespec *deadline)
{
	return ml_check_deadline(deadline) ?:
					     wait_until(lock, lock, CLOCK_MONOTONIC, deadline, false);
}

int marklock_wait_interruptible(marklock_t *lock, const struct timespec *deadline)
{
	int err = deadline ? ml_check_deadline(deadline) : 0;

	return err ?: wait_until(lock, lock, CLOCK_MONOTONIC, deadline, true);
}

/* The same on a condition, for the Python extension. */
int ml_cond_wait_interruptible(marklock_cond_t *cond, marklock_t *lock,
			       const struct timespec *deadline)
{
	int err = deadline ? ml_check_deadline(deadline) : 0;

	return err ?: wait_until(lock, cond, CLOCK_MONOTONIC, deadline, true);
}

int marklock_cond_wait(marklock_cond_t *cond, marklock_t *lock)
{
	return wait_until(lock, cond, CLOCK_MONOTONIC, NULL, false);
}

int marklock_cond_wait_until(marklock_cond_t *cond, marklock_t *lock, int clock,
			     const struct timespec *deadline)
{
	if (clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME)
		return ml_fail(EINVAL, "clock %d is neither CLOCK_MONOTONIC nor CLOCK_REALTIME",
			       clock);
	return ml_check_deadline(deadline) ?: wait_until(lock, cond, clock, deadline, false);
}

/* Notify, and tell the policy. False if there was no waiter. */
bool ml_wait_notify(struct ml_member *me, struct ml_notice notice)
{
	notice.in_batch = ml_policy_notify(me->thread);
	if (!ml_notify(me, &notice))
		return false;
	ml_policy_notified(me->thread);
	return true;
}

static int notify(marklock_t *lock, bool all)
{
	struct ml_op op;
	int err = ml_op_begin_own(&op, lock);
	u64 word;

	if (err)
		return err;
	if (!ml_record_holds(op.record))
		return refuse(&op, "notify");

	/* As in HotSpot, a notify ends a bias. A lease stays. */
	if (ml_record_kind(op.record) == MARKLOCK_KIND_BIASED &&
	    !marklock_word_leased(ml_word(&op)))
		err = ml_unbias(&op, &word);
	if (!err)
		ml_wait_notify(op.me, (struct ml_notice){
					      .key = op.offset, .all = all, .by_holder = true });
	return err;
}

int marklock_notify(marklock_t *lock)
{
	return notify(lock, false);
}

int marklock_notify_all(marklock_t *lock)
{
	return notify(lock, true);
}

static int cond_notify(marklock_cond_t *cond, bool all)
{
	struct ml_op op;
	int err = ml_op_begin(&op, cond);

	if (!err)
		ml_wait_notify(op.me, (struct ml_notice){ .key = op.offset, .all = all });
	return err;
}

int marklock_cond_notify(marklock_cond_t *cond)
{
	return cond_notify(cond, false);
}

int marklock_cond_notify_all(marklock_cond_t *cond)
{
	return cond_notify(cond, true);
}
