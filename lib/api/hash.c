// SPDX-License-Identifier: MIT
/* The identity hash. */
#include "state/bias.h"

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

/* Take any bias away, since it occupies the hash's bits, and give the word a hash if it has none. */
static int hash_slowly(marklock_t *lock, uint32_t *result)
{
	struct ml_op op;
	int err = ml_op_begin_own(&op, lock);
	u64 word;

	while (!err && !(err = ml_unbias(&op, &word))) {
		u32 old = marklock_word_hash(word);
		u32 hash = old ?: hash_next(op.me->thread);
		bool done;

		if (!old && ml_word_revoked(word))
			hash = ml_hash_with_stamp(hash, op.me->domain->format.stamp);
		/* As in HotSpot, only its holder can read a thin lock's hash and leave it thin. */
		if (marklock_word_tag(word) == MARKLOCK_TAG_THIN && !(old && op.record))
			done = ml_inflate_word(&op, word, hash);
		else
			done = old || ml_word_swap(lock, word, ml_word_hashed(word, hash));
		if (done) {
			*result = hash;
			break;
		}
	}
	return err;
}

int marklock_hash(marklock_t *lock, uint32_t *hash)
{
	u64 word;

	if (unlikely(!hash))
		return ml_fail(EINVAL, "hash needs a place for its result");
	if (unlikely(!lock || (uintptr_t)lock % sizeof(*lock)))
		return hash_slowly(lock, hash);

	word = load_relaxed(&lock->word);
	if ((marklock_word_tag(word) != MARKLOCK_TAG_UNLOCKED && !ml_word_inflated(word)) ||
	    !marklock_word_hash(word))
		return hash_slowly(lock, hash);
	*hash = marklock_word_hash(word);
	return 0;
}
