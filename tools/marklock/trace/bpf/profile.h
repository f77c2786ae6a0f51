/* SPDX-License-Identifier: MIT */
/* What the BPF program of `marklock trace` shares with the command. */
#ifndef PROFILE_H
#define PROFILE_H

#include <linux/types.h>
#include <marklock/domain.h>

#define PROFILE_DEPTH	  64
#define PROFILE_PATH_MAX  1024
#define PROFILE_NAME_SIZE 256

/* A place in a file, which means the same in every process and outlives them all. */
struct profile_frame {
	__u32 file; /* 0 for code that is in no file */
	__u32 offset;
};

struct profile_lock {
	__s64 offset; /* from a region's data, or a private lock's address */
	__u32 region; /* its file, or 0 for a private lock */

	/* Of a private lock. A PID is used again, and so are the addresses after an exec. */
	__u32 pid;
	__u64 started;
	__u64 execs;
};

/* The key of the totals: who slept on which lock, and from where. */
struct profile_site {
	struct profile_lock lock;
	char command[16];
	__u32 waiting; /* in a wait set, and not in the entry queue */
	__u32 depth;
	struct profile_frame frames[PROFILE_DEPTH]; /* the innermost first */
};

struct profile_time {
	__u64 total_ns;
	__u64 max_ns;
	__u64 count;	  /* of enters or waits, however often each slept */
	__u64 unfinished; /* those that were still blocked at the end */
};

struct profile_total {
	struct profile_time time;
	char name[MARKLOCK_LOCK_NAME_MAX + 1];
	char class_name[MARKLOCK_CLASS_NAME_MAX + 1];
};

/* Sent once for each file, when a frame or a region is first found in it. */
struct profile_file {
	__u64 inode;
	__u64 size;
	__u64 start; /* of a mapping of it in process @pid */
	__u64 end;
	__u32 pid;
	__u32 id;
	__u32 executable;
	__u32 whole;  /* the path is not cut short */
	__u32 length; /* of @names: the parts of the path, the last one first, each with its null */
	char names[PROFILE_PATH_MAX + PROFILE_NAME_SIZE];
};

/* Why an enter or a wait is not in the totals. */
enum profile_loss {
	PROFILE_LOSS_NONE,
	PROFILE_LOSS_THREADS, /* no room for its thread: counts each sleep */
	PROFILE_LOSS_SITES,   /* no room for its site, or for a file */
	PROFILE_LOSS_BUSY,    /* its process was changing its mappings at each look */
	PROFILE_LOSSES
};

#endif /* PROFILE_H */
