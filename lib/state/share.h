/* SPDX-License-Identifier: MIT */
/* The steps of readers, and of writers among them. share.c has the protocol. */
#ifndef ML_SHARE_H
#define ML_SHARE_H

#include "domain/class.h"
#include "domain/readers.h"
#include "state/op.h"

/* How often a thread has entered a lock in each mode. */
struct ml_levels {
	u32 exclusive;
	u32 shared;
};

/*
 * Read the lock whose free @word this domain may use. The caller's record is of KIND_SHARED already.
 * With @quiet it has made many reads with a fence. False if the word has changed.
 */
static inline bool ml_read_free(const struct ml_member *me, marklock_t *lock, u64 word, bool quiet)
{
	u32 trust = ml_word_open(word) ? marklock_word_trust(word) : 0;
	u64 next;

	if (!ml_reader_list(me, ml_offset(me->domain, lock)) && trust < MARKLOCK_TRUST_UNLISTED)
		trust = MARKLOCK_TRUST_UNLISTED;
	else if (unlikely(quiet) && trust < MARKLOCK_TRUST_UNFENCED && ml_may_bias(me->domain))
		trust++;

	next = ml_word_opened(word, ml_origin(me->domain), trust);
	/* The acquire pairs with the swap that opened the word. */
	return next == word ? load_acquire(&lock->word) == word : ml_word_swap(lock, word, next);
}

/* share.c */
struct ml_levels ml_levels_of(const struct marklock_record *record);
int ml_levels_check(struct ml_levels levels);
int ml_levels_set(struct ml_op *op, struct ml_levels levels);
enum ml_outcome ml_take_shared(struct ml_op *op, u64 word);
enum ml_outcome ml_may_close(struct ml_op *op, u64 word);
u32 ml_first_reader(struct ml_op *op);
u32 ml_next_reader(struct ml_op *op, u32 last);
void ml_closed(struct ml_op *op);
void ml_reopen(struct ml_op *op);
enum ml_outcome ml_upgrade(struct ml_op *op);

#endif /* ML_SHARE_H */
