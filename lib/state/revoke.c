// SPDX-License-Identifier: MIT
/*
 * Revoking a bias whose owner may be using it.
 *
 *	biased					-> thin, REVOKED, naming the owner
 *	REVOKED, and no record after a handshake	-> free
 *
 * A REVOKED word is held for as long as the owner's record stays. Nobody waits for a revocation to
 * finish: any thread of the domain that meets one can take the last step.
 *
 * With leases the same REVOKED word can come back, and a settler that was delayed since the first
 * time could free it while it is held. So a thread takes no lease while it has a settler:
 *
 *	settler					owner
 *	  count itself in the owner's slot	  read the word: unlocked
 *	  full fence				  full fence
 *	  read the word: REVOKED		  read the count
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

/* Free the REVOKED @word, whose former owner is known to have no record. */
static void settle(struct ml_op *op, u64 word)
{
	if (ml_held_unrecorded(op->me->domain, op->lock))
		ml_word_swap(op->lock, word, ml_word_in_mode(word, MARKLOCK_MODE_ATOMIC));
	else
		ml_word_swap(op->lock, word, ml_word_settled(word));
}

/* ml_revoked_settle() for a word that names @owner, another thread. */
static enum ml_outcome settle_against(struct ml_op *op, u64 word, u32 owner)
{
	struct ml_member *me = op->me;
	u32 settling = ml_settling_begin(me, owner);
	enum ml_outcome outcome = ML_RETRY;

	if (ml_word(op) == word) {
		/* After this the owner sees the word, or its record shows. */
		ml_handshake(me, owner);
		if (ml_holds_by_bias(op, owner))
			outcome = ML_BUSY;
		else
			settle(op, word);
	}
	ml_settling_end(me, settling);
	return outcome;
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
	if (owner != op->me->id)
		return ml_holds_by_bias(op, owner) ? ML_BUSY : settle_against(op, word, owner);
	settle(op, word);
	return ML_RETRY;
}
