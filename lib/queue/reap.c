// SPDX-License-Identifier: MIT
/*
 * Taking dead threads out of the queues. One that died with a notify for one waiter still has it in
 * its slot, and it must go to the next waiter exactly once, whoever else dies or stops on the way.
 *
 *	1. The dead slot names the waiter	forward_to
 *	2. The waiter's slot names the dead	forward_from
 *	3. The waiter is notified		WAITING -> FORWARDED
 *	4. The dead slot is cleared
 *
 * Each step is one compare-and-swap that any thread can make. Neither name changes while that
 * waiter still waits, so step 3 happens once. FORWARDED is never cleared before step 4, so a named
 * waiter that neither waits nor shows it has not had the notify, and another is chosen.
 *
 * selftests/models/forward.pml has this.
 */
#include "queue/queue.h"

/* Names one wait, for good. */
static u64 wait_name(const struct ml_domain *domain, const struct ml_queued *wait)
{
	return wait->ticket << MARKLOCK_SLOT_BITS | ml_slot_number(domain, wait->slot);
}

/* Read the slot that @name is in. True if it is still in that wait, and has one of @flags. */
static bool wait_has(const struct ml_domain *domain, u64 name, u32 flags, struct ml_queued *wait)
{
	ml_queue_read(ml_slot(domain, name), wait);
	return (wait->state & flags) && wait_name(domain, wait) == name;
}

static bool clear(const struct ml_queued *dead)
{
	return cas32(&dead->slot->state, dead->state,
		     marklock_state_next(dead->state, ML_STATE_FLAGS, 0));
}

/* Take step 4 for the notify in @slot, whose @state has FORWARDED. That flag may go afterwards. */
void ml_forward_acknowledge(const struct ml_domain *domain, const struct marklock_slot *slot,
			    u32 state)
{
	u64 source = load_acquire(&slot->forward_from);
	struct ml_queued dead;

	/* A thread that has moved on has done this itself, and forward_from may mean a later wait. */
	if (load_relaxed(&slot->state) != state)
		return;
	while (wait_has(domain, source, MARKLOCK_STATE_NOTIFY_ONE, &dead) && !clear(&dead))
		;
}

/* Take step 2 or 3 for @waiter, which @source names. Another dead thread may have come first. */
static void forward(struct ml_member *me, u64 source, const struct ml_queued *waiter)
{
	const struct ml_domain *domain = me->domain;
	u64 from = load_acquire(&waiter->slot->forward_from);
	struct ml_queued dead;

	if (wait_has(domain, from, MARKLOCK_STATE_NOTIFY_ONE, &dead) &&
	    load_acquire(&dead.slot->forward_to) == wait_name(domain, waiter))
		ml_notify_forward(me, waiter, load_relaxed(&dead.slot->notify_ticket));
	/* The second look rules out that @from was cleared because the waiter got its notify. */
	else if (load_acquire(&waiter->slot->state) == waiter->state)
		cas64(&waiter->slot->forward_from, from, source);
}

/* Take step 1 in place of @old. With nobody to get the notify, the dead thread names itself. */
static void choose_waiter(const struct ml_domain *domain, const struct ml_queued *dead, u64 old)
{
	const struct ml_notice notice = {
		.key = dead->set,
		.notify_ticket = load_relaxed(&dead->slot->notify_ticket),
	};
	struct ml_queued waiter = ml_first_waiter(domain, &notice);

	cas64(&dead->slot->forward_to, old, wait_name(domain, waiter.slot ? &waiter : dead));
}

/* Take the next step for @dead, which still has its notify. */
static void step(struct ml_member *me, const struct ml_queued *dead)
{
	const struct ml_domain *domain = me->domain;
	u64 name = wait_name(domain, dead);
	u64 to = load_acquire(&dead->slot->forward_to);
	struct ml_queued waiter;

	if (to == name) {
		clear(dead);
	} else if (wait_has(domain, to, MARKLOCK_STATE_WAITING, &waiter)) {
		forward(me, name, &waiter);
	} else {
		/* If that waiter has had the notify, the dead slot is clear now, and must name no other. */
		if (wait_has(domain, to, MARKLOCK_STATE_FORWARDED, &waiter))
			ml_forward_acknowledge(domain, waiter.slot, waiter.state);
		if (load_acquire(&waiter.slot->state) == waiter.state &&
		    load_acquire(&dead->slot->state) == dead->state)
			choose_waiter(domain, dead, to);
	}
}

/* Take @dead out of its queue, and forward its notify. This reaps no other, so it does not recurse. */
void ml_reap(struct ml_member *me, const struct ml_queued *dead)
{
	const struct ml_domain *domain = me->domain;
	struct ml_queued now;

	/* Whoever moves into its slot withdraws this first, and so the exchange finds no later loan. */
	if (load_relaxed(&dead->slot->borrower) && load_acquire(&dead->slot->state) == dead->state)
		ml_lend_withdraw(domain, dead->slot);
	if (!(dead->state & MARKLOCK_STATE_NOTIFY_ONE)) {
		clear(dead);
		return;
	}
	while (wait_has(domain, wait_name(domain, dead), MARKLOCK_STATE_NOTIFY_ONE, &now)) {
		if (now.state & MARKLOCK_STATE_FORWARDED)
			ml_forward_acknowledge(domain, now.slot, now.state);
		if (load_acquire(&now.slot->state) == now.state)
			step(me, &now);
	}
}
