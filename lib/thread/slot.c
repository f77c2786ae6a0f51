// SPDX-License-Identifier: MIT
/*
 * Claiming and freeing slots.
 *
 *	FREE --claim--> LIVE --free--> FREE
 *	                 |
 *	                 '--its death is proven--> DEAD --reclaim--> FREE
 *
 * Claimers of one process are kept apart by ml_threads_lock, and those of several by the slot's
 * claimer field. Each step can be taken again, so whoever finds a claimer dead takes over.
 */
#include <sys/prctl.h>
#include <unistd.h>

#include "backend/backend.h"
#include "base/fd.h"
#include "base/proc.h"
#include "queue/queue.h"
#include "thread/thread.h"

/* How many slots a claimer looks at before it takes a new one. */
#define SEARCH_LENGTH 64U

/* In a slot's claimer field, beside the process's pin: its end can be proven. */
#define CLAIMER_PINNED (1ULL << 63)

struct claim {
	struct ml_member *me;
	struct marklock_process process;
	u32 flags;
};

/* The caller's name, for display. A seccomp filter may kill for prctl(2). */
static void read_name(char name[16])
{
	if (!ml_sandboxed())
		prctl(PR_GET_NAME, name);
	else if (!ml_sandbox_tightened() && ml_read_text(ML_PROC_SELF "/comm", name, 16) > 0)
		name[strcspn(name, "\n")] = '\0';
}

/* Fill in who the caller is, and have the kernel mark its slot if it can. */
static void introduce(const struct ml_member *me, u32 flags)
{
	struct marklock_who who = { .identity = me->identity };
	struct marklock_slot *slot = me->slot;

	/* Where nobody looks into a holder, these calls would be most of a first lock. */
	if (me->domain->recovers_from_death) {
		who.pid = getpid();
		who.tid = gettid();
		read_name(who.comm);
	}
	slot->who = who;

	if (me->domain->region) {
		if (ml_chain_start(&me->thread->chain))
			flags |= MARKLOCK_SLOT_ROBUST;
		ml_chain_link(&me->thread->chain, NULL, slot, ml_slot_after(me), who.tid);
	} else if (ml_robust_start(slot) && (!who.tid || ml_robust_lists_work())) {
		flags |= MARKLOCK_SLOT_ROBUST;
	}
	if (who.tid)
		ml_bell_arm();
	store_relaxed(&slot->flags, flags);
}

static void forget_biases(struct marklock_slot *slot)
{
	for (u32 i = 0; i < MARKLOCK_BIASES; i++)
		store_relaxed(&slot->biases[i], MARKLOCK_NO_BIAS);
}

/* The last thread's idle keys would pass for addresses that this one has had in view. */
static void forget_idle_keys(struct marklock_slot *slot)
{
	for (u32 i = 0; i < MARKLOCK_RECORDS; i++) {
		if (load_relaxed(&slot->records[i].key) & MARKLOCK_KEY_IDLE)
			store_relaxed(&slot->records[i].key, 0);
	}
}

static int occupy(const struct claim *claim, struct marklock_slot *slot, u64 incarnation)
{
	struct ml_member *me = claim->me;
	struct ml_domain *domain = me->domain;
	int err;

	me->slot = slot;
	me->identity = incarnation << MARKLOCK_SLOT_BITS | ml_slot_number(domain, slot);
	me->id = ml_id(me->identity);
	/* Spend the incarnation first, in case this thread dies below. */
	store_relaxed(&slot->life, ml_life_of(me->identity, MARKLOCK_LIFE_FREE));
	store_relaxed(&slot->robust.word, 0);
	ml_slot_clear(slot);
	slot->process = claim->process;

	err = domain->backend->attach(me);
	if (err)
		return err;

	introduce(me, claim->flags);
	ml_queue_evict(me);
	if (slot->settling)
		ml_settling_end(me, slot->settling);
	store_relaxed(&slot->priority, me->thread->policy.priority);
	store_relaxed(&slot->base, (uintptr_t)domain->header);
	store_relaxed(&slot->origin, domain->origin);
	store_relaxed(&slot->recovering, 0);
	store_relaxed(&slot->rebiasing, 0);
	forget_biases(slot);
	forget_idle_keys(slot);
	/* Pairs with the acquires in ml_occupant() and ml_record_find(). */
	store_release(&slot->life, ml_life_of(me->identity, MARKLOCK_LIFE_LIVE));
	/* A handshake that found no such thread came before its first look at a word. */
	full_fence();
	return 0;
}

