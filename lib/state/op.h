/* SPDX-License-Identifier: MIT */
/*
 * One call on one lock, and the steps that change a word for it. No step here blocks on a lock.
 *
 *  - A word names a thread as its holder only while that thread has a record that holds it.
 *  - A word that has lost its bias gets no other but a lease.
 *  - Whoever finds or sets CONTENDED on a held word, and has made sure that the holder will see
 *    it, may sleep. So may anyone who finds a successor.
 *  - Every thread that has been queued passes the lock on: it sets CONTENDED when it gets the
 *    lock, and wakes a successor when it gives up.
 */
#ifndef ML_OP_H
#define ML_OP_H

#include "base/assert.h"
#include "base/word.h"
#include "domain/record.h"
#include "thread/thread.h"

/* How a step has ended. All but ML_RETRY are the errno that a public call returns for it. */
enum ml_outcome {
	ML_RETRY = -1, /* the word has changed: read it again */
	ML_DONE = 0,
	ML_BUSY = EBUSY, /* another thread holds the lock, or it was left for a successor */
	ML_HOLDER_DIED = EOWNERDEAD, /* the caller holds it now, and must repair the data */
	ML_UNRECOVERABLE = ENOTRECOVERABLE,
	ML_FOREIGN = EXDEV, /* the word belongs to another domain */
	ML_MARKED = ESTALE,
	ML_NO_LOCK = EINVAL,
	ML_TIMED_OUT = ETIMEDOUT,
};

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
	u64 gives_way_to;    /* the contender to which it leaves a free lock, in one state; */
	u64 gives_way_until; /* and for how long, or 0 */
	uintptr_t site;	     /* of the call: locks with no class take theirs from it */
	enum ml_holder_check check;
	u32 trust;	       /* of the open word that it has begun to close */
	u32 reader;	       /* for which it waits meanwhile, or 0 */
	bool closing;	       /* it has the word, but readers may be left */
	bool shared;	       /* it wants to read */
	bool passes_on;	       /* it reads now, and has to wake a successor */
	bool counted;	       /* towards its class's bulk operations */
	bool contended;	       /* it has found the lock busy, and so takes no bias */
	bool queued;	       /* its slot is in the lock's entry queue, or in a wait set */
	bool interruptible;    /* an interrupt ends its contention */
	bool last_try;	       /* it only tries, or its deadline has passed */
	bool may_take_handoff; /* it was woken for the lock, or its successor has stalled */
};

/* op.c */
void ml_op_drop_stale(struct ml_op *op);
bool ml_op_sound(const struct ml_op *op);

/* Begin a call on @lock, joining its domain if need be. Returns 0 or an errno. */
static inline int ml_op_begin(struct ml_op *op, const void *lock)
{
	int err;

	*op = (struct ml_op){ .lock = (marklock_t *)lock };
	err = ml_member_at(lock, &op->me);
	if (likely(!err)) {
		op->lock = ml_resolve(op->me->domain, lock);
		op->offset = ml_offset(op->me->domain, op->lock);
	}
	return err;
}

/* Set op->record to the caller's record for the lock's address, if it has one. It may be stale. */
static inline void ml_op_find_record(struct ml_op *op)
{
	uintptr_t address = (uintptr_t)op->lock;
	struct marklock_record *home = &op->me->slot->records[marklock_record_index(address)];

	if (ml_key_is(home->key, address))
		op->record = home;
	else if (unlikely(home->key & MARKLOCK_KEY_SPILLS))
		op->record = ml_spill_find(op->me->domain, op->me->id, op->offset);
}

/* Begin a call, and find the caller's record. One that outlived its lock is dropped instead. */
static inline int ml_op_begin_own(struct ml_op *op, const void *lock)
{
	int err = ml_op_begin(op, lock);

	if (unlikely(err))
		return err;
	ml_op_find_record(op);
	if (op->record && (ml_record_kind(op->record) == MARKLOCK_KIND_BIASED ||
			   !marklock_held_by(load_relaxed(&op->lock->low),
					     ml_hold(op->me->id, MARKLOCK_MODE_PLAIN))))
		ml_op_drop_stale(op);
	return 0;
}

static inline bool ml_op_interrupted(const struct ml_op *op)
{
	return unlikely(op->interruptible) && ml_interrupt_pending(op->me);
}

/* The thread that is in the caller's way: a reader, or the holder in op->seen; or 0. */
static inline u32 ml_blocker(const struct ml_op *op)
{
	return op->reader ?: ml_word_biasable(op->seen) ? 0 : marklock_word_holder(op->seen);
}

static inline u64 ml_word(const struct ml_op *op)
{
	/* Pairs with whatever stored it: a holder's record and critical section come before. */
	return load_acquire(&op->lock->word);
}

/* Make the transition from @word to @next, with a full fence. False if the word has changed. */
static inline bool ml_word_swap(marklock_t *lock, u64 word, u64 next)
{
	ml_assert(ml_word_sound(next) || !ml_word_sound(word), "a sound word stays sound");
	ml_assert(ml_word_biasable(word) || !ml_word_biasable(next) || marklock_word_leased(next),
		  "a bias comes back only as a lease");
	ml_assert(ml_word_biasable(word) || !marklock_word_hash(word) ||
			  (marklock_word_hash(word) == marklock_word_hash(next) &&
			   !ml_word_biasable(next)),
		  "a hash never changes");
	ml_assert(marklock_word_age(next) >= marklock_word_age(word), "an age never falls");
	return cas64(lock, word, next);
}

/* acquire.c */
enum ml_outcome ml_take(struct ml_op *op, u64 word);
enum ml_outcome ml_try_acquire(struct ml_op *op);

/* release.c */
enum ml_outcome ml_release(struct ml_op *op, bool keep_record);
void ml_withdraw(struct ml_op *op);
void ml_step_back(struct ml_op *op);
void ml_answer_exit_request(struct ml_member *me, struct marklock_record *record, u64 offset);

/* recover.c; both return an enum ml_outcome */
int ml_holder_examine(struct ml_op *op, u64 word);
int ml_foreign(const struct ml_op *op);

/* inflate.c */
enum ml_outcome ml_unbias(struct ml_op *op, u64 *word);
bool ml_inflate_word(struct ml_op *op, u64 word, u32 hash);
enum ml_outcome ml_inflate(struct ml_op *op, u64 *word);
enum ml_outcome ml_hold_atomically(struct ml_op *op, u64 *word);
bool ml_flag_holder(struct ml_op *op, u32 flags);
void ml_cancel_handoff(struct ml_op *op);
enum ml_outcome ml_deflate(struct ml_op *op);

#endif /* ML_OP_H */
