/* SPDX-License-Identifier: MIT */
/* Pure functions of a mark word's value. */
#ifndef ML_WORD_H
#define ML_WORD_H

#include "base/base.h"

static inline bool ml_word_fresh(u64 word)
{
	return !(word & ~(u64)MARKLOCK_AGE_MASK);
}

static inline bool ml_word_biasable(u64 word)
{
	return marklock_word_tag(word) == MARKLOCK_TAG_BIASED || ml_word_fresh(word);
}

static inline bool ml_word_inflated(u64 word)
{
	return marklock_word_tag(word) == MARKLOCK_TAG_INFLATED;
}

/* Inflated with no holder, in @mode. */
static inline bool ml_word_left(u64 word, u32 mode)
{
	return ml_word_inflated(word) && !marklock_word_holder(word) &&
	       marklock_word_mode(word) == mode;
}

/* The hash and age of @word, with @low for the rest. */
static inline u64 ml_word_with(u64 word, u32 low)
{
	u64 hash = ml_word_biasable(word) ? 0 : word & ~(u64)UINT32_MAX;

	return hash | (word & MARKLOCK_AGE_MASK) | low;
}

static inline u64 ml_word_in_mode(u64 word, u32 mode)
{
	return (word & ~(u64)MARKLOCK_MODE_MASK) | mode;
}

static inline u64 ml_word_retag(u64 word, u32 tag)
{
	return (word & ~(u64)MARKLOCK_TAG_MASK) | tag;
}

/* word.c */
int ml_word_check(const void *lock, u64 word);

#endif /* ML_WORD_H */
