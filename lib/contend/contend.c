// SPDX-License-Identifier: MIT
/*
 * The contention policy: spin, stand by or sleep.
 *
 * A thread with work to do outside the lock spins briefly, so that its work overlaps the holder's.
 * A greedy thread, which comes straight back after each exit, gains nothing by that: the lock's
 * cache line would only bounce. It leaves a busy holder alone for a turn. One such thread stands
 * by as the heir and the rest sleep, so the holder needs no wake-ups and soon runs thin again.
 *
 * An heir that has been passed over for a turn sets HANDOFF, and the next exit leaves the lock to
 * it. Heirs are chosen oldest first, so nobody starves.
 */
#include "backend/backend.h"
#include "contend/contend.h"
#include "queue/queue.h"
#include "contend/spin.h"

#define SPIN_MOST	   (16 * NSEC_PER_USEC)
#define BACKOFF_STEP	   100 /* a look costs the holder a cache miss */
#define BACKOFF_MOST	   (1 * NSEC_PER_USEC)
#define FIRST_QUERY	   (3 * NSEC_PER_USEC) /* most holds are over before asking could pay */
#define STANDBY_SPIN	   (16 * NSEC_PER_USEC)
#define STANDBY_NAP	   (100 * NSEC_PER_USEC)
#define SLEEP_LAG	   (8 * NSEC_PER_USEC) /* from giving up a turn to being asleep */
#define IDLE_BETWEEN_WAITS (1 * NSEC_PER_USEC) /* the lock is free while a waiter comes for it */
#define IDLE_NS		   400		       /* free for this long, the holder has gone */
#define IDLE_AFTER_SLEEP   (4 * NSEC_PER_USEC) /* or a stall would cost it its turn */

/* Whether an attempt stands a chance. Reading disturbs the holder less than trying does. */
static bool looks_free(const struct ml_op *op)
{
	u32 low = load_relaxed(&op->lock->low);

	if (marklock_word_holder(low))
		return marklock_word_mode(low) == MARKLOCK_MODE_REVOKED;
	return !(low & MARKLOCK_HANDOFF) || op->entitled;
}

/* Only the module can tell. Without it, a real-time thread must assume that it is in the way. */
static bool holder_may_be_running(const struct ml_op *op)
{
	struct ml_member *me = op->me;
	u32 holder = marklock_word_holder(load_relaxed(&op->lock->low));

	if (!me->domain->backend->running)
		return !me->thread->policy.realtime;
	return !holder || me->domain->backend->running(
				  me, ml_identity(me->domain, ml_slot(me->domain, holder)));
}

