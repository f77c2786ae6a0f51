/* SPDX-License-Identifier: MIT */
/*
 * Slots, and whether their threads live. Each thread to occupy a slot has a higher incarnation.
 * An identity is the incarnation and the slot; a word has room for the low bits, the generation.
 */
#ifndef ML_SLOT_H
#define ML_SLOT_H

#include <linux/futex.h>

#include "domain/domain.h"

/* One thread in one domain. */
struct ml_member {
	struct ml_domain *domain;
	struct marklock_slot *slot;
	struct ml_thread *thread;
	u32 id;	      /* as mark words name it */
	u64 identity; /* as users and the module name it */
	u64 handle;   /* the back end's name for the domain */
	u64 drained;  /* a lock whose wait set it last found empty, and the domain's ticket then */
	u64 drained_at;
	struct ml_member *next;
};

#define ML_GENERATION_MASK MARKLOCK_FIELD_MAX(MARKLOCK_GENERATION_BITS)

static inline u32 ml_id(u64 identity)
{
	return (u32)identity & MARKLOCK_FIELD_MAX(MARKLOCK_THREAD_BITS);
}

static inline u32 ml_generation(u32 thread)
{
	return thread >> MARKLOCK_SLOT_BITS & ML_GENERATION_MASK;
}

static inline u64 ml_generation_bit(u32 thread)
{
	return 1ULL << ml_generation(thread);
}

static inline u32 ml_life_generation(u64 life)
{
	return (u32)(life >> MARKLOCK_LIFE_SHIFT) & ML_GENERATION_MASK;
}

static inline u64 ml_identity_of(const struct ml_domain *domain, const struct marklock_slot *slot,
				 u64 life)
{
	return life >> MARKLOCK_LIFE_SHIFT << MARKLOCK_SLOT_BITS | ml_slot_number(domain, slot);
}

static inline u64 ml_identity(const struct ml_domain *domain, const struct marklock_slot *slot)
{
	return ml_identity_of(domain, slot, load_relaxed(&slot->life));
}

/* The identity of the live thread in @slot, or 0. It misses only a death by exec: see probe. */
static inline u64 ml_occupant(const struct ml_domain *domain, const struct marklock_slot *slot)
{
	/* Pairs with the release in occupy(), and the next with the kernel's mark at death. */
	u64 life = load_acquire(&slot->life);

	if ((life & MARKLOCK_LIFE_MASK) != MARKLOCK_LIFE_LIVE ||
	    (load_acquire(&slot->robust.word) & FUTEX_OWNER_DIED))
		return 0;
	return ml_identity_of(domain, slot, life);
}

/* Whether no thread has the vigil on its robust list. A probe can know of a death before that. */
static inline bool ml_vigil_over(const struct marklock_slot *slot)
{
	/* Pairs with the kernel's mark, which follows its last read of the mutex. */
	return !(load_acquire(&slot->robust.word) & FUTEX_TID_MASK);
}

static inline bool ml_alive(const struct ml_domain *domain, u32 thread)
{
	return ml_id(ml_occupant(domain, ml_slot(domain, thread))) == thread;
}

/* vigil.c */
int ml_vigil_start(struct marklock_slot *slot);
bool ml_vigil_stop(const struct ml_domain *domain, struct marklock_slot *slot);

/* orphan.c */
void ml_orphans_sweep(struct ml_member *me);
int ml_slot_reclaim(const struct ml_domain *domain, struct marklock_slot *slot);
bool ml_slot_next_incarnation(const struct ml_domain *domain, struct marklock_slot *slot,
			      u64 *incarnation);

#endif /* ML_SLOT_H */
