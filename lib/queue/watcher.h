/* SPDX-License-Identifier: MIT */
/*
 * Watchers: descriptors for event loops. One is in no queue, and so takes no notify from a waiter. A
 * notifier finds it in the domain's roster, and *raises* it, which makes it readable:
 *
 *	in private memory	by a write
 *	in a region		by a request, if the module hosts it
 *				or else through the relay thread of the watcher's process
 */
#ifndef ML_WATCHER_H
#define ML_WATCHER_H

#include "backend/backend.h"

/* One use of an entry in a roster. */
struct ml_listing {
	struct marklock_watcher *entry;
	u64 life;
};

/* A watcher, as its own process knows it. */
struct ml_watcher {
	pthread_mutex_t lock; /* guards the rest, and keeps the library from closing @fd or @own */
	struct ml_domain *domain; /* NULL if the place is free */
	struct ml_listing listing;
	int fd;	 /* the program's */
	int own; /* a copy for the library to write to, or -1 */

	/* For the relay. */
	bool relayed;
	u32 raises;  /* of its entry, that have been passed on */
	u64 mourned; /* the word for whose dead holder it has been raised, or 0 */
};

/* The process's watchers. */
struct ml_watchers {
	/* Held to add one, or to command the relay. Taken after regions_lock, and before any other. */
	pthread_mutex_t lock;
	struct ml_watcher *table;
	u32 used;	 /* places, ever */
	bool relay_runs; /* under @lock */
};

extern struct ml_watchers ml_watchers;

/* Visit each watcher with its lock held. The body may not leave the loop. */
#define ml_for_each_watcher(watcher)                                           \
	for (struct ml_watcher * (watcher) = ml_watcher_next(NULL); (watcher); \
	     (watcher) = ml_watcher_next(watcher))

enum ml_raise_by {
	ML_BY_SET,  /* the watchers of one wait set */
	ML_BY_LOCK, /* of a lock, and of any condition with it */
};

/* The groups of the roster that may have a watcher of the lock or the wait set at @offset. */
static inline u32 ml_roster_groups(const struct ml_domain *domain, u64 offset)
{
	/* Pairs with the compare-and-swap in regroup(). */
	return (u32)load_acquire(&domain->header->roster_groups[marklock_bucket_index(offset)]);
}

static inline u32 ml_listing_thread(const struct ml_listing *listing)
{
	return ml_id(listing->life);
}

/* roster.c */
struct marklock_watcher *ml_roster(const struct ml_domain *domain);
u64 ml_listing_id(const struct ml_domain *domain, const struct ml_listing *listing);
int ml_roster_claim(struct ml_member *me, u64 lock, u64 set, struct ml_listing *listing);
void ml_roster_publish(const struct ml_domain *domain, struct ml_listing *listing, u32 raiser);
void ml_roster_release(const struct ml_domain *domain, const struct ml_listing *listing);
void ml_roster_move(const struct ml_domain *domain, u64 from, u64 to);
void ml_roster_forked(void);

/* watcher.c; the first three under ml_watchers.lock */
int ml_watcher_reserve(struct ml_watcher **place);
int ml_watcher_open(struct ml_watcher *place, struct ml_member *me, u64 lock, u64 set);
int ml_watcher_close(int fd);
struct ml_watcher *ml_watcher_next(struct ml_watcher *previous);
void ml_watchers_forked(void);

/* watcher.c, under the watcher's lock */
bool ml_watcher_check(struct ml_watcher *watcher);
void ml_watcher_write(struct ml_watcher *watcher);

/* raise.c */
void ml_raise_listed(struct ml_member *me, u64 offset, enum ml_raise_by by);
void ml_raise_held(struct ml_member *me);

/* Raise the watchers of the wait set or the lock at @offset. */
static inline void ml_raise(struct ml_member *me, u64 offset, enum ml_raise_by by)
{
	if (unlikely(ml_roster_groups(me->domain, offset)))
		ml_raise_listed(me, offset, by);
}

#endif /* ML_WATCHER_H */
