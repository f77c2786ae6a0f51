// SPDX-License-Identifier: MIT
/* The sleep of a contender or a waiter. A collector can work meanwhile: its hooks are called here. */
#include "backend/backend.h"
#include "contend/park.h"
#include "domain/class.h"
#include "domain/names.h"
#include "state/probes.h"

#define probe_sleep(event, op, sleep)                                                    \
	ml_probe(event, (op)->lock, !!((sleep)->state & MARKLOCK_STATE_WAITING),         \
		 (op)->me->slot->ticket, (op)->me->slot,                                 \
		 (int64_t)((op)->offset - (op)->me->domain->data_offset), (sleep)->name, \
		 (sleep)->class_name)

static const struct marklock_hooks *installed_hooks;

void marklock_set_hooks(const struct marklock_hooks *hooks)
{
	/* Pairs with the acquire in ml_park(). */
	store_release(&installed_hooks, hooks);
}

/*
 * Point @op at the lock that the caller's slot names now, and at its record, which even a move and
 * a move back can change. If another process has scribbled on the slot, @op stays as it is.
 */
static void follow_move(struct ml_op *op)
{
	const struct ml_domain *domain = op->me->domain;
	u64 offset = load_relaxed(&op->me->slot->lock);
	struct marklock_record *record = ml_record_find(domain, op->me->id, offset);

	if (!record || !ml_offset_valid(domain, offset))
		return;
	op->offset = offset;
	op->lock = ml_address(domain, offset);
	op->record = record;
}

static enum ml_wakeup wakeup_of(int err)
{
	switch (err) {
	case 0:
		return ML_WOKE_CHOSEN;
	case ETIMEDOUT:
		return ML_WOKE_TIMEOUT;
	case EOWNERDEAD:
		return ML_WOKE_DEATH;
	default:
		return ML_WOKE_CHANGED;
	}
}

/*
 * Sleep while the caller's slot has @state, at most until the time @until. The death of @holder,
 * unless that is 0, ends the sleep too. The lock may move meanwhile, and @op then follows it.
 */
enum ml_wakeup ml_park(struct ml_op *op, u32 state, u64 until, u32 holder)
{
	const struct marklock_hooks *hooks = load_acquire(&installed_hooks);
	struct ml_member *me = op->me;
	struct ml_domain *domain = me->domain;
	struct ml_sleep sleep = { .state = state, .lock = op->offset, .until = until };
	int err;

	ml_assert(!ml_record_holds(op->record), "nobody sleeps on a lock that it holds");
	if (holder) {
		sleep.holder = ml_occupant(domain, ml_slot(domain, holder));
		if (ml_id(sleep.holder) != holder)
			return ML_WOKE_DEATH;
	}

	sleep.name = ml_name_find(domain, op->offset);
	sleep.class_name = ml_class_recall(domain, op->offset);
	sleep.brief = op->gives_up && op->gives_up < until + NSEC_PER_SEC;
	if (!me->slot->since)
		store_relaxed(&me->slot->since, ml_now());

	ml_count(domain, MARKLOCK_COUNT_PARKS);
	if (hooks && hooks->before)
		hooks->before(hooks->arg);
	store_relaxed(&me->slot->cpu, ml_cpu());
	/* Shows an inspector the word as this thread left it. Pairs with marklock_activity(). */
	store_release(&me->slot->asleep, 1);
	probe_sleep(park, op, &sleep);
	err = domain->backend->park(me, &sleep);
	probe_sleep(unpark, op, &sleep);
	store_relaxed(&me->slot->asleep, 0);
	store_relaxed(&me->slot->cpu, ml_cpu());
	if (hooks && hooks->after)
		hooks->after(hooks->arg);

	if (hooks)
		follow_move(op);
	return wakeup_of(err);
}
