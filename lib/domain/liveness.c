// SPDX-License-Identifier: MIT
/*
 * Whether a slot's thread lives. It counts as alive until its death is proven, since a thread that
 * is taken for dead loses its locks. A region's proofs are in region/proof.c.
 */
#include <unistd.h>

#include "base/proc.h"
#include "domain/slot.h"

/* Whether the thread that last occupied @slot will never run again. */
static bool gone(const struct ml_domain *domain, const struct marklock_slot *slot)
{
	struct ml_task_status status;

	if (domain->region)
		return domain->ops->thread_gone(domain, slot);
	if (ml_slot_marked(slot))
		return true;
	if (slot->flags & MARKLOCK_SLOT_ROBUST)
		return false;

	/* The first thread stays as a zombie. */
	return ml_task_missing(getpid(), slot->who.tid) ||
	       (slot->who.tid == getpid() && ml_task_status(getpid(), getpid(), &status) &&
		status.zombie);
}

/* Record a death that has been proven, unless another thread has @slot by now. */
void ml_slot_declare_dead(const struct ml_domain *domain, const struct marklock_slot *slot,
			  u64 identity)
{
	u64 live = ml_life_of(identity, MARKLOCK_LIFE_LIVE);

	if (domain->read_only || load_relaxed(&slot->life) != live)
		return;
	if (domain->region && ml_slot_marked(slot) && !(slot->flags & MARKLOCK_SLOT_EXITING))
		domain->ops->forbid_restore(domain);
	cas64((u64 *)&slot->life, live, ml_life_of(identity, MARKLOCK_LIFE_DEAD));
}

/* Ask the kernel about @identity, which was found in @slot. Returns whether it may still live. */
bool ml_slot_probe(const struct ml_domain *domain, const struct marklock_slot *slot, u64 identity)
{
	if (!gone(domain, slot))
		return true;
	ml_slot_declare_dead(domain, slot, identity);
	return false;
}

/* Find every death that left no mark. */
void ml_slots_sweep(const struct ml_domain *domain)
{
	ml_for_each_slot(slot, domain) {
		u64 identity = ml_occupant(domain, slot);

		if (identity)
			ml_slot_probe(domain, slot, identity);
	}
}

/*
 * Whether a new thread may have @slot. The module knows of a death before the kernel has followed
 * the thread's robust list, which must not be changed under it.
 */
bool ml_slot_vacated(const struct ml_domain *domain, const struct marklock_slot *slot)
{
	/* Pairs with the kernel's mark, which follows its last read of the slot's link. */
	return !ml_occupant(domain, slot) &&
	       (!(load_acquire(&slot->robust.word) & FUTEX_TID_MASK) || gone(domain, slot));
}

/* Who @thread is or was. Once its slot has forgotten it, only the identity is filled in. */
struct marklock_who ml_who_was(const struct ml_domain *domain, u32 thread)
{
	const struct marklock_slot *slot = ml_slot(domain, thread);
	struct marklock_who who = slot->who;

	if (ml_id(who.identity) != thread)
		who = slot->last_dead;
	if (ml_id(who.identity) != thread) {
		/* The last incarnation that had this generation. */
		u64 latest = ml_identity(domain, slot);

		who = (struct marklock_who){ .identity = latest - ml_id(latest - thread) };
		if (who.identity > latest)
			who.identity = thread;
	}
	return who;
}
