// SPDX-License-Identifier: MIT
/*
 * Revoking a bias whose owner may be using it.
 *
 *	biased					-> thin, REVOKED, naming the owner
 *	REVOKED, and no record after a handshake	-> free
 *
 * A REVOKED word is held for as long as the owner's record stays. Nobody waits for a revocation to
 * finish: any thread of the domain that meets one can take the last step.
 */
#include "backend/backend.h"
#include "state/bias.h"

/* Whether a record shows that @owner holds the lock by a bias. It may be about to store one. */
bool ml_holds_by_bias(const struct ml_op *op, u32 owner)
{
	struct marklock_record *record = ml_record_find(op->me->domain, owner, op->offset);

	return record && ml_record_kind(record) == MARKLOCK_KIND_BIASED;
}

/* Begin to revoke the bias in @word, unless the word has changed. */
void ml_bias_revoke(struct ml_op *op, u64 word)
{
	/* The request makes a holder's exit free the word, which saves the next thread a handshake. */
	if (ml_word_swap(op->lock, word, ml_word_after_revoke(word)))
		ml_request_exit(op->me->domain, marklock_word_owner(word), op->offset);
}

/*
 * Finish the revocation of @word, for a caller that does not hold the lock. ML_BUSY if the former
 * owner still does, ML_FOREIGN if only another domain can tell, and otherwise ML_RETRY.
 */
enum ml_outcome ml_revoked_settle(struct ml_op *op, u64 word)
{
	u32 owner = marklock_word_holder(word);

	if (!ml_bias_is_ours(op, word))
		return ml_foreign(op);

	if (owner != op->me->id) {
		if (ml_holds_by_bias(op, owner))
			return ML_BUSY;
		/* After this the owner sees the word, or its record shows. */
		ml_handshake(op->me, owner);
		if (ml_holds_by_bias(op, owner))
			return ML_BUSY;
	}

	if (ml_held_unrecorded(op->me->domain, op->lock))
		ml_word_swap(op->lock, word, ml_word_in_mode(word, MARKLOCK_MODE_ATOMIC));
	else
		ml_word_swap(op->lock, word, ml_word_settled(word));
	return ML_RETRY;
}
