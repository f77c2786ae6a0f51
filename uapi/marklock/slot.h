/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/* A slot: what one thread publishes to the others of its domain. */
#ifndef MARKLOCK_SLOT_H
#define MARKLOCK_SLOT_H

#include <linux/types.h>
#include <marklock/record.h>

/* A thread as it sees itself. An identity is the slot's incarnation above the slot's number. */
struct marklock_who {
	__aligned_u64 identity;
	__s32 pid;
	__s32 tid;
	char comm[16];
};

/* Where a region's file is, to tell a copy or a reboot. A field that is not known is 0. */
struct marklock_place {
	__aligned_u64 boot;
	__aligned_u64 inode;
	__u32 device;
	__u32 fs_type;
};

/* What lets others prove that a process which uses a region has gone. See docs/death.md. */
struct marklock_process {
	__aligned_u64 number;  /* from 1, and never used twice in a region */
	__aligned_u64 pin;     /* the number whose file lock it keeps for as long as it lives */
	__aligned_u64 pid_ns;  /* equal for processes that give each PID the same meaning */
	__aligned_u64 started; /* in clock ticks since the boot, or 0 */
	__aligned_u64 time_ns; /* the time namespace in which @started was read */
	struct marklock_place place;
};

/* marklock_slot.life is the incarnation above one of these. */
#define MARKLOCK_LIFE_FREE  0U
#define MARKLOCK_LIFE_LIVE  1U
#define MARKLOCK_LIFE_DEAD  2U /* its records are still in the slot */
#define MARKLOCK_LIFE_MASK  3U
#define MARKLOCK_LIFE_SHIFT 2

/* marklock_slot.state. Its upper bits count changes, so that no value comes back soon. */
#define MARKLOCK_STATE_WAITING	  0x01U	 /* in a wait set */
#define MARKLOCK_STATE_ENTERING	  0x02U	 /* in an entry queue */
#define MARKLOCK_STATE_PARKED	  0x04U	 /* may be asleep, and needs a wake-up */
#define MARKLOCK_STATE_SUCCESSOR  0x08U	 /* awake, and responsible for the other contenders */
#define MARKLOCK_STATE_NOTIFIED	  0x10U	 /* has a notify, and not yet the lock */
#define MARKLOCK_STATE_NOTIFY_ONE 0x20U	 /* the notify was for one waiter: forward it at death */
#define MARKLOCK_STATE_DEFERRED	  0x40U	 /* leaves a busy lock alone until this is cleared */
#define MARKLOCK_STATE_BATCHING	  0x80U	 /* came to its wait from a short batch of notifies */
#define MARKLOCK_STATE_FORWARDED  0x100U /* the notify is that of the dead thread in forward_from */
#define MARKLOCK_STATE_PROMPT	  0x200U /* a notify must wake it, and not only move it */
#define MARKLOCK_STATE_STEP	  0x400U

/* The state that follows @old, with the flags @clear taken away and @set added. */
static inline __u32 marklock_state_next(__u32 old, __u32 clear, __u32 set)
{
	return ((old + MARKLOCK_STATE_STEP) & ~clear) | set;
}

/* In marklock_slot.biases. It is no word, as 0 would be. */
#define MARKLOCK_NO_BIAS 0x6e6f626961730004ULL

/* In marklock_slot.boosts. */
#define MARKLOCK_BOOST_SHIFT 8

/* A thread's place in the futex back end's queues. Links are numbers of slots. */
struct marklock_node {
	__aligned_u64 queue; /* the offset of the lock or the wait set, plus the kind of queue */
	__aligned_u64 lock;
	__aligned_u64 ticket;
	__u32 bucket; /* whose index has it, plus one; or 0 */
	__u32 priority;
	__u16 next;
	__u16 previous;
	__u16 next_queue; /* if it is the first of its queue: the first of the bucket's next */
	__u16 padding;
};

/* marklock_slot.flags */
#define MARKLOCK_SLOT_ROBUST  0x1U /* the kernel will mark its robust word */
#define MARKLOCK_SLOT_PINNED  0x2U /* closing descriptors does not release its process's pin */
#define MARKLOCK_SLOT_EXITING 0x4U /* it is running its thread-specific destructors */

struct marklock_slot {
	/* One cache line holds all that a scan of the queues reads. */
	__u32 state;
	__u16 asleep;	    /* it has nothing left to do but sleep; for display */
	__u16 cpu;	    /* on which it last went to sleep or woke, plus one */
	__aligned_u64 lock; /* the offset of the lock that it blocks on */
	__aligned_u64 set;  /* of the wait set: that lock again, or a condition */
	__aligned_u64 ticket;
	__aligned_u64 notify_ticket; /* the domain's ticket when it was notified */
	__aligned_u64 life;
	__u32 number;	     /* of the slot; in private memory only */
	__u32 before_robust; /* musl's mutex starts before its futex word */
	union {
		__u32 word; /* a robust futex: the kernel marks it when the thread dies */
		__aligned_u64 room[9]; /* for its link in the thread's robust list */
	} robust;

	__aligned_u64 base;    /* the thread's address for the header */
	__aligned_u64 origin;  /* and for the data, less the data's offset */
	__aligned_u64 retired; /* generations that died with records, and may not come back */
	__u32 recovering;      /* the dead thread whose lock it is recovering */
	__u32 rebiasing;       /* the class in which it is taking a stale bias, plus one */
	__u32 answered;	       /* counts the exit requests that it has answered */
	__u32 flags;
	__aligned_u64 claimer;	   /* the process that is moving a thread in, or 0 */
	__aligned_u64 interrupted; /* the identity that was interrupted */
	/* ns on its CLOCK_MONOTONIC at its first sleep with this ticket, or 0 */
	__aligned_u64 since;

	struct marklock_who who;
	struct marklock_who last_dead;

	/* Everything from here to unlisting is zeroed for each new thread. */
	__u16 spills[MARKLOCK_RECORDS]; /* records that have spilled from each place; saturates */
	struct marklock_process process;
	__u32 backend_flags;
	__u32 priority; /* in its queue: 0, or a real-time one up to MARKLOCK_PRIORITY_MAX */
	__u32 boosts;	/* the contenders that lend it their priority, above the highest of those */
	/* A priority-inheritance futex that names the holder to which it lends its own, or 0. */
	__u32 lending;
	__u32 reader; /* the thread for which it waits, as it closes a word; or 0 */
	__u32 padding;
	__aligned_u64 rwlock_log; /* under the preload: see lib/domain/rwlock_log.h */
	__u32 reserved[20];
	__u32 waking; /* not 0 while it is on its way to wake another thread */

	/* These outlive the thread: its slot's next occupant may need them. */
	__u32 unlisting; /* a writer is taking it off a list of readers: see lib/domain/readers.c */
	/* See lib/queue/reap.c. */
	__aligned_u64 forward_to;   /* the wait that is to get the notify with which it died */
	__aligned_u64 forward_from; /* the dead thread's wait whose notify it is to get */

	__u32 registration; /* its cell, or its count among the strays: see lib/queue/cell.c */
	__u32 borrower;	    /* the thread in whose boosts it counts */
	__u32 settlers;	    /* threads that are finishing a revocation against this slot's */
	__u32 settling;	    /* the slot among whose settlers it counts */
	struct marklock_node node;

	struct marklock_record records[MARKLOCK_RECORDS];
	/* By the low bits of a class: a word of it with a valid bias to this thread, if any. */
	__aligned_u64 biases[MARKLOCK_BIASES];
};

#endif /* MARKLOCK_SLOT_H */
