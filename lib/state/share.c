// SPDX-License-Identifier: MIT
/*
 * Readers. A word with the shared tag is open, or is being closed by a writer that it names.
 *
 *	free			-> open		by a reader, or by a holder that downgrades
 *	open			-> closing	by a writer, as it would take any free word
 *	closing, no reader left	-> inflated, held
 *	closing			-> open		if the writer gives up or dies
 *
 * Whoever finds a closing word contends for it as for any held one. So queues, handoffs and loans
 * serve both sides, and a death costs nothing until the tag has gone.
 *
 *	reader				writer
 *	  store its record		  close the word
 *	  fence, or (A) of inline.h	  full fence, or a handshake with all
 *	  load the word: open		  load the records
 *
 * An open word's trust says which of these it takes, and whether its readers are listed. It rises
 * with reads, and each write ends it. selftests/models/readers.pml has this.
 */
#include "base/tsan.h"
#include "queue/queue.h"
#include "state/bias.h"
#include "state/share.h"

/* The levels of a @record, which may be NULL. */
struct ml_levels ml_levels_of(const struct marklock_record *record)
{
	if (record && marklock_kind_reads(ml_record_kind(record)))
		return (struct ml_levels){ .shared = record->nested + 1 };
	if (!ml_record_holds(record))
		return (struct ml_levels){ 0 };
	return (struct ml_levels){ marklock_exclusive_levels(record->nested),
				   marklock_shared_levels(record->nested) };
}

/* Returns EAGAIN if a thread that holds a lock alone cannot have @levels. */
int ml_levels_check(struct ml_levels levels)
{
	if (!levels.shared ||
	    (levels.exclusive <= MARKLOCK_MIXED_MAX && levels.shared <= MARKLOCK_MIXED_MAX))
		return 0;
	return ml_fail(EAGAIN, "a lock that is held in both modes has at most %u levels of each",
		       MARKLOCK_MIXED_MAX);
}

static void store_count(struct marklock_record *record, u32 nested)
{
	u64 flag = nested && !(nested & MARKLOCK_MIXED) ? MARKLOCK_KEY_NESTED : 0;

	record->nested = nested;
	marklock_set_key(record, (record->key & ~(u64)MARKLOCK_KEY_NESTED) | flag);
}

/* Open the word that the caller holds or is closing. Returns whether it owes a wake-up now. */
static bool open_held(struct ml_op *op, u32 trust)
{
	u64 word, next;

	do {
		word = ml_word(op);
		next = ml_word_opened(word, ml_origin(op->me->domain), trust) |
		       (word & MARKLOCK_HANDOFF);
	} while (!ml_word_swap(op->lock, word, next));
	return word & MARKLOCK_CONTENDED;
}

/* Open the word, for a caller with a record of KIND_TURNING, and stay as a reader. */
static void stay_as_reader(struct ml_op *op, u32 trust)
{
	ml_waking_begin(op->me);
	if (!ml_reader_list(op->me, op->offset) && trust < MARKLOCK_TRUST_UNLISTED)
		trust = MARKLOCK_TRUST_UNLISTED;
	open_held(op, trust);
	ml_record_set_kind(op->record, MARKLOCK_KIND_SHARED);
	/* Whatever the flags were: waiters that the caller has notified set none. */
	ml_wake(op->me, op->offset, ML_IN_ANY_CASE);
	ml_waking_end(op->me);
}

/*
 * Give the caller, who holds the lock alone, @levels that are not both 0. With no exclusive one it
 * becomes an ordinary reader, once the lock is consistent. Returns 0 or an errno.
 */
int ml_levels_set(struct ml_op *op, struct ml_levels levels)
{
	u64 word;
	int err;

	if (!levels.shared) {
		store_count(op->record, levels.exclusive - 1);
		return 0;
	}

	err = ml_levels_check(levels) ?: (int)ml_hold_atomically(op, &word);
	if (err)
		return err;
	if (levels.exclusive || marklock_word_mode(word) == MARKLOCK_MODE_INCONSISTENT) {
		store_count(op->record, marklock_mixed_levels(levels.exclusive, levels.shared));
		return 0;
	}

	ml_tsan_release(op->lock);
	ml_record_set_kind(op->record, MARKLOCK_KIND_TURNING);
	store_count(op->record, levels.shared - 1);
	stay_as_reader(op, 0);
	return 0;
}

