// SPDX-License-Identifier: MIT
/* Readers, in every case that their inline paths leave; and changes from one mode to the other. */
#include "api/lock.h"
#include "base/tsan.h"
#include "queue/queue.h"
#include "state/share.h"

/* Go on from an inline enter that has @begun, if the lock is free, has no flag and no bias. */
static bool read_with_a_fence(marklock_t *lock)
{
	const struct ml_view *view = ml_view();
	u64 word = load_relaxed(&lock->word);

	return (ml_word_open_to(word, ml_origin(view->domain)) || ml_word_quietly_free(word) ||
		ml_word_is_unlocked(word) || ml_word_fresh(word)) &&
	       ml_read_free(view->member, lock, word, ml_reads_are_quiet(&view->thread->policy));
}

static int reenter_shared(struct ml_op *op)
{
	struct ml_levels levels = ml_levels_of(op->record);

	if (ml_record_kind(op->record) == MARKLOCK_KIND_SHARED)
		return ml_nest(op);
	if (!ml_record_holds(op->record) || ml_word_shared(ml_word(op)))
		return ml_interrupted_itself(op);
	levels.shared++;
	return ml_levels_set(op, levels);
}

/* Enter a lock in any state as a reader. Returns 0 or an errno. */
int ml_enter_shared(marklock_t *lock, u64 deadline)
{
	struct ml_op op;
	int err;

	ml_policy_enter(lock);
	err = ml_op_begin_own(&op, lock);
	if (unlikely(err))
		return err;
	if (op.record)
		return reenter_shared(&op);

	op.shared = true;
	err = ml_acquire(&op, deadline);
	if (op.passes_on)
		ml_wake(op.me, op.offset, ML_IN_ANY_CASE);
	if (likely(err != ML_HOLDER_DIED))
		return err;

	/* It holds the lock alone, until that is consistent. */
	err = ml_repair(&op);
	if ((err && err != EOWNERDEAD) || ml_op_begin_own(&op, lock))
		return err;
	return ml_levels_set(&op, (struct ml_levels){ .shared = 1 }) ?: err;
}

static int enter_shared(marklock_t *lock, struct marklock_record *begun, u64 deadline)
{
	if (likely(begun)) {
		if (likely(read_with_a_fence(lock)))
			return 0;
		marklock_clear_record(lock, begun, 0);
	}
	return ml_enter_shared(lock, deadline);
}

int marklock_slow_enter_shared(marklock_t *lock, struct marklock_record *begun)
{
	return enter_shared(lock, begun, ML_NEVER);
}

int marklock_slow_try_enter_shared(marklock_t *lock, struct marklock_record *begun)
{
	return enter_shared(lock, begun, 0);
}

int marklock_slow_enter_shared_until(marklock_t *lock, struct marklock_record *begun,
				     const struct timespec *deadline)
{
	return ml_check_deadline(deadline) ?:
					     enter_shared(lock, begun, ml_program_deadline(deadline));
}

static int not_reader(const struct ml_op *op, const char *call)
{
	return ml_fail(EPERM, "%s by a thread that does not read the lock at %p", call,
		       (void *)op->lock);
}

int marklock_slow_exit_shared(marklock_t *lock)
{
	struct ml_levels levels;
	struct ml_op op;
	int err = ml_op_begin(&op, lock);

	if (unlikely(err))
		return err;
	ml_op_find_record(&op);
	levels = ml_levels_of(op.record);
	if (unlikely(!op.record || !levels.shared--))
		return not_reader(&op, "exit_shared");

	if (ml_record_holds(op.record))
		return levels.exclusive || levels.shared ? ml_levels_set(&op, levels) :
							   ml_exit_outermost(&op);
	if (levels.shared) {
		marklock_unnest(op.record);
	} else {
		ml_tsan_release(lock);
		ml_withdraw(&op);
	}
	return 0;
}

/* Begin a call, and give the caller's levels of the lock. They are none after an error. */
static struct ml_levels begin(struct ml_op *op, marklock_t *lock, int *err)
{
	*err = ml_op_begin_own(op, lock);
	return ml_levels_of(op->record);
}

int marklock_downgrade(marklock_t *lock)
{
	struct ml_op op;
	int err;
	struct ml_levels levels = begin(&op, lock, &err);

	if (!levels.exclusive)
		return err ?: ml_not_holder(&op, "downgrade");
	return ml_levels_set(&op, (struct ml_levels){ levels.exclusive - 1, levels.shared + 1 });
}

int marklock_try_upgrade(marklock_t *lock)
{
	struct ml_op op;
	int err;
	struct ml_levels levels = begin(&op, lock, &err);

	if (!levels.shared)
		return err ?: not_reader(&op, "try_upgrade");
	levels = (struct ml_levels){ levels.exclusive + 1, levels.shared - 1 };

	if (!ml_record_holds(op.record)) {
		err = ml_levels_check(levels) ?: (int)ml_upgrade(&op);
		if (err)
			return err;
		ml_tsan_acquire(lock);
	}
	return ml_levels_set(&op, levels);
}
