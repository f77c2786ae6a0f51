// SPDX-License-Identifier: MIT
/* Changing a word's state without entering it: unbiasing, inflating, deflating and hashing. */
#include "state/bias.h"
#include "state/probes.h"
#include "queue/queue.h"

/* REVOKED -> ATOMIC, by the holder: from here on the word says who holds it. */
static int take_over(struct ml_op *op, u64 word)
{
	if (cas64(op->lock, word, ml_word_in_mode(word, MARKLOCK_MODE_ATOMIC))) {
		ml_record_set_kind(op->record, MARKLOCK_KIND_ATOMIC);
		if (!ml_record_spilled(op->me->slot, op->record))
			op->record->in_slot.displaced = 0;
	}
	return ML_RETRY;
}

/* Leave the lock unlocked, thin or inflated, and give the word as it then was. */
int ml_unbias(struct ml_op *op, u64 *word)
{
	int err;

	do {
		*word = ml_word(op);
		if (ml_word_biasable(*word)) {
			err = ml_bias_drop(op, *word);
			continue;
		}
		err = ml_word_check(op->lock, *word);
		if (!err && marklock_word_holder(*word) &&
		    marklock_word_mode(*word) == MARKLOCK_MODE_REVOKED)
			err = ml_record_holds(op->record) ? take_over(op, *word) :
							    ml_revoked_settle(op, *word);
	} while (err == ML_RETRY);
	return err == EBUSY ? 0 : err;
}

/* Inflate @word and give it @hash. An exit that misses the poll deflates it, and keeps the hash. */
static bool inflate_with(struct ml_op *op, u64 word, u32 hash)
{
	u32 holder = marklock_word_holder(word);

	if (!cas64(op->lock, word,
		   ml_word_retag(word, MARKLOCK_TAG_INFLATED) | (u64)hash << MARKLOCK_HASH_SHIFT))
		return false;
	if (ml_word_inflated(word))
		return true;

	if (holder)
		ml_request_exit(op->me->domain, holder, op->offset);
	ml_note_inflation(op);
	return true;
}

int ml_inflate(struct ml_op *op, u64 *word)
{
	int err;

	do
		err = ml_unbias(op, word);
	while (!err && !ml_word_inflated(*word) && !inflate_with(op, *word, 0));
	return err;
}

int marklock_deflate(marklock_t *lock)
{
	struct ml_op op;
	int err = ml_op_begin(&op, lock);
	u64 word;

	if (err)
		return err;
	do {
		word = ml_word(&op);
		if (!ml_word_inflated(word))
			return 0;
		/* A contender that comes just after this look finds an unlocked word, and takes it. */
		if (!ml_word_left(word, MARKLOCK_MODE_PLAIN) ||
		    !ml_queue_empty(op.me->domain, op.offset))
			return ml_fail(EBUSY, "the lock at %p is not idle", (void *)lock);
	} while (!cas64(lock, word, ml_word_with(word, MARKLOCK_TAG_UNLOCKED)));

	ml_note_deflation(&op);
	return 0;
}

/* A Weyl sequence through a multiplicative mixer, seeded for each thread. */
static u32 hash_next(struct ml_thread *thread)
{
	u32 hash;

	if (!thread->hash_state)
		thread->hash_state = ml_random();
	do {
		u64 mixed = thread->hash_state += 0x9e3779b97f4a7c15ULL;

		mixed = (mixed ^ mixed >> 32) * 0xff51afd7ed558ccdULL;
		hash = ml_hash(mixed ^ mixed >> 32, MARKLOCK_HASH_BITS);
	} while (!hash);
	return hash;
}

static int hash_slowly(marklock_t *lock, uint32_t *result)
{
	struct ml_op op;
	int err = ml_op_begin_own(&op, lock);
	u64 word;

	while (!err && !(err = ml_unbias(&op, &word))) {
		u32 old = marklock_word_hash(word);
		u32 hash = old ?: hash_next(op.me->thread);
		bool done;

		/* As in HotSpot, only its holder can read a thin lock's hash and leave it thin. */
		if (marklock_word_tag(word) == MARKLOCK_TAG_THIN && !(old && op.record))
			done = inflate_with(&op, word, hash);
		else
			done = old || cas64(lock, word, word | (u64)hash << MARKLOCK_HASH_SHIFT);
		if (done) {
			*result = hash;
			break;
		}
	}
	return err;
}

int marklock_hash(marklock_t *lock, uint32_t *hash)
{
	u32 tag;
	u64 word;

	if (unlikely(!hash))
		return ml_fail(EINVAL, "hash needs a place for its result");
	if (unlikely(!lock || (uintptr_t)lock % sizeof(*lock)))
		return hash_slowly(lock, hash);

	word = load_relaxed(&lock->word);
	tag = marklock_word_tag(word);
	if ((tag != MARKLOCK_TAG_UNLOCKED && tag != MARKLOCK_TAG_INFLATED) ||
	    !marklock_word_hash(word))
		return hash_slowly(lock, hash);
	*hash = marklock_word_hash(word);
	return 0;
}
