// SPDX-License-Identifier: MIT
/* Ending a hold or giving up a record, and waking whoever that obliges the caller to wake. */
#include "base/settings.h"
#include "base/tsan.h"
#include "queue/queue.h"
#include "state/bias.h"
#include "state/probes.h"

/* Clear the exit request of @record. True if there was one, and the caller must wake a successor. */
static bool take_exit_request(struct ml_member *me, struct marklock_record *record)
{
	u16 standing = ml_standing_request(&me->thread->policy, record);
	u16 request = load_relaxed(&record->in_slot.exit_request);

	if (!request || request == standing)
		return false;
	if (__atomic_exchange_n(&record->in_slot.exit_request, standing, __ATOMIC_RELAXED) ==
	    MARKLOCK_REQUEST_TIMESLICE)
		return false; /* of a timeslice that is over */

	/* After the clearing, and before the thread's next hold: see holds_nothing(). */
	__atomic_fetch_add(&me->slot->answered, 1, __ATOMIC_SEQ_CST);
	return true;
}

/* Whether an exit of the caller's may leave the sleepers to a successor, which might not get to run. */
static enum ml_urge urge_of(const struct ml_member *me)
{
	return ml_comes_straight_back(&me->thread->policy) ? ML_UNLESS_SUCCESSOR : ML_IN_ANY_CASE;
}

/* For a caller that has released the lock at @offset, freed @record, and found a request there. */
void ml_answer_exit_request(struct ml_member *me, struct marklock_record *record, u64 offset)
{
	ml_waking_begin(me);
	if (take_exit_request(me, record))
		ml_wake(me, offset, urge_of(me));
	ml_waking_end(me);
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
		return take_exit_request(op->me, op->record);
	/* Requests go to the record that has the place, so assume that there was one. */
	__atomic_fetch_add(&slot->answered, 1, __ATOMIC_SEQ_CST);
	return true;
}

/* Make a reader's record a contender's again. A writer may have seen it, and be waiting. */
void ml_step_back(struct ml_op *op)
{
	ml_waking_begin(op->me);
	if (retire_record(op, true))
		ml_wake(op->me, op->offset, ML_IN_ANY_CASE);
	ml_waking_end(op->me);
}

/* Give up a record that does not hold the word. A caller that was queued passes the lock on. */
void ml_withdraw(struct ml_op *op)
{
	ml_waking_begin(op->me);
	if (retire_record(op, false) || op->queued)
		ml_wake(op->me, op->offset, ML_IN_ANY_CASE);
	ml_waking_end(op->me);
}

/* The word that the holder of @word leaves behind. A long run of quiet holds deflates it. */
static u64 word_after(const struct ml_op *op, u64 word, bool waiting)
{
	u32 quiet = 0;

	if (!ml_word_inflated(word) || (word & MARKLOCK_CONTENDED) || waiting ||
	    unlikely(marklock_word_mode(word) == MARKLOCK_MODE_INCONSISTENT))
		return ml_word_released(word, 0);

	if (ml_record_kind(op->record) == MARKLOCK_KIND_ATOMIC &&
	    !ml_record_spilled(op->me->slot, op->record))
		quiet = op->record->in_slot.displaced;
	quiet = ml_quiet_next(quiet);
	if (!quiet && ml_setting(ML_AUTO_DEFLATE) && !ml_setting(ML_ALWAYS_INFLATE))
		return ml_word_unlocked(word);
	return ml_word_released(word, quiet);
}

/* Follow up a release that has changed @word to @next. The lock's memory may be freed by now. */
static void after_release(struct ml_op *op, u64 word, u64 next, bool keep_record)
{
	bool wake = ml_word_inflated(word) && (word & MARKLOCK_CONTENDED);

	ml_waking_begin(op->me);
	wake |= retire_record(op, keep_record);
	if (unlikely(ml_word_inflated(word) && !ml_word_inflated(next)))
		ml_note_deflation(op);
	if (unlikely(ml_word_left(next, MARKLOCK_MODE_UNRECOVERABLE)))
		ml_notify_every_set(op->me, op->offset);
	if (wake)
		ml_wake(op->me, op->offset,
			ml_word_awaits_successor(next) ? ML_UNLESS_SUCCESSOR : urge_of(op->me));
	ml_waking_end(op->me);
}

/*
 * Release every level of the caller's hold. With @keep_record, for a wait, the record stays with
 * its depth, as KIND_RESERVED. ML_NO_LOCK, and no record, if the word has been overwritten.
 */
enum ml_outcome ml_release(struct ml_op *op, bool keep_record)
{
	u64 word, next;

	ml_assert(ml_record_holds(op->record), "only a holder releases");
	ml_tsan_release(op->lock);
	do {
		word = ml_word(op);
		if (marklock_word_tag(word) == MARKLOCK_TAG_BIASED) {
			next = ml_bias_after_exit(op, word);
			if (next == word)
				break;
		} else if (likely(marklock_word_thread(word) == op->me->id)) {
			next = word_after(op, word, keep_record);
		} else {
			ml_withdraw(op);
			return ml_fail(ML_NO_LOCK,
				       "the lock at %p was overwritten while it was held",
				       (void *)op->lock);
		}
	} while (!ml_word_swap(op->lock, word, next));

	after_release(op, word, next, keep_record);
	return ML_DONE;
}
