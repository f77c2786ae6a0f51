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
	u32 id;			/* as mark words name it */
	u64 identity;		/* as users and the module name it */
	u64 handle;		/* the back end's name for the domain */
	struct ml_member *next; /* the thread's other regions, under ml_threads_lock */
	bool evicted;		/* another thread has closed the region, and freed the slot */
	bool keeps_repairable;	/* see marklock_keep_repairable() */
	u32 inconsistent;	/* of the locks that it holds */
};

#define ML_GENERATION_MASK MARKLOCK_FIELD_MAX(MARKLOCK_GENERATION_BITS)

/*
 * Regions use the lower half of the generations, and private memory the upper. So neither takes for
 * its own a holder that reached the lock through a second mapping or a second copy of the library.
 */
#define ML_REGION_GENERATIONS ((u64)UINT32_MAX)
#define ML_FIRST_PRIVATE_ID   (32U << MARKLOCK_SLOT_BITS | 1)

/* liveness.c */
bool ml_slot_probe(const struct ml_domain *domain, const struct marklock_slot *slot, u64 identity);
bool ml_slot_vacated(const struct ml_domain *domain, const struct marklock_slot *slot);
void ml_slot_declare_dead(const struct ml_domain *domain, const struct marklock_slot *slot,
			  u64 identity);
void ml_slots_sweep(const struct ml_domain *domain);
struct marklock_who ml_who_was(const struct ml_domain *domain, u32 thread);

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

static inline bool ml_named_by_region(u32 thread)
{
	return thread < (ML_FIRST_PRIVATE_ID & ~ML_MAX_THREADS);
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

static inline u64 ml_life_of(u64 identity, u32 status)
{
	return identity >> MARKLOCK_SLOT_BITS << MARKLOCK_LIFE_SHIFT | status;
}

/* Zero the fields that each new thread finds zero. */
static inline void ml_slot_clear(struct marklock_slot *slot)
{
	memset((char *)slot + offsetof(struct marklock_slot, spills), 0,
	       offsetof(struct marklock_slot, unlisting) - offsetof(struct marklock_slot, spills));
}

static inline bool ml_slot_marked(const struct marklock_slot *slot)
{
	/* Pairs with the kernel's mark, which follows the thread's last store. */
	return load_acquire(&slot->robust.word) & FUTEX_OWNER_DIED;
}

/*
 * The identity of the thread in @slot, or 0 if it is known to be gone. This makes a system call only
 * if the kernel has marked the slot, and so misses a death that left no mark: see ml_slot_probe().
 */
static inline u64 ml_occupant(const struct ml_domain *domain, const struct marklock_slot *slot)
{
	/* Pairs with the release in occupy(). */
	u64 life = load_acquire(&slot->life);
	u64 identity = ml_identity_of(domain, slot, life);

	if ((life & MARKLOCK_LIFE_MASK) != MARKLOCK_LIFE_LIVE ||
	    (unlikely(ml_slot_marked(slot)) && !ml_slot_probe(domain, slot, identity)))
		return 0;
	return identity;
}

static inline bool ml_alive(const struct ml_domain *domain, u32 thread)
{
	return ml_id(ml_occupant(domain, ml_slot(domain, thread))) == thread;
}

static inline bool ml_interrupt_pending(const struct ml_member *me)
{
	/* Pairs with the compare-and-swap in marklock_interrupt(). */
	return load_acquire(&me->slot->interrupted) == me->identity;
}

static inline bool ml_interrupt_consume(struct ml_member *me)
{
	return ml_interrupt_pending(me) && cas64(&me->slot->interrupted, me->identity, 0);
}

/*
 * Keep the thread @owner from taking a lease, with a full fence: see state/revoke.c. Returns what to
 * pass to ml_settling_end().
 */
static inline u32 ml_settling_begin(const struct ml_member *me, u32 owner)
{
	struct marklock_slot *slot = ml_slot(me->domain, owner);
	u32 number = ml_slot_number(me->domain, slot);

	__atomic_fetch_add(&slot->settlers, 1, __ATOMIC_SEQ_CST);
	fence_after_atomic(); /* pairs with the one in ml_lease_take() */
	store_relaxed(&me->slot->settling, number);
	return number;
}

/* Stop counting the caller, or its slot's last occupant, among the settlers of slot @number. */
static inline void ml_settling_end(const struct ml_member *me, u32 number)
{
	/* This comes first: a death in between then leaves the count too high, which is safe. */
	store_relaxed(&me->slot->settling, 0);
	/* Follows the settler's swap. Pairs with the acquire in ml_lease_take(). */
	__atomic_fetch_sub(&ml_slot(me->domain, number)->settlers, 1, __ATOMIC_RELEASE);
}

/* orphan.c */
void ml_orphans_sweep(struct ml_member *me);
int ml_slot_reclaim(const struct ml_domain *domain, struct marklock_slot *slot);
bool ml_slot_next_incarnation(const struct ml_domain *domain, struct marklock_slot *slot,
			      u64 *incarnation);

#endif /* ML_SLOT_H */
