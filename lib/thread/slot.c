// SPDX-License-Identifier: MIT
/*
 * Claiming and releasing slots.
 *
 *	FREE --claim--> LIVE --release--> FREE
 *	                 |
 *	                 '--the kernel marks its vigil, or a probe fails--> DEAD --bury--> FREE
 *
 * A claimer excludes others with a lock that the kernel drops if it dies, and every step that it
 * takes can be taken again.
 */
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "backend/backend.h"
#include "queue/queue.h"
#include "region/region.h"
#include "domain/slot.h"

/* How many slots a claimer looks at before it takes a new one. */
#define SEARCH_LENGTH 64U

static u64 life_of(u64 identity, u32 status)
{
	return identity >> MARKLOCK_SLOT_BITS << MARKLOCK_LIFE_SHIFT | status;
}

static void declare_dead(struct marklock_slot *slot, u64 identity)
{
	cas64(&slot->life, life_of(identity, MARKLOCK_LIFE_LIVE),
	      life_of(identity, MARKLOCK_LIFE_DEAD));
}

/* Ask the kernel. A vigil misses an exec by any thread but the first, whose ID changes before. */
void ml_slot_probe(struct ml_member *me, struct marklock_slot *slot)
{
	u64 identity = ml_occupant(me->domain, slot);

	if (identity &&
	    !(me->domain->backend->alive ? me->domain->backend->alive(me, identity) :
					   ml_pulse_beats(me->domain->region, identity)))
		declare_dead(slot, identity);
}

/* No vigil is marked in a file that was copied or that a power loss left behind. */
void ml_slots_sweep(struct ml_domain *domain)
{
	ml_for_each_slot(slot, domain) {
		u64 identity = ml_occupant(domain, slot);

		if (identity && !ml_pulse_beats(domain->region, identity))
			declare_dead(slot, identity);
	}
}

static void introduce(const struct ml_member *me)
{
	struct marklock_who who = { .identity = me->identity };

	/* Nothing can inspect the preload's domain, and these calls are most of a first lock. */
	if (!me->domain->owner_field_offset) {
		who.pid = getpid();
		who.tid = gettid();
		prctl(PR_GET_NAME, who.comm);
	}
	me->slot->who = who;
}

static int occupy(struct ml_member *me, struct marklock_slot *slot, u64 incarnation)
{
	struct ml_domain *domain = me->domain;
	int err;

	me->slot = slot;
	me->identity = incarnation << MARKLOCK_SLOT_BITS | ml_slot_number(domain, slot);
	me->id = ml_id(me->identity);
	/* Spend the incarnation first, in case this thread dies below. */
	store_relaxed(&slot->life, life_of(me->identity, MARKLOCK_LIFE_FREE));

	memset(slot->spills, 0,
	       offsetof(struct marklock_slot, forward_to) - offsetof(struct marklock_slot, spills));

	err = ml_pulse_start(domain->region, me->identity);
	if (err)
		return err;
	err = domain->backend->attach(me);
	if (err)
		goto stop_pulse;
	err = ml_vigil_start(slot);
	if (err)
		goto detach;

	ml_queue_evict(me);
	introduce(me);
	store_relaxed(&slot->base, (uintptr_t)domain->header);
	store_relaxed(&slot->origin,
		      (uintptr_t)ml_address(domain, domain->data_offset) - domain->data_offset);
	store_relaxed(&slot->recovering, 0);
	store_relaxed(&slot->rebiasing, 0);
	memset(slot->biases, 0, sizeof(slot->biases));
	/* Pairs with the acquires in ml_occupant() and ml_record_find(). */
	store_release(&slot->life, life_of(me->identity, MARKLOCK_LIFE_LIVE));
	/* A handshake that found no such thread came before its first look at a word. */
	full_fence();
	return 0;

detach:
	domain->backend->detach(me);
stop_pulse:
	ml_pulse_stop(domain->region, me->identity);
	return err;
}

/* A dying thread's other robust mutexes would go unmarked if its vigil were started afresh. */
static bool vacated(const struct ml_domain *domain, const struct marklock_slot *slot)
{
	return !ml_occupant(domain, slot) &&
	       (ml_vigil_over(slot) || !ml_pulse_beats(domain->region, ml_identity(domain, slot)));
}

/* EBUSY if this slot cannot be had. */
static int try_claim(struct ml_member *me, u32 index)
{
	struct ml_domain *domain = me->domain;
	struct marklock_slot *slot = ml_slot(domain, index);
	u64 incarnation;
	int err;

	if (ml_occupant(domain, slot))
		return EBUSY;
	err = ml_claim_begin(domain->region, index);
	if (err)
		return err;

	if (!vacated(domain, slot) || ml_slot_reclaim(domain, slot) ||
	    !ml_slot_next_incarnation(domain, slot, &incarnation))
		err = EBUSY;
	else
		err = occupy(me, slot, incarnation);
	ml_claim_end(domain->region, index);
	return err;
}

static int search(struct ml_member *me, u32 length)
{
	struct marklock_header *header = me->domain->header;
	u32 nr_slots = ml_nr_slots(me->domain);
	u32 cursor = load_relaxed(&header->cursor);
	int err = EBUSY;

	for (u32 i = 0; err == EBUSY && i < min_u64(length, nr_slots); i++)
		err = try_claim(me, cursor++ % nr_slots + 1);
	store_relaxed(&header->cursor, cursor);
	return err;
}

static int grow(struct ml_member *me)
{
	struct ml_domain *domain = me->domain;
	int err = EBUSY;

	while (err == EBUSY && ml_nr_slots(domain) < domain->format.max_threads) {
		u32 index = ml_nr_slots(domain) + 1;

		err = ml_commit_slot(domain, index);
		if (err)
			break;
		cas32(&domain->header->nr_slots, index - 1, index);
		err = try_claim(me, index);
	}
	return err;
}

int ml_slot_claim(struct ml_member *me)
{
	struct ml_domain *domain = me->domain;
	int err = search(me, SEARCH_LENGTH);

	if (err == EBUSY)
		err = grow(me);
	if (err == EBUSY) {
		if (domain->region)
			ml_slots_sweep(domain);
		err = search(me, ML_MAX_THREADS);
	}
	if (err == EBUSY)
		return ml_fail(EAGAIN, "more threads use these locks than the limit of %u",
			       domain->format.max_threads);
	return err;
}

/*
 * Leave the slot FREE, or DEAD with whatever it holds.
 *
 * The vigil is on the thread's robust list until it is unlocked, so nobody may claim the slot
 * before that. If the thread dies in between, a probe finds it. False as for ml_vigil_stop().
 */
bool ml_slot_release(struct ml_member *me, u32 status)
{
	struct marklock_slot *slot = me->slot;
	bool released = ml_vigil_stop(me->domain, slot);

	if (released) {
		store_relaxed(&me->domain->header->cursor, (me->id & ML_MAX_THREADS) - 1);
		/* Pairs with the acquire in ml_occupant(). */
		store_release(&slot->life, life_of(me->identity, status));
	}
	me->domain->backend->detach(me);
	return released;
}

/* In the child of a fork, the thread keeps its private slot, but the kernel has yet to know it. */
void ml_slot_inherit(struct ml_member *me)
{
	int err = ml_vigil_start(me->slot);

	if (err)
		ml_die("cannot keep locks across fork", err);
	/* They have the parent's stamp. */
	memset(me->slot->biases, 0, sizeof(me->slot->biases));
	/* It is the only thread, so the back end can still change. */
	if (me->domain->backend->attach(me))
		me->domain->backend = &ml_futex_backend;
	introduce(me);
}
