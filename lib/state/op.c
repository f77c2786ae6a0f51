// SPDX-License-Identifier: MIT
/* Whether the caller's record and the word agree. */
#include "state/bias.h"

/* Whether @word bears out the caller's record, which is of a hold or a reader's. */
static bool word_agrees(const struct ml_op *op, u64 word)
{
	if (marklock_kind_reads(ml_record_kind(op->record)))
		return ml_word_shared(word);
	if (marklock_word_thread(word) != op->me->id)
		return false;
	if (marklock_word_tag(word) != MARKLOCK_TAG_BIASED && !ml_word_revoked(word))
		return ml_record_kind(op->record) != MARKLOCK_KIND_BIASED;
	return ml_record_kind(op->record) == MARKLOCK_KIND_BIASED && ml_bias_is_ours(op, word);
}

/*
 * If the caller's record is of a hold on a lock that has since been freed or overwritten, drop it
 * and clear op->record. A marked word says nothing: its collector may put the old one back.
 */
void ml_op_drop_stale(struct ml_op *op)
{
	u64 word;

	if (!ml_record_holds(op->record) && ml_record_kind(op->record) != MARKLOCK_KIND_SHARED)
		return;
	word = ml_word(op);
	if (likely(word_agrees(op, word)) || marklock_word_tag(word) == MARKLOCK_TAG_MARKED)
		return;
	ml_withdraw(op);
	op->record = NULL;
}

/* For assertions: whether the caller holds the lock by a record that is well formed. */
bool ml_op_sound(const struct ml_op *op)
{
	const struct marklock_record *record = op->record;
	bool spilled = ml_record_spilled(op->me->slot, record);
	u32 kind = ml_record_kind(record);
	u32 nested = record->nested & MARKLOCK_MIXED && kind == MARKLOCK_KIND_ATOMIC ?
			     0 :
			     record->nested;

	if (!ml_key_is(record->key, spilled ? op->offset : (uintptr_t)op->lock) ||
	    !nested != !(record->key & MARKLOCK_KEY_NESTED) || nested >= MARKLOCK_DEPTH_MAX)
		return false;
	/* A spilled record has no displaced half, and the inline exit never finds it. */
	if (spilled && (kind == MARKLOCK_KIND_PLAIN || kind == MARKLOCK_KIND_AGED))
		return false;
	/* Where a hold needs no record, any thread can end it at any time. */
	return (marklock_kind_holds(kind) || kind == MARKLOCK_KIND_SHARED) &&
	       (op->me->domain->owner_field_offset || word_agrees(op, ml_word(op)));
}
