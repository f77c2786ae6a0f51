/* SPDX-License-Identifier: MIT */
/* Pure functions of a mark word's value: what it says, and each way in which it can change. */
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

/* Whether @word is a well-formed unlocked one. */
static inline bool ml_word_is_unlocked(u64 word)
{
	return ((u32)word & ~(MARKLOCK_AGE_MASK | MARKLOCK_STREAK)) == MARKLOCK_TAG_UNLOCKED;
}

static inline bool ml_word_inflated(u64 word)
{
	return marklock_word_inflated(word);
}

/* Open or closing. Either counts as inflated. */
static inline bool ml_word_shared(u64 word)
{
	return marklock_word_tag(word) == MARKLOCK_TAG_SHARED;
}

static inline bool ml_word_open(u64 word)
{
	return marklock_word_open(word);
}

/* Whether @word is open to the domain of @origin, and has no flag. */
static inline bool ml_word_open_to(u64 word, u32 origin)
{
	const u32 trust = MARKLOCK_FIELD_MAX(MARKLOCK_TRUST_BITS) << MARKLOCK_TRUST_SHIFT;

	return ((u32)word & ~(trust | MARKLOCK_AGE_MASK)) ==
	       (origin << MARKLOCK_HOLDER_SHIFT | MARKLOCK_TAG_SHARED);
}

/* Inflated and free, with no flag, no reader and no death. */
static inline bool ml_word_quietly_free(u64 word)
{
	const u32 quiet = MARKLOCK_QUIET_MAX << MARKLOCK_QUIET_SHIFT;

	return ((u32)word & ~(quiet | MARKLOCK_AGE_MASK)) == MARKLOCK_TAG_INFLATED;
}

/* Inflated with no holder, in @mode. */
static inline bool ml_word_left(u64 word, u32 mode)
{
	return ml_word_inflated(word) && !marklock_word_holder(word) &&
	       marklock_word_mode(word) == mode;
}

/* Whether @word names the owner of a lost bias, whose record alone says if the lock is held. */
static inline bool ml_word_revoked(u64 word)
{
	return !ml_word_biasable(word) && marklock_word_holder(word) &&
	       marklock_word_mode(word) == MARKLOCK_MODE_REVOKED;
}

/* Whether @word is free, and has been left for a successor. */
static inline bool ml_word_awaits_successor(u64 word)
{
	return ml_word_inflated(word) && !marklock_word_holder(word) && (word & MARKLOCK_HANDOFF);
}

/* Whether the holder that @word names can release it without reading it. */
static inline bool ml_word_exits_blindly(u64 word)
{
	return marklock_word_mode(word) < MARKLOCK_MODE_ATOMIC;
}

/* The count of quiet holds in an inflated word with no holder. */
static inline u32 ml_word_quiet(u64 word)
{
	return ml_word_shared(word) ? 0 : (u32)word >> MARKLOCK_QUIET_SHIFT;
}

/* The count after one more quiet hold than @count, or 0 when it is time to deflate. */
static inline u32 ml_quiet_next(u32 count)
{
	return count < MARKLOCK_QUIET_MAX ? count + 1 : 0;
}

/* The holder and mode fields for a hold by @thread. */
static inline u32 ml_hold(u32 thread, u32 mode)
{
	return thread << MARKLOCK_HOLDER_SHIFT | mode;
}

/* The hash and age of @word, with @low for the rest. */
static inline u64 ml_word_with(u64 word, u32 low)
{
	u64 hash = ml_word_biasable(word) ? 0 : marklock_word_hash(word);

	return hash << MARKLOCK_HASH_SHIFT | (word & MARKLOCK_AGE_MASK) | low;
}

static inline u64 ml_word_retag(u64 word, u32 tag)
{
	return (word & ~(u64)MARKLOCK_TAG_MASK) | tag;
}

/*
 * The transitions. Each gives the word that follows @word, for a compare-and-swap. Those that the
 * inline paths make on the low half alone are in <marklock/inline.h>.
 */

/* any -> unlocked: a thin release, a deflation, or the end of a bias that nobody holds */
static inline u64 ml_word_unlocked(u64 word)
{
	return ml_word_with(word, MARKLOCK_TAG_UNLOCKED);
}

/* anonymous, or biased and not held -> biased; or unlocked -> leased. @bias has the stamp and the thread. */
static inline u64 ml_word_biased(u64 word, u64 bias, u64 prototype)
{
	return bias | (u32)prototype | (word & MARKLOCK_AGE_MASK);
}

/* biased -> thin and REVOKED, with the same thread and stamp */
static inline u64 ml_word_after_revoke(u64 word)
{
	return MARKLOCK_STAMPED | (u64)marklock_word_stamp(word) << MARKLOCK_HASH_SHIFT |
	       ml_word_with(word, ml_hold(marklock_word_owner(word), MARKLOCK_MODE_REVOKED));
}