static int spin(struct contention *c)
{
	struct ml_op *op = c->op;
	struct ml_thread *thread = op->me->thread;
	struct ml_spin spin;
	u64 backoff = 0, query_after = FIRST_QUERY;
	int err = EBUSY;

	ml_spin_begin(&spin, &thread->policy.lock_spinner, c->now,
		      min_u64(SPIN_MOST, c->deadline - c->now));
	for (;; backoff = min_u64(backoff + BACKOFF_STEP, BACKOFF_MOST)) {
		if (looks_free(op) || (starving(c) && !(ml_word(op) & MARKLOCK_HANDOFF))) {
			err = attempt(op, ML_CHECK_NONE);
			if (err != EBUSY)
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
	ml_spin_end(&spin, err != EBUSY);
	return err;
}

static u64 idle_time(const struct ml_op *op)
{
	if (op->patient)
		return IDLE_BETWEEN_WAITS;
	return op->me->slot->since ? IDLE_AFTER_SLEEP : IDLE_NS;
}

static bool stays_free(struct contention *c)
{
	u64 end = c->now + idle_time(c->op);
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

/* A waiter that was called in has yet to run, so the lock only seems idle. */
static bool spoken_for(const struct ml_op *op)
{
	return op->patient && ml_queue_summarize(op->me, op->offset).brisk;
}

/* Look in on the holder ever more rarely, until it goes away or its turn is over. */
static int stand_by(struct contention *c)
{
	struct ml_op *op = c->op;
	u64 pause = 0;
	u64 spin_for = !op->patient && has_own_cpu(op) ? STANDBY_SPIN : 1; /* at least one look */
	u64 start = c->now;
	u64 end;

	ml_become_heir(c, 0);
	end = min_u64(c->heir_since + TURN, c->deadline);
	while (c->now < end) {
		if (c->now - start < spin_for) {
			c->now = ml_spin_until(c->now + pause);
		} else {
			ml_park(op, ml_become_heir(c, MARKLOCK_STATE_DEFERRED),
				min_u64(c->now + STANDBY_NAP, end), 0);
			c->now = ml_now();
		}
		pause = 2 * pause + IDLE_NS;

		if (!spoken_for(op) && stays_free(c)) {
			int err = attempt(op, ML_CHECK_NONE);

			if (err != EBUSY)
				return err;
		}
	}
	return c->now < c->deadline ? spin(c) : EBUSY;
}

/* A hold that began thin gets CONTENDED only from a thread that has stopped spinning on it. */
static bool outlasted_a_spin(const struct ml_op *op)
{
	return ml_word_inflated(op->seen) && (op->seen & MARKLOCK_CONTENDED) &&
	       marklock_word_holder(op->seen) &&
	       marklock_word_mode(op->seen) < MARKLOCK_MODE_ATOMIC;
}

static int stay_awake(struct contention *c)
{
	struct ml_op *op = c->op;
	struct ml_rivals rivals;

	if (!ml_greedy(op->me->thread) && !op->patient)
		return !c->woken && outlasted_a_spin(op) ? EBUSY : spin(c);

	rivals = ml_queue_summarize(op->me, op->offset);
	if (c->woken ? rivals.oldest_heir < op->me->slot->ticket :
		       rivals.oldest_answering != ML_NEVER)
		return EBUSY;
	return stand_by(c);
}

/* Giving up must not leave the lock reserved for nobody. Another that starves sets it again. */
static void drop_handoff(struct ml_op *op)
{
	u64 word = ml_word(op);

	while (ml_word_inflated(word) && (word & MARKLOCK_HANDOFF) &&
	       !cas64(op->lock, word, word & ~(u64)MARKLOCK_HANDOFF))
		word = ml_word(op);
}

static void begin_turn(struct contention *c)
{
	struct ml_op *op = c->op;

	/* Waking the next heir after the release would show it an idle lock, and cost this turn. */
	if (ml_greedy(op->me->thread)) {
		if (starving(c) && has_own_cpu(op))
			ml_spin_until(ml_now() + SLEEP_LAG);
		ml_wake(op->me, op->offset);
	}
	ml_turn_begin(op, ml_now());
}

/* Get a lock that was busy. A caller that comes from a wait is queued already. */
int ml_contend(struct ml_op *op, u64 deadline)
{
	struct contention c = {
		.op = op,
		.deadline = deadline,
		.now = ml_now(),
		.recheck = ML_WATCHDOG_FIRST,
	};
	bool waited = op->queued;
	int err = EBUSY;

	op->contended = true;
	op->gives_up = deadline == ML_NEVER ? 0 : deadline;
	if (op->entitled)
		ml_become_heir(&c, 0);
	/* After a spin, any delay would let the next contender take the cache line back. */
	if (!waited) {
		ml_turn_begin(op, c.now);
		ml_greed_watch(op);
	}

	while (err == EBUSY && c.now < deadline) {
		err = stay_awake(&c);
		if (err == EBUSY)
			err = ml_sleep_in_queue(&c);
	}
	if (err == EBUSY)
		err = attempt(op, ML_CHECK_LIVENESS);
	if (err == EBUSY && starving(&c))
		drop_handoff(op);

	if (op->queued)
		ml_queue_leave(op->me);
	if (!err && op->queued && !waited)
		begin_turn(&c);
	return err == EBUSY ? ETIMEDOUT : err;
}
