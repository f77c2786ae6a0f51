// SPDX-License-Identifier: MIT
/* What a garbage collector needs. The threads that use the lock are stopped meanwhile. */
#include "api/lock.h"
#include "domain/names.h"
#include "queue/queue.h"
#include "queue/watcher.h"
#include "state/op.h"

static int begin(struct ml_op *op, marklock_t *lock, u64 *word)
{
	int err = ml_op_begin(op, lock);

	if (err)
		return err;
	*word = ml_word(op);
	return ml_word_check(op->lock, *word);
}

int marklock_grow_older(marklock_t *lock, unsigned int *age)
{
	struct ml_op op;
	u64 word, aged;

	do {
		int err = begin(&op, lock, &word);

		if (err)
			return err;
		aged = word +
		       (marklock_word_age(word) < MARKLOCK_AGE_MAX) * (1U << MARKLOCK_AGE_SHIFT);
	} while (!ml_word_swap(lock, word, aged));

	/* The displaced half has the old age, so the exit must read the word. */
	if (!ml_word_biasable(word) && marklock_word_thread(word))
		ml_request_exit(op.me->domain, marklock_word_thread(word), op.offset);
	if (age)
		*age = marklock_word_age(aged);
	return 0;
}

struct move {
	const struct ml_domain *domain;
	u64 from;
	u64 to;
	bool has_readers;
};

/* Each step is taken for a thread that has a record at the old place. */
typedef int step_fn(const struct move *move, u32 thread);

static int reserve_record(const struct move *move, u32 thread)
{
	struct marklock_record *new;

	if (ml_alive(move->domain, thread))
		return ml_record_add(move->domain, thread, move->to, &new);

	/* A dead thread's slot is not ours to change. */
	__atomic_fetch_or(&ml_slot(move->domain, thread)->retired, ml_generation_bit(thread),
			  __ATOMIC_RELAXED);
	return ml_spill_add(move->domain, thread, move->to, MARKLOCK_KIND_RESERVED, &new);
}

static void drop_record(const struct move *move, u32 thread, u64 offset)
{
	struct marklock_record *record = ml_record_find(move->domain, thread, offset);
	struct marklock_slot *slot = ml_slot(move->domain, thread);

	if (record && ml_alive(move->domain, thread))
		ml_record_remove(move->domain, slot, offset, record);
	else if (record && ml_record_spilled(slot, record))
		ml_spill_remove(record, thread);
}

static int cancel_record(const struct move *move, u32 thread)
{
	drop_record(move, thread, move->to);
	return 0;
}

static int transfer_record(const struct move *move, u32 thread)
{
	struct marklock_record *old = ml_record_find(move->domain, thread, move->from);
	struct marklock_record *new = ml_record_find(move->domain, thread, move->to);

	if (!old || !new)
		return 0;
	new->nested = old->nested;
	ml_record_set_kind(new, old->key & (MARKLOCK_KIND_MASK | MARKLOCK_KEY_NESTED));
	if (!ml_record_spilled(ml_slot(move->domain, thread), new)) {
		/* The slow exit needs no displaced half, and wakes whoever was to be woken. */
		new->in_slot.displaced = 0;
		new->in_slot.exit_request = MARKLOCK_REQUEST_WAKE;
	}
	drop_record(move, thread, move->from);
	return 0;
}

static int step_for(const struct move *move, u32 thread, step_fn *step)
{
	return thread && ml_record_find(move->domain, thread, move->from) ? step(move, thread) : 0;
}

static int for_each_user(const struct move *move, u32 holder, step_fn *step)
{
	int err = step_for(move, holder, step);

	if (move->has_readers) {
		ml_for_each_slot(slot, move->domain) {
			u32 thread = ml_id(ml_occupant(move->domain, slot));

			if (!err && thread != holder)
				err = step_for(move, thread, step);
		}
		return err;
	}
	ml_for_each_queued(scan, move->domain, NULL, move->from) {
		u32 thread = ml_id(ml_identity(move->domain, scan.at.slot));

		if (!err && thread != holder)
			err = step_for(move, thread, step);
	}
	return err;
}

