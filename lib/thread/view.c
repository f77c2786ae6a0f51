// SPDX-License-Identifier: MIT
/*
 * Views: how the inline paths learn a word's domain from one range check. A thread caches a few,
 * each for a region or for a gap between regions, and marklock_current_v2 has the last it used.
 */
#include "base/tsan.h"
#include "base/settings.h"
#include "base/word.h"
#include "thread/thread.h"

/* No address is in this view, and no record of it matches. Nothing writes to either. */
static struct marklock_record no_records[MARKLOCK_RECORDS];
static struct ml_view no_view = { .fast.records = no_records };
static const u64 no_bias = MARKLOCK_NO_BIAS;

ML_TLS struct marklock_current marklock_current_v2 = { &no_view.fast, no_records, &no_bias };

static void make_current(struct ml_view *view)
{
	marklock_current_v2 = (struct marklock_current){ &view->fast, no_records, &no_bias };
}

static struct ml_view *view_fill(struct ml_member *me, const struct ml_range *range, u32 version)
{
	struct ml_view *view = &me->thread->views[me->thread->next_view++ % ML_VIEWS];

	view->thread = me->thread;
	view->member = me;
	view->domain = me->domain;
	view->fast.bias = ml_bias_of(me);
	view->fast.records = me->slot->records;
	view->fast.countdown = ML_STREAK_PERIOD;
	view->fast.start = range->start;
	view->fast.thin = me->id << MARKLOCK_HOLDER_SHIFT | MARKLOCK_MODE_PLAIN;
	/* Where writers have no handshake, this is no word at age 0. */
	view->fast.open = load_relaxed(&me->domain->has_barrier) ?
				  (u32)ml_word_opened(0, ml_origin(me->domain),
						      MARKLOCK_TRUST_UNFENCED) :
				  UINT32_MAX;
	store_relaxed(&view->fast.words, (range->end - range->start) / sizeof(marklock_t));

	/* Pairs with ml_views_withdraw(): it zeroes the new length, or the new version shows here. */
	full_fence();
	if (load_relaxed(&ml_ranges_version) != version)
		store_relaxed(&view->fast.words, 0);
	return view;
}

/* Some settings need every call to take the slow path, and so does a fork: see fork.c. */
static void view_use(struct ml_view *view)
{
	if (ml_setting(ML_ALWAYS_INFLATE) || ml_tsan_present() || load_relaxed(&ml_forks_under_way))
		ml_view_suspend();
	else
		make_current(view);
}

static inline bool use_cached(const void *address, struct ml_member **member)
{
	for (u32 i = 0; ml_self && i < ML_VIEWS; i++) {
		struct ml_view *view = &ml_self->views[i];

		if (marklock_in_view(&view->fast, address)) {
			view_use(view);
			*member = view->member;
			return true;
		}
	}
	return false;
}

/* Find the caller's member of the domain of @address, and open the inline paths there. */
int ml_view_switch(const void *address, struct ml_member **member)
{
	struct ml_range range;
	u32 version;
	int err;

	ml_fork_notice();
	if (use_cached(address, member))
		return 0;

	if (!address || (uintptr_t)address % sizeof(marklock_t))
		return ml_fail(EINVAL, "%p is not the 8-aligned address of a lock", address);

	version = ml_range_find(address, &range);
	/* A mirror is in no view, so the inline paths never make a record with its address. */
	if (unlikely(range.shift)) {
		address = ml_range_resolve(address);
		if (use_cached(address, member))
			return 0;
		version = ml_range_find(address, &range);
	}
	err = ml_member_of(range.domain, member);
	if (!err)
		view_use(view_fill(*member, &range, version));
	return err;
}

/* Make @thread, or NULL, the caller's ml_self. Its next enter or exit takes the slow path. */
void ml_view_adopt(struct ml_thread *thread)
{
	if (thread) {
		thread->suspended.thread = thread;
		thread->suspended.fast.records = no_records;
	}
	make_current(thread ? &thread->suspended : &no_view);
}

/* Send the caller's next enter or exit down the slow path. */
void ml_view_suspend(void)
{
	ml_view_adopt(ml_self);
}

/* Drop the views of @member. For the thread itself, or for one that is gone. */
void ml_views_forget(struct ml_thread *thread, const struct ml_member *member)
{
	for (u32 i = 0; i < ML_VIEWS; i++) {
		if (thread->views[i].member == member)
			thread->views[i] = thread->suspended;
	}
	if (thread == ml_self)
		ml_view_suspend();
}

/*
 * An idle key lets the inline enter skip the view, and another domain may now have its address.
 * Those in a closed region's slots go with the region: see ml_file_detach_tables().
 */
static void clear_idle_keys(struct marklock_slot *slot)
{
	for (u32 i = 0; i < MARKLOCK_RECORDS; i++) {
		u64 key = load_relaxed(&slot->records[i].key);

		if (key & MARKLOCK_KEY_IDLE)
			cas64(&slot->records[i].key, key, 0);
	}
}

/* Make every thread look its addresses up again. The idle keys of @loser, unless NULL, go too. */
void ml_views_withdraw(const struct ml_domain *loser)
{
	struct ml_thread *thread;
	u32 cursor = 0;

	/* Pairs with the fence in view_fill(). */
	full_fence();
	pthread_mutex_lock(&ml_threads_lock);
	while ((thread = ml_thread_next(&cursor))) {
		for (u32 i = 0; i < ML_VIEWS; i++)
			store_relaxed(&thread->views[i].fast.words, 0);
		for (struct ml_member *m = &thread->private; loser && m; m = m->next) {
			if (m->domain == loser)
				clear_idle_keys(m->slot);
		}
	}
	pthread_mutex_unlock(&ml_threads_lock);
}
