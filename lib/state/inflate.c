// SPDX-License-Identifier: MIT
/* Changing a word's state without entering or leaving the lock. */
#include "queue/queue.h"
#include "state/bias.h"
#include "state/probes.h"

/* REVOKED or PLAIN -> ATOMIC, by the holder: from here on the word says who holds it. */
static enum ml_outcome take_over(struct ml_op *op, u64 word)
{
	if (ml_word_swap(op->lock, word, ml_word_in_mode(word, MARKLOCK_MODE_ATOMIC)))
		ml_record_set_atomic(op->me->slot, op->record);
	return ML_RETRY;
}

/*
 * Leave the lock unlocked, thin or inflated, whoever holds it, and set @word to what it then was.
 * That is REVOKED only if another thread of this domain still holds the lock by its lost bias.
 */
enum ml_outcome ml_unbias(struct ml_op *op, u64 *word)
{
	enum ml_outcome outcome;

	do {
		*word = ml_word(op);
		if (ml_word_biasable(*word)) {
			outcome = ml_bias_drop(op, *word);
			continue;
		}
		outcome = ml_word_check(op->lock, *word);
		if (!outcome && ml_word_revoked(*word))
			outcome = ml_record_holds(op->record) ? take_over(op, *word) :
								ml_revoked_settle(op, *word);
	} while (outcome == ML_RETRY);
	return outcome == ML_BUSY ? ML_DONE : outcome;
}

/*
 * Inflate @word, which has no bias, and give it @hash unless that is 0. False if it has changed.
 * A holder that misses the exit request deflates the word again, and leaves the hash.
 */
bool ml_inflate_word(struct ml_op *op, u64 word, u32 hash)
{
	u32 holder = marklock_word_holder(word);

	if (!ml_word_swap(op->lock, word,
			  ml_word_flagged(hash ? ml_word_hashed(word, hash) : word, 0)))
		return false;
	if (ml_word_inflated(word))
		return true;

	if (holder)
		ml_request_exit(op->me->domain, holder, op->offset);
	ml_note_inflation(op);
	return true;
}

/* Inflate the lock from any state. @word is set to what it was just before that last step. */
enum ml_outcome ml_inflate(struct ml_op *op, u64 *word)
{
	enum ml_outcome outcome;

	do
		outcome = ml_unbias(op, word);
	while (!outcome && !ml_word_inflated(*word) && !ml_inflate_word(op, *word, 0));
	return outcome;
}

/* Make the caller's hold one that no inline exit ends, and set @word to what the lock then was. */
enum ml_outcome ml_hold_atomically(struct ml_op *op, u64 *word)
{
	enum ml_outcome outcome;

	do {
		outcome = ml_unbias(op, word);
		if (!outcome && ml_word_exits_blindly(*word))
			outcome = take_over(op, *word);
	} while (outcome == ML_RETRY);
	return outcome;
}

/*
 * Inflate op->seen, a held word, and set @flags in it. False if it has changed. A holder that exits
 * without reading the word gets an exit request, which it is sure to see only after a handshake.
 */
bool ml_flag_holder(struct ml_op *op, u32 flags)
{
	u64 word = op->seen;
	u64 flagged = ml_word_flagged(word, flags);

	if (flagged != word && !ml_word_swap(op->lock, word, flagged))
		return false;
	if (!ml_word_inflated(word))
		ml_note_inflation(op);
	if (ml_word_exits_blindly(word))
		ml_request_exit(op->me->domain, marklock_word_holder(word), op->offset);
	op->seen = flagged;
	return true;
}

/* Clear HANDOFF, for a successor that gives up. Another contender that starves sets it again. */
void ml_cancel_handoff(struct ml_op *op)
{
	u64 word;

	do
		word = ml_word(op);
	while (ml_word_inflated(word) && (word & MARKLOCK_HANDOFF) &&
	       !ml_word_swap(op->lock, word, word & ~(u64)MARKLOCK_HANDOFF));
}

/* Make an inflated lock unlocked. ML_BUSY if it has a holder, a contender, a waiter or a death. */
enum ml_outcome ml_deflate(struct ml_op *op)
{
	u64 word;

	do {
		word = ml_word(op);
		if (!ml_word_inflated(word))
			return ML_DONE;
		/* A contender that comes just after this look finds an unlocked word, and takes it. */
		if (!ml_word_left(word, MARKLOCK_MODE_PLAIN) || ml_word_shared(word) ||
		    !ml_queue_empty(op->me->domain, op->offset))
			return ml_fail(ML_BUSY, "the lock at %p is not idle", (void *)op->lock);
	} while (!ml_word_swap(op->lock, word, ml_word_unlocked(word)));

	ml_note_deflation(op);
	return ML_DONE;
}
