// SPDX-License-Identifier: MIT
/* Taking a lock without waiting for it. The caller has a record of KIND_RESERVED. */
#include "base/sandbox.h"
#include "base/settings.h"
#include "base/tuning.h"
#include "queue/queue.h"
#include "state/bias.h"
#include "state/probes.h"
#include "state/share.h"

/* Whether the caller's priority is above that of every contender that is awake or lends its own. */
static bool outranks_contenders(const struct ml_op *op)
{
	u32 priority = load_relaxed(&op->me->slot->priority);

	ml_for_each_within(scan, op->me->domain, op->me, op->offset, ML_NEARBY) {
		if (scan.at.slot != op->me->slot && (scan.at.state & MARKLOCK_STATE_ENTERING) &&
		    load_relaxed(&scan.at.slot->priority) >= priority)
			return false;
	}
	return true;
}

/* A lock that was left for a successor goes to one that was woken for it, or has waited for that. */
static bool may_take_handoff(struct ml_op *op)
{
	return op->may_take_handoff ||
	       !ml_lock_may_be_wanted(op->me, op->offset, MARKLOCK_STATE_ENTERING) ||
	       (load_relaxed(&op->me->slot->priority) && outranks_contenders(op));
}

/*
 * Whether a caller from the queue should leave the free @word to a real-time contender. An exit wakes
 * all its lenders, and they would otherwise race. One that makes no move for a moment is passed over.
 */
static bool gives_way(struct ml_op *op, u64 word)
{
	u32 priority = load_relaxed(&op->me->slot->priority);
	struct ml_queued ahead;

	if (ml_word_biasable(word) || marklock_word_holder(word) || op->last_try ||
	    !(load_relaxed(&op->me->slot->state) & MARKLOCK_STATE_ENTERING))
		return false;
	ahead = ml_contender_ahead(op->me, op->offset);
	if (!ahead.slot) {
		op->may_take_handoff |= priority > 0;
		return false;
	}
	if (op->gives_way_to == (ahead.ticket << 32 | ahead.state))
		return ml_now() < op->gives_way_until;

	op->gives_way_to = ahead.ticket << 32 | ahead.state;
	op->gives_way_until = ml_now() + ML_HANDOFF_GRACE;
	/* An equal cannot preempt the caller. Under SCHED_DEADLINE a yield would cost a period. */
	if (priority == ml_place_of(&ahead).priority && priority < MARKLOCK_PRIORITY_MAX)
		ml_yield();
	return true;
}

/*
 * How the caller will hold a lock whose word is not inflated. One that comes from the queue, or
 * takes a lock that was left for it, owes the others a wake-up. One whose record has spilled has nowhere to keep the displaced half.
 */
static u32 hold_for(const struct ml_op *op, u64 word, bool spilled)
{
	u32 atomic = ml_hold(op->me->id, MARKLOCK_MODE_ATOMIC);

	if (op->queued || ml_word_awaits_successor(word))
		return atomic | MARKLOCK_TAG_INFLATED | MARKLOCK_CONTENDED;
	if (ml_setting(ML_ALWAYS_INFLATE))
		return atomic | MARKLOCK_TAG_INFLATED;
	return spilled ? atomic : ml_hold(op->me->id, MARKLOCK_MODE_PLAIN);
}

/* Make the caller's record that of the hold which changes @word to @next. */
static void record_hold(struct ml_op *op, bool spilled, u64 word, u64 next)
{
	u32 kind = MARKLOCK_KIND_ATOMIC;
	u32 displaced = 0;

	if (marklock_word_mode(next) == MARKLOCK_MODE_PLAIN) {
		kind = marklock_word_age(word) ? MARKLOCK_KIND_AGED : MARKLOCK_KIND_PLAIN;
		displaced = (u32)ml_word_unlocked(word);
	} else if (ml_word_inflated(word) && !op->queued) {
		displaced = ml_word_quiet(word);
	}
	if (!spilled)
		op->record->in_slot.displaced = (u16)displaced;
	ml_record_set_kind(op->record, kind);
}

/*
 * Take a lock whose @word is free, or has a bias that nobody holds or can use. If it was open,
 * a writer is left with op->closing.
 */
enum ml_outcome ml_take(struct ml_op *op, u64 word)
{
	bool spilled = ml_record_spilled(op->me->slot, op->record);
	u64 next = ml_word_acquired(word, hold_for(op, word, spilled));

	if (ml_word_inflated(word) &&
	    unlikely(marklock_word_mode(word) == MARKLOCK_MODE_UNRECOVERABLE))
		return ml_fail(ML_UNRECOVERABLE,
			       "the lock at %p was left inconsistent after its holder died",
			       (void *)op->lock);
	if (op->queued && unlikely(ml_order_matters(op->me, op->offset)) && gives_way(op, word))
		return ML_BUSY;
	if (ml_word_inflated(word) && unlikely(word & MARKLOCK_HANDOFF) && !may_take_handoff(op))
		return ML_BUSY;
	if (op->shared && !ml_word_left(word, MARKLOCK_MODE_INCONSISTENT))
		return ml_take_shared(op, word);
	if (unlikely(ml_word_open(word))) {
		enum ml_outcome outcome = ml_may_close(op, word);

		if (outcome)
			return outcome;
	}

	record_hold(op, spilled, word, next);
	if (!ml_word_swap(op->lock, word, next)) {
		ml_record_set_kind(op->record, MARKLOCK_KIND_RESERVED);
		return ML_RETRY;
	}

	op->closing = ml_word_shared(next);
	if (!ml_word_inflated(word) && ml_word_inflated(next))
		ml_note_inflation(op);
	if (unlikely(marklock_word_mode(next) == MARKLOCK_MODE_INCONSISTENT))
		return ml_fail(ML_HOLDER_DIED, "the last holder of the lock at %p died with it",
			       (void *)op->lock);
	return ML_DONE;
}

/*
 * Get the lock if that needs no waiting, revoking a bias or recovering from a death on the way.
 * After ML_BUSY, op->seen is the word that stood in the way. Never returns ML_RETRY.
 */
enum ml_outcome ml_try_acquire(struct ml_op *op)
{
	enum ml_outcome outcome;

	ml_assert(ml_record_kind(op->record) == MARKLOCK_KIND_RESERVED,
		  "a contender holds nothing");
	do {
		u64 word = ml_word(op);

		op->seen = word;
		if (ml_word_biasable(word)) {
			outcome = op->shared ? ml_bias_drop(op, word) : ml_bias_enter(op, word);
			continue;
		}
		outcome = ml_word_check(op->lock, word);
		if (unlikely(outcome))
			break;
		if (marklock_word_holder(word))
			outcome = ml_holder_examine(op, word);
		else
			outcome = ml_take(op, word);
	} while (outcome == ML_RETRY);

	ml_assert(outcome == ML_DONE || outcome == ML_HOLDER_DIED ? ml_op_sound(op) :
								    !ml_record_holds(op->record),
		  "an attempt leaves a record of a hold if and only if it succeeds");
	return outcome;
}
