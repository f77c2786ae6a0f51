// SPDX-License-Identifier: MIT
/* Leaving, in every case that the faster paths leave, and what follows an EOWNERDEAD. */
#include "api/lock.h"
#include "queue/queue.h"
#include "state/share.h"

void marklock_slow_answer(const marklock_t *lock, struct marklock_record *record)
{
	/* A signal handler that locks a pthread mutex may have suspended the view meanwhile. */
	struct ml_member *me = ml_view()->member ?: &ml_self->private;
	u64 offset = ml_offset(me->domain, lock);

	ml_timeslice_after_read(me, record, offset);
	ml_answer_exit_request(me, record, offset);
}

/* End the caller's exclusive hold, which has one level left. Returns 0 or an errno. */
int ml_exit_outermost(struct ml_op *op)
{
	int err;

	if (unlikely(op->me->inconsistent) && ml_exit_repairable(op))
		return 0;

	ml_policy_before_exit(op);
	err = ml_release(op, false);
	ml_policy_after_exit(op);
	return err;
}

/* Leave one level of a hold of any kind. Returns 0 or an errno. */
int ml_exit(marklock_t *lock)
{
	struct ml_levels levels;
	struct ml_op op;
	int err;

	if (!marklock_in_view(&ml_view()->fast, lock)) {
		err = ml_view_switch(lock, &op.me);
		if (err || marklock_fast_exit(lock, MARKLOCK_NESTED))
			return err;
	}

	err = ml_op_begin(&op, lock);
	if (unlikely(err))
		return err;
	/* A stale record is for ml_release() to find, which can say what has happened. */
	ml_op_find_record(&op);
	levels = ml_levels_of(op.record);
	if (unlikely(!levels.exclusive--))
		return ml_not_holder(&op, "exit");
	return levels.exclusive || levels.shared ? ml_levels_set(&op, levels) :
						   ml_exit_outermost(&op);
}

int marklock_consistent(marklock_t *lock)
{
	struct ml_op op;
	int err = ml_op_begin_own(&op, lock);
	u64 word;

	if (err)
		return err;
	if (!ml_record_holds(op.record))
		return ml_not_holder(&op, "consistent");

	word = ml_word(&op);
	if (!ml_word_inflated(word) || marklock_word_mode(word) != MARKLOCK_MODE_INCONSISTENT)
		return ml_fail(EINVAL, "the lock at %p is consistent already", (void *)lock);
	while (!ml_word_swap(lock, word, ml_word_in_mode(word, MARKLOCK_MODE_ATOMIC)))
		word = ml_word(&op);
	ml_inconsistency_ends(op.me);

	/* The dead holder may have owed any of them a notify. */
	ml_notify_every_set(op.me, op.offset);
	/* A reader has held it alone until now. */
	return ml_levels_set(&op, ml_levels_of(op.record));
}

int marklock_reset(marklock_t *lock)
{
	struct ml_op op;
	int err = ml_op_begin(&op, lock);
	u64 word;

	if (err)
		return err;
	do {
		word = ml_word(&op);
		if (!ml_word_left(word, MARKLOCK_MODE_UNRECOVERABLE))
			return ml_fail(EINVAL, "the lock at %p is not unrecoverable", (void *)lock);
		ml_note_unrecoverable(&op, false);
	} while (!ml_word_swap(lock, word, ml_word_in_mode(word, MARKLOCK_MODE_INCONSISTENT)));
	return 0;
}
