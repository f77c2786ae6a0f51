/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The ioctls of /dev/marklock. docs/ioctls.md lists the errors of each.
 *
 * Every request but ATTACH names a domain to which the calling thread is attached. The descriptor
 * itself confers nothing. Threads, locks and wait sets are numbers that the library chooses.
 */
#ifndef MARKLOCK_IOCTL_H
#define MARKLOCK_IOCTL_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define MARKLOCK_DEVICE	     "/dev/marklock"
#define MARKLOCK_ABI_VERSION 1

#define MARKLOCK_MAX_DOMAINS_PER_THREAD 1025
#define MARKLOCK_MAX_THREADS_PER_DOMAIN 32767

#define MARKLOCK_ATTACH_SHARED 1U /* @base is in a shared, writable mapping */

struct marklock_attach {
	__u32 version;
	__u32 flags;
	__aligned_u64 base;   /* the address of the domain's header */
	__aligned_u64 thread; /* the caller's identity in the domain, not 0 */
	__aligned_u64 domain; /* out */

	/* Only for readers of /proc. Each may be 0. */
	__aligned_u64 slot;	   /* the address of the caller's struct marklock_slot */
	__aligned_u64 data_offset; /* of a region's data, from which its locks are counted */
};

/* The process has closed the region: its other threads no longer keep the file open. */
#define MARKLOCK_DETACH_CLOSE 1U

struct marklock_detach {
	__aligned_u64 domain;
	__u32 flags;
	__u32 padding;
};

#define MARKLOCK_PARK_WAIT  1U /* join the wait set @set, not the entry queue */
#define MARKLOCK_PARK_TIMED 2U
#define MARKLOCK_PARK_BRIEF 4U /* the caller will soon give up, so it is no part of a deadlock */

struct marklock_park {
	__aligned_u64 domain;
	__aligned_u64 lock;
	__aligned_u64 set;
	__aligned_u64 ticket;	/* the place in the queue: lower is older */
	__aligned_u64 holder;	/* refuse to sleep if this thread is gone; or 0 */
	__aligned_u64 deadline; /* ns on the caller's CLOCK_MONOTONIC */
	__aligned_u64 guard;	/* sleep only if the __u32 at this address is @expected */
	__u32 expected;
	__u32 flags;

	/* Addresses that only a reader of /proc looks at. Each may be 0. */
	__aligned_u64 word;
	__aligned_u64 name;
	__aligned_u64 class_name;
};

#define MARKLOCK_WAKE_THREAD 1U /* make @thread look again, instead of choosing a successor */

struct marklock_wake {
	__aligned_u64 domain;
	__aligned_u64 lock;
	__aligned_u64 thread; /* in with WAKE_THREAD; out: who was woken, or 0 */
	__u32 flags;
	__u32 padding;
};

struct marklock_notify {
	__aligned_u64 domain;
	__aligned_u64 lock;
	__aligned_u64 set;
	__aligned_u64 ticket; /* of the youngest waiter to move */
	__u32 flags;
	__u32 padding;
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

#define MARKLOCK_IOC_MAGIC     0xb9
#define MARKLOCK_IOC_ATTACH    _IOWR(MARKLOCK_IOC_MAGIC, 0x80, struct marklock_attach)
#define MARKLOCK_IOC_DETACH    _IOW(MARKLOCK_IOC_MAGIC, 0x81, struct marklock_detach)
#define MARKLOCK_IOC_PARK      _IOW(MARKLOCK_IOC_MAGIC, 0x82, struct marklock_park)
#define MARKLOCK_IOC_WAKE      _IOWR(MARKLOCK_IOC_MAGIC, 0x83, struct marklock_wake)
#define MARKLOCK_IOC_NOTIFY    _IOW(MARKLOCK_IOC_MAGIC, 0x84, struct marklock_notify)
#define MARKLOCK_IOC_HANDSHAKE _IOW(MARKLOCK_IOC_MAGIC, 0x85, struct marklock_handshake)
#define MARKLOCK_IOC_QUERY     _IOWR(MARKLOCK_IOC_MAGIC, 0x86, struct marklock_query)
#define MARKLOCK_IOC_REPORT    _IOW(MARKLOCK_IOC_MAGIC, 0x87, struct marklock_report)

#endif /* MARKLOCK_IOCTL_H */
