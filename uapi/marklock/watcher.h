/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/* The roster: a domain's list of watchers, which are the descriptors that its notifies raise. */
#ifndef MARKLOCK_WATCHER_H
#define MARKLOCK_WATCHER_H

#include <linux/types.h>

#define MARKLOCK_WATCHERS      1024U
#define MARKLOCK_ROSTER_GROUP  32U    /* entries for each bit of marklock_header.roster_groups */
#define MARKLOCK_ROSTER_OFFSET 32768U /* in a region's file, behind the header */

/* marklock_watcher.life has a thread in its low bits, then these. It is free if all that is 0. */
#define MARKLOCK_WATCHER_READY	0x400000U /* if not, that thread is still filling it in */
#define MARKLOCK_WATCHER_HOSTED 0x800000U /* the module raises it; if not, that thread does */
/* The upper bits count the entry's uses. */
#define MARKLOCK_WATCHER_STEP	0x1000000U

struct marklock_watcher {
	__aligned_u64 life;
	__aligned_u64 lock; /* the offset of the lock whose holder's death raises it */
	__aligned_u64 set;  /* of the wait set whose notifies do: that lock again, or a condition */
	__u32 raises;	    /* counts those that somebody else has to pass on to the descriptor */
	__u32 number;	    /* among its process's watchers; used in private memory only */
};

#endif /* MARKLOCK_WATCHER_H */
