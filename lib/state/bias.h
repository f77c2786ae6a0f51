/* SPDX-License-Identifier: MIT */
/* The rules by which a bias changes hands. bias.c has the protocol. */
#ifndef ML_BIAS_H
#define ML_BIAS_H

#include "domain/class.h"
#include "state/op.h"

/* The bits that all biases of one domain share: its stamp, and its half of the generations. */
#define ML_BIAS_ORIGIN \
	((u64)MARKLOCK_FIELD_MAX(MARKLOCK_STAMP_BITS) << MARKLOCK_STAMP_SHIFT | 1ULL << 63)

/* The class of a biasable word. A fresh one takes it from the call @site that enters it. */
static inline u32 ml_class_of(u64 word, uintptr_t site)
{
	if (ml_word_fresh(word))
		return (u32)((u64)ml_hash(site, 32) * ML_NR_SITE_CLASSES >> 32);
	return marklock_word_class(word);
}

/* Whether the owner of a biased @word may enter by it, given its class's @prototype. */
static inline bool ml_bias_valid(u64 word, u64 prototype)
{
	return ml_prototype_open(prototype) &&
	       marklock_word_epoch(word) == marklock_word_epoch(prototype);
}

/*
 * Read a class's prototype in order to replace a bias. The class opens with no other epoch until
 * ml_rebias_end(): see bulk.c. A caller that enters has stored its record first.
 */
static inline u64 ml_rebias_begin(const struct ml_domain *domain, struct marklock_slot *own,
				  u32 class)
{
	store_relaxed(&own->rebiasing, class + 1);
	compiler_barrier(); /* (A) of inline.h */
	return ml_prototype(domain, class);
}

static inline void ml_rebias_end(struct marklock_slot *own)
{
	/* Pairs with the acquire in takers_done(). */
	store_release(&own->rebiasing, 0);
}

/* Whether the unlocked @word can be leased. A lease has no room for a hash beside its stamp. */
static inline bool ml_leasable(const struct ml_domain *domain, u64 word)
{
	return !marklock_word_hash(word) && ml_may_bias(domain);
}

/* What a class's count of revocations calls for. */
enum ml_bias_action {
	ML_REVOKE_ONE,
	ML_REBIAS_CLASS,
	ML_REVOKE_CLASS,
};

/* bias.c */
void ml_bias_remember(const struct ml_member *me, u64 prototype);
void ml_bias_forget(const struct ml_domain *domain, u32 class);
bool ml_lease_take(const struct ml_member *me, marklock_t *lock, struct marklock_record *record,
		   u64 word);
enum ml_outcome ml_bias_enter(struct ml_op *op, u64 word);
enum ml_outcome ml_bias_drop(struct ml_op *op, u64 word);
u64 ml_bias_after_exit(const struct ml_op *op, u64 word);

/* revoke.c */
bool ml_holds_by_bias(const struct ml_op *op, u32 owner);
void ml_bias_revoke(struct ml_op *op, u64 word);
enum ml_outcome ml_revoked_settle(struct ml_op *op, u64 word);

/* stamp.c */
bool ml_bias_is_ours(const struct ml_op *op, u64 word);
bool ml_open_is_ours(const struct ml_op *op, u64 word);
u32 ml_hash_with_stamp(u32 hash, u32 stamp);

/* bulk.c */
void ml_class_count(struct ml_op *op, u32 class, u32 owner);
void ml_class_await(struct ml_member *me, u32 class, u64 changing);

/* bulk_policy.c */
enum ml_bias_action ml_bias_policy(struct marklock_class_entry *entry);

#endif /* ML_BIAS_H */
