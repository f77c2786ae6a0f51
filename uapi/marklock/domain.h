/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The layout of a domain: the threads and classes that one mark word can name. A region keeps its
 * domain at the start of its file, the same for 32-bit and 64-bit processes wherever they map it.
 * A process has the same parts for its private domain, and allocates each as it grows. In a file
 * they follow each other, each on a MARKLOCK_PART_ALIGN boundary:
 *
 *  struct marklock_header                               and at MARKLOCK_ROSTER_OFFSET, the roster
 *  __u64 prototypes[1 << MARKLOCK_CLASS_BITS]
 *  struct marklock_class_entry classes[max_classes]
 *  __u32 class_index[2 * max_classes]                   hashed by name
 *  struct marklock_name_entry names[max_names]
 *  __u64 queued[max_threads / 64 + 1][MARKLOCK_BUCKETS] bits for blocked slots, and readers
 *  struct marklock_slot slots[max_threads + 1]          slot 0 is not used
 *  struct marklock_record spill[]                       spill_levels levels, each 4x the last
 *  the region's data, and a hole up to its greatest size
 */
#ifndef MARKLOCK_DOMAIN_H
#define MARKLOCK_DOMAIN_H

#include <linux/types.h>
#include <marklock/bucket.h>
#include <marklock/slot.h>
#include <marklock/watcher.h>

#define MARKLOCK_MAGIC		"MARKLOCK"
#define MARKLOCK_FORMAT_VERSION 2
#define MARKLOCK_PART_ALIGN	65536U
#define MARKLOCK_SPILL_BITS	8 /* of the first level */
#define MARKLOCK_DEATH_BITS	6
#define MARKLOCK_HINT_BITS	10

/* The data is in a mapping of the program's own, and not in this file. */
#define MARKLOCK_FORMAT_EXTERNAL   1U
/* On hugetlbfs, the log2 of the page size. The tables and the file end on a multiple of that. */
#define MARKLOCK_FORMAT_PAGE_SHIFT 8
#define MARKLOCK_FORMAT_PAGE_MASK  (0x1fU << MARKLOCK_FORMAT_PAGE_SHIFT)

/* A size that can change has so many bits. A hash of them fills the rest, and so shows damage. */
#define MARKLOCK_SIZE_BITS 47

/* What never changes once a region has been made. */
struct marklock_format {
	char magic[8];
	__u32 version;
	__u32 flags;
	__aligned_u64 data_size; /* at first */
	__u32 max_threads;
	__u32 max_classes;
	__u32 max_names;
	__u32 spill_levels;
	__u32 stamp;
	__u32 checksum; /* FNV-1a of all the above */
};

/* Far apart, so that damage does not turn one into another. */
enum marklock_phase {
	MARKLOCK_PHASE_MAKING = 0x656b616d, /* "make": only the header exists for certain */
	MARKLOCK_PHASE_NEW = 0x2077656e,    /* "new ": no first opener has finished yet */
	MARKLOCK_PHASE_OPEN = 0x6e65706f,   /* "open": in use, or left so by a crash */
	MARKLOCK_PHASE_CLOSED = 0x74756873, /* "shut" */
	MARKLOCK_PHASE_LEFT = 0x7466656c,   /* "left": closed, but not written to the disk */
};

/* What the next first-open callback has to see to. */
#define MARKLOCK_OWED_REPAIR 1U /* the region has been unclean since one last finished */
#define MARKLOCK_OWED_FINISH 2U /* one has started and not finished */

enum marklock_backend_id {
	MARKLOCK_BACKEND_NONE, /* no first opener has finished */
	MARKLOCK_BACKEND_FUTEX,
	MARKLOCK_BACKEND_MODULE,
};

/* In marklock_header.backend_flags: a process cannot reach the module, so nobody may sleep there. */
#define MARKLOCK_DOMAIN_FUTEXES 1U

enum marklock_counter {
	MARKLOCK_COUNT_LEASES,
	MARKLOCK_COUNT_RESCUES,
	MARKLOCK_COUNT_BARRIERS,
	MARKLOCK_COUNT_REVOCATIONS,
	MARKLOCK_COUNT_BULK_REBIASES,
	MARKLOCK_COUNT_BULK_REVOKES,
	MARKLOCK_COUNT_INFLATIONS,
	MARKLOCK_COUNT_DEFLATIONS,
	MARKLOCK_COUNT_PARKS,
	MARKLOCK_COUNT_RECOVERIES,
	MARKLOCK_COUNTERS
};

struct marklock_death {
	__aligned_u64 lock;
	struct marklock_who who;
};

struct marklock_header {
	struct marklock_format format;
	__u32 phase;
	__u32 backend;
	__u32 nr_slots;	 /* ever used */
	__u32 nr_levels; /* of the spill table, ever used */

	__aligned_u64 ticket; /* orders all waiters and contenders */
	__u32 nr_classes;
	__u32 cursor;	   /* where the search for a free slot starts */
	__u32 name_levels; /* of the table of names, ever used */
	__u32 owed;	   /* MARKLOCK_OWED_* */
	__u32 backend_flags;
	__u32 features; /* none yet; a library refuses a file with one that it does not know */
	__u32 padding[4];

	__aligned_u64 counters[MARKLOCK_COUNTERS];
	struct marklock_death deaths[1U << MARKLOCK_DEATH_BITS]; /* hashed by lock */
	/* For display: more of that hash, above the class that the lock had with its last bias. */
	__u32 class_hints[1U << MARKLOCK_HINT_BITS];

	__aligned_u64 nr_processes; /* that have ever used the region */
	/* Generations whose records a copy or a power loss may have lost while a word names them. */
	__aligned_u64 unrecorded;
	__aligned_u64 data_key;	     /* tells the program's own mapping from others, or 0 */
	struct marklock_place place; /* at the last first open */
	__u32 nr_departures;	     /* counts the changes of the file's length */
	__u32 reserved0;
	/* Of the data. Both only rise, and 0 stands for format.data_size. */
	__aligned_u64 size;
	__aligned_u64 max_size; /* which every user maps; so only a sole user changes it */
	__u32 reserved[62];	/* zero, like the rest of the part */

	struct marklock_bucket buckets[MARKLOCK_BUCKETS];
	/* By bucket: a count of changes, above a bit for each group of the roster with a watcher there. */
	__aligned_u64 roster_groups[MARKLOCK_BUCKETS];
};

/*
 * The low half of a prototype is the word of an anonymous lock of the class, or has one of these
 * tags, which no word has. The high half counts the bulk rebiases; its low bits are the epoch.
 */
#define MARKLOCK_PROTO_REBIASING 4U
#define MARKLOCK_PROTO_REVOKING	 6U
#define MARKLOCK_PROTO_REVOKED	 7U

#define MARKLOCK_CLASS_NAME_MAX 231
#define MARKLOCK_LOCK_NAME_MAX	55

struct marklock_class_entry {
	__aligned_u64 lock;	   /* the class lock */
	__aligned_u64 rebiased_at; /* ms, plus one; 0 before the first bulk rebias */
	__u32 revocations;
	__u32 padding;
	char name[MARKLOCK_CLASS_NAME_MAX + 1];
};

struct marklock_name_entry {
	__aligned_u64 lock; /* its offset plus one, or 0 */
	char name[MARKLOCK_LOCK_NAME_MAX + 1];
};

#endif /* MARKLOCK_DOMAIN_H */
