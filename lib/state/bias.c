// SPDX-License-Identifier: MIT
/*
 * Giving, taking and revoking a bias. A biased word does not say whether it is held: its owner's
 * record does.
 *
 *	anonymous, the caller's own, or stale with no record	-> the caller's, or unbiased
 *	any other						-> thin, REVOKED, naming the owner
 *	REVOKED, and no record after a handshake		-> unlocked
 *
 * A REVOKED word is held for as long as the record stays. Nobody waits for a revocation to finish:
 * whoever meets one can take the last step.
 */
#include "backend/backend.h"
#include "state/bias.h"

/* Not an errno: the owner may hold the lock, or be entering it unseen. */
#define IN_FORCE (-2)

/*
 * A REVOKED word has lost its stamp. This filter of the private locks that this process has
 * revoked keeps it from finishing another process's revocation, whose records it cannot see.
 */
#define FILTER_BITS 16

static u64 revoked_here[(1U << FILTER_BITS) / 64];

void ml_revoked_note(const struct ml_domain *domain, u64 offset)
{
	u32 bit = ml_hash(offset, FILTER_BITS);

	if (!domain->region)
		__atomic_fetch_or(&revoked_here[bit / 64], 1ULL << bit % 64, __ATOMIC_RELAXED);
}

static bool filter_has(u64 offset)
{
	u32 bit = ml_hash(offset, FILTER_BITS);

	return load_relaxed(&revoked_here[bit / 64]) >> bit % 64 & 1;
}

/* Stands in a slot's table of biases while its thread looks at the class. It is no word. */
#define ASKING MARKLOCK_PROTO_REVOKED

/* Let the inline path use the caller's biases of the class whose open prototype this was. */
void ml_bias_remember(const struct ml_member *me, u64 prototype)
{
	u32 class = marklock_word_class(prototype);
	u64 *entry = &me->slot->biases[class % MARKLOCK_BIASES];

	store_relaxed(entry, ASKING);
	full_fence(); /* pairs with the one in ml_bias_forget() */
	if (ml_prototype(me->domain, class) == prototype)
		cas64(entry, ASKING, ml_biased_word(ml_bias_of(me), 0, prototype));
}

/* For a class that is changing. Whoever is about to remember it sees that, or fails to. */
void ml_bias_forget(const struct ml_domain *domain, u32 class)
{
	full_fence(); /* pairs with the one in ml_bias_remember() */
	ml_for_each_slot(slot, domain) {
		if (load_relaxed(&slot->biases[class % MARKLOCK_BIASES]))
			store_relaxed(&slot->biases[class % MARKLOCK_BIASES], 0);
	}
}

static bool holds_by_bias(const struct ml_op *op, u32 owner)
{
	struct marklock_record *record = ml_record_find(op->me->domain, owner, op->offset);

	return record && ml_record_kind(record) == MARKLOCK_KIND_BIASED;
}

/* EBUSY if the former owner still holds the lock. The caller does not. */
int ml_revoked_settle(struct ml_op *op, u64 word)
{
	const struct ml_domain *domain = op->me->domain;
	u32 owner = marklock_word_holder(word);
	u32 low = MARKLOCK_TAG_UNLOCKED;

	if (!domain->region && !domain->owner_field_offset && !filter_has(op->offset))
		return ml_foreign(op);

	if (owner != op->me->id) {
		if (holds_by_bias(op, owner))
			return EBUSY;
		/* After this the owner sees the word, or its record shows. */
		ml_handshake(op->me, owner);
		if (holds_by_bias(op, owner))
			return EBUSY;
	}

	/* From here on the word says who holds it. */
	if (ml_held_unrecorded(domain, op->lock)) {
		cas64(op->lock, word, ml_word_in_mode(word, MARKLOCK_MODE_ATOMIC));
		return ML_RETRY;
	}

	if (ml_word_inflated(word))
		low = MARKLOCK_TAG_INFLATED | ((u32)word & MARKLOCK_CONTENDED);
	cas64(op->lock, word, ml_word_with(word, low));
	return ML_RETRY;
}

/* A child of fork has a new stamp, and adopts its ancestors' biases where it shares no memory. */
static bool stamp_is_ours(const struct ml_op *op, u64 word)
{
	const struct ml_domain *domain = op->me->domain;
	u32 stamp = marklock_word_stamp(word);

	return likely(stamp == domain->format.stamp) ||
	       (!domain->region && ml_stamp_inherited(stamp) &&
		ml_memory_is_private((uintptr_t)op->lock));
}

