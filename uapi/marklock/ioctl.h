/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The ioctls of /dev/marklock. docs/ioctls.md lists the errors of each.
 *
 * Every request but ATTACH names a domain to which the calling thread is attached. The descriptor
 * itself confers nothing. Threads, locks and wait sets are numbers that the library chooses.
 *
 * The module decides which sleeper gets a wake-up or a notify, and says so by a compare-and-swap on
 * the state in that thread's slot, through the caller's own mapping. So the thread's timeout and the
 * module's choice never both win.
 */
#ifndef MARKLOCK_IOCTL_H
#define MARKLOCK_IOCTL_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define MARKLOCK_DEVICE	     "/dev/marklock"
#define MARKLOCK_ABI_VERSION 2

#define MARKLOCK_MAX_DOMAINS_PER_THREAD	 1025
#define MARKLOCK_MAX_THREADS_PER_DOMAIN	 32767
#define MARKLOCK_MAX_WATCHERS_PER_DOMAIN 4096

#define MARKLOCK_ATTACH_SHARED 1U /* @base is in a shared, writable mapping */

struct marklock_attach {
	__u32 version;
	__u32 flags;
	__aligned_u64 base;   /* the address of the domain's header */
	__aligned_u64 thread; /* the caller's identity in the domain, not 0 */
	__aligned_u64 domain; /* out */

	/* The addresses of the caller's struct marklock_slot, or 0 if it never parks; and the buckets. */
	__aligned_u64 slot;
	__aligned_u64 buckets;
	__aligned_u64 data_offset; /* of a region: the size of its tables, in which the slots lie */
};

/* The process has closed the region: its other threads no longer keep the file open. */
#define MARKLOCK_DETACH_CLOSE 1U

struct marklock_detach {
	__aligned_u64 domain;
	__u32 flags;
	__u32 padding;
};

/* In the result of PARK, WAKE, NOTIFY, WATCH and RAISE. No seccomp filter or other device gives it. */
#define MARKLOCK_ANSWER	     0x4d4c0000
#define MARKLOCK_ANSWER_MASK 0x7fff0000

/* Why PARK has returned, beside MARKLOCK_ANSWER. */
enum marklock_wakeup {
	MARKLOCK_WOKE_CHANGED, /* look at the slot's state */
	MARKLOCK_WOKE_TIMEOUT,
	MARKLOCK_WOKE_DEATH,   /* @holder is gone, or some thread of the domain has died */
	MARKLOCK_WOKE_STALLED, /* the lock has stayed free, and the caller is first in its queue */
};

#define MARKLOCK_PARK_WAIT     0x01U /* join the wait set @set, not the entry queue */
#define MARKLOCK_PARK_TIMED    0x02U
#define MARKLOCK_PARK_BRIEF    0x04U /* the caller will soon give up, so it is in no deadlock */
#define MARKLOCK_PARK_REALTIME 0x08U /* @deadline is on CLOCK_REALTIME */
#define MARKLOCK_PARK_NO_SLEEP 0x10U /* only join the queue */
#define MARKLOCK_PARK_NO_QUEUE 0x20U /* only sleep; with NO_SLEEP, only show in /proc */
#define MARKLOCK_PARK_ORDINARY 0x40U /* return at once if the caller has a real-time priority */

#define MARKLOCK_PRIORITY_MAX 100U

struct marklock_park {
	__aligned_u64 domain;
	__aligned_u64 lock;
	__aligned_u64 set;
	__aligned_u64 ticket;	/* orders threads of one priority: lower is older */
	__aligned_u64 holder;	/* refuse to sleep if this thread is gone; or 0 */
	__aligned_u64 deadline; /* ns on the caller's CLOCK_MONOTONIC */
	__u32 state;		/* sleep only while the caller's slot has this state */
	__u32 flags;
	__u32 priority; /* higher goes first */
	__u32 cell; /* of the queue's bucket, to clear once the caller is queued, plus one; or 0 */

	/* Addresses that are only read, and may be 0. */
	__aligned_u64 word;
	__aligned_u64 name;
	__aligned_u64 class_name;
};

#define MARKLOCK_WAKE_THREAD   1U /* wake @thread, whose state the caller has changed */
/* With WAKE_THREAD: in whichever domain its task is parked, or else at that task's next sleep. */
#define MARKLOCK_WAKE_ANYWHERE 2U

/* The choice is only among sleepers that go before this place. A @ticket of 0 means all. */
struct marklock_bound {
	__aligned_u64 ticket;
	__u32 priority;
	__u32 padding;
};

