// SPDX-License-Identifier: MIT
/*
 * Bulk rebias and bulk revoke. They write no word and cost one barrier. bulk_policy.c says when.
 *
 *	open(n) --> REBIASING(n + 1) --barrier--> open(n + 1)
 *	   '------> REVOKING ---------barrier--> REVOKED
 *
 * While a class is changing, no bias in it is valid, and before the barrier every slot forgets it.
 * So when the change is done, every hold under an older epoch shows in a record, and a bias without
 * one can be taken with no barrier.
 *
 * An epoch has two bits, and the next could make valid again the very bias that some thread is
 * about to take that way. Such threads say so in their slots, and the class waits for them before
 * it opens. Anybody can finish a change, so the thread that began it may stop or die.
 */
#include "backend/backend.h"
#include "base/tuning.h"
#include "state/bias.h"
#include "state/probes.h"

static void report(struct ml_member *me, u32 event, u32 class, u64 lock, u32 owner)
{
	struct marklock_report args = {
		.lock = lock,
		.owner = owner,
		.class_id = class,
		.event = event,
	};

	if (me->domain->backend->report)
		me->domain->backend->report(me, &args);
}

/* Wait for the threads that are taking a stale bias of @class. False if one seems to be stopped. */
static bool takers_done(const struct ml_member *me, u32 class)
{
	u32 steps = 0;

	ml_for_each_slot(slot, me->domain) {
		/* Pairs with the release in ml_rebias_end(), after which the word has changed. */
		while (load_acquire(&slot->rebiasing) == class + 1 &&
		       ml_occupant(me->domain, slot)) {
			if (++steps > ML_BULK_PAUSES)
				return false;
			ml_pause(ML_BULK_PAUSE);
		}
	}
	return true;
}

/* A word that is held now catches up with its class when its holder leaves. */
static void request_biased_exits(const struct ml_domain *domain)
{
	ml_for_each_slot(slot, domain) {
		for (u32 i = 0; ml_occupant(domain, slot) && i < MARKLOCK_RECORDS; i++) {
			if (ml_record_kind(&slot->records[i]) == MARKLOCK_KIND_BIASED)
				store_relaxed(&slot->records[i].in_slot.exit_request,
					      MARKLOCK_REQUEST_WAKE);
		}
	}
}

/* Take the class from the prototype @changing to its next, unless another thread does so first. */
static void class_finish(struct ml_member *me, u32 class, u64 changing)
{
	u64 prototype = (changing & ~(u64)UINT32_MAX) | MARKLOCK_PROTO_REVOKED;

	ml_bias_forget(me->domain, class);
	ml_handshake(me, 0);
	/* Behind a stopped taker the class cannot open, but it can close for good. */
	if (marklock_word_tag(changing) == MARKLOCK_PROTO_REBIASING && takers_done(me, class))
		prototype = ml_prototype_of(class, (u32)(changing >> 32));

	/* Pairs with every load of a prototype. */
	if (!cas64(ml_prototype_at(me->domain, class), changing, prototype))
		return;
	request_biased_exits(me->domain);

	if (ml_prototype_open(prototype)) {
		ml_count(me->domain, MARKLOCK_COUNT_BULK_REBIASES);
		ml_probe(rebias, class);
		report(me, MARKLOCK_EVENT_BULK_REBIAS, class, 0, 0);
	} else {
		ml_count(me->domain, MARKLOCK_COUNT_BULK_REVOKES);
		ml_probe(bulk_revoke, class);
		report(me, MARKLOCK_EVENT_BULK_REVOKE, class, 0, 0);
	}
}

/* Return once the class's prototype is no longer @changing. */
void ml_class_await(struct ml_member *me, u32 class, u64 changing)
{
	for (u32 step = 0; step < ML_BULK_PAUSES; step++) {
		if (ml_prototype(me->domain, class) != changing)
			return;
		ml_pause(ML_BULK_PAUSE);
	}
	class_finish(me, class, changing);
}

/* Run the bulk operation that @tag names, after any that is under way. A revoked class stays so. */
static void class_change(struct ml_member *me, u32 class, u32 tag)
{
	for (;;) {
		u64 prototype = ml_prototype(me->domain, class);
		u64 changing = ((prototype >> 32) + 1) << 32 | tag;

		if (ml_prototype_changing(prototype)) {
			ml_class_await(me, class, prototype);
		} else if (!ml_prototype_open(prototype)) {
			return;
		} else if (cas64(ml_prototype_at(me->domain, class), prototype, changing)) {
			class_finish(me, class, changing);
			return;
		}
	}
}

/* Count a revocation that is about to happen, and change the class if that is due. Leases have none. */
void ml_class_count(struct ml_op *op, u32 class, u32 owner)
{
	struct ml_member *me = op->me;

	if (class == MARKLOCK_CLASS_OF_LEASES)
		return;
	ml_count(me->domain, MARKLOCK_COUNT_REVOCATIONS);
	ml_probe(revoke, op->lock, class, owner);
	report(me, MARKLOCK_EVENT_REVOKE, class, op->offset, owner);
	if (class >= ml_nr_classes(me->domain))
		return;

	switch (ml_bias_policy(ml_class_entry(me->domain, class))) {
	case ML_REVOKE_ONE:
		break;
	case ML_REBIAS_CLASS:
		class_change(me, class, MARKLOCK_PROTO_REBIASING);
		break;
	case ML_REVOKE_CLASS:
		class_change(me, class, MARKLOCK_PROTO_REVOKING);
		break;
	}
}
