// SPDX-License-Identifier: MIT
/* What becomes of a lock that was taken from the dead: its repair, or the next holder's try. */
#include "api/lock.h"
#include "base/tsan.h"
#include "domain/names.h"
#include "queue/queue.h"

void marklock_set_repair(marklock_region_t *region, int (*repair)(marklock_t *lock, void *arg),
			 void *arg)
{
	struct ml_domain *domain = ml_region_domain(region);

	ml_fork_notice();
	pthread_mutex_lock(&ml_threads_lock);
	domain->repairers[!domain->repairer] = (struct ml_repairer){ repair, arg };
	/* The child of a fork finds the old pair or the new. Its reader takes the lock. */
	store_release(&domain->repairer, !domain->repairer);
	pthread_mutex_unlock(&ml_threads_lock);
}

static struct ml_repairer repairer_of(const struct ml_domain *domain)
{
	struct ml_repairer repairer;

	pthread_mutex_lock(&ml_threads_lock);
	repairer = domain->repairers[domain->repairer];
	pthread_mutex_unlock(&ml_threads_lock);
	return repairer;
}

void marklock_keep_repairable(void)
{
	if (!ml_member_existing(&ml_private))
		return;
	pthread_mutex_lock(&ml_threads_lock);
	for (struct ml_member *member = &ml_self->private; member; member = member->next)
		member->keeps_repairable = member->inconsistent;
	pthread_mutex_unlock(&ml_threads_lock);
}

/* One of the caller's inconsistent locks is consistent now, or is about to be released. */
void ml_inconsistency_ends(struct ml_member *me)
{
	if (me->inconsistent && !--me->inconsistent)
		me->keeps_repairable = false;
}

static bool holds_inconsistent(const struct ml_op *op)
{
	u64 word = ml_word(op);

	return ml_word_inflated(word) && marklock_word_holder(word) == op->me->id &&
	       marklock_word_mode(word) == MARKLOCK_MODE_INCONSISTENT;
}

/* Release every level of the caller's hold, and leave the word as its death would. */
static void pass_on(struct ml_op *op)
{
	u64 word;

	/* As after a death, a waiter must not sleep on for want of a contender. */
	ml_notify_every_set(op->me, op->offset);
	ml_tsan_release(op->lock);
	do
		word = ml_word(op);
	while (!ml_word_swap(op->lock, word, ml_word_abandoned(word)));

	op->queued = true; /* so that it wakes a successor */
	ml_policy_gave_up(op->me->thread);
	ml_withdraw(op);
}

/* Say that the lock is about to become @unrecoverable, or to be so no more. It is only for display. */
void ml_note_unrecoverable(const struct ml_op *op, bool unrecoverable)
{
	if (op->me->domain->region)
		ml_name_set(op->me->domain, op->offset + ML_UNRECOVERABLE_NOTE,
			    unrecoverable ? "unrecoverable" : "");
}

/* For an outermost exit by a thread that holds some inconsistent lock. True if that has been done. */
bool ml_exit_repairable(struct ml_op *op)
{
	bool keeps = op->me->keeps_repairable;

	if (!holds_inconsistent(op))
		return false;
	ml_inconsistency_ends(op->me);
	if (keeps)
		pass_on(op);
	else
		ml_note_unrecoverable(op, true);
	return keeps;
}

static int run(struct ml_repairer repairer, marklock_t *lock)
{
	ML_SAVE_ERRNO_NO_CANCEL;

	return repairer.repair(lock, repairer.arg);
}

/*
 * For an enter or a wait that has just taken an inconsistent lock. Returns what that call does: 0,
 * EOWNERDEAD if there is no repairer, or with no hold ENOTRECOVERABLE.
 */
int ml_repair(const struct ml_op *taken)
{
	struct ml_repairer repairer = repairer_of(taken->me->domain);
	marklock_t *lock = taken->lock;
	struct ml_op op;
	int result;

	taken->me->inconsistent++;
	if (!repairer.repair)
		return EOWNERDEAD;
	result = run(repairer, lock);

	/* It may have made any call, fork() included, so nothing in @taken is good any more. */
	if (ml_op_begin_own(&op, lock) || !ml_record_holds(op.record) ||
	    marklock_word_thread(ml_word(&op)) != op.me->id)
		return ml_fail(ENOTRECOVERABLE,
			       "the repairer of the lock at %p returned without it", (void *)lock);
	if (!result)
		return holds_inconsistent(&op) ? marklock_consistent(lock) : 0;

	if (holds_inconsistent(&op))
		ml_inconsistency_ends(op.me);
	pass_on(&op);
	return ml_fail(ENOTRECOVERABLE,
		       "the repairer of the lock at %p returned %d; the next holder tries again",
		       (void *)lock, result);
}
