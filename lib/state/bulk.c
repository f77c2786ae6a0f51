// SPDX-License-Identifier: MIT
/*
 * Bulk rebias and bulk revoke, with HotSpot's heuristics. They write no word and cost one barrier.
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
#include "state/bias.h"
#include "state/probes.h"
#include "domain/record.h"
#include "base/settings.h"
#include "domain/slot.h"

/* How long to wait for another thread's few instructions, in steps, before going on without it. */
#define PATIENCE_STEP  (20 * NSEC_PER_USEC)
#define PATIENCE_STEPS 50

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

static bool takers_done(const struct ml_member *me, u32 class)
{
	u32 steps = 0;

	ml_for_each_slot(slot, me->domain) {
		/* Pairs with the release in ml_rebias_end(), after which the word has changed. */
		while (load_acquire(&slot->rebiasing) == class + 1 &&
		       ml_occupant(me->domain, slot)) {
			if (++steps > PATIENCE_STEPS)
				return false;
			ml_pause(PATIENCE_STEP);
		}
	}
	return true;
}

/* A word that is held now catches up with its class when its holder leaves. */
static void poll_bias_holders(const struct ml_domain *domain)
{
	ml_for_each_slot(slot, domain) {
		for (u32 i = 0; ml_occupant(domain, slot) && i < MARKLOCK_RECORDS; i++) {
			if (ml_record_kind(&slot->records[i]) == MARKLOCK_KIND_BIASED)
				store_relaxed(&slot->records[i].in_slot.exit_request,
					      MARKLOCK_REQUEST_WAKE);
		}
	}
}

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
	poll_bias_holders(me->domain);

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
	for (u32 step = 0; step < PATIENCE_STEPS; step++) {
		if (ml_prototype(me->domain, class) != changing)
			return;
		ml_pause(PATIENCE_STEP);
	}
	class_finish(me, class, changing);
}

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

static bool decayed(const struct marklock_class_entry *entry, u32 revocations)
{
	u64 rebiased_at = load_relaxed(&entry->rebiased_at);

	/* A time from before a reboot may lie ahead, which wraps to long ago. */
	return revocations >= ml_setting(ML_REBIAS_THRESHOLD) && rebiased_at &&
	       ml_policy_ms() + 1 - rebiased_at >= ml_setting(ML_DECAY);
}

/* Count a revocation that is about to happen, and change the class if that is due. */
void ml_class_count(struct ml_op *op, u32 class, u32 owner)
{
	struct ml_member *me = op->me;
	struct marklock_class_entry *entry;
	u32 old, new;

	ml_count(me->domain, MARKLOCK_COUNT_REVOCATIONS);
	ml_probe(revoke, op->lock, class, owner);
	report(me, MARKLOCK_EVENT_REVOKE, class, op->offset, owner);
	if (class >= ml_nr_classes(me->domain))
		return;

	entry = ml_class_entry(me->domain, class);
	do {
		old = load_relaxed(&entry->revocations);
		new = decayed(entry, old) ? 1 : old + 1;
	} while (!cas32(&entry->revocations, old, new));

	if (new >= ml_setting(ML_REVOKE_THRESHOLD)) {
		class_change(me, class, MARKLOCK_PROTO_REVOKING);
	} else if (new == ml_setting(ML_REBIAS_THRESHOLD)) {
		store_relaxed(&entry->rebiased_at, ml_policy_ms() + 1);
		class_change(me, class, MARKLOCK_PROTO_REBIASING);
	}
}
