// SPDX-License-Identifier: MIT
/*
 * The watch, for sleepers whom the kernel would not tell of every death or stall: above all those in
 * a region on futexes. One sleeper of the process looks at the others' locks now and then, and wakes
 * one thread for each that needs attention. When it is due is the process's to know, so neither
 * signals nor short deadlines put it off.
 *
 * While few threads sleep, each starts as a keeper, and all but one resign when the watch is due.
 * So short sleeps need no handover.
 */
#include "contend/park.h"
#include "queue/queue.h"

/* In ml_sleepers_watched. */
#define KEEPER	1U
#define SLEEPER 0x10000U
#define KEEPERS (SLEEPER - 1)

#define SEEN_BITS 6

/* ml_watched.stage */
enum {
	UNLISTED,
	LISTED,
	PINNED, /* its lock's word is being read, so it may not go on to free the lock */
};

/* What a keeper has read of one sleeper. */
struct case_file {
	struct ml_member *member;
	struct ml_queued at;
	u64 word; /* 0 if it has no lock */
};

static u64 due;

static bool read_case(struct ml_watched *watched, struct case_file *file)
{
	if (load_relaxed(&watched->stage) != LISTED || !cas32(&watched->stage, LISTED, PINNED))
		return false;

	file->member = watched->member;
	ml_queue_read(file->member->slot, &file->at);
	file->word = 0;
	if (watched->has_word && ml_offset_valid(file->member->domain, file->at.lock))
		file->word = load_acquire(
			&((marklock_t *)ml_address(file->member->domain, file->at.lock))->word);
	/* Pairs with the compare-and-swap in ml_watch_end(). */
	store_release(&watched->stage, LISTED);
	return true;
}

bool ml_holder_is_gone(const struct ml_domain *domain, u64 word)
{
	u32 holder = marklock_word_thread(word);
	const struct marklock_slot *slot = ml_slot(domain, holder);
	u64 identity;

	if (!holder || !domain->recovers_from_death)
		return false;
	identity = ml_occupant(domain, slot);
	return ml_id(identity) != holder || !ml_slot_probe(domain, slot, identity);
}

static bool needs_attention(const struct case_file *file)
{
	const struct ml_domain *domain = file->member->domain;

	if (ml_holder_is_gone(domain, file->word))
		return true;
	if (file->at.state & MARKLOCK_STATE_ENTERING)
		return ml_queue_stalled(domain, file->at.lock, file->word);
	return ml_word_left(file->word, MARKLOCK_MODE_INCONSISTENT) ||
	       ml_word_left(file->word, MARKLOCK_MODE_UNRECOVERABLE) ||
	       ml_queue_has_lost_notify(domain, file->at.set);
}

/* Whether another sleeper of the same queue has been examined, as far as @seen remembers. */
static bool seen_before(u64 seen[1U << SEEN_BITS], const struct case_file *file)
{
	u32 kind = ml_queue_kind(file->at.state);
	u64 queue = (uintptr_t)file->member->domain->header + kind +
		    (kind == MARKLOCK_QUEUE_WAIT ? file->at.set : file->at.lock);
	u64 *place = &seen[ml_hash(queue, SEEN_BITS)];
	bool before = *place == queue;

	*place = queue;
	return before;
}

static void make_round(void)
{
	u64 seen[1U << SEEN_BITS] = { 0 };
	struct ml_thread *thread;
	struct case_file file;
	u32 cursor = 0;
	ML_SAVE_ERRNO_NO_CANCEL;

	pthread_mutex_lock(&ml_threads_lock);
	while ((thread = ml_thread_next(&cursor))) {
		if (!read_case(&thread->watched, &file))
			continue;
		/* Whoever took PARKED from it may have died or stopped before the wake-up. */
		if (file.at.state & MARKLOCK_STATE_PARKED) {
			if (seen_before(seen, &file) || !needs_attention(&file))
				continue;
			store_relaxed(&thread->watched.suspect, true);
		}
		ml_poke(file.member, file.member->slot);
	}
	pthread_mutex_unlock(&ml_threads_lock);
}

