// SPDX-License-Identifier: MIT
/* Waking a successor: a contender that is awake, and responsible for those who sleep on its lock. */
#include "base/tuning.h"
#include "queue/queue.h"

#define PARKED_CONTENDER (MARKLOCK_STATE_ENTERING | MARKLOCK_STATE_PARKED)

static u64 hint_for(const struct ml_domain *domain, const struct marklock_slot *slot, u64 now)
{
	return now << MARKLOCK_SLOT_BITS | ml_slot_number(domain, slot);
}

/* Tell the bucket of @lock that the thread in @slot is its successor, and was at the time @now. */
void ml_successor_note(const struct ml_domain *domain, u64 lock, const struct marklock_slot *slot,
		       u64 now)
{
	store_relaxed(&ml_bucket(domain, lock)->successor, hint_for(domain, slot, now));
}

/*
 * Likewise for the thread that the caller has @woken, unless the hint is no longer the one from
 * @before the wake-up. That thread may have taken the caller's CPU, had the lock, and woken the next.
 */
static void note_woken(const struct ml_domain *domain, u64 lock, const struct marklock_slot *woken,
		       u64 before)
{
	cas64(&ml_bucket(domain, lock)->successor, before, hint_for(domain, woken, ml_now()));
}

/* Read the @successor of @lock. If it counts as one, it has yet to see to the sleepers. */
enum ml_successor ml_successor_of(const struct ml_domain *domain, u64 lock,
				  struct ml_queued *successor)
{
	u64 hint = load_relaxed(&ml_bucket(domain, lock)->successor), age;

	ml_queue_read(ml_slot(domain, hint), successor);
	if (!(successor->state & MARKLOCK_STATE_SUCCESSOR) || successor->lock != lock)
		return ML_NO_SUCCESSOR;

	/*
	 * One that runs shows itself after each nap. A time from another time namespace makes it late,
	 * which costs a wake-up at most.
	 */
	age = ((ml_now() << MARKLOCK_SLOT_BITS | ML_MAX_THREADS) - hint) >> MARKLOCK_SLOT_BITS;
	return age < ML_TIMESLICE && ml_occupant(domain, successor->slot) ?
		       ML_SUCCESSOR_ON_ITS_WAY :
		       ML_SUCCESSOR_LATE;
}

/* Likewise, but the caller does not count. */
enum ml_successor ml_other_successor(const struct ml_member *me, u64 lock)
{
	struct ml_queued successor;
	enum ml_successor found = ml_successor_of(me->domain, lock, &successor);

	return successor.slot == me->slot ? ML_NO_SUCCESSOR : found;
}

/* Count on a late successor no more. The caller takes on its duty. */
void ml_successor_dismiss(struct ml_member *me, u64 lock)
{
	struct ml_queued late;

	if (ml_successor_of(me->domain, lock, &late) == ML_SUCCESSOR_LATE)
		cas32(&late.slot->state, late.state,
		      marklock_state_next(late.state, MARKLOCK_STATE_SUCCESSOR, 0));
}

/* The first contender within @reach that needs a wake-up which the caller can give. */
static struct ml_queued first_parked(struct ml_member *me, u64 lock, enum ml_reach reach)
{
	struct ml_queued first = { .slot = NULL };

	ml_for_each_within(scan, me->domain, me, lock, reach) {
		const struct marklock_slot *slot = scan.at.slot;

		if (slot != me->slot && (scan.at.state & PARKED_CONTENDER) == PARKED_CONTENDER &&
		    (!load_relaxed(&slot->lending) || ml_lends_to(me, slot)))
			ml_keep_first(&first, &scan.at);
	}
	return first;
}

static bool wake_by_name(struct ml_member *me, const struct ml_queued *sleeper)
{
	u32 state = marklock_state_next(sleeper->state, MARKLOCK_STATE_PARKED, 0);

	return cas32(&sleeper->slot->state, sleeper->state, state) &&
	       ml_wake_as_successor(me, sleeper->slot, state);
}

/* Wake the first contender of @lock that is asleep. Returns its slot, or NULL. */
static struct marklock_slot *wake_first(struct ml_member *me, u64 lock)
{
	const u32 *sleepers = &ml_bucket(me->domain, lock)->sleepers[MARKLOCK_QUEUE_ENTRY];
	struct ml_wake_request request = { .lock = lock };
	enum ml_reach reach = ml_reach_for(me->domain, lock);