static int begin_move(struct ml_op *op, struct move *move, const void *to)
{
	struct ml_op target;
	int err = ml_op_begin(&target, to);

	if (err)
		return err;
	if (target.me != op->me)
		return ml_fail(EXDEV, "%p cannot move into or out of a region", (void *)op->lock);
	*move = (struct move){ op->me->domain, op->offset, target.offset, false };
	return 0;
}

static void move_queues(struct ml_member *me, const struct move *move)
{
	ml_for_each_queued(scan, me->domain, me, move->from)
		ml_queue_rekey(me, &scan.at, move->from, move->to);
	ml_roster_move(me->domain, move->from, move->to);
}

static void move_death(const struct move *move)
{
	struct marklock_death *deaths = move->domain->header->deaths;
	struct marklock_death *old = &deaths[ml_hash(move->from, MARKLOCK_DEATH_BITS)];
	struct marklock_death *new = &deaths[ml_hash(move->to, MARKLOCK_DEATH_BITS)];
	struct marklock_death moved = { .lock = move->to, .who = old->who };

	if (old->lock == move->from) {
		*old = (struct marklock_death){ 0 };
		*new = moved;
	} else if (new->lock == move->to) {
		*new = (struct marklock_death){ 0 };
	}
}

int marklock_move(marklock_t *from, marklock_t *to)
{
	struct move move;
	struct ml_op op;
	u64 word;
	int err = begin(&op, from, &word);

	if (!err)
		err = begin_move(&op, &move, to);
	if (err || move.from == move.to)
		return err;

	move.has_readers = ml_word_shared(word);
	/* Any record for the new place is of a lock that was freed there while it was held. */
	if (marklock_word_thread(word))
		cancel_record(&move, marklock_word_thread(word));
	for_each_user(&move, 0, cancel_record);

	err = for_each_user(&move, marklock_word_thread(word), reserve_record);
	for_each_user(&move, marklock_word_thread(word), err ? cancel_record : transfer_record);
	if (err)
		return err;

	/* Its readers are listed for the old place. */
	store_relaxed(&to->word, ml_word_open(word) ? ml_word_unlisted(word) : word);
	move_queues(op.me, &move);
	move_death(&move);
	ml_name_move(move.domain, move.from, move.to);
	return 0;
}

int marklock_cond_move(marklock_cond_t *from, marklock_cond_t *to)
{
	struct move move;
	struct ml_op op;
	int err = ml_op_begin(&op, from);

	if (!err)
		err = begin_move(&op, &move, to);
	if (!err && move.from != move.to)
		move_queues(op.me, &move);
	return err;
}

int marklock_deflate(marklock_t *lock)
{
	struct ml_op op;
	int err = ml_op_begin(&op, lock);

	/* Only a writer can tell that no reader is left. */
	if (!err && ml_word_open(ml_word(&op)) && !ml_enter(lock, 0, NULL))
		err = ml_exit(lock);
	return err ?: (int)ml_deflate(&op);
}

int marklock_mark(marklock_t *lock, void *forwardee)
{
	struct ml_op op;
	int err = ml_op_begin(&op, lock);

	if (err)
		return err;
	if ((uintptr_t)forwardee & MARKLOCK_TAG_MASK)
		return ml_fail(EINVAL, "the forwarding address %p is not 8-aligned", forwardee);
	/* Pairs with the acquire in marklock_marked(), for a collector with several threads. */
	store_release(&lock->word, (uintptr_t)forwardee | MARKLOCK_TAG_MARKED);
	return 0;
}

bool marklock_marked(const marklock_t *lock, void **forwardee)
{
	u64 word = load_acquire(&lock->word);

	if (marklock_word_tag(word) != MARKLOCK_TAG_MARKED)
		return false;
	if (forwardee)
		*forwardee = (void *)(uintptr_t)ml_word_retag(word, 0);
	return true;
}
