// SPDX-License-Identifier: MIT
/*
 * Giving and taking a bias. A biased word does not say whether it is held: its owner's record does.
 *
 *	anonymous, the caller's own, or stale with no record	-> the caller's, or unbiased
 *	any other						-> revoked: see revoke.c
 *	unlocked, after a streak of the caller's		-> leased to it
 */
#include "state/bias.h"
#include "state/probes.h"

/* Stands in a slot's table of biases while its thread looks at the class. It is no word. */
#define ASKING (MARKLOCK_NO_BIAS | MARKLOCK_PROTO_REVOKED)

/* Let the inline path use the caller's biases of the class whose open prototype this was. */
void ml_bias_remember(const struct ml_member *me, u64 prototype)
{
	u32 class = marklock_word_class(prototype);
	u64 *entry = &me->slot->biases[class % MARKLOCK_BIASES];

	store_relaxed(entry, ASKING);
	full_fence(); /* pairs with the one in ml_bias_forget() */
	if (ml_prototype(me->domain, class) == prototype)
		cas64(entry, ASKING, ml_word_biased(0, ml_bias_of(me), prototype));
}

/*
 * Close the inline path to every bias of @class, which is changing. A thread that is in
 * ml_bias_remember() meanwhile sees the change, or finds its ASKING gone.
 */
void ml_bias_forget(const struct ml_domain *domain, u32 class)
{
	full_fence(); /* pairs with the one in ml_bias_remember() */
	ml_for_each_slot(slot, domain) {
		if (load_relaxed(&slot->biases[class % MARKLOCK_BIASES]) != MARKLOCK_NO_BIAS)
			store_relaxed(&slot->biases[class % MARKLOCK_BIASES], MARKLOCK_NO_BIAS);
	}
}

/* Enter by leasing the unlocked @word, with the free @record. False if that cannot be done now. */
bool ml_lease_take(const struct ml_member *me, marklock_t *lock, struct marklock_record *record,
		   u64 word)
{
	u64 prototype = ml_prototype_of(MARKLOCK_CLASS_OF_LEASES, 0);

	if (!ml_leasable(me->domain, word))
		return false;
	full_fence(); /* after the load of @word; pairs with the one in ml_settling_begin() */
	/* Pairs with the release in ml_settling_end(). */
	if (load_acquire(&me->slot->settlers))
		return false;

	marklock_set_key(record, marklock_key(lock, MARKLOCK_KIND_BIASED));
	if (!ml_word_swap(lock, word, ml_word_biased(word, ml_bias_of(me), prototype)))
		return false;
	ml_count(me->domain, MARKLOCK_COUNT_LEASES);
	ml_probe(lease, lock);
	return true;
}

/* Replace a bias that nobody holds or can use any more. Only an entering caller gets ML_DONE. */
static enum ml_outcome replace(struct ml_op *op, u64 word, u64 prototype, bool entering)
{
	if (!entering) {
		ml_word_swap(op->lock, word, ml_word_unlocked(word));
		return ML_RETRY;
	}
	if (!ml_prototype_open(prototype) || !ml_may_bias(op->me->domain) || op->contended)
		return ml_take(op, word);
	if (!ml_word_swap(op->lock, word, ml_word_biased(word, ml_bias_of(op->me), prototype)))
		return ML_RETRY;
	return ML_DONE;
}

/* Whether a bias with an owner is one that replace() may take. */
static bool bias_idle(const struct ml_op *op, u64 word, u64 prototype, bool entering)
{
	u32 owner = marklock_word_owner(word);

	return ((owner == op->me->id && entering) ||
		(!ml_bias_valid(word, prototype) && !ml_holds_by_bias(op, owner))) &&
	       !ml_held_unrecorded(op->me->domain, op->lock);
}

/*
 * Try to replace the bias without a handshake. ML_BUSY if its owner may hold the lock, or be
 * entering it unseen. @prototype is set to what the decision rested on.
 */
static enum ml_outcome resolve(struct ml_op *op, u64 word, u64 *prototype, bool entering)
{
	struct ml_member *me = op->me;
	enum ml_outcome outcome = ML_BUSY;

	if (entering)
		ml_record_set_kind(op->record, MARKLOCK_KIND_BIASED);
	*prototype = ml_rebias_begin(me->domain, me->slot, ml_class_of(word, op->site));

	if (unlikely(ml_prototype_changing(*prototype)))
		outcome = ML_RETRY;
	else if (!marklock_word_owner(word) || bias_idle(op, word, *prototype, entering))
		outcome = replace(op, word, *prototype, entering);

	ml_rebias_end(me->slot);
	if (unlikely(outcome != ML_DONE) && entering)
		ml_record_set_kind(op->record, MARKLOCK_KIND_RESERVED);
	return outcome;
}

static enum ml_outcome step(struct ml_op *op, u64 word, bool entering)
{
	u32 class = ml_class_of(word, op->site);
	enum ml_outcome outcome;
	u64 prototype;

	if (marklock_word_owner(word) && !ml_bias_is_ours(op, word))
		return ml_foreign(op);

	ml_class_remember(op->me->domain, op->offset, class);
	outcome = resolve(op, word, &prototype, entering);
	if (ml_prototype_changing(prototype))
		ml_class_await(op->me, class, prototype);
	if (likely(outcome != ML_BUSY))
		return outcome;

	/* Count first: if that changes the class, this very bias may need no revoking. */
	if (ml_prototype_open(prototype) && !op->counted) {
		op->counted = true;
		ml_class_count(op, class, marklock_word_owner(word));
	} else {
		ml_bias_revoke(op, word);
	}
	return ML_RETRY;
}

/* Take one step towards holding a biased, anonymous or fresh lock: ML_DONE, ML_RETRY or ML_FOREIGN. */
enum ml_outcome ml_bias_enter(struct ml_op *op, u64 word)
{
	return step(op, word, true);
}

/* Take one step towards such a lock's having no bias, whoever holds it: ML_RETRY or ML_FOREIGN. */
enum ml_outcome ml_bias_drop(struct ml_op *op, u64 word)
{
	return step(op, word, false);
}

/* The word that the holder of a biased @word leaves: the same, unless its class has changed. */
u64 ml_bias_after_exit(const struct ml_op *op, u64 word)
{
	u64 prototype = ml_prototype(op->me->domain, marklock_word_class(word));

	if (ml_bias_valid(word, prototype) || ml_prototype_changing(prototype) ||
	    marklock_word_owner(word) != op->me->id)
		return word;
	if (ml_prototype_open(prototype))
		return ml_word_biased(word, ml_bias_of(op->me), prototype);
	return ml_word_unlocked(word);
}
