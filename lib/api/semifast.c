// SPDX-License-Identifier: MIT
/*
 * Where the inline paths land. Some cases are too long to inline and too common for the general
 * paths: a lock's first use, a bias that has lapsed or that the slot does not remember, a streak
 * that is being counted, and an inflated lock with nobody else near. Each costs at most one
 * compare-and-swap here, and anything unusual falls through.
 */
#include "api/lock.h"
#include "contend/streak.h"

#define always_inline inline __attribute__((always_inline))

/*
 * The steps of an enter are functions with the same arguments, which end in a jump to the next. So
 * none has to save a register. @record is the free one that marklock_fast_enter() has found.
 */
#define STEP(name)                                 \
	static __attribute__((noinline)) int name( \
		marklock_t *lock, struct marklock_record *record, u64 deadline, const void *site)
#define NEXT(name) name(lock, record, deadline, site)

/* Give the record back, and take the general path. */
STEP(start_over)
{
	if (record)
		marklock_clear_record(lock, record, 0);
	return deadline == ML_SEMIFAST_ONLY ? ML_RETRY : ml_enter(lock, deadline, site);
}

/* Replace a bias that nobody holds or can use. The record is of KIND_BIASED. */
static always_inline bool replace(const struct ml_view *view, marklock_t *lock,
				  struct marklock_record *record, u64 word, u64 prototype)
{
	u32 age = (u32)word & MARKLOCK_AGE_MASK;

	if (likely(ml_prototype_open(prototype))) {
		/* Of ml_may_bias(), this leaves out what needs a clock or closes the views. */
		if (unlikely(ml_setting(ML_STARTUP_DELAY)))
			return false;
		if (likely(load_relaxed(&view->domain->has_barrier) && ml_setting(ML_BIAS)))
			return ml_word_swap(lock, word,
					    ml_word_biased(word, view->fast.bias, prototype));
	} else if (unlikely(ml_prototype_changing(prototype))) {
		return false;
	}

	marklock_record_thin(record, marklock_key(lock, 0), age | MARKLOCK_TAG_UNLOCKED);
	return ml_word_swap(lock, word, view->fast.thin | age);
}

/* Enter by a valid bias if it is the caller's own, which its slot did not remember. */
STEP(enter_own)
{
	struct ml_member *me = ml_view()->member;
	u32 class = marklock_word_class(load_relaxed(&lock->low));
	u64 *bias = &me->slot->biases[class % MARKLOCK_BIASES];
	u64 prototype, word, remembered;

	/* The class first: an epoch can come round again. ml_rebias_begin() has had barrier (A). */
	prototype = ml_prototype(me->domain, class);
	/* Keeps the critical section below. */
	word = load_acquire(&lock->word);
	if (!ml_prototype_open(prototype) || !load_relaxed(&me->domain->has_barrier) ||
	    word != ml_word_biased(word, ml_view()->fast.bias, prototype))
		return NEXT(start_over);

	marklock_current_v2.last_bias = bias;
	remembered = load_relaxed(bias);
	if (remembered != (word & ~(u64)MARKLOCK_AGE_MASK) &&
	    (marklock_word_tag(remembered) != MARKLOCK_TAG_BIASED ||
	     ml_policy_bias_missed(me->thread)))
		ml_bias_remember(me, prototype);
	return 0;
}

/* Enter a lock that is biased to a thread: by the caller's own bias, or by replacing a stale one. */
STEP(enter_biased)
{
	const struct ml_view *view = ml_view();
	const struct ml_domain *domain = view->domain;
	u64 word = load_relaxed(&lock->word), prototype;
	bool taken;

	if (unlikely(marklock_word_tag(word) != MARKLOCK_TAG_BIASED))
		return NEXT(start_over);

	prototype = ml_rebias_begin(domain, ml_view_slot(view), marklock_word_class(word));
	if (unlikely(ml_bias_valid(word, prototype))) {
		ml_rebias_end(ml_view_slot(view));
		return NEXT(enter_own);
	}
	taken = !((word ^ view->fast.bias) & ML_BIAS_ORIGIN) &&
		ml_record_absent(domain, marklock_word_owner(word), lock) &&
		!ml_held_unrecorded(domain, lock) && replace(view, lock, record, word, prototype);
	ml_rebias_end(ml_view_slot(view));
	return likely(taken) ? 0 : NEXT(start_over);
}