/* REVOKED and not held -> free. If it is inflated, its next holder still owes the wake-up. */
static inline u64 ml_word_settled(u64 word)
{
	if (!ml_word_inflated(word))
		return ml_word_unlocked(word);
	return ml_word_with(word, MARKLOCK_TAG_INFLATED | ((u32)word & MARKLOCK_CONTENDED));
}

/* thin or inflated -> the same in @mode, which is not REVOKED */
static inline u64 ml_word_in_mode(u64 word, u32 mode)
{
	return ml_word_with(word, ((u32)word & ~MARKLOCK_MODE_MASK) | mode);
}

/* unlocked, thin or inflated -> inflated, with CONTENDED or HANDOFF added from @flags */
static inline u64 ml_word_flagged(u64 word, u32 flags)
{
	if (marklock_word_tag(word) == MARKLOCK_TAG_UNLOCKED)
		return ml_word_with(word, MARKLOCK_TAG_INFLATED | flags);
	return word | MARKLOCK_TAG_INFLATED | flags;
}

/* unlocked, thin or inflated -> the same with @hash, which takes the place of a stamp */
static inline u64 ml_word_hashed(u64 word, u32 hash)
{
	return (u64)hash << MARKLOCK_HASH_SHIFT | (u32)word;
}

/* inflated and free -> held, ATOMIC; or open -> closing. CONTENDED and INCONSISTENT stay, and HANDOFF is spent. */
static inline u64 ml_word_acquired_inflated(u64 word, u32 hold)
{
	const u32 spent = UINT32_MAX << MARKLOCK_HOLDER_SHIFT | MARKLOCK_HANDOFF;

	return (word & ~(u64)spent) | hold | MARKLOCK_MODE_ATOMIC;
}

/* free, or biased and not held -> held. @hold is from ml_hold(), and may add the inflated tag. */
static inline u64 ml_word_acquired(u64 word, u32 hold)
{
	return ml_word_inflated(word) ? ml_word_acquired_inflated(word, hold) :
					ml_word_with(word, hold);
}

/* inflated and held, with no stamp -> free, after @quiet quiet holds. HANDOFF stays. */
static inline u64 ml_word_released_inflated(u64 word, u32 quiet)
{
	const u32 kept = MARKLOCK_TAG_MASK | MARKLOCK_AGE_MASK | MARKLOCK_HANDOFF;

	return (word & (~(u64)UINT32_MAX | kept)) | quiet << MARKLOCK_QUIET_SHIFT;
}

/*
 * thin				-> unlocked
 * inflated, INCONSISTENT	-> inflated, UNRECOVERABLE
 * any other inflated		-> inflated and free, after @quiet quiet holds
 */
static inline u64 ml_word_released(u64 word, u32 quiet)
{
	if (!ml_word_inflated(word))
		return ml_word_unlocked(word);
	if (unlikely(marklock_word_mode(word) == MARKLOCK_MODE_INCONSISTENT))
		return ml_word_with(word, MARKLOCK_TAG_INFLATED | MARKLOCK_MODE_UNRECOVERABLE);
	return ml_word_released_inflated(ml_word_with(word, (u32)word), quiet);
}

/* held -> inflated with no holder, INCONSISTENT. Whoever takes it next gets EOWNERDEAD. */
static inline u64 ml_word_abandoned(u64 word)
{
	return ml_word_with(word, MARKLOCK_TAG_INFLATED | MARKLOCK_MODE_INCONSISTENT |
					  MARKLOCK_CONTENDED);
}

/* free, held or closing -> open to the domain of @origin, with no flag */
static inline u64 ml_word_opened(u64 word, u32 origin, u32 trust)
{
	return ml_word_with(word, trust << MARKLOCK_TRUST_SHIFT | origin << MARKLOCK_HOLDER_SHIFT |
					  MARKLOCK_TAG_SHARED);
}

/* open -> the same, with at least the trust that lets its readers be unlisted */
static inline u64 ml_word_unlisted(u64 word)
{
	if (marklock_word_trust(word) >= MARKLOCK_TRUST_UNLISTED)
		return word;
	return word +
	       ((u64)(MARKLOCK_TRUST_UNLISTED - marklock_word_trust(word)) << MARKLOCK_TRUST_SHIFT);
}

/* closing -> inflated and held */
static inline u64 ml_word_closed(u64 word)
{
	return ml_word_retag(word, MARKLOCK_TAG_INFLATED);
}

/* word.c */
int ml_word_check(const void *lock, u64 word);
bool ml_word_sound(u64 word);

#endif /* ML_WORD_H */
