// SPDX-License-Identifier: MIT
/* Reading the state of locks and threads. It all works on a region that is open read-only. */
#include "base/word.h"
#include "domain/names.h"
#include "domain/readers.h"
#include "domain/class.h"
#include "inspect/inspect.h"
#include "queue/queue.h"
#include "state/share.h"
#include "thread/thread.h"
#include "domain/slot.h"

static bool lives(const struct ml_domain *domain, u64 identity)
{
	const struct marklock_slot *slot;

	if (!identity || !domain->header)
		return false;
	slot = ml_slot(domain, identity);
	return ml_occupant(domain, slot) == identity && ml_slot_probe(domain, slot, identity);
}

static void describe_thread(const struct ml_domain *domain, struct marklock_who who,
			    struct marklock_thread_info *info)
{
	ml_thread_describe(who, info);
	info->alive = lives(domain, who.identity);
}

static void find_depth(const struct ml_domain *domain, u32 thread, u64 offset,
		       struct marklock_info *info)
{
	struct ml_levels levels = ml_levels_of(ml_record_find(domain, thread, offset));

	info->depth = levels.exclusive + levels.shared;
	info->shared_depth = levels.shared;
}

/* A bulk operation leaves a held word as it was, but it counts as rebiased, or as thin. */
static void inspect_biased(const struct ml_domain *domain, u64 offset, struct marklock_info *info)
{
	u32 class = marklock_word_class(info->word);
	u32 owner = marklock_word_owner(info->word);
	u64 prototype;

	info->state = owner ? MARKLOCK_BIASED : MARKLOCK_ANONYMOUS;
	info->epoch = marklock_word_epoch(info->word);
	if (!owner)
		return;

	describe_thread(domain, ml_who_was(domain, owner), &info->owner);
	find_depth(domain, owner, offset, info);
	prototype = ml_prototype(domain, class);
	if (!info->depth || ml_prototype_changing(prototype))
		return;
	info->epoch = marklock_word_epoch(prototype);
	if (!ml_prototype_open(prototype))
		info->state = MARKLOCK_THIN;
}

/* HotSpot has no leases, so one counts as the state that it stands in for. */
static void inspect_leased(const struct ml_domain *domain, u64 offset, struct marklock_info *info)
{
	u32 owner = marklock_word_owner(info->word);
	struct marklock_who who = ml_who_was(domain, owner);

	info->lessee = who.identity;
	find_depth(domain, owner, offset, info);
	info->state = info->depth ? MARKLOCK_THIN : MARKLOCK_UNLOCKED;
	if (info->depth)
		describe_thread(domain, who, &info->owner);
}

static void inspect_unbiased(const struct ml_domain *domain, u64 offset, struct marklock_info *info)
{
	u64 word = info->word;
	u32 holder = marklock_word_holder(word);

	if (holder) {
		find_depth(domain, holder, offset, info);
		if (!info->depth && marklock_word_mode(word) == MARKLOCK_MODE_REVOKED)
			holder = 0;
	}
	if (holder)
		describe_thread(domain, ml_who_was(domain, holder), &info->owner);

	info->hash = marklock_word_hash(word);
	info->inconsistent = marklock_word_mode(word) == MARKLOCK_MODE_INCONSISTENT;
	info->unrecoverable = ml_word_left(word, MARKLOCK_MODE_UNRECOVERABLE);
	if (ml_word_inflated(word))
		info->state = MARKLOCK_INFLATED;
	else
		info->state = holder ? MARKLOCK_THIN : MARKLOCK_UNLOCKED;
}

