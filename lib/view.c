// SPDX-License-Identifier: MIT
/*
 * Views: how the inline paths learn a word's domain from one range check. A thread caches a few,
 * each for a region or for a gap between regions, and points marklock_view_v1 at the last it used.
 */
#include "sanitizer.h"
#include "settings.h"
#include "thread.h"

/* No address is in this view, and no record of it matches. */
static struct marklock_record no_records[MARKLOCK_RECORDS];
static const struct ml_view no_view = { .fast.records = no_records };

ML_TLS const struct marklock_view *marklock_view_v1 = &no_view.fast;

static struct ml_view *view_fill(struct ml_member *me, const struct ml_range *range, u32 version)
{
	struct ml_view *view = &me->thread->views[me->thread->next_view++ % ML_VIEWS];

	view->member = me;
	view->fast.start = range->start;
	view->fast.records = me->slot->records;
	view->fast.prototypes = me->domain->prototypes;
	/* No word matches a bias with age bits, since the comparison leaves those out. */
	view->fast.bias = me->domain->has_barrier ? ml_bias_of(me) : MARKLOCK_AGE_MASK;
	view->fast.flip = me->id << MARKLOCK_HOLDER_SHIFT | MARKLOCK_TAG_UNLOCKED;
	store_relaxed(&view->fast.words, (range->end - range->start) / sizeof(marklock_t));

	/* Pairs with ml_views_withdraw(): it zeroes the new length, or the new version shows here. */
	full_fence();
	if (load_relaxed(&ml_ranges_version) != version)
		store_relaxed(&view->fast.words, 0);
	return view;
}

/* Some settings need every call to take the slow path. */
static void view_use(const struct ml_view *view)
{
	bool closed = ml_setting(ML_ALWAYS_INFLATE) || ml_sanitizing();

	marklock_view_v1 = closed ? &no_view.fast : &view->fast;
}

int ml_view_switch(const void *address, struct ml_member **member)
{
	struct ml_range range;
	u32 version;
	int err;

	for (u32 i = 0; ml_self && i < ML_VIEWS; i++) {
		const struct ml_view *view = &ml_self->views[i];

		if (marklock_in_view(&view->fast, address)) {
			view_use(view);
			*member = view->member;
			return 0;
		}
	}

	if (!address || (uintptr_t)address % sizeof(marklock_t))
		return ml_fail(EINVAL, "%p is not the 8-aligned address of a lock", address);

	/* Pairs with the increase in publish(). */
	version = load_acquire(&ml_ranges_version);
	ml_range_find(address, &range);
	err = ml_member_of(range.domain, member);
	if (!err)
		view_use(view_fill(*member, &range, version));
	return err;
}

/* Send the caller's next enter or exit down the slow path. */
void ml_view_suspend(void)
{
	marklock_view_v1 = &no_view.fast;
}

/* By the thread itself, or for one that is gone. */
void ml_views_forget(struct ml_thread *thread, const struct ml_member *member)
{
	for (u32 i = 0; i < ML_VIEWS; i++) {
		if (thread->views[i].member == member)
			thread->views[i] = no_view;
	}
	if (thread == ml_self)
		ml_view_suspend();
}

/* Make every thread look its addresses up again. */
void ml_views_withdraw(void)
{
	struct ml_thread *thread;
	u32 cursor = 0;

	/* Pairs with the fence in view_fill(). */
	full_fence();
	pthread_mutex_lock(&ml_threads_lock);
	while ((thread = ml_thread_next(&cursor))) {
		for (u32 i = 0; i < ML_VIEWS; i++)
			store_relaxed(&thread->views[i].fast.words, 0);
	}
	pthread_mutex_unlock(&ml_threads_lock);
}
