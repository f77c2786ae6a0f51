/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The mark word. docs/word.md has the transitions.
 *
 *             63       43 42   32|31   25 24   11 10  9   8   7 6   3 2 0
 *  biased    [  thread   |     stamp     |     class    |epoch| age |101]
 *  unlocked  [0|      hash       |             0          | S | age |001]
 *  thin      [0|      hash       |    thread     |mode| 0 | 0 | age |000]
 *  inflated  [0|      hash       |    thread     |mode| H | C | age |010]
 *  either, in mode REVOKED and with no hash:
 *            [1|  0  |   stamp   |              as above                 ]
 *  open      [0|      hash       | trust, origin | 0  | H | C | age |110]
 *  closing   [0|      hash       |    thread     |mode| H | C | age |110]
 *  marked    [             a collector's forwarding address         |011]
 *
 * All-zero is a fresh lock that has no class yet. A hash of 0 is no hash. Apart from a biased
 * one, a word is locked and unlocked through its low half alone, so no exit can lose a hash.
 *
 * A lease is a bias in MARKLOCK_CLASS_OF_LEASES, which an unlocked word with no hash can get.
 *
 * Only the domain that revoked a bias can see the record which says whether it is held. So a
 * REVOKED word keeps the bias's stamp: in its high half, or as check bits in a hash that it takes.
 */
#ifndef MARKLOCK_WORD_H
#define MARKLOCK_WORD_H

#include <linux/types.h>

#define MARKLOCK_TAG_MASK     7U
#define MARKLOCK_TAG_THIN     0U
#define MARKLOCK_TAG_UNLOCKED 1U
#define MARKLOCK_TAG_INFLATED 2U
#define MARKLOCK_TAG_MARKED   3U
#define MARKLOCK_TAG_BIASED   5U
#define MARKLOCK_TAG_SHARED   6U /* inflated, and it may have readers */

#define MARKLOCK_FIELD_MAX(bits) ((1U << (bits)) - 1)

#define MARKLOCK_AGE_SHIFT 3
#define MARKLOCK_AGE_BITS  4
#define MARKLOCK_AGE_MAX   MARKLOCK_FIELD_MAX(MARKLOCK_AGE_BITS)
#define MARKLOCK_AGE_MASK  (MARKLOCK_AGE_MAX << MARKLOCK_AGE_SHIFT)

#define MARKLOCK_HASH_SHIFT 32
#define MARKLOCK_HASH_BITS  31

/* The high half has no hash, but the stamp of a bias that has been revoked. */
#define MARKLOCK_STAMPED (1ULL << 63)

/* A thread is a slot of its domain, counted from 1, and the generation of that slot. */
#define MARKLOCK_SLOT_BITS	 15
#define MARKLOCK_GENERATION_BITS 6
#define MARKLOCK_THREAD_BITS	 (MARKLOCK_SLOT_BITS + MARKLOCK_GENERATION_BITS)

/* Biased. The stamp is a random number that tells one domain's biases from another's. */
#define MARKLOCK_EPOCH_SHIFT 7
#define MARKLOCK_EPOCH_BITS  2
#define MARKLOCK_CLASS_SHIFT (MARKLOCK_EPOCH_SHIFT + MARKLOCK_EPOCH_BITS)
#define MARKLOCK_CLASS_BITS  16
#define MARKLOCK_STAMP_SHIFT (MARKLOCK_CLASS_SHIFT + MARKLOCK_CLASS_BITS)
#define MARKLOCK_STAMP_BITS  18
#define MARKLOCK_OWNER_SHIFT (MARKLOCK_STAMP_SHIFT + MARKLOCK_STAMP_BITS)

/* It has no bulk operations, and so one epoch. */
#define MARKLOCK_CLASS_OF_LEASES 63U

/* Unlocked. S shows a thread that counts its streak of holds that nobody else has had one. */
#define MARKLOCK_STREAK (1U << 7)

/* Inflated. C obliges the holder to wake a successor, and H to leave the lock to a successor. */
#define MARKLOCK_CONTENDED (1U << 7)
#define MARKLOCK_HANDOFF   (1U << 8)

/*
 * The mode of a held word says how its holder will release it:
 *
 *  PLAIN         by a store that does not read the word: flags reach it only by a handshake
 *  REVOKED       it had a bias, and holds the lock if and only if its lock record says so
 *  ATOMIC        by compare-and-swap
 *  INCONSISTENT  likewise, and the data is inconsistent since an earlier holder died
 *
 * On an inflated word with no holder, INCONSISTENT earns the next holder EOWNERDEAD, and
 * UNRECOVERABLE earns everybody ENOTRECOVERABLE. The generation bits of such a word count its quiet
 * holds: those since it last saw contention.
 */
#define MARKLOCK_MODE_SHIFT	    9
#define MARKLOCK_MODE_MASK	    (3U << MARKLOCK_MODE_SHIFT)
#define MARKLOCK_MODE_PLAIN	    (0U << MARKLOCK_MODE_SHIFT)
#define MARKLOCK_MODE_REVOKED	    (1U << MARKLOCK_MODE_SHIFT)
#define MARKLOCK_MODE_ATOMIC	    (2U << MARKLOCK_MODE_SHIFT)
#define MARKLOCK_MODE_INCONSISTENT  (3U << MARKLOCK_MODE_SHIFT)
#define MARKLOCK_MODE_UNRECOVERABLE MARKLOCK_MODE_REVOKED

#define MARKLOCK_HOLDER_SHIFT 11
#define MARKLOCK_QUIET_SHIFT  (MARKLOCK_HOLDER_SHIFT + MARKLOCK_SLOT_BITS)
#define MARKLOCK_QUIET_MAX    MARKLOCK_FIELD_MAX(MARKLOCK_GENERATION_BITS)

/*
 * Shared. In mode ATOMIC the word is closing: it names a writer, which waits for the readers. In mode
 * PLAIN it is open to the readers of one domain, whose origin is its stamp below a bit that is set for
 * private memory. The trust says what those readers may leave out.
 */
#define MARKLOCK_ORIGIN_BITS	(MARKLOCK_STAMP_BITS + 1)
#define MARKLOCK_TRUST_SHIFT	(MARKLOCK_HOLDER_SHIFT + MARKLOCK_ORIGIN_BITS)
#define MARKLOCK_TRUST_BITS	2
#define MARKLOCK_TRUST_UNLISTED 2U /* a writer has to look at every thread */
#define MARKLOCK_TRUST_UNFENCED 3U /* and run a handshake first */

static inline __u32 marklock_word_field(__u64 word, unsigned int shift, unsigned int bits)
{
	return (__u32)(word >> shift) & MARKLOCK_FIELD_MAX(bits);
}

static inline __u32 marklock_word_tag(__u64 word)
{
	return (__u32)word & MARKLOCK_TAG_MASK;
}

static inline __u32 marklock_word_age(__u64 word)
{
	return marklock_word_field(word, MARKLOCK_AGE_SHIFT, MARKLOCK_AGE_BITS);
}

static inline __u32 marklock_word_hash(__u64 word)
{
	if (word & MARKLOCK_STAMPED)
		return 0;
	return marklock_word_field(word, MARKLOCK_HASH_SHIFT, MARKLOCK_HASH_BITS);
}

static inline __u32 marklock_word_epoch(__u64 word)
{
	return marklock_word_field(word, MARKLOCK_EPOCH_SHIFT, MARKLOCK_EPOCH_BITS);
}

static inline __u32 marklock_word_class(__u64 word)
{
	return marklock_word_field(word, MARKLOCK_CLASS_SHIFT, MARKLOCK_CLASS_BITS);
}

static inline __u32 marklock_word_stamp(__u64 word)
{
	return marklock_word_field(word, MARKLOCK_STAMP_SHIFT, MARKLOCK_STAMP_BITS);
}

/* The thread that a biased word names, or 0 if it is anonymous. */
static inline __u32 marklock_word_owner(__u64 word)
{
	return marklock_word_field(word, MARKLOCK_OWNER_SHIFT, MARKLOCK_THREAD_BITS);
}

static inline int marklock_word_leased(__u64 word)
{
	return marklock_word_tag(word) == MARKLOCK_TAG_BIASED &&
	       marklock_word_class(word) == MARKLOCK_CLASS_OF_LEASES;
}

static inline int marklock_word_inflated(__u64 word)
{
	return marklock_word_tag(word) == MARKLOCK_TAG_INFLATED ||
	       marklock_word_tag(word) == MARKLOCK_TAG_SHARED;
}

static inline int marklock_word_open(__u64 word)
{
	return (word & (MARKLOCK_MODE_MASK | MARKLOCK_TAG_MASK)) == MARKLOCK_TAG_SHARED;
}

static inline __u32 marklock_word_origin(__u64 word)
{
	return marklock_word_field(word, MARKLOCK_HOLDER_SHIFT, MARKLOCK_ORIGIN_BITS);
}

static inline __u32 marklock_word_trust(__u64 word)
{
	return marklock_word_field(word, MARKLOCK_TRUST_SHIFT, MARKLOCK_TRUST_BITS);
}

/* The thread that an unlocked, thin, inflated or shared word names, or 0. */
static inline __u32 marklock_word_holder(__u64 word)
{
	if (marklock_word_open(word) ||
	    !marklock_word_field(word, MARKLOCK_HOLDER_SHIFT, MARKLOCK_SLOT_BITS))
		return 0;
	return marklock_word_field(word, MARKLOCK_HOLDER_SHIFT, MARKLOCK_THREAD_BITS);
}

/* The thread that any word names, or 0: the only one whose record can be a hold on the lock. */
static inline __u32 marklock_word_thread(__u64 word)
{
	switch (marklock_word_tag(word)) {
	case MARKLOCK_TAG_BIASED:
		return marklock_word_owner(word);
	case MARKLOCK_TAG_THIN:
	case MARKLOCK_TAG_INFLATED:
	case MARKLOCK_TAG_SHARED:
		return marklock_word_holder(word);
	default:
		return 0;
	}
}

/* For a word that has MARKLOCK_STAMPED and no bias. */
static inline __u32 marklock_word_revoked_stamp(__u64 word)
{
	return marklock_word_field(word, MARKLOCK_HASH_SHIFT, MARKLOCK_STAMP_BITS);
}

static inline __u32 marklock_word_mode(__u64 word)
{
	return (__u32)word & MARKLOCK_MODE_MASK;
}

#endif /* MARKLOCK_WORD_H */
