/* SPDX-License-Identifier: MIT */
/*
 * The slow paths' view of one call on one lock. Invariants:
 *
 *  - A word names a thread as its holder only while that thread has a record that holds it.
 *  - A word that has lost its bias never gets one again.
 *  - Whoever finds or sets CONTENDED on a held word, and has made sure that the holder will see
 *    it, may sleep. So may anyone who finds an older contender that is asleep or the heir.
 *  - Every thread that has been queued passes the lock on: it sets CONTENDED when it gets the
 *    lock, and wakes a successor when it gives up.
 */
#ifndef ML_OP_H
#define ML_OP_H

#include "base/word.h"
#include "domain/record.h"
#include "thread/thread.h"

/* How hard an attempt looks into a holder that seems to be alive. */
enum ml_holder_check {
	ML_CHECK_NONE,
	ML_CHECK_RECORD,   /* that it is of this domain */
	ML_CHECK_LIVENESS, /* and that it lives, with a system call only where one could tell more */
	ML_CHECK_KERNEL,   /* and ask the kernel in any case */
};

struct ml_op {
	struct ml_member *me;
	marklock_t *lock;
	u64 offset;
	struct marklock_record *record; /* the caller's, if it has one */
	u64 seen;			/* the word that made the last attempt fail */
	u64 gives_up;			/* when a contender with a deadline will; otherwise 0 */
	uintptr_t site;			/* of the call: locks with no class take theirs from it */
	enum ml_holder_check check;
	bool counted; /* towards its class's bulk operations */
	bool contended;
	bool queued;
	bool patient;  /* it stands by while others use the lock, as a greedy thread does */
	bool entitled; /* to a lock that was left for a successor */
};

static inline int ml_op_begin(struct ml_op *op, const void *lock)
{
	int err;

	*op = (struct ml_op){ .lock = (marklock_t *)lock };
	err = ml_member_at(lock, &op->me);
	if (likely(!err))
		op->offset = ml_offset(op->me->domain, lock);
	return err;
}

/* Also find the caller's record. */
static inline int ml_op_begin_own(struct ml_op *op, const void *lock)
{
	struct marklock_record *home;
	int err = ml_op_begin(op, lock);

	if (unlikely(err))
		return err;

	home = &op->me->slot->records[marklock_record_index((uintptr_t)lock)];
	if (ml_key_is(home->key, (uintptr_t)lock))
		op->record = home;
	else if (unlikely(home->key & MARKLOCK_KEY_SPILLS))
		op->record = ml_spill_find(op->me->domain, op->me->id, op->offset);
	return 0;
}

static inline u64 ml_word(const struct ml_op *op)
{
	/* Pairs with whatever stored it: a holder's record and critical section come before. */
	return load_acquire(&op->lock->word);
}

/* The holder and mode fields of a word that the caller will release by compare-and-swap. */
static inline u32 ml_atomic_hold(const struct ml_member *me)
{
	return me->id << MARKLOCK_HOLDER_SHIFT | MARKLOCK_MODE_ATOMIC;
}

/* The field that counts one more quiet hold than @count, or 0 when it is time to deflate. */
static inline u32 ml_quiet_next(u32 count)
{
	return count < MARKLOCK_QUIET_MAX ? (count + 1) << MARKLOCK_QUIET_SHIFT : 0;
}

static inline int ml_check_deadline(const struct timespec *deadline)
{
	if (marklock_deadline_valid(deadline))
		return 0;
	return ml_fail(EINVAL, "a deadline needs a time with tv_nsec from 0 to 999999999");
}

/* enter.c */
int ml_take(struct ml_op *op, u64 word);
int ml_try_acquire(struct ml_op *op);

/* exit.c */
int ml_release(struct ml_op *op, bool keep_record);
void ml_withdraw(struct ml_op *op);
int ml_not_holder(const struct ml_op *op, const char *call);

/* holder.c */
int ml_holder_examine(struct ml_op *op, u64 word);
int ml_foreign(const struct ml_op *op);

/* inflate.c */
int ml_inflate(struct ml_op *op, u64 *word);
int ml_unbias(struct ml_op *op, u64 *word);

#endif /* ML_OP_H */
