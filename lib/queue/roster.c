// SPDX-License-Identifier: MIT
/*
 * A domain's list of watchers. It has no lock, since its users may die or stop at any step.
 *
 *	free --claim--> the claimer's --publish--> READY, and its raiser's --release--> free
 *
 * In a region each entry names a thread or the module, so anybody can tell that it is left over, and
 * release it. Each bucket has a bit for the groups of entries that concern it, and a notifier reads
 * only those. Whoever has changed an entry works the bits out afresh, and stores them unless another
 * thread has stored any meanwhile. So a late store never hides a watcher that has been published.
 *
 * selftests/models/roster.pml has this.
 */
#include <assert.h>

#include "queue/watcher.h"

#define IN_USE	    (MARKLOCK_WATCHER_STEP - 1)
#define ROSTER_SIZE (MARKLOCK_WATCHERS * sizeof(struct marklock_watcher))
#define ONE_CHANGE  (1ULL << 32)

static_assert(sizeof(struct marklock_header) <= MARKLOCK_ROSTER_OFFSET &&
		      MARKLOCK_ROSTER_OFFSET + ROSTER_SIZE <= MARKLOCK_PART_ALIGN,
	      "the roster lies in the header's part");
static_assert(MARKLOCK_WATCHERS / MARKLOCK_ROSTER_GROUP == 32, "a bit for each group");
static_assert(MARKLOCK_FIELD_MAX(MARKLOCK_THREAD_BITS) < MARKLOCK_WATCHER_READY, "a thread fits");

static struct marklock_watcher *private_roster;

/* NULL if private memory has never had a watcher. */
struct marklock_watcher *ml_roster(const struct ml_domain *domain)
{
	if (domain->region)
		return (void *)((char *)domain->header + MARKLOCK_ROSTER_OFFSET);
	/* Pairs with ml_commit_level(). */
	return load_acquire(&private_roster);
}

/* The number by which the module knows the watcher. No other use of an entry has it. */
u64 ml_listing_id(const struct ml_domain *domain, const struct ml_listing *listing)
{
	return (listing->life & ~(u64)IN_USE) | (u64)(listing->entry - ml_roster(domain));
}

static u32 groups_of(const struct marklock_watcher *roster, u32 bucket)
{
	u32 groups = 0;

	for (u32 i = 0; i < MARKLOCK_WATCHERS; i++) {
		/* Pairs with the compare-and-swap in ml_roster_publish(). */
		if ((load_acquire(&roster[i].life) & MARKLOCK_WATCHER_READY) &&
		    (marklock_bucket_index(load_relaxed(&roster[i].lock)) == bucket ||
		     marklock_bucket_index(load_relaxed(&roster[i].set)) == bucket))
			groups |= 1U << i / MARKLOCK_ROSTER_GROUP;
	}
	return groups;
}

static void regroup(const struct ml_domain *domain, u64 offset)
{
	u32 bucket = marklock_bucket_index(offset);
	u64 *shown = &domain->header->roster_groups[bucket];
	u64 old;

	/* The acquire pairs with another thread's swap here, which follows its change to an entry. */
	do
		old = load_acquire(shown);
	while (!cas64(shown, old,
		      ((old & ~(ONE_CHANGE - 1)) + ONE_CHANGE) |
			      groups_of(ml_roster(domain), bucket)));
}

static void regroup_both(const struct ml_domain *domain, u64 one, u64 other)
{
	regroup(domain, one);
	if (other != one)
		regroup(domain, other);
}

/* Free the entry, unless somebody has already. */
void ml_roster_release(const struct ml_domain *domain, const struct ml_listing *listing)
{
	u64 lock = load_relaxed(&listing->entry->lock), set = load_relaxed(&listing->entry->set);

	if (cas64(&listing->entry->life, listing->life, listing->life & ~(u64)IN_USE))
		regroup_both(domain, lock, set);
}

