// SPDX-License-Identifier: MIT
/* Raising the watchers of a lock or a wait set, each by its own means. */
#include "domain/record.h"
#include "queue/watcher.h"

static void raise_private(const struct ml_listing *listing)
{
	struct ml_watcher *watcher = &ml_watchers.table[load_relaxed(&listing->entry->number)];

	pthread_mutex_lock(&watcher->lock);
	if (watcher->domain && watcher->listing.entry == listing->entry &&
	    watcher->listing.life == listing->life)
		ml_watcher_write(watcher);
	pthread_mutex_unlock(&watcher->lock);
}

/* Leave a raise in the entry, for the relay or the module's lookout to pass on. */
static void count_raise(const struct ml_listing *listing)
{
	/* Follows what the notifier has changed. Pairs with the acquire by which either reads it. */
	__atomic_fetch_add(&listing->entry->raises, 1, __ATOMIC_RELEASE);
}

/* These two return false if the watcher has gone. */

static bool raise_hosted(struct ml_member *me, const struct ml_listing *listing)
{
	const struct ml_domain *domain = me->domain;
	enum ml_choice choice = ML_CHOSE_NOBODY;

	if (domain->backend->raise)
		choice = domain->backend->raise(me, ml_listing_id(domain, listing), 0);
	if (choice == ML_CANNOT_CHOOSE)
		count_raise(listing);
	return choice != ML_CHOSE_NOBODY;
}

static bool raise_relayed(const struct ml_domain *domain, const struct ml_listing *listing)
{
	u32 relay = ml_listing_thread(listing);

	if (!ml_alive(domain, relay))
		return false;
	count_raise(listing);
	ml_futex_rouse(domain, ml_slot(domain, relay));
	return true;
}

static void raise_one(struct ml_member *me, const struct ml_listing *listing)
{
	if (!me->domain->region)
		raise_private(listing);
	else if (listing->life & MARKLOCK_WATCHER_HOSTED ? !raise_hosted(me, listing) :
							   !raise_relayed(me->domain, listing))
		ml_roster_release(me->domain, listing);
}

/* The part of ml_raise() for a bucket that has watchers. */
void ml_raise_listed(struct ml_member *me, u64 offset, enum ml_raise_by by)
{
	for (u32 groups = ml_roster_groups(me->domain, offset); groups; groups &= groups - 1) {
		struct marklock_watcher *group = ml_roster(me->domain) +
						 (size_t)__builtin_ctz(groups) *
							 MARKLOCK_ROSTER_GROUP;

		for (struct marklock_watcher *at = group; at < group + MARKLOCK_ROSTER_GROUP;
		     at++) {
			/* Pairs with the compare-and-swap in ml_roster_publish(). */
			const struct ml_listing listing = { at, load_acquire(&at->life) };

			if ((listing.life & MARKLOCK_WATCHER_READY) &&
			    (by == ML_BY_SET ? load_relaxed(&at->set) : load_relaxed(&at->lock)) ==
				    offset)
				raise_one(me, &listing);
		}
	}
}

static bool raise_if_held(struct ml_member *me, u64 offset, struct marklock_record *record)
{
	if (ml_record_holds(record))
		ml_raise(me, offset, ML_BY_LOCK);
	return false;
}

/* For a thread that is ending with holds in private memory, where only the module could tell of it. */
void ml_raise_held(struct ml_member *me)
{
	if (ml_roster(me->domain))
		ml_records_walk(me, raise_if_held);
}