/* Nobody holds such a word alone. A writer that it names is a contender, even before it queues. */
static void inspect_shared(const struct ml_domain *domain, u64 offset, struct marklock_info *info)
{
	u32 writer = marklock_word_holder(info->word);
	u64 identity = writer ? ml_who_was(domain, writer).identity : 0;

	info->state = MARKLOCK_INFLATED;
	info->hash = marklock_word_hash(info->word);
	if (lives(domain, identity)) {
		info->writer = identity;
		info->contenders += !ml_is_queued_on(domain, writer, offset);
	}
	for (u32 i = 1; domain->header && i <= ml_nr_slots(domain); i++) {
		identity = ml_identity(domain, ml_slot(domain, i));
		info->readers += ml_reads(domain, ml_id(identity), offset) &&
				 lives(domain, identity);
	}
}

static void inspect_others(const struct ml_domain *domain, u64 offset, struct marklock_info *info)
{
	const struct marklock_death *death = ml_last_death(domain, offset);

	ml_for_each_queued(scan, domain, NULL, offset) {
		if (!lives(domain, ml_identity(domain, scan.at.slot)))
			continue;
		if (scan.at.state & MARKLOCK_STATE_WAITING)
			info->waiters++;
		else
			info->contenders++;
	}
	if (death)
		describe_thread(domain, death->who, &info->last_dead);
	ml_name_get(domain, offset, info->name);
	if (marklock_word_tag(info->word) == MARKLOCK_TAG_BIASED || ml_word_inflated(info->word))
		ml_class_name_get(domain, offset, info->word, info->class_name);
}

int marklock_inspect(const marklock_t *lock, struct marklock_info *info)
{
	struct ml_member *me;
	struct ml_range range;
	u64 offset;
	int err = 0;

	ml_range_find(lock, &range);
	if (!range.domain->region || (uintptr_t)lock % sizeof(*lock))
		err = ml_member_at(lock, &me);
	if (err)
		return err;

	offset = ml_offset(range.domain, ml_resolve(range.domain, lock));
	/* Pairs with whatever stored the word, after its holder's record. */
	*info = (struct marklock_info){ .word = load_acquire(&lock->word),
					.state = MARKLOCK_MARKED };
	if (marklock_word_tag(info->word) == MARKLOCK_TAG_MARKED)
		return 0;
	err = ml_word_check(lock, info->word);
	if (err)
		return err;

	info->age = marklock_word_age(info->word);
	if (marklock_word_leased(info->word))
		inspect_leased(range.domain, offset, info);
	else if (ml_word_biasable(info->word))
		inspect_biased(range.domain, offset, info);
	else if (ml_word_shared(info->word))
		inspect_shared(range.domain, offset, info);
	else
		inspect_unbiased(range.domain, offset, info);
	inspect_others(range.domain, offset, info);
	return 0;
}

bool marklock_alive(marklock_region_t *region, marklock_thread_t thread)
{
	return lives(ml_region_domain(region), thread);
}

int marklock_activity(marklock_region_t *region, marklock_thread_t thread,
		      enum marklock_activity *activity)
{
	const struct ml_domain *domain = ml_region_domain(region);
	const struct marklock_slot *slot;
	u32 state;

	if (!lives(domain, thread))
		return ml_fail(ESRCH, "thread %#llx is not alive", (u64)thread);

	/* The second acquire pairs with the release in ml_park(). */
	slot = ml_slot(domain, thread);
	state = load_acquire(&slot->state);
	if (!(state & MARKLOCK_STATE_PARKED) || !load_acquire(&slot->asleep) ||
	    load_relaxed(&slot->state) != state)
		*activity = MARKLOCK_RUNNING;
	else
		*activity = state & MARKLOCK_STATE_WAITING ? MARKLOCK_WAITING : MARKLOCK_ENTERING;
	return 0;
}

void marklock_stats(marklock_region_t *region, struct marklock_stats *stats)
{
	ml_stats_read(ml_region_domain(region), stats);
}

int marklock_survey(marklock_region_t *region, marklock_visit_t visit, void *arg)
{
	if (!visit)
		return ml_fail(EINVAL, "a survey needs a function to call");
	return ml_survey(&(struct ml_survey){
		.domain = ml_region_domain(region), .visit = visit, .arg = arg, .now = ml_now() });
}
