// SPDX-License-Identifier: MIT
/* Entering, in every case that the faster paths leave. */
#include "api/lock.h"
#include "state/bias.h"
#include "state/probes.h"
#include "queue/queue.h"
#include "base/tsan.h"

/* A lock that was left for a successor goes to one that was woken for it, or to the oldest. */
static bool may_inherit(struct ml_op *op)
{
	u64 ticket = op->queued ? op->me->slot->ticket : ML_NEVER;

	return op->entitled || ml_queue_summarize(op->me, op->offset).oldest >= ticket;
}

/*
 * Take a lock that nobody holds.
 *
 *	unlocked, or a bias that may simply go  -> thin
 *	the same, from the queue		-> inflated, ATOMIC
 *	inflated				-> inflated, ATOMIC; INCONSISTENT stays
 */
int ml_take(struct ml_op *op, u64 word)
{
	struct ml_member *me = op->me;
	struct marklock_record *record = op->record;
	bool spilled = ml_record_spilled(me->slot, record);
	bool inflated = ml_word_inflated(word);
	bool torn = inflated && marklock_word_mode(word) == MARKLOCK_MODE_INCONSISTENT;
	u32 low = ml_atomic_hold(me) | (torn ? MARKLOCK_MODE_INCONSISTENT : 0);
	u32 kind = MARKLOCK_KIND_ATOMIC;
	u32 displaced = 0;

	if (inflated) {
		if (unlikely(marklock_word_mode(word) == MARKLOCK_MODE_UNRECOVERABLE))
			return ml_fail(ENOTRECOVERABLE,
				       "the lock at %p was left inconsistent after its holder died",
				       (void *)op->lock);
		if (unlikely(word & MARKLOCK_HANDOFF) && !may_inherit(op))
			return EBUSY;
		low |= MARKLOCK_TAG_INFLATED | ((u32)word & MARKLOCK_CONTENDED);
		displaced = op->queued ? 0 : (u32)word >> MARKLOCK_QUIET_SHIFT;
	} else if (op->queued || ml_setting(ML_ALWAYS_INFLATE)) {
		low |= MARKLOCK_TAG_INFLATED;
	} else if (!spilled) {
		low = me->id << MARKLOCK_HOLDER_SHIFT | MARKLOCK_MODE_PLAIN;
		kind = marklock_word_age(word) ? MARKLOCK_KIND_AGED : MARKLOCK_KIND_PLAIN;
		displaced = (u32)ml_word_with(word, MARKLOCK_TAG_UNLOCKED);
	}
	if (op->queued)
		low |= MARKLOCK_CONTENDED;

	if (!spilled)
		record->in_slot.displaced = (u16)displaced;
	ml_record_set_kind(record, kind);
	if (!cas64(op->lock, word, ml_word_with(word, low))) {
		ml_record_set_kind(record, MARKLOCK_KIND_RESERVED);
		return ML_RETRY;
	}

	if (!inflated && ml_word_inflated(low))
		ml_note_inflation(op);
	if (unlikely(torn))
		return ml_fail(EOWNERDEAD, "the last holder of the lock at %p died with it",
			       (void *)op->lock);
	return 0;
}

/* Get the lock if that needs no waiting. The caller has a reserved record. */
int ml_try_acquire(struct ml_op *op)
{
	int err;

	do {
		u64 word = ml_word(op);

		op->seen = word;
		if (ml_word_biasable(word)) {
			err = ml_bias_enter(op, word);
			continue;
		}
		err = ml_word_check(op->lock, word);
		if (likely(!err))
			err = marklock_word_holder(word) ? ml_holder_examine(op, word) :
							   ml_take(op, word);
	} while (err == ML_RETRY);
	return err;
}

static int reenter(struct ml_op *op)
{
	if (!ml_record_holds(op->record))
		return ml_fail(EDEADLK, "a hook or a signal handler entered the lock at %p",
			       (void *)op->lock);
	if (!marklock_nest(op->record))
		return ml_fail(EAGAIN, "a lock cannot be entered more than %u times over",
			       MARKLOCK_DEPTH_MAX);
	return 0;
}

/* A @deadline of 0 only tries. */
int ml_enter(marklock_t *lock, u64 deadline, const void *site)
{
	struct ml_op op;
	int err;

	if (unlikely(ml_self && ml_self->policy.left_at))
		ml_greed_judge(lock);

	/* Often the only trouble was that the last lock lay in another domain. */
	if (!marklock_in_view(&ml_view()->fast, lock)) {
		struct marklock_record *begun;

		err = ml_view_switch(lock, &op.me);
		if (err || marklock_fast_enter(lock, &begun) ||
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
	op.check = deadline ? ML_CHECK_NONE : ML_CHECK_LIVENESS;
	err = ml_try_acquire(&op);
	if (err == EBUSY && deadline)
		err = ml_contend(&op, deadline);
	if (unlikely(err && err != EOWNERDEAD))
		ml_withdraw(&op);
	else
		ml_tsan_acquire(op.lock);
	return err;
}

unsigned int marklock_depth(marklock_t *lock)
{
	struct ml_op op;

	if (ml_op_begin_own(&op, lock) || !ml_record_holds(op.record))
		return 0;
	return op.record->nested + 1;
}
