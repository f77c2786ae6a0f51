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

/* The low bits of a key. The first three kinds are holds, named for the exit that they need. */
#define MARKLOCK_KIND_BIASED   1U /* clear the record */
#define MARKLOCK_KIND_PLAIN    2U /* store the displaced low half */
#define MARKLOCK_KIND_ATOMIC   3U /* read the word and act on its flags */
#define MARKLOCK_KIND_RESERVED 4U /* not a hold: the thread contends or waits */
#define MARKLOCK_KIND_MASK     7U
#define MARKLOCK_KEY_SPILLS    8U /* records have spilled from this place: no fast path */
#define MARKLOCK_KEY_SHIFT     4

#define MARKLOCK_DEPTH_MAX (1U << 24)

/**
 * struct marklock_record - one thread's claim on one lock
 * @key:	0, or the lock's place above the bits defined here. In a slot the place is the
 *		thread's own address for the lock; in the spill table, the offset in the domain.
 * @nested:	enters beyond the first
 * @displaced:	the low half to put back, or for KIND_ATOMIC the count of quiet holds
 * @poll:	set by others to make the next exit through this record take the slow path
 * @thread:	in the spill table, whose record this is
 */
struct marklock_record {
	__aligned_u64 key;
	__u32 nested;
	union {
		struct {
			__u16 displaced;
			__u16 poll;
		} in_slot;
		__u32 thread;
	};
};

/* The multiplier gives 64 neighbours in an array places of their own, at all the usual strides. */
static inline __u32 marklock_record_index(__u64 address)
{
	return ((__u32)address * 0x8d9fa9d5U) >> (32 - MARKLOCK_RECORD_BITS);
}

#endif /* MARKLOCK_RECORD_H */