/* Whether the caller may now change @slot, until it clears the claimer field. */
static bool exclude_claimers(const struct claim *claim, struct marklock_slot *slot)
{
	const struct ml_domain *domain = claim->me->domain;
	u64 other = load_relaxed(&slot->claimer);

	if (other && !((other & CLAIMER_PINNED) && domain->region &&
		       domain->ops->pin_gone(domain, other & ~CLAIMER_PINNED)))
		return false;
	return cas64(&slot->claimer, other,
		     claim->process.pin |
			     (claim->flags & MARKLOCK_SLOT_PINNED ? CLAIMER_PINNED : 0));
}

/* Returns EBUSY if this slot cannot be had. */
static int try_claim(const struct claim *claim, u32 number)
{
	struct ml_domain *domain = claim->me->domain;
	struct marklock_slot *slot = ml_slot(domain, number);
	u64 incarnation;
	int err;

	if (ml_occupant(domain, slot) || !exclude_claimers(claim, slot))
		return EBUSY;

	if (!ml_slot_vacated(domain, slot) || ml_slot_reclaim(domain, slot) ||
	    !ml_slot_next_incarnation(domain, slot, &incarnation))
		err = EBUSY;
	else
		err = occupy(claim, slot, incarnation);
	/* Pairs with the compare-and-swap in exclude_claimers(). */
	store_release(&slot->claimer, 0);
	return err;
}

static int search(const struct claim *claim, u32 length)
{
	struct marklock_header *header = claim->me->domain->header;
	u32 nr_slots = ml_nr_slots(claim->me->domain);
	u32 cursor = load_relaxed(&header->cursor);
	int err = EBUSY;

	for (u32 i = 0; err == EBUSY && i < min_u64(length, nr_slots); i++)
		err = try_claim(claim, cursor++ % nr_slots + 1);
	store_relaxed(&header->cursor, cursor);
	return err;
}

static int grow(const struct claim *claim)
{
	struct ml_domain *domain = claim->me->domain;
	int err = EBUSY;

	while (err == EBUSY && ml_nr_slots(domain) < domain->format.max_threads) {
		u32 number = ml_nr_slots(domain) + 1;

		err = ml_commit_slot(domain, number);
		if (err)
			break;
		cas32(&domain->header->nr_slots, number - 1, number);
		err = try_claim(claim, number);
	}
	return err;
}

/* Give @me, which has its domain and its thread, a slot and an identity. */
int ml_slot_claim(struct ml_member *me)
{
	struct ml_domain *domain = me->domain;
	struct claim claim = { .me = me };
	int err = domain->region ? domain->ops->describe(domain, &claim.process, &claim.flags) : 0;

	if (!err)
		err = search(&claim, SEARCH_LENGTH);
	if (err == EBUSY)
		err = grow(&claim);
	/* Out of slots or of memory, it pays to look at them all, and for deaths with no mark. */
	if (err == EBUSY || err == ENOMEM || err == ENOSPC) {
		int again;

		ml_slots_sweep(domain);
		again = search(&claim, ML_MAX_THREADS);
		if (again != EBUSY)
			return again;
	}
	if (err == EBUSY)
		return ml_fail(EAGAIN, "more threads use these locks than the limit of %u",
			       domain->format.max_threads);
	return err;
}

/* Leave the slot of @identity FREE, or DEAD with whatever it holds. It is on no robust list. */
void ml_slot_free(struct marklock_slot *slot, const struct ml_domain *domain, u64 identity,
		  u32 status)
{
	/* A process that was restored from a checkpoint may have lost its slot. */
	if (load_relaxed(&slot->life) != ml_life_of(identity, MARKLOCK_LIFE_LIVE))
		return;
	store_relaxed(&slot->robust.word, 0);
	store_relaxed(&domain->header->cursor, (identity & ML_MAX_THREADS) - 1);
	/* Pairs with the acquire in ml_occupant(). */
	store_release(&slot->life, ml_life_of(identity, status));
}

/* In the child of a fork, the thread keeps its private slot, but the kernel has yet to know it. */
void ml_slot_inherit(struct ml_member *me)
{
	/* They have the parent's stamp. */
	forget_biases(me->slot);
	me->domain->backend->attach(me);
	introduce(me, 0);
}
