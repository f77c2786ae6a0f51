// SPDX-License-Identifier: MIT
/* Telling a mark word from other memory. */
#include "base/word.h"

static bool open_or_closing(u64 word)
{
	return ml_word_open(word) || (ml_word_shared(word) && marklock_word_holder(word) &&
				      marklock_word_mode(word) == MARKLOCK_MODE_ATOMIC);
}

/* Returns ESTALE or EINVAL unless @word, which was read from @lock, is a lock that can be used. */
int ml_word_check(const void *lock, u64 word)
{
	u32 tag = marklock_word_tag(word);

	if (tag == MARKLOCK_TAG_INFLATED || ml_word_biasable(word) ||
	    (tag == MARKLOCK_TAG_THIN && marklock_word_holder(word)) || ml_word_is_unlocked(word) ||
	    open_or_closing(word))
		return 0;
	if (tag == MARKLOCK_TAG_MARKED)
		return ml_fail(ESTALE, "a collector has marked the lock at %p", lock);
	return ml_fail(EINVAL, "%p holds %#llx, which is no mark word", lock, word);
}

/* Whether the library could have made @word. This is stricter than ml_word_check(). */
bool ml_word_sound(u64 word)
{
	u32 flags = (u32)word & (MARKLOCK_CONTENDED | MARKLOCK_HANDOFF);
	u32 mode = marklock_word_mode(word);

	if (ml_word_biasable(word))
		return true;
	if ((word & MARKLOCK_STAMPED) && !ml_word_revoked(word))
		return false;

	switch (marklock_word_tag(word)) {
	case MARKLOCK_TAG_UNLOCKED:
		return ml_word_is_unlocked(word);
	case MARKLOCK_TAG_THIN:
		return marklock_word_holder(word) && !flags && mode != MARKLOCK_MODE_INCONSISTENT;
	case MARKLOCK_TAG_INFLATED:
		return marklock_word_holder(word) ? flags != MARKLOCK_HANDOFF :
						    mode != MARKLOCK_MODE_ATOMIC;
	case MARKLOCK_TAG_SHARED:
		return ml_word_open(word) || (open_or_closing(word) && flags != MARKLOCK_HANDOFF);
	default:
		return false;
	}
}
