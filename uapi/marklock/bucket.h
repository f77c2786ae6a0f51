/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * Buckets: what a waker reads before it turns to the back end. Entry queues and wait sets are hashed
 * into them by their offset, so whatever a bucket says may be about another lock.
 *
 * A blocked thread is always where a waker will find it: in a cell while it is awake, and in the
 * back end's queue once it sleeps. The back end queues it, updates the bucket's count, and only then
 * clears its cell. A waker reads the cells first.
 */
#ifndef MARKLOCK_BUCKET_H
#define MARKLOCK_BUCKET_H

#include <linux/types.h>

#define MARKLOCK_BUCKET_BITS 8
#define MARKLOCK_BUCKETS     (1U << MARKLOCK_BUCKET_BITS)
#define MARKLOCK_CELLS	     6

/* The two kinds of queue. */
#define MARKLOCK_QUEUE_ENTRY 0U
#define MARKLOCK_QUEUE_WAIT  1U

struct marklock_bucket {
	__u32 cells[MARKLOCK_CELLS]; /* each is 0, or the number of a slot */
	/* By kind: the threads in the back end's queues. The back end alone writes these. */
	__u32 sleepers[2];
	__u32 strays; /* threads that are in neither place, and that only a scan finds */

	/* Hints, which the slots that they name must confirm. */
	__u32 partner;		   /* the last to wait after a batch of notifies */
	__aligned_u64 successor;   /* when it last showed itself, above its slot's number */
	__aligned_u64 waited_with; /* the lock with which a wait set's last sleeper waits */

	/* Of the futex back end's queues. */
	__u32 index_lock;
	__u16 first; /* the slot at the head of its first queue */

	/* More hints. */
	__u8 urgent;   /* a real-time thread sleeps on one of its locks */
	__u8 cascades; /* the wake-ups that may still be added after a notify-all */
};

static inline __u32 marklock_bucket_index(__u64 offset)
{
	return (__u32)((offset * 0x9e3779b97f4a7c15ULL) >> (64 - MARKLOCK_BUCKET_BITS));
}

#endif /* MARKLOCK_BUCKET_H */
