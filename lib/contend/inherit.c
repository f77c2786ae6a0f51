// SPDX-License-Identifier: MIT
/*
 * Priorities, and when a contender lends its own to the holder. backend/lend.c says how.
 *
 * The kernel follows a chain of loans by itself. But a holder that is blocked in an ordinary sleep
 * breaks the chain. So a lender counts itself in the holder's slot and ends that sleep, and a thread
 * that has been boosted lends in its turn.
 *
 *	lender				blocked holder
 *	  count itself in boosts	  set its state
 *	  full fence			  full fence		(Q) of queue.c
 *	  read the state, and poke	  read boosts
 *
 * A holder that is blocked in another domain has no state here, and its back end watches its boosts.
 */
#include "contend/park.h"
#include "queue/queue.h"

static u32 boosted_to(const struct ml_member *member)
{
	return (u32)min_u64(load_relaxed(&member->slot->boosts) & ML_BOOST_PRIORITY,
			    MARKLOCK_PRIORITY_MAX);
}

/* The caller in one of the other domains where it has lately locked, or NULL. */
static const struct ml_member *other_member(const struct ml_member *me, u32 view)
{
	const struct ml_member *member = me->thread->views[view].member;

	/* A view with no length may be of a region that another thread is closing. */
	if (!member || member == me || !load_relaxed(&me->thread->views[view].fast.words))
		return NULL;
	return member;
}

/* Make a loan to the caller in another domain end @sleep. Call it before reading loans. */
void ml_loan_alarms(const struct ml_member *me, struct ml_sleep *sleep)
{
	u32 count = 0;

	for (u32 i = 1; i <= ML_VIEWS && count < ML_MAX_ALARMS; i++) {
		const struct ml_member *member =
			other_member(me, (me->thread->next_view - i) % ML_VIEWS);
		bool known = !member;

		for (u32 j = 0; j < count && !known; j++)
			known = sleep->alarms[j].word == &member->slot->boosts;
		if (!known)
			sleep->alarms[count++] = (struct ml_alarm){
				&member->slot->boosts, load_relaxed(&member->slot->boosts)
			};
	}
}

/* The highest priority that has been lent to the caller, or 0. */
u32 ml_borrowed(const struct ml_member *me)
{
	u32 highest = boosted_to(me);

	for (u32 i = 0; i < ML_VIEWS; i++) {
		const struct ml_member *member = other_member(me, i);

		if (member && boosted_to(member) > highest)
			highest = boosted_to(member);
	}
	return highest;
}

/* The caller's own priority, which can change at any time. */
static u32 read_priority(struct ml_policy *policy)
{
	u32 priority = ml_priority(0);

	/* SCHED_DEADLINE has no number, and runs before any. */
	if (!priority && policy->realtime && ml_scheduling().realtime)
		priority = MARKLOCK_PRIORITY_MAX;
	policy->realtime = priority;
	policy->priority = priority;
	policy->priority_known = true;
	return priority;
}

/*
 * Publish the caller's priority, as it is about to join a queue. Returns true if it has only assumed
 * that it still has none, which the back end has to check before it sleeps: see ml_park().
 */
bool ml_priority_refresh(struct ml_member *me)
{
	struct ml_policy *policy = &me->thread->policy;
	bool assumed = me->domain->backend->park_checks_priority && policy->priority_known &&
		       !policy->realtime && !policy->priority &&
		       !ml_domain_flagged(me->domain, ML_DOMAIN_FUTEXES);
	u32 priority = assumed ? 0 : read_priority(policy), boost = ml_borrowed(me);

	priority = priority > boost ? priority : boost;
	if (load_relaxed(&me->slot->priority) == priority)
		return assumed;
	store_relaxed(&me->slot->priority, priority);
	/* A waiter that the back end has already is queued again, in its new place. */
	if (load_relaxed(&me->slot->state) & MARKLOCK_STATE_WAITING)
		ml_register(me->domain, me->slot, me->slot->set);
	return assumed;
}

/* A holder may lower its own priority at any time, so one lender stands by for all its equals. */
static bool needs_no_loan(const struct marklock_slot *holder, pid_t tid, u32 priority)
{
	return (load_relaxed(&holder->boosts) & ML_BOOST_PRIORITY) >= priority &&
	       ml_priority(tid) >= priority;
}

/*
 * Lend the caller's priority to its ml_blocker(), if that could help. True if the caller now has
 * to request a wake-up, sleep as a lender, and call ml_lend_withdraw().
 */
bool ml_loan_begin(struct ml_op *op)
{
	struct ml_member *me = op->me;
	struct ml_policy *policy = &me->thread->policy;
	u32 holder = ml_blocker(op), boost = ml_borrowed(me);
	struct marklock_slot *slot = ml_slot(me->domain, holder);
	pid_t tid = load_relaxed(&slot->who.tid);

	if (boost > load_relaxed(&me->slot->priority))
		store_relaxed(&me->slot->priority, boost);
	if (likely(!boost && !policy->priority) || !holder)
		return false;
	if (policy->loan_refused) {
		policy->loan_refused = false;
		return false;
	}

	/* A thread's ID means nothing in another PID namespace. */
	if (tid <= 0 || slot->process.pid_ns != me->slot->process.pid_ns ||
	    (me->domain->region && !me->slot->process.pid_ns) || !ml_alive(me->domain, holder))
		return false;
	/* A boost can still grow while the caller sleeps, so that is passed on in any case. */
	if ((!boost && needs_no_loan(slot, tid, policy->priority)) ||
	    !ml_may_call(ML_CALL_FUTEX_PI))
		return false;
	/* The holder's exit does not look for lenders in the back end's queue. */
	ml_register(me->domain, me->slot, op->offset);
	ml_lend_offer(me, holder, tid);
	return true;
}

/* Tell the holder of its boost, if it is blocked itself. */
void ml_loan_alert(struct ml_op *op)
{
	struct marklock_slot *slot = ml_slot(op->me->domain, ml_blocker(op));

	if (load_relaxed(&slot->state) & ML_QUEUED)
		ml_poke(op->me, slot);
	else
		op->me->domain->backend->alert(op->me, slot);
}