/* Wake the newest sleeper, which is likely to stay longest. It finds that nobody watches. */
static void hand_over(void)
{
	struct case_file file, newest = { .member = NULL };
	struct ml_thread *thread;
	u64 latest = 0;
	u32 cursor = 0;

	pthread_mutex_lock(&ml_threads_lock);
	while ((thread = ml_thread_next(&cursor))) {
		if (read_case(&thread->watched, &file) &&
		    load_relaxed(&file.member->slot->since) >= latest) {
			latest = load_relaxed(&file.member->slot->since);
			newest = file;
		}
	}
	if (newest.member)
		ml_poke(newest.member, newest.member->slot);
	pthread_mutex_unlock(&ml_threads_lock);
}

/* Have the caller looked after until ml_watch_end(). Without @has_word it waits with no lock. */
void ml_watch_begin(struct ml_member *me, bool has_word)
{
	struct ml_watched *watched = &me->thread->watched;
	u32 old;

	watched->member = me;
	watched->has_word = has_word;
	store_relaxed(&watched->suspect, false);
	/* Pairs with the compare-and-swap in read_case(). */
	store_release(&watched->stage, LISTED);
	do {
		old = load_relaxed(&ml_sleepers_watched);
		watched->watches = old < ML_WATCH_CROWD * SLEEPER;
	} while (!cas32(&ml_sleepers_watched, old, old + SLEEPER + watched->watches));
}

/* Become the keeper if there is none. With @may_resign, leave the watch to another. */
static void settle_role(struct ml_watched *watched, bool may_resign)
{
	for (;;) {
		u32 old = load_relaxed(&ml_sleepers_watched);

		if (watched->watches ? !may_resign || (old & KEEPERS) == KEEPER : old & KEEPERS)
			return;
		if (cas32(&ml_sleepers_watched, old,
			  watched->watches ? old - KEEPER : old + KEEPER))
			break;
	}
	watched->watches = !watched->watches;
}

/* Before each sleep: make a round if one is due. Returns when the caller has to call this again. */
u64 ml_watch_keep(struct ml_thread *thread, bool timed_out)
{
	u64 now, next = load_relaxed(&due);

	settle_role(&thread->watched, timed_out);
	if (!thread->watched.watches)
		return ML_NEVER;

	now = ml_now();
	/* A process that was restored from a checkpoint may find the clock behind. */
	if (next - now - 1 < ML_WATCH_PERIOD)
		return next;
	if (cas64(&due, next, now + ML_WATCH_PERIOD))
		make_round();
	return now + ML_WATCH_PERIOD;
}

/* Whether a keeper has found something wrong with the caller's lock. */
bool ml_watch_suspects(struct ml_thread *thread)
{
	/* The poke that follows the store pairs with the kernel's read of the state. */
	return __atomic_exchange_n(&thread->watched.suspect, false, __ATOMIC_ACQUIRE);
}

/* Take the caller's @share out of ml_sleepers_watched, and leave no sleeper without a keeper. */
static void count_out(u32 share)
{
	/* Pairs with ml_watch_begin(): a sleeper that this counts is listed. */
	u32 left = __atomic_sub_fetch(&ml_sleepers_watched, share, __ATOMIC_SEQ_CST);

	if (left && !(left & KEEPERS))
		hand_over();
}

void ml_watch_end(struct ml_thread *thread)
{
	struct ml_watched *watched = &thread->watched;

	if (load_relaxed(&watched->stage) == UNLISTED)
		return;
	while (!cas32(&watched->stage, LISTED, UNLISTED))
		ml_pause(ML_BULK_PAUSE);
	count_out(SLEEPER + watched->watches);
}

/* Have a thread that wakes now and then in any case keep the watch, until ml_watch_give_up(). */
void ml_watch_take(struct ml_thread *thread)
{
	thread->watched.watches = true;
	__atomic_fetch_add(&ml_sleepers_watched, KEEPER, __ATOMIC_RELAXED);
}

void ml_watch_give_up(void)
{
	count_out(KEEPER);
}