/* Replace a bias that nobody holds or can use any more. */
static int replace(struct ml_op *op, u64 word, u64 prototype, bool entering)
{
	if (!entering) {
		cas64(op->lock, word, ml_word_with(word, MARKLOCK_TAG_UNLOCKED));
		return ML_RETRY;
	}
	if (!ml_prototype_open(prototype) || !ml_may_bias(op->me->domain) || op->contended)
		return ml_take(op, word);
	return cas64(op->lock, word, ml_biased_word(ml_bias_of(op->me), word, prototype)) ?
		       0 :
		       ML_RETRY;
}

/* Whether a bias with an owner is one that replace() may take. */
static bool bias_idle(const struct ml_op *op, u64 word, u64 prototype, bool entering)
{
	u32 owner = marklock_word_owner(word);

	return ((owner == op->me->id && entering) ||
		(!ml_bias_valid(word, prototype) && !holds_by_bias(op, owner))) &&
	       !ml_held_unrecorded(op->me->domain, op->lock);
}

/* Try without a handshake. @prototype is set to what the decision rested on. */
static int resolve(struct ml_op *op, u64 word, u64 *prototype, bool entering)
{
	struct ml_member *me = op->me;
	int err = IN_FORCE;

	if (entering)
		ml_record_set_kind(op->record, MARKLOCK_KIND_BIASED);
	*prototype = ml_rebias_begin(me->domain, me->slot, ml_class_of(word, op->site));

	if (unlikely(ml_prototype_changing(*prototype)))
		err = ML_RETRY;
	else if (!marklock_word_owner(word) || bias_idle(op, word, *prototype, entering))
		err = replace(op, word, *prototype, entering);

	ml_rebias_end(me->slot);
	if (unlikely(err) && entering)
		ml_record_set_kind(op->record, MARKLOCK_KIND_RESERVED);
	return err;
}

void ml_bias_revoke(struct ml_op *op, u64 word)
{
	u32 low = marklock_word_owner(word) << MARKLOCK_HOLDER_SHIFT | MARKLOCK_MODE_REVOKED;

	ml_revoked_note(op->me->domain, op->offset);
	if (cas64(op->lock, word, ml_word_with(word, low)))
		/* So that a holder's exit tidies the word, and nobody needs a second handshake. */
		ml_request_exit(op->me->domain, marklock_word_owner(word), op->offset);
}

static int step(struct ml_op *op, u64 word, bool entering)
{
	u64 prototype;
	int err;

	if (marklock_word_owner(word) && !stamp_is_ours(op, word))
		return ml_foreign(op);

	ml_class_remember(op->me->domain, op->offset, ml_class_of(word, op->site));
	err = resolve(op, word, &prototype, entering);
	if (likely(!err))
		return 0;
	if (ml_prototype_changing(prototype))
		ml_class_await(op->me, ml_class_of(word, op->site), prototype);
	if (err != IN_FORCE)
		return err;

	/* Count first: if that changes the class, this very bias may need no revoking. */
	if (ml_prototype_open(prototype) && !op->counted) {
		op->counted = true;
		ml_class_count(op, ml_class_of(word, op->site), marklock_word_owner(word));
	} else {
		ml_bias_revoke(op, word);
	}
	return ML_RETRY;
}

/* One step towards holding a biased, anonymous or fresh lock. */
int ml_bias_enter(struct ml_op *op, u64 word)
{
	return step(op, word, true);
}

/* One step towards that lock's having no bias, whoever holds it. Never returns 0. */
int ml_bias_drop(struct ml_op *op, u64 word)
{
	return step(op, word, false);
}

/* The holder brings its word up to date with the class. False if the word has changed. */
bool ml_bias_leave(struct ml_op *op, u64 word)
{
	u64 prototype = ml_prototype(op->me->domain, marklock_word_class(word));

	if (ml_bias_valid(word, prototype) || ml_prototype_changing(prototype) ||
	    marklock_word_owner(word) != op->me->id)
		return true;
	if (ml_prototype_open(prototype))
		return cas64(op->lock, word, ml_biased_word(ml_bias_of(op->me), word, prototype));
	return cas64(op->lock, word, ml_word_with(word, MARKLOCK_TAG_UNLOCKED));
}
