/* SPDX-License-Identifier: MIT */
/* Locks with their holders and blocked threads, from the module or from regions' files. */
#ifndef MODEL_SNAPSHOT_H
#define MODEL_SNAPSHOT_H

#include <marklock.h>
#include <sys/types.h>

#define FILE_DOMAINS (INT64_C(1) << 62)

/* One thread's part in one lock. */
struct claim {
	enum marklock_role role;
	pid_t pid; /* 0 if it is not known, or lies outside our PID namespace */
	pid_t tid;
	char command[16];
	char state[16]; /* running, sleeping, stopped, dead, or else alive */
	uint64_t blocked_ns;

	/* Only a region's file has these. */
	bool own_ids; /* @pid and @tid are as the thread saw them, perhaps in another namespace */
	unsigned int depth;
	marklock_thread_t identity;
	uint64_t ticket;
	uint64_t address;
};

struct totals {
	uint64_t parks;
	uint64_t waits;
	uint64_t wakes;
	uint64_t blocked_ns;
};

/* What a series of snapshots adds up to. */
struct samples {
	uint64_t contenders;
	uint64_t waiters;
	uint64_t parks;
	uint64_t longest_ns; /* of a contender */
};

struct lock {
	int64_t domain; /* the module's number, or for a file one from FILE_DOMAINS up */
	int64_t offset;
	const char *region; /* NULL if it is private to @process */
	pid_t process;
	ino_t inode;
	const char *name;
	const char *class;
	const char *state; /* NULL if it is not known */

	bool has_totals;
	struct totals totals;
	struct samples samples;

	struct claim *claims; /* once sorted: the holder, then the longest blocked first */
	size_t nr_claims;
};

struct snapshot {
	struct lock **locks;
	size_t nr_locks;
	void *index;
};

struct lock *snapshot_find(const struct snapshot *snapshot, int64_t domain, int64_t offset);
/* The lock at @like's domain and offset. If it is new, it is a copy of @like, with no claims. */
struct lock *snapshot_add(struct snapshot *snapshot, const struct lock *like);
/* Drop the locks for which @keep is false. */
void snapshot_filter(struct snapshot *snapshot, bool (*keep)(const struct lock *, const void *),
		     const void *arg);
/* Longest blocked first. */
void snapshot_sort(struct snapshot *snapshot);
void snapshot_free(struct snapshot *snapshot);

void lock_add_claim(struct lock *lock, const struct claim *claim);
size_t lock_count(const struct lock *lock, enum marklock_role role);
/* These two need a lock that has been sorted, and may give NULL. */
const struct claim *lock_holder(const struct lock *lock);
const struct claim *lock_longest_blocked(const struct lock *lock);
bool claim_dead(const struct claim *claim);
const char *role_name(enum marklock_role role);

#endif /* MODEL_SNAPSHOT_H */
