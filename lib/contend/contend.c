// SPDX-License-Identifier: MIT
/*
 * How a contender spends its time: spinning, awaiting its timeslice, or asleep.
 *
 * A thread with work to do outside the lock spins briefly, so that its work overlaps the holder's.
 * One in a tight loop, which comes straight back after each exit, gains nothing by that: the lock's
 * cache line would only bounce. It leaves a busy holder alone for a timeslice. One such thread stays
 * awake as the successor and the rest sleep, so the holder needs no wake-ups and soon runs thin again.
 *
 * A successor that has been overtaken for a timeslice sets HANDOFF, and the next exit leaves the
 * lock to it. Successors are chosen by priority and then by age, so no equal starves.
 */
#include "backend/backend.h"
#include "contend/contend.h"
#include "contend/policy.h"
#include "contend/spin.h"
#include "contend/streak.h"
#include "queue/queue.h"

/* Whether an attempt stands a chance. Reading disturbs the holder less than trying does. */
static bool looks_free(const struct ml_op *op)
{
	u64 word = ml_word(op);

	if (ml_word_biasable(word))
		return !ml_holds_by_bias(op, marklock_word_owner(word));
	if (marklock_word_holder(word))
		return marklock_word_mode(word) == MARKLOCK_MODE_REVOKED;
	return !(word & MARKLOCK_HANDOFF) || op->may_take_handoff;
}

/* Only the module can tell. Without it, a real-time thread must assume that it is in the way. */
static bool holder_may_be_running(const struct ml_op *op)
{
	struct ml_member *me = op->me;
	u32 holder = marklock_word_thread(ml_word(op));

	if (!me->domain->backend->running)
		return !me->thread->policy.realtime;
	return !holder || me->domain->backend->running(
				  me, ml_identity(me->domain, ml_slot(me->domain, holder)));
}

/* Spin for the lock while the budget lasts and its holder runs. ML_BUSY if that was in vain. */
static enum ml_outcome spin(struct contention *c)
{
	struct ml_op *op = c->op;
	struct ml_thread *thread = op->me->thread;
	struct ml_spin spin;
	u64 backoff = 0, query_after = ML_ANSWER;
	enum ml_outcome outcome = ML_BUSY;

	ml_spin_begin(&spin, &thread->policy.lock_spinner, c->now,
		      min_u64(ML_LOCK_SPIN, c->deadline - c->now));
	for (;; backoff += ML_BACKOFF) {
		if (looks_free(op) || (starving(c) && !(ml_word(op) & MARKLOCK_HANDOFF))) {
			outcome = attempt(op, ML_CHECK_NONE);
			if (outcome != ML_BUSY)
				break;
			if (starving(c) && marklock_word_holder(op->seen))
				ml_flag_holder(op, flags_for(c));
		}
		if (spin.now - spin.start >= query_after || thread->policy.realtime) {
			if (!holder_may_be_running(op))
				break;
			query_after *= 4;
		}
		if (!ml_spin_more(&spin, backoff))
			break;
		c->now = spin.now;
	}
	ml_spin_end(&spin, outcome != ML_BUSY);
	return outcome;
}

/* Whether the lock stays free for long enough to show that its last holder is not coming back. */
static bool stays_free(struct contention *c)
{
	bool be_sure = c->op->me->slot->since || ml_word_biasable(ml_word(c->op));
	u64 end = c->now + (be_sure ? ML_IDLE_FOR_SURE : ML_IDLE);
	u32 low = load_relaxed(&c->op->lock->low);

	while (looks_free(c->op) && load_relaxed(&c->op->lock->low) == low) {
		if (c->now >= end)
			return true;
		c->now = ml_spin_until(0);
	}
	return false;
}

static bool has_own_cpu(const struct ml_op *op)
{
	return ml_may_spin() && !op->me->thread->policy.confined;
}

/*
 * Look in on the holder ever more rarely, until it goes away or its timeslice is over. It may be about
 * to, so the caller spins for a while before it frees its CPU.
 */
static enum ml_outcome await_timeslice(struct contention *c)
{
	struct ml_op *op = c->op;
	u64 start = c->now, end;
	u64 spin_for = !c->deferred && has_own_cpu(op) ? ML_LOCK_SPIN : 0;

