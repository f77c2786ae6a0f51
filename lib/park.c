// SPDX-License-Identifier: MIT
/* Going to sleep: the one place where a thread does, and so where a collector can work. */
#include "backend.h"
#include "lock.h"
#include "slot.h"

static const struct marklock_hooks *installed_hooks;

void marklock_set_hooks(const struct marklock_hooks *hooks)
{
	/* Pairs with the acquire in ml_park(). */
	store_release(&installed_hooks, hooks);
}

/*
 * Sleep while the caller's slot has @state, as the back end's park() does. @holder, unless 0, is
 * the thread to watch. The lock may have moved by the time this returns, and @op with it.
 */
int ml_park(struct ml_op *op, u32 state, u64 until, u32 holder)
{
	const struct marklock_hooks *hooks = load_acquire(&installed_hooks);
	struct ml_member *me = op->me;
	struct ml_domain *domain = me->domain;
	struct ml_sleep sleep = { .state = state, .until = until };
	int verdict;

	if (holder) {
		sleep.holder = ml_occupant(domain, ml_slot(domain, holder));
		if (ml_id(sleep.holder) != holder)
			return EOWNERDEAD;
	}

	ml_count(domain, MARKLOCK_COUNT_PARKS);
	if (hooks && hooks->before)
		hooks->before(hooks->arg);
	/* Shows an inspector the word as this thread left it. Pairs with marklock_activity(). */
	store_release(&me->slot->asleep, 1);
	verdict = domain->backend->park(me, &sleep);
	store_relaxed(&me->slot->asleep, 0);
	if (hooks && hooks->after)
		hooks->after(hooks->arg);

	/* A move changes the offset, and a move and a move back can still change the record. */
	if (hooks) {
		op->offset = me->slot->lock;
		op->lock = ml_address(domain, op->offset);
		op->record = ml_record_find(domain, me->id, op->offset);
		if (!op->record)
			ml_die("a blocked thread's lock record is gone", EINVAL);
	}
	return verdict;
}
