// SPDX-License-Identifier: MIT
/*
 * What to make of a word that names a holder: it lives, it has died, or it is foreign. A lock is
 * recovered only on proof of death. A name that is unknown here proves nothing: it may be a live
 * thread's in another process, set of tables or copy of the library.
 */
#include "queue/queue.h"
#include "queue/watcher.h"
#include "state/bias.h"
#include "state/probes.h"

/* Returns EXDEV, for a lock whose word names a thread of another domain. */
int ml_foreign(const struct ml_op *op)
{
	if (op->me->domain->region)
		return ml_fail(
			EXDEV,
			"the lock at %p was taken outside this region: through another mapping, another region file or another copy of the library",
			(void *)op->lock);
	return ml_fail(
		EXDEV,
		"the lock at %p is in use by another process or another copy of the library, and this address is in no region",
		(void *)op->lock);
}

static bool names(const struct ml_op *op, u32 holder)
{
	u64 word = ml_word(op);

	return !ml_word_biasable(word) && marklock_word_holder(word) == holder &&
	       marklock_word_mode(word) != MARKLOCK_MODE_REVOKED;
}

static struct marklock_record *hold_of(const struct ml_op *op, u32 holder)
{
	struct marklock_record *record = ml_record_find(op->me->domain, holder, op->offset);

	return record && ml_kind_owns_word(ml_record_kind(record)) ? record : NULL;
}

/*
 * Whether the word names a live thread that does not hold it. For a real holder to show the word,
 * then no record, then the word again, it must have left and come back. The first time it may have
 * missed the exit request, but coming back is a full fence, so the second time it answers.
 */
static bool holds_nothing(struct ml_op *op, u32 holder)
{
	struct marklock_slot *slot = ml_slot(op->me->domain, holder);
	u32 answered;

	if (hold_of(op, holder) || !names(op, holder))
		return false;

	/* The acquires keep these loads in order, and pair with the increases in release.c. */
	answered = load_acquire(&slot->answered);
	ml_request_exit(op->me->domain, holder, op->offset);
	full_fence();
	for (int round = 0; round < 2; round++) {
		if (!names(op, holder) || hold_of(op, holder))
			return false;
	}
	return names(op, holder) && load_acquire(&slot->answered) == answered;
}

static void remember_death(const struct ml_op *op, u32 holder)
{
	const struct ml_domain *domain = op->me->domain;
	struct marklock_death death = { .lock = op->offset, .who = ml_who_was(domain, holder) };

	domain->header->deaths[ml_hash(op->offset, MARKLOCK_DEATH_BITS)] = death;
	ml_count(domain, MARKLOCK_COUNT_RECOVERIES);
	ml_probe(recover, op->lock, death.who.pid, death.who.tid);
}

/* Take the lock from its dead holder. False if the word has changed. */
static bool abandon(struct ml_op *op, u64 word)
{
	/* It was waiting for readers, perhaps before its handshake, and has touched no data. */
	if (ml_word_shared(word))
		return ml_word_swap(
			op->lock, word,
			ml_word_opened(word, ml_origin(op->me->domain), MARKLOCK_TRUST_UNFENCED) |
				MARKLOCK_CONTENDED);
	if (!ml_word_swap(op->lock, word, ml_word_abandoned(word)))
		return false;
	remember_death(op, marklock_word_holder(word));
	ml_raise(op->me, op->offset, ML_BY_LOCK);
	return true;
}

/*
 * Whether a word that names @holder, which has no record of it, can only be left from a copy or a
 * power loss. Nobody but a region's own users can put such a name into the region's own file.
 */
static bool record_was_lost(const struct ml_op *op, u32 holder)
{
	const struct ml_domain *domain = op->me->domain;
	u64 generations = load_relaxed(&domain->header->unrecorded);

	if (ml_word_is_mapped(domain, op->offset))
		generations |= ML_REGION_GENERATIONS;
	return generations & ml_generation_bit(holder);
}

/* For a word whose holder has no record of it. */
static int unrecorded(struct ml_op *op, u64 word)
{
	if (!record_was_lost(op, marklock_word_holder(word)))
		return ml_foreign(op);
	abandon(op, word);
	return ML_RETRY;
}

/* A private word is not read when its slot is reclaimed, so its orphan must exist now to go now. */
static void reclaim_private(struct marklock_slot *slot)
{
	if ((load_relaxed(&slot->life) & MARKLOCK_LIFE_MASK) == MARKLOCK_LIFE_FREE)
		return;

	pthread_mutex_lock(&ml_threads_lock);
	if (!ml_occupant(&ml_private, slot))
		ml_slot_reclaim(&ml_private, slot);
	pthread_mutex_unlock(&ml_threads_lock);
}

/* Take the lock from the dead thread that @word names. Returns ML_RETRY or EXDEV. */
static int recover(struct ml_op *op, u64 word)
{
	const struct ml_domain *domain = op->me->domain;
	u32 holder = marklock_word_holder(word);
	struct marklock_slot *slot = ml_slot(domain, holder);
	struct marklock_record *record;
	int err = ML_RETRY;

	if (!domain->region)
		reclaim_private(slot);

	/* Keeps the name from a new thread, which could take this lock with the very same word. */
	store_relaxed(&op->me->slot->recovering, holder);
	full_fence(); /* pairs with the one in recompute_retired() */

	record = hold_of(op, holder);
	if (ml_word(op) != word || ml_alive(domain, holder))
		goto out;

	if (!record) {
		if (marklock_word_mode(word) != MARKLOCK_MODE_REVOKED)
			err = unrecorded(op, word);
	} else if (abandon(op, word) && ml_record_spilled(slot, record)) {
		ml_spill_remove(record, holder);
	}
out:
	store_release(&op->me->slot->recovering, 0);
	return err;
}

/* Nothing keeps the kernel from marking a private slot that is on a robust list. */
static bool worth_probing(const struct ml_op *op, const struct marklock_slot *slot)
{
	return op->check == ML_CHECK_KERNEL ||
	       (op->check == ML_CHECK_LIVENESS &&
		(op->me->domain->region || !(load_relaxed(&slot->flags) & MARKLOCK_SLOT_ROBUST)));
}

/* For a caller that does not hold the lock. EBUSY if a live thread does. */
int ml_holder_examine(struct ml_op *op, u64 word)
{
	const struct ml_domain *domain = op->me->domain;
	u32 holder = marklock_word_holder(word);
	struct marklock_slot *slot = ml_slot(domain, holder);
	bool revoked = marklock_word_mode(word) == MARKLOCK_MODE_REVOKED;

	if (revoked) {
		int err = ml_revoked_settle(op, word);

		if (err != EBUSY)
			return err;
	}
	/* The caller may have got the wake-up that a reader's exit meant for that writer. */
	if (ml_word_shared(word) && op->queued &&
	    (load_relaxed(&slot->state) & MARKLOCK_STATE_PARKED))
		ml_kick(op->me, slot);
	if (!domain->recovers_from_death)
		return EBUSY;
	if (!revoked && holder == op->me->id)
		return unrecorded(op, word);

	if (worth_probing(op, slot) && ml_alive(domain, holder))
		ml_thread_probe(op->me, slot);
	if (!ml_alive(domain, holder))
		return recover(op, word);
	if (!revoked && op->check != ML_CHECK_NONE && holds_nothing(op, holder))
		return unrecorded(op, word);
	return EBUSY;
}