	for (;;) {
		struct ml_queued first = first_parked(me, lock, reach);
		enum ml_choice choice = ML_CHOSE_NOBODY;

		request.before = ml_place_of(&first);
		if (reach != ML_EVERYBODY && load_relaxed(sleepers))
			choice = me->domain->backend->wake(me, &request);
		if (unlikely(request.met_dead))
			ml_queue_recover(me, lock);
		request.met_dead = false;

		if (choice == ML_CHOSE)
			return request.woken;
		if (choice == ML_CANNOT_CHOOSE)
			reach = ML_EVERYBODY;
		else if (!first.slot || wake_by_name(me, &first))
			return first.slot;
	}
}

/*
 * The first real-time contender of @lock that goes before the caller; no slot if there is none. If it
 * is in the back end's queue, it is woken.
 */
struct ml_queued ml_contender_ahead(struct ml_member *me, u64 lock)
{
	const struct ml_queued own = { .slot = me->slot, .ticket = me->slot->ticket };
	struct ml_wake_request request = { .lock = lock, .before = ml_place_of(&own) };
	bool strays = ml_reach_for(me->domain, lock) == ML_EVERYBODY;
	u64 hint = load_relaxed(&ml_bucket(me->domain, lock)->successor);
	struct ml_queued first = { .slot = NULL };

	if (!request.before.priority)
		request.before = (struct marklock_bound){ .ticket = UINT64_MAX, .priority = 1 };
	ml_for_each_within(scan, me->domain, me, lock, strays ? ML_EVERYBODY : ML_NEARBY) {
		if (scan.at.slot == me->slot || !(scan.at.state & MARKLOCK_STATE_ENTERING) ||
		    scan.at.lock != lock ||
		    !ml_goes_before(ml_place_of(&scan.at).priority, scan.at.ticket, request.before))
			continue;
		first = scan.at;
		request.before = ml_place_of(&first);
	}
	if (first.slot ||
	    !load_relaxed(&ml_bucket(me->domain, lock)->sleepers[MARKLOCK_QUEUE_ENTRY]))
		return first;

	if (me->domain->backend->wake(me, &request) == ML_CHOSE) {
		note_woken(me->domain, lock, request.woken, hint);
		ml_queue_read(request.woken, &first);
	}
	return first;
}

/* Whether a real-time contender of @lock is outside the back end's queue, as a lender is. */
static bool real_time_awake(struct ml_member *me, u64 lock)
{
	ml_for_each_within(scan, me->domain, me, lock, ml_reach_for(me->domain, lock)) {
		if ((scan.at.state & MARKLOCK_STATE_ENTERING) && ml_place_of(&scan.at).priority)
			return true;
	}
	return false;
}

/* Give back the priorities that contenders of @lock have lent to the caller. */
static void end_loans(struct ml_member *me, u64 lock)
{
	ml_for_each_within(scan, me->domain, me, lock, ml_reach_for(me->domain, lock))
		ml_lend_end(me, scan.at.slot);
}

/* Wake a successor for @lock, which the caller does not hold any more, or never did. */
void ml_wake(struct ml_member *me, u64 lock, enum ml_urge urge)
{
	u8 *urgent = &ml_bucket(me->domain, lock)->urgent;

	full_fence(); /* (R) of queue.c */
	if (urge == ML_IN_ANY_CASE || load_relaxed(urgent) ||
	    ml_other_successor(me, lock) != ML_SUCCESSOR_ON_ITS_WAY) {
		u64 hint = load_relaxed(&ml_bucket(me->domain, lock)->successor);
		const struct marklock_slot *woken = wake_first(me, lock);

		if (woken)
			note_woken(me->domain, lock, woken, hint);
		if (unlikely(load_relaxed(urgent)) && !(woken && load_relaxed(&woken->priority)) &&
		    !real_time_awake(me, lock))
			store_relaxed(urgent, 0);
	}
	if (unlikely(load_relaxed(&me->slot->boosts)))
		end_loans(me, lock);
}

/* Have the exits of @lock wake a sleeper though there is a successor, whose priority may be lower. */
void ml_wake_urgently(const struct ml_domain *domain, u64 lock)
{
	store_relaxed(&ml_bucket(domain, lock)->urgent, 1);
}

/* Make the thread in @slot go on, as if it had been woken, and wake it if it sleeps. */
void ml_kick(struct ml_member *me, struct marklock_slot *slot)
{
	u32 old = ml_queue_update(slot, MARKLOCK_STATE_PARKED | MARKLOCK_STATE_DEFERRED, 0);

	if (old & (MARKLOCK_STATE_PARKED | MARKLOCK_STATE_SUCCESSOR))
		me->domain->backend->unpark(me, slot);
}

/* End the present sleep of the thread in @slot. It keeps its place, and may sleep again. */
void ml_poke(struct ml_member *me, struct marklock_slot *slot)
{
	if (ml_queue_update(slot, 0, 0) & ML_QUEUED)
		me->domain->backend->unpark(me, slot);
}
