/* SPDX-License-Identifier: MIT */
/* The rules by which a bias changes hands. bias.c has the protocol. */
#ifndef ML_BIAS_H
#define ML_BIAS_H

#include "domain/class.h"
#include "state/op.h"

static inline u32 ml_class_of(u64 word, uintptr_t site)
{
	return ml_word_fresh(word) ? ml_hash(site, ML_SITE_CLASS_BITS) : marklock_word_class(word);
}

static inline bool ml_bias_valid(u64 word, u64 prototype)
{
	return ml_prototype_open(prototype) &&
	       marklock_word_epoch(word) == marklock_word_epoch(prototype);
}

static inline u64 ml_biased_word(u64 bias, u64 word, u64 prototype)
{
	return bias | (u32)prototype | (word & MARKLOCK_AGE_MASK);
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

/* bias.c */
void ml_bias_remember(const struct ml_member *me, u64 prototype);
void ml_bias_forget(const struct ml_domain *domain, u32 class);
int ml_bias_enter(struct ml_op *op, u64 word);
int ml_bias_drop(struct ml_op *op, u64 word);
void ml_bias_revoke(struct ml_op *op, u64 word);
bool ml_bias_leave(struct ml_op *op, u64 word);
void ml_revoked_note(const struct ml_domain *domain, u64 offset);
int ml_revoked_settle(struct ml_op *op, u64 word);

/* bulk.c */
void ml_class_count(struct ml_op *op, u32 class, u32 owner);
void ml_class_await(struct ml_member *me, u32 class, u64 changing);

#endif /* ML_BIAS_H */
