// SPDX-License-Identifier: MIT
/* Telling a mark word from other memory. */
#include "base/word.h"

/* Returns ESTALE or EINVAL unless @word, which was read from @lock, is a lock that can be used. */
int ml_word_check(const void *lock, u64 word)
{
	u32 tag = marklock_word_tag(word);

	if (tag == MARKLOCK_TAG_INFLATED || ml_word_biasable(word) ||
	    (tag == MARKLOCK_TAG_THIN && marklock_word_holder(word)) ||
	    ((u32)word & ~MARKLOCK_AGE_MASK) == MARKLOCK_TAG_UNLOCKED)
		return 0;
	if (tag == MARKLOCK_TAG_MARKED)
		return ml_fail(ESTALE, "a collector has marked the lock at %p", lock);
	return ml_fail(EINVAL, "%p holds %#llx, which is no mark word", lock, word);
}