/* Whether it is proven that nothing is left of a watcher in a region but its entry. */
static bool left_over(struct ml_member *me, const struct ml_listing *listing)
{
	const struct ml_domain *domain = me->domain;
	u32 thread = ml_listing_thread(listing);

	if (!(listing->life & MARKLOCK_WATCHER_HOSTED))
		return !ml_alive(domain, thread) || !ml_thread_probe(me, ml_slot(domain, thread));
	return !domain->backend->raise ||
	       domain->backend->raise(me, ml_listing_id(domain, listing), MARKLOCK_RAISE_PROBE) ==
		       ML_CHOSE_NOBODY;
}

static void sweep(struct ml_member *me)
{
	struct marklock_watcher *roster = ml_roster(me->domain);

	for (u32 i = 0; i < MARKLOCK_WATCHERS; i++) {
		const struct ml_listing listing = { &roster[i], load_relaxed(&roster[i].life) };

		if ((listing.life & IN_USE) && left_over(me, &listing))
			ml_roster_release(me->domain, &listing);
	}
}

static bool claim_free(const struct ml_member *me, struct ml_listing *listing)
{
	struct marklock_watcher *roster = ml_roster(me->domain);

	for (u32 i = 0; i < MARKLOCK_WATCHERS; i++) {
		u64 life = load_relaxed(&roster[i].life);

		*listing = (struct ml_listing){ &roster[i], life + MARKLOCK_WATCHER_STEP + me->id };
		if (!(life & IN_USE) && cas64(&roster[i].life, life, listing->life))
			return true;
	}
	return false;
}

/* Take an entry for a watcher of @set and @lock. Notifiers pass it by until it is published. */
int ml_roster_claim(struct ml_member *me, u64 lock, u64 set, struct ml_listing *listing)
{
	const struct ml_domain *domain = me->domain;
	struct marklock_watcher *roster = ml_roster(domain);
	int err = ml_commit_level(domain, domain->region ? &roster : &private_roster, ROSTER_SIZE);

	if (err)
		return err;
	if (!claim_free(me, listing)) {
		if (domain->region)
			sweep(me);
		if (!claim_free(me, listing))
			return ml_fail(EAGAIN,
				       "these locks have more watchers than the limit of %u",
				       MARKLOCK_WATCHERS);
	}
	store_relaxed(&listing->entry->lock, lock);
	store_relaxed(&listing->entry->set, set);
	store_relaxed(&listing->entry->raises, 0);
	return 0;
}

/* @raiser is MARKLOCK_WATCHER_HOSTED, the relay's name in the region, or in private memory 0. */
void ml_roster_publish(const struct ml_domain *domain, struct ml_listing *listing, u32 raiser)
{
	struct marklock_watcher *entry = listing->entry;
	u64 claimed = listing->life;

	listing->life = (claimed & ~(u64)IN_USE) | MARKLOCK_WATCHER_READY | raiser;
	cas64(&entry->life, claimed, listing->life);
	regroup_both(domain, load_relaxed(&entry->lock), load_relaxed(&entry->set));
}

/* Have the watchers of the lock or the condition at @from, in any process, follow it. */
void ml_roster_move(const struct ml_domain *domain, u64 from, u64 to)
{
	struct marklock_watcher *roster = ml_roster(domain);
	bool moved = false;

	if (likely(!ml_roster_groups(domain, from)))
		return;
	for (u32 i = 0; i < MARKLOCK_WATCHERS; i++) {
		if (load_relaxed(&roster[i].lock) == from)
			moved |= cas64(&roster[i].lock, from, to);
		if (load_relaxed(&roster[i].set) == from)
			moved |= cas64(&roster[i].set, from, to);
	}
	if (moved)
		regroup_both(domain, to, from);
}

/* The private watchers are the parent's. */
void ml_roster_forked(void)
{
	if (!private_roster)
		return;
	memset(private_roster, 0, ROSTER_SIZE);
	memset(ml_private.header->roster_groups, 0, sizeof(ml_private.header->roster_groups));
}
