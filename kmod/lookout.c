// SPDX-License-Identifier: GPL-2.0
/*
 * The lookout: a worker that raises a domain's watchers for what no request tells the module.
 *
 *  - After a death it reads each watcher's lock, and raises those whose holder is gone.
 *  - A process that has lost the device can only count its raises in the roster, and say in the header
 *    that it has. So in a region the lookout also runs now and then, and reads those.
 *
 * A needless raise does no harm and a missing one does, so where memory stays unreadable it raises.
 */
#include <marklock/domain.h>

#include "snapshot.h"
#include "watcher.h"

/* A look can also fail because the mmap lock is busy, which is no reason to raise anything. */
#define MIN_BLIND_LOOKS 8

struct round {
	struct ml_domain *domain;
	unsigned int deaths;
	enum ml_finding on_futexes;
	bool unfinished;
};

static bool peek_at(const struct ml_watcher *watcher, u64 address, void *to, size_t size)
{
	const struct ml_thread_snapshot view = { .mm = watcher->mm, .impatient = true };

	return ml_peek(&view, address, to, size);
}

#define peek_entry(watcher, member, to)                                                    \
	peek_at(watcher, (watcher)->entry + offsetof(struct marklock_watcher, member), to, \
		sizeof(*(to)))

/* Whether the watcher's lock names a thread that is no member, or has been taken from a dead one. */
static enum ml_finding holder_gone(struct ml_domain *domain, const struct ml_watcher *watcher)
{
	u64 lock, again, word;
	u32 thread;
	bool gone;

	/* A collector may be moving the lock. */
	if (!peek_entry(watcher, lock, &lock) ||
	    !peek_at(watcher,
		     lock + (lock < watcher->data_offset ? watcher->base : watcher->origin), &word,
		     sizeof(word)) ||
	    !peek_entry(watcher, lock, &again) || again != lock ||
	    marklock_word_tag(word) == MARKLOCK_TAG_MARKED)
		return ML_UNKNOWN;

	/* Whoever made it so may have died before it could raise the watcher. */
	if (marklock_word_tag(word) == MARKLOCK_TAG_INFLATED &&
	    marklock_word_mode(word) == MARKLOCK_MODE_INCONSISTENT)
		return ML_YES;

	thread = marklock_word_thread(word);
	spin_lock(&domain->lock);
	gone = thread && !ml_domain_named(domain, thread);
	spin_unlock(&domain->lock);
	return gone ? ML_YES : ML_NO;
}

/* Whether the watcher's entry has counted a raise since the last call. */
static enum ml_finding raise_counted(struct ml_watcher *watcher)
{
	u32 raises;

	if (!peek_entry(watcher, raises, &raises))
		return ML_UNKNOWN;
	if (raises == watcher->raises)
		return ML_NO;
	watcher->raises = raises;
	return ML_YES;
}

/* The first watcher through which the header can be read answers for the rest of the round. */
static enum ml_finding on_futexes(struct round *round, const struct ml_watcher *watcher)
{
	u32 flags;

	if (!watcher->shared)
		return ML_NO;
	if (round->on_futexes == ML_UNKNOWN &&
	    peek_at(watcher, watcher->base + offsetof(struct marklock_header, backend_flags),
		    &flags, sizeof(flags)))
		round->on_futexes = flags & MARKLOCK_DOMAIN_FUTEXES ? ML_YES : ML_NO;
	return round->on_futexes;
}

static enum ml_finding raise_due(struct round *round, struct ml_watcher *watcher)
{
	enum ml_finding finding = on_futexes(round, watcher);

	/* On futexes, a holder may also die without having been a member. */
	if (finding == ML_YES) {
		finding = raise_counted(watcher);
		return finding == ML_NO ? holder_gone(round->domain, watcher) : finding;
	}
	return watcher->deaths != round->deaths ? holder_gone(round->domain, watcher) : finding;
}

static void look_after(struct round *round, struct ml_watcher *watcher)
{
	enum ml_finding finding = raise_due(round, watcher);
	bool death = watcher->deaths != round->deaths;

	if (finding != ML_UNKNOWN) {
		watcher->blind_looks = 0;
	} else if (++watcher->blind_looks < MIN_BLIND_LOOKS ||
		   !(death || is_power_of_2(watcher->blind_looks))) {
		round->unfinished |= death;
		return;
	}
	watcher->deaths = round->deaths;
	if (finding != ML_NO)
		ml_watcher_raise(watcher);
}

/* The function of ml_domain.lookout. */
void ml_lookout_work(struct work_struct *work)
{
	struct ml_domain *domain = container_of(to_delayed_work(work), struct ml_domain, lookout);
	struct round round = { .domain = domain, .on_futexes = ML_UNKNOWN };
	/* There is a limit, because tasks can make new watchers ahead of the walk. */
	unsigned int left = 2 * MARKLOCK_MAX_WATCHERS_PER_DOMAIN;
	struct ml_watcher *watcher;
	bool shared = false;
	u64 from = 0;

	/* A thread whose death this counts is no member any more. Pairs with ml_member_leave(). */
	round.deaths = smp_load_acquire(&domain->deaths);
	while ((watcher = ml_watcher_get_from(domain, from))) {
		look_after(&round, watcher);
		shared = watcher->shared;
		from = watcher->id + 1;
		ml_watcher_put(watcher);
		cond_resched();
		round.unfinished |= !--left;
		if (!from || !left)
			break;
	}

	spin_lock(&domain->lock);
	if (domain->nr_watchers && (round.unfinished || shared))
		ml_domain_look_out(domain, round.unfinished ? 1 : ML_LOOKOUT_INTERVAL);
	spin_unlock(&domain->lock);
	ml_domain_unref(domain);
}