/* ml_take() for a reader, where @word is free and consistent. */
enum ml_outcome ml_take_shared(struct ml_op *op, u64 word)
{
	if (ml_word_open(word) && !ml_open_is_ours(op, word))
		return ml_foreign(op);

	ml_record_set_kind(op->record, MARKLOCK_KIND_SHARED);
	if (!ml_read_free(op->me, op->lock, word, ml_reads_are_quiet(&op->me->thread->policy))) {
		ml_step_back(op);
		return ML_RETRY;
	}
	/* There will be no exit to act on these flags. */
	op->passes_on = op->queued || (ml_word_inflated(word) &&
				       (word & (MARKLOCK_CONTENDED | MARKLOCK_HANDOFF)));
	return ML_DONE;
}

/* The reader that follows @last, or 0 for the first, among those that the caller can see by now. */
u32 ml_next_reader(struct ml_op *op, u32 last)
{
	struct ml_member *me = op->me;
	bool probe = op->check >= ML_CHECK_LIVENESS;

	do
		last = ml_reader_after(me, op->offset, last, op->trust < MARKLOCK_TRUST_UNLISTED);
	while (last && probe && !ml_thread_probe(me, ml_slot(me->domain, last)));
	return last;
}

/* Before a writer takes the open @word. One that will not wait leaves readers undisturbed. */
enum ml_outcome ml_may_close(struct ml_op *op, u64 word)
{
	if (!ml_open_is_ours(op, word))
		return ml_foreign(op);
	op->trust = marklock_word_trust(word);
	return op->last_try && ml_next_reader(op, 0) ? ML_BUSY : ML_DONE;
}

/* The first reader, or 0, for a caller that has just begun to close the word. No more can come. */
u32 ml_first_reader(struct ml_op *op)
{
	if (op->trust == MARKLOCK_TRUST_UNFENCED)
		ml_handshake(op->me, 0);
	return ml_next_reader(op, 0);
}

/* The last reader has left, so the caller holds the lock. If it has slept, it passes it on. */
void ml_closed(struct ml_op *op)
{
	u64 word;

	do
		word = ml_word(op);
	while (!ml_word_swap(op->lock, word,
			     ml_word_closed(word) | (op->queued ? MARKLOCK_CONTENDED : 0)));
	op->closing = false;
	if (ml_listing_is_due(&op->me->thread->policy))
		ml_readers_unlist_idle(op->me->domain, op->offset);
}

/* Give up closing the word. The caller has to call ml_withdraw() next. */
void ml_reopen(struct ml_op *op)
{
	op->queued |= open_held(op, op->trust);
	op->closing = false;
}

/* Take the word for a reader, if it is the only one. Its record then is of one exclusive level. */
enum ml_outcome ml_upgrade(struct ml_op *op)
{
	u32 hold = ml_hold(op->me->id, MARKLOCK_MODE_ATOMIC);
	enum ml_outcome outcome;
	u64 word;

	op->check = ML_CHECK_LIVENESS;
	op->last_try = true;
	ml_record_set_kind(op->record, MARKLOCK_KIND_TURNING);
	do {
		word = ml_word(op);
		outcome = ml_word_check(op->lock, word);
		if (!outcome)
			outcome = ml_word_open(word) ? ml_may_close(op, word) :
						       ml_holder_examine(op, word);
		if (!outcome &&
		    !ml_word_swap(op->lock, word, ml_word_acquired_inflated(word, hold)))
			outcome = ML_RETRY;
	} while (outcome == ML_RETRY);

	if (outcome) {
		ml_record_set_kind(op->record, MARKLOCK_KIND_SHARED);
		return outcome;
	}
	op->queued = word & MARKLOCK_HANDOFF;
	if (ml_first_reader(op)) {
		stay_as_reader(op, op->trust);
		return ML_BUSY;
	}

	ml_closed(op);
	store_count(op->record, 0);
	ml_record_set_atomic(op->me->slot, op->record);
	return ML_DONE;
}