/* Its result has the number of threads woken. */
struct marklock_wake {
	__aligned_u64 domain;
	__aligned_u64 lock;
	__aligned_u64 thread; /* in with WAKE_THREAD; out: who was woken, or 0 */
	struct marklock_bound before;
	__u32 flags;
	__u32 padding;
};

#define MARKLOCK_NOTIFY_ALL	 1U
#define MARKLOCK_NOTIFY_DEFERRED 2U /* add MARKLOCK_STATE_DEFERRED for those that sleep on */
#define MARKLOCK_NOTIFY_HELD	 4U /* the caller holds @lock, and its exit will wake a successor */

/* Its result has the number of waits ended. */
struct marklock_notify {
	__aligned_u64 domain;
	__aligned_u64 set;
	__aligned_u64 lock;
	__aligned_u64 ticket; /* only waiters with a lower one */
	struct marklock_bound before;
	__u32 flags;
	__u32 moved; /* out: how many now sleep in the entry queue of @lock */
};

#define MARKLOCK_HANDSHAKE_DOMAIN 1U /* with every thread, not with @thread */

struct marklock_handshake {
	__aligned_u64 domain;
	__aligned_u64 thread;
	__u32 flags;
	__u32 padding;
};

enum marklock_thread_state {
	MARKLOCK_THREAD_GONE,
	MARKLOCK_THREAD_RUNNING, /* on a CPU */
	MARKLOCK_THREAD_OFF_CPU,
	MARKLOCK_THREAD_ENTERING,
	MARKLOCK_THREAD_WAITING,
};

struct marklock_query {
	__aligned_u64 domain;
	__aligned_u64 thread;
	__aligned_u64 lock; /* out: where it is entering or waiting */
	__u32 state;	    /* out */
	__u32 flags;
};

enum marklock_event {
	MARKLOCK_EVENT_REVOKE,
	MARKLOCK_EVENT_BULK_REBIAS,
	MARKLOCK_EVENT_BULK_REVOKE,
};

struct marklock_report {
	__aligned_u64 domain;
	__aligned_u64 lock; /* with EVENT_REVOKE; otherwise 0 */
	__u32 owner;	    /* likewise: the thread that the biased word named */
	__u32 class_id;
	__u32 event;
	__u32 flags;
};

/* Makes a watcher: a file that is readable once it has been raised. */
struct marklock_watch {
	__aligned_u64 domain;
	__aligned_u64 id;

	/* Addresses that are only read. */
	__aligned_u64 entry;  /* of its struct marklock_watcher */
	__aligned_u64 origin; /* of the domain's data, less the data's offset */

	__s32 fd; /* out */
	__u32 flags;
};

#define MARKLOCK_RAISE_PROBE 1U /* only ask whether it exists */

/* Its result has 1 if there is such a watcher, and otherwise 0. */
struct marklock_raise {
	__aligned_u64 domain;
	__aligned_u64 id;
	__u32 flags;
	__u32 padding;
};

#define MARKLOCK_IOC_MAGIC     0xb9
#define MARKLOCK_IOC_ATTACH    _IOWR(MARKLOCK_IOC_MAGIC, 0x80, struct marklock_attach)
#define MARKLOCK_IOC_DETACH    _IOW(MARKLOCK_IOC_MAGIC, 0x81, struct marklock_detach)
#define MARKLOCK_IOC_PARK      _IOW(MARKLOCK_IOC_MAGIC, 0x82, struct marklock_park)
#define MARKLOCK_IOC_WAKE      _IOWR(MARKLOCK_IOC_MAGIC, 0x83, struct marklock_wake)
#define MARKLOCK_IOC_NOTIFY    _IOWR(MARKLOCK_IOC_MAGIC, 0x84, struct marklock_notify)
#define MARKLOCK_IOC_HANDSHAKE _IOW(MARKLOCK_IOC_MAGIC, 0x85, struct marklock_handshake)
#define MARKLOCK_IOC_QUERY     _IOWR(MARKLOCK_IOC_MAGIC, 0x86, struct marklock_query)
#define MARKLOCK_IOC_REPORT    _IOW(MARKLOCK_IOC_MAGIC, 0x87, struct marklock_report)
#define MARKLOCK_IOC_WATCH     _IOWR(MARKLOCK_IOC_MAGIC, 0x88, struct marklock_watch)
#define MARKLOCK_IOC_RAISE     _IOW(MARKLOCK_IOC_MAGIC, 0x89, struct marklock_raise)

#endif /* MARKLOCK_IOCTL_H */
