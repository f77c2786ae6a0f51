/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * Lock records. A thread has one for each lock that it holds, enters or waits on.
 *
 * Its slot has a small table of them, indexed by a hash of the lock's address, so that the fast
 * paths need no search and locks can be left in any order. A record whose place is taken spills
 * into a table that the whole domain shares. The records of dead threads end up there too.
 */
#ifndef MARKLOCK_RECORD_H
#define MARKLOCK_RECORD_H

#include <linux/types.h>

#define MARKLOCK_RECORD_BITS 7
#define MARKLOCK_RECORDS     (1U << MARKLOCK_RECORD_BITS)
#define MARKLOCK_BIASES	     128U /* that a slot remembers */

/*
 * The low bits of a key. The first four kinds are holds, named for the exit that they need. So one
 * comparison tells an exit that the record is its lock's, and what to do.
 */
#define MARKLOCK_KIND_BIASED   1U /* clear the record */
#define MARKLOCK_KIND_PLAIN    2U /* store an unlocked low half */
#define MARKLOCK_KIND_AGED     3U /* store the displaced one, with an age or a streak */
#define MARKLOCK_KIND_ATOMIC   4U /* read the word and act on its flags */
#define MARKLOCK_KIND_RESERVED 5U /* not a hold: the thread contends or waits */
#define MARKLOCK_KIND_SHARED   6U /* a reader's */
#define MARKLOCK_KIND_TURNING \
	7U /* a reader's that the word may name, in an upgrade or a downgrade */
#define MARKLOCK_KIND_MASK  7U
#define MARKLOCK_KEY_SPILLS 8U	/* records have spilled from this place: no fast path */
#define MARKLOCK_KEY_NESTED 16U /* the count of further enters is not 0 */
#define MARKLOCK_KEY_IDLE \
	32U /* with no kind: free, and last used for this lock, which was in view */
#define MARKLOCK_KEY_FLAGS 63U

/* Exit requests. */
#define MARKLOCK_REQUEST_WAKE	   1U /* by anybody: look at the word, and wake a successor */
#define MARKLOCK_REQUEST_TIMESLICE 2U /* by the record's own thread, to count its exits */

#define MARKLOCK_DEPTH_MAX (1U << 24)

/* In the count of a hold of KIND_ATOMIC: below it are the shared levels, and then the exclusive. */
#define MARKLOCK_MIXED	    (1U << 31)
#define MARKLOCK_MIXED_BITS 15
#define MARKLOCK_MIXED_MAX  ((1U << MARKLOCK_MIXED_BITS) - 1)

/**
 * struct marklock_record - one thread's claim on one lock
 * @key:	0, or eight times the lock's place, plus the bits defined here. In a slot the place
 *		is the thread's own address for the lock; in the spill table, its offset.
 * @nested:	enters beyond the first, unless it has MARKLOCK_MIXED
 * @displaced:	for KIND_AGED the low half to put back; for KIND_ATOMIC the count of quiet holds
 * @exit_request: unless 0, exits through this record take the slow path
 * @thread:	in the spill table, whose record this is
 */
struct marklock_record {
	__aligned_u64 key;
	__u32 nested;
	union {
		struct {
			__u16 displaced;
			__u16 exit_request;
		} in_slot;
		__u32 thread;
	};
};

static inline __u32 marklock_mixed_levels(__u32 exclusive, __u32 shared)
{
	return MARKLOCK_MIXED | shared << MARKLOCK_MIXED_BITS | exclusive;
}

/* These two take the count of a hold. */
static inline __u32 marklock_exclusive_levels(__u32 nested)
{
	return nested & MARKLOCK_MIXED ? nested & MARKLOCK_MIXED_MAX : nested + 1;
}

static inline __u32 marklock_shared_levels(__u32 nested)
{
	return nested & MARKLOCK_MIXED ? nested >> MARKLOCK_MIXED_BITS & MARKLOCK_MIXED_MAX : 0;
}

static inline int marklock_kind_reads(__u64 kind)
{
	return kind == MARKLOCK_KIND_SHARED || kind == MARKLOCK_KIND_TURNING;
}

/* One instruction, where a longer shift would take three. A place is 8-aligned. */
static inline __u64 marklock_key_make(__u64 place, __u32 flags)
{
	return place * 8 + flags;
}

/* Whether a record with @key is neither in use nor the place of one that has spilled. */
static inline int marklock_key_free(__u64 key)
{
	return !(key & (MARKLOCK_KIND_MASK | MARKLOCK_KEY_SPILLS));
}

static inline __u64 marklock_key_place(__u64 key)
{
	return (key & ~(__u64)MARKLOCK_KEY_FLAGS) / 8;
}

/*
 * The multiplier gives 64 neighbours in an array places of their own, at all the usual strides.
 * It also keeps a misaligned address, whose key would look like the lock's, from the lock's place.
 */
static inline __u32 marklock_record_index(__u64 address)
{
	return ((__u32)address * 0x8d9fa9d5U) >> (32 - MARKLOCK_RECORD_BITS);
}

#endif /* MARKLOCK_RECORD_H */
