// SPDX-License-Identifier: MIT
/*
 * Whose bias a word has, or had. The same word can be reached through two domains: by a second
 * mapping, a second copy of the library, or other tables. Only the one that gave the bias has the
 * owner's record, so in any other a missing record proves nothing.
 */
#include "state/bias.h"

/* The low bits of a hash that a REVOKED word takes: those of its stamp, mixed with the others. */
#define CHECK_BITS 10
#define CHECK_MASK MARKLOCK_FIELD_MAX(CHECK_BITS)

/* Never 0, so that a hash is not 0 either. */
static u32 random_part(u32 hash)
{
	return hash >> CHECK_BITS ?: 1;
}

/* Turn the random @hash into one that a REVOKED word of @stamp can take. */
u32 ml_hash_with_stamp(u32 hash, u32 stamp)
{
	return random_part(hash) << CHECK_BITS |
	       ((ml_hash(random_part(hash), CHECK_BITS) ^ stamp) & CHECK_MASK);
}

/*
 * Whether the caller's domain goes by a stamp whose low @bits are @low. A child of fork has a new
 * stamp, and adopts those of its ancestors where it shares no memory with them.
 */
static bool stamp_is_ours(const struct ml_op *op, u32 low, unsigned int bits)
{
	const struct ml_domain *domain = op->me->domain;

	if (likely((domain->format.stamp & MARKLOCK_FIELD_MAX(bits)) == low))
		return true;
	if (domain->region)
		return false;
	for (u32 stamp = low; stamp <= MARKLOCK_FIELD_MAX(MARKLOCK_STAMP_BITS);
	     stamp += 1U << bits) {
		if (ml_stamp_inherited(stamp))
			return ml_memory_is_private((uintptr_t)op->lock);
	}
	return false;
}

/* Whether the readers of the open @word are of the caller's domain. */
bool ml_open_is_ours(const struct ml_op *op, u64 word)
{
	u32 origin = marklock_word_origin(word);

	return !((origin ^ ml_origin(op->me->domain)) >> MARKLOCK_STAMP_BITS) &&
	       stamp_is_ours(op, origin & MARKLOCK_FIELD_MAX(MARKLOCK_STAMP_BITS),
			     MARKLOCK_STAMP_BITS);
}

/* Whether a domain of the caller's kind can have named @thread. Format 1 used every generation. */
static bool name_may_be_ours(const struct ml_domain *domain, u32 thread)
{
	if (!domain->region)
		return !ml_named_by_region(thread);
	return ml_named_by_region(thread) || load_relaxed(&domain->header->unrecorded);
}

/* Whether @word, which is biased to a thread or REVOKED, had its bias from the caller's domain. */
bool ml_bias_is_ours(const struct ml_op *op, u64 word)
{
	const struct ml_domain *domain = op->me->domain;
	u32 hash = marklock_word_hash(word);

	if (!name_may_be_ours(domain, marklock_word_thread(word)))
		return false;
	if (marklock_word_tag(word) == MARKLOCK_TAG_BIASED)
		return stamp_is_ours(op, marklock_word_stamp(word), MARKLOCK_STAMP_BITS);
	if (word & MARKLOCK_STAMPED)
		return stamp_is_ours(op, marklock_word_revoked_stamp(word), MARKLOCK_STAMP_BITS);

	/* Format 1 kept no stamp, and a region that came from it has unrecorded generations. */
	if (domain->region && (!hash || load_relaxed(&domain->header->unrecorded)))
		return true;
	return stamp_is_ours(op, (hash ^ ml_hash_with_stamp(hash, 0)) & CHECK_MASK, CHECK_BITS);
}