/* Enter the lock if it is unlocked, and count the caller's streak. */
STEP(enter_unlocked)
{
	const struct ml_view *view = ml_view();
	u64 word = load_relaxed(&lock->word);
	enum ml_streak_step step;

	if (unlikely(!ml_word_is_unlocked(word)))
		return NEXT(start_over);

	step = ml_streak_count(view->member, lock, word);
	if (unlikely(step == ML_STREAK_EARNED))
		return ml_lease_take(view->member, lock, record, word) ? 0 : NEXT(start_over);

	marklock_record_thin(record, marklock_key(lock, 0),
			     (u32)ml_word_unlocked(word) |
				     (step == ML_STREAK_GOES_ON ? MARKLOCK_STREAK : 0));
	return likely(marklock_swap_thin(&view->fast, lock, (u32)word)) ? 0 : NEXT(start_over);
}

/* Take an inflated lock that is free, and has no flag and no death. */
static always_inline bool take_inflated(marklock_t *lock, struct marklock_record *record, u64 word)
{
	if (!ml_word_quietly_free(word))
		return false;
	record->in_slot.displaced = (u16)ml_word_quiet(word);
	marklock_set_key(record, marklock_key(lock, MARKLOCK_KIND_ATOMIC));
	return ml_word_swap(lock, word, ml_word_acquired_inflated(word, ml_view()->fast.thin));
}

static always_inline int semifast_enter(marklock_t *lock, struct marklock_record *record,
					u64 deadline, const void *site)
{
	const struct ml_view *view = ml_view();
	u64 word;

	if (unlikely(!record))
		return NEXT(start_over);

	word = load_relaxed(&lock->word);
	if (!ml_word_biasable(word))
		return take_inflated(lock, record, word) ? 0 : NEXT(enter_unlocked);

	marklock_set_key(record, marklock_key(lock, MARKLOCK_KIND_BIASED));
	if (marklock_word_owner(word))
		return NEXT(enter_biased);
	if (likely(replace(view, lock, record, word,
			   ml_prototype(view->domain, ml_class_of(word, (uintptr_t)site)))))
		return 0;
	return NEXT(start_over);
}

/* Goes on from a marklock_fast_enter() that has failed. A @deadline of 0 only tries. */
int ml_semifast_enter(marklock_t *lock, struct marklock_record *begun, u64 deadline,
		      const void *site)
{
	return semifast_enter(lock, begun, deadline, site);
}

int marklock_slow_enter(marklock_t *lock, struct marklock_record *begun)
{
	return semifast_enter(lock, begun, ML_NEVER, __builtin_return_address(0));
}

int marklock_slow_try_enter(marklock_t *lock, struct marklock_record *begun)
{
	return ml_semifast_enter(lock, begun, 0, __builtin_return_address(0));
}

int marklock_slow_enter_until(marklock_t *lock, struct marklock_record *begun,
			      const struct timespec *deadline)
{
	int err = ml_check_deadline(deadline);

	if (err)
		return err;
	return ml_semifast_enter(lock, begun, ml_program_deadline(deadline),
				 __builtin_return_address(0));
}

/* Release an inflated lock that has no flag and no shared level, unless it is time to deflate it. */
static always_inline bool leave_inflated(marklock_t *lock, const struct marklock_record *record)
{
	u64 word = load_relaxed(&lock->word);
	u32 held = ml_view()->fast.thin | MARKLOCK_MODE_ATOMIC;
	u32 quiet = ml_quiet_next(record->in_slot.displaced);

	return ((u32)word & ~MARKLOCK_AGE_MASK) == (held | MARKLOCK_TAG_INFLATED) && quiet &&
	       !record->nested && ml_word_swap(lock, word, ml_word_released_inflated(word, quiet));
}

static __attribute__((noinline)) int exit_answering(marklock_t *lock,
						    struct marklock_record *record)
{
	marklock_slow_answer(lock, record);
	return 0;
}

int marklock_slow_exit(marklock_t *lock)
{
	struct marklock_record *record = marklock_record_of(lock);
	u64 kind = marklock_kind_for(lock, record);
	u16 request = load_relaxed(&record->in_slot.exit_request);

	if (request && unlikely(request != MARKLOCK_REQUEST_TIMESLICE || ml_timeslice_due(ml_self)))
		return ml_exit(lock);

	if (kind != MARKLOCK_KIND_BIASED && !marklock_release_thin(lock, record, kind) &&
	    (kind != MARKLOCK_KIND_ATOMIC || !leave_inflated(lock, record)))
		return ml_exit(lock);

	store_release(&record->key, marklock_key_after(record->key, kind));
	compiler_barrier(); /* (A) of inline.h */
	return likely(load_relaxed(&record->in_slot.exit_request) == request) ?
		       0 :
		       exit_answering(lock, record);
}