	ml_become_successor(c, 0);
	end = min_u64(c->successor_since + ML_TIMESLICE, c->deadline);
	while (c->now < end) {
		struct ml_sleep nap = { .nap = true };

		if (stays_free(c)) {
			enum ml_outcome outcome = attempt(op, ML_CHECK_NONE);

			if (outcome != ML_BUSY)
				return outcome;
		}
		if (c->now - start < spin_for) {
			c->now = ml_spin_until(c->now + (c->now - start) + ML_IDLE);
			continue;
		}
		nap.state = ml_become_successor(c, MARKLOCK_STATE_DEFERRED);
		nap.until = min_u64(c->now + ML_SUCCESSOR_NAP, end);
		ml_park(op, &nap);
		c->now = ml_now();
	}
	return c->now < c->deadline ? spin(c) : ML_BUSY;
}

/* Try for the lock without sleeping in the queue. ML_BUSY when it is time to. */
static enum ml_outcome stay_awake(struct contention *c)
{
	struct ml_op *op = c->op;

	if (op->shared || (!ml_in_tight_loop(op->me->thread) && !c->deferred))
		return spin(c);

	if (c->woken ? ml_behind_successor(op) :
		       ml_lock_may_be_wanted(op->me, op->offset, ML_RESPONSIBLE))
		return ML_BUSY;
	return await_timeslice(c);
}

/*
 * For a caller whose last attempt has failed, and that will not wait. If the lock was free and left
 * for a successor, give that one a moment to take it, and take it otherwise.
 */
enum ml_outcome ml_try_past_handoff(struct ml_op *op)
{
	u64 end;

	if (!ml_word_awaits_successor(op->seen))
		return ML_BUSY;
	end = ml_now() + ML_HANDOFF_GRACE;
	while (ml_spin_until(0) < end) {
		if (ml_word(op) != op->seen)
			return ml_try_acquire(op);
	}
	op->may_take_handoff = true;
	return ml_try_acquire(op);
}

/* The caller has got the lock from the queue. */
static void begin_timeslice(struct contention *c)
{
	struct ml_op *op = c->op;

	/* Wake the next successor now. After a release it would find the lock idle, and cut in. */
	if (ml_in_tight_loop(op->me->thread)) {
		/* The last holder can be woken in its turn only once it has fallen asleep. */
		if (starving(c) && has_own_cpu(op))
			ml_spin_until(ml_now() + ML_SWITCH);
		ml_wake(op->me, op->offset, ML_UNLESS_SUCCESSOR);
		ml_streak_credit(op->me->thread, op->lock);
	}
	ml_timeslice_begin(op, ml_now());
}

/*
 * Get a lock that was busy, by @deadline on the clock of ml_now(). A caller that comes from a wait is
 * queued already, and may be @deferred. It returns out of the queue, and after a failure the caller
 * must pass the lock on with ml_withdraw().
 */
enum ml_outcome ml_contend(struct ml_op *op, u64 deadline, bool deferred)
{
	struct contention c = {
		.op = op,
		.deadline = deadline,
		.now = ml_now(),
		.deferred = deferred,
	};
	/* A waiter had its turn before it waited, and readers take no turns: they overlap. */
	bool takes_turn = !op->queued && !op->shared;
	enum ml_outcome outcome = ML_BUSY;

	op->contended = true;
	op->gives_up = deadline == ML_NEVER ? 0 : deadline;
	if (op->may_take_handoff)
		ml_become_successor(&c, 0);
	/* These come first: a delay after the spin would let the next contender take the cache line. */
	if (takes_turn) {
		ml_timeslice_begin(op, c.now);
		ml_tight_loop_watch(op);
	}

	while (outcome == ML_BUSY && c.now < c.deadline) {
		outcome = stay_awake(&c);
		if (outcome == ML_BUSY)
			outcome = ml_sleep_in_queue(&c);
	}
	op->last_try = true;
	if (outcome == ML_BUSY)
		outcome = attempt(op, ML_CHECK_LIVENESS);
	if (outcome == ML_BUSY)
		outcome = ml_try_past_handoff(op);
	if (outcome == ML_BUSY && (starving(&c) || c.insists))
		ml_cancel_handoff(op);

	if (op->queued)
		ml_queue_leave(op->me);
	if (!outcome && op->queued && takes_turn)
		begin_timeslice(&c);
	return outcome == ML_BUSY ? ML_TIMED_OUT : outcome;
}
