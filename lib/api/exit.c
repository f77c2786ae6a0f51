// SPDX-License-Identifier: MIT
/* Leaving, in every case that the faster paths leave, and what follows an EOWNERDEAD. */
#include "api/lock.h"
#include "state/bias.h"
#include "state/probes.h"
#include "queue/queue.h"
#include "base/tsan.h"

/* Whether a poll was waiting. Clearing it obliges the caller to wake a successor. */
static bool answer_poll(struct ml_member *me, struct marklock_record *record)
{
	u16 idle = me->thread->policy.turn.record == record ? MARKLOCK_REQUEST_TIMESLICE : 0;
	u16 poll = load_relaxed(&record->in_slot.exit_request);

	if (!poll || poll == idle)
		return false;
	if (__atomic_exchange_n(&record->in_slot.exit_request, idle, __ATOMIC_RELAXED) ==
	    MARKLOCK_REQUEST_TIMESLICE)
		return false; /* of a turn that is over */

	/* After the clearing, and before the thread's next hold: see holds_nothing(). */
	__atomic_fetch_add(&me->slot->answered, 1, __ATOMIC_SEQ_CST);
	return true;
}

void marklock_slow_answer(const marklock_t *lock, struct marklock_record *record)
{
	struct ml_member *me = ml_view()->member;

	if (answer_poll(me, record))
		ml_wake(me, ml_offset(me->domain, lock));
}

/* End the hold that the record stands for, and say whether someone may be asleep on it. */
static bool retire_record(struct ml_op *op, bool keep)
{
	struct marklock_slot *slot = op->me->slot;

	if (keep)
		ml_record_set_kind(op->record, MARKLOCK_KIND_RESERVED);
	else
		ml_record_remove(op->me->domain, slot, op->offset, op->record);
	compiler_barrier(); /* (A) of inline.h */

	if (likely(!ml_record_spilled(slot, op->record)))
		return answer_poll(op->me, op->record);
	/* The poll belongs to the record that has the place, so assume the worst. */
	__atomic_fetch_add(&slot->answered, 1, __ATOMIC_SEQ_CST);
	return true;
}

/* Give up a reserved record. */
void ml_withdraw(struct ml_op *op)
{
	op->me->thread->policy.sampling = false;
	if (retire_record(op, false) || op->queued)
		ml_wake(op->me, op->offset);
}

/*
 * The low half that the holder leaves behind.
 *
 *	thin				-> unlocked
 *	inflated, INCONSISTENT			-> inflated, UNRECOVERABLE
 *	inflated, with contention	-> inflated; HANDOFF stays
 *	inflated, quiet			-> inflated, counting; unlocked after QUIET_MAX such holds
 */
static u32 low_after(const struct ml_op *op, u64 word, bool waiting)
{
	u32 quiet = 0;

	if (!ml_word_inflated(word))
		return MARKLOCK_TAG_UNLOCKED;
	if (unlikely(marklock_word_mode(word) == MARKLOCK_MODE_INCONSISTENT))
		return MARKLOCK_TAG_INFLATED | MARKLOCK_MODE_UNRECOVERABLE;
	if ((word & MARKLOCK_CONTENDED) || waiting)
		return MARKLOCK_TAG_INFLATED | ((u32)word & MARKLOCK_HANDOFF);

	if (ml_record_kind(op->record) == MARKLOCK_KIND_ATOMIC &&
	    !ml_record_spilled(op->me->slot, op->record))
		quiet = op->record->in_slot.displaced;
	quiet = ml_quiet_next(quiet);
	if (!quiet && ml_setting(ML_AUTO_DEFLATE) && !ml_setting(ML_ALWAYS_INFLATE))
		return MARKLOCK_TAG_UNLOCKED;
	return MARKLOCK_TAG_INFLATED | quiet;
}

/* Release every level. From the store that does so, the word may be freed: it is not used again. */
int ml_release(struct ml_op *op, bool keep_record)
{
	bool wake = false;
	u32 low = 0;
	u64 word;

	ml_tsan_release(op->lock);
	for (;;) {
		word = ml_word(op);
		if (marklock_word_tag(word) == MARKLOCK_TAG_BIASED) {
			if (ml_bias_leave(op, word))
				break;
			continue;
		}
		if (unlikely(ml_word_check(op->lock, word) ||
			     marklock_word_holder(word) != op->me->id)) {
			ml_withdraw(op);
			return ml_fail(EINVAL, "the lock at %p was overwritten while it was held",
				       (void *)op->lock);
		}
		low = low_after(op, word, keep_record);
		if (cas64(op->lock, word, ml_word_with(word, low))) {
			wake = word & MARKLOCK_CONTENDED;
			break;
		}
	}

	wake |= retire_record(op, keep_record);
	if (unlikely(ml_word_inflated(word) && low == MARKLOCK_TAG_UNLOCKED))
		ml_note_deflation(op);
	if (unlikely(ml_word_left(low, MARKLOCK_MODE_UNRECOVERABLE)))
		ml_notify(op->me,
			  &(struct ml_notice){ .key = op->offset, .all = true, .every_set = true });
	if (wake)
		ml_wake(op->me, op->offset);
	return 0;
}

int ml_not_holder(const struct ml_op *op, const char *call)
{
	return ml_fail(EPERM, "%s by a thread that does not hold the lock at %p", call,
		       (void *)op->lock);
}

int ml_exit(marklock_t *lock)
{
	struct ml_op op;
	int err;

	if (!marklock_in_view(&ml_view()->fast, lock)) {
		err = ml_view_switch(lock, &op.me);
		if (err || marklock_fast_exit(lock))
			return err;
	}

	err = ml_op_begin_own(&op, lock);
	if (unlikely(err))
		return err;
	if (unlikely(!ml_record_holds(op.record)))
		return ml_not_holder(&op, "exit");
	if (op.record->nested) {
		marklock_unnest(op.record);
		return 0;
	}

	if (op.record == op.me->thread->policy.turn.record && ml_turn_due(op.me->thread))
		ml_turn_look(&op);
	err = ml_release(&op, false);
	if (op.me->thread->policy.relays)
		ml_relay(op.me, op.offset);
	if (unlikely(op.me->thread->policy.sampling))
		ml_greed_sample(op.me->thread);
	return err;
}

int marklock_consistent(marklock_t *lock)
{
	struct ml_op op;
	int err = ml_op_begin_own(&op, lock);
	u64 word;

	if (err)
		return err;
	if (!ml_record_holds(op.record))
		return ml_not_holder(&op, "consistent");

	word = ml_word(&op);
	if (!ml_word_inflated(word) || marklock_word_mode(word) != MARKLOCK_MODE_INCONSISTENT)
		return ml_fail(EINVAL, "the lock at %p is consistent already", (void *)lock);
	while (!cas64(lock, word, ml_word_in_mode(word, MARKLOCK_MODE_ATOMIC)))
		word = ml_word(&op);

	/* The dead holder may have owed any of them a notify. */
	ml_notify(op.me, &(struct ml_notice){ .key = op.offset, .all = true, .every_set = true });
	return 0;
}

int marklock_reset(marklock_t *lock)
{
	struct ml_op op;
	int err = ml_op_begin(&op, lock);
	u64 word;

	if (err)
		return err;
	do {
		word = ml_word(&op);
		if (!ml_word_left(word, MARKLOCK_MODE_UNRECOVERABLE))
			return ml_fail(EINVAL, "the lock at %p is not unrecoverable", (void *)lock);
	} while (!cas64(lock, word, ml_word_in_mode(word, MARKLOCK_MODE_INCONSISTENT)));
	return 0;
}
