/* SPDX-License-Identifier: MIT */
/* Locks with their holders and blocked threads, from the module, regions' files or memory. */
#ifndef MODEL_SNAPSHOT_H
#define MODEL_SNAPSHOT_H

#include <marklock.h>
#include <sys/types.h>

#define FILE_DOMAINS   (INT64_C(1) << 62)
#define MEMORY_DOMAINS (FILE_DOMAINS + (INT64_C(1) << 32))

/* One thread's part in one lock. */
struct claim {
	enum marklock_role role;
	pid_t pid; /* 0 if it is not known, or lies outside our PID namespace */
	pid_t tid;
	char command[16];
	char state[16]; /* running, sleeping, stopped, dead, or else alive or unknown */
	uint64_t blocked_ns;
	unsigned int priority; /* in its queue: a real-time one, or 0 */
	bool lends;	       /* that priority, to the holder */
	bool closing;	       /* a contender that waits for the readers */

	/* The module does not give these. */
	bool own_ids;  /* @pid and @tid are as the thread saw them, perhaps in another namespace */
	bool moved_on; /* another snapshot does not have it in the same enter */
	unsigned int depth;
	unsigned int shared_depth;
	marklock_thread_t identity;
	uint64_t ticket;
	uint64_t address;
};

/* The module's counts for one lock. */
struct totals {
	uint64_t parks;
	uint64_t waits;
	uint64_t wakes;
	uint64_t blocked_ns;
};

/* One lock's sums over the snapshots of an interval of `marklock top`. */
struct samples {
	uint64_t contenders;
	uint64_t waiters;
	uint64_t parks;
	uint64_t longest_ns; /* of a contender */
};

struct lock {
	int64_t domain; /* the module's number, or one from FILE_DOMAINS or MEMORY_DOMAINS up */
	int64_t offset;
	const char *region; /* NULL if it is private to @process */
	pid_t process;
	ino_t inode;
	const char *name;
	const char *class;
	const char *state; /* NULL if it is not known */
	bool unrecoverable;
	bool is_mutex; /* a pthread lock under `marklock run`; its own holder can block on it */

	bool has_totals;
	struct totals totals;
	struct samples samples;

	struct claim *claims; /* once sorted: the holder, readers, then the longest blocked */
	size_t nr_claims;
};

struct snapshot {
	struct lock **locks;
	size_t nr_locks;
	void *index;
};

/* Returns the lock at @offset in @domain, or NULL. */
struct lock *snapshot_find(const struct snapshot *snapshot, int64_t domain, int64_t offset);
/* Returns the lock at @like's domain and offset. A new one is a copy of @like, with no claims. */
struct lock *snapshot_add(struct snapshot *snapshot, const struct lock *like);
/* Drop the locks for which @keep is false. */
void snapshot_filter(struct snapshot *snapshot, bool (*keep)(const struct lock *, const void *),
		     const void *arg);
/* Sort each lock's claims, and put first the lock on which a thread has been blocked longest. */
void snapshot_sort(struct snapshot *snapshot);
void snapshot_free(struct snapshot *snapshot);

/* Add a copy of @claim. A later holder or closing writer replaces the lock's own, unless it is dead. */
void lock_add_claim(struct lock *lock, const struct claim *claim);
/* Returns the holder of the sorted @lock, or NULL. */
const struct claim *lock_holder(const struct lock *lock);
/* Returns the contender that waits for the readers of @lock, or NULL. */
const struct claim *lock_closer(const struct lock *lock);
/* Returns how many claims of the sorted @lock, from the first on, are a holder's or a reader's. */
size_t lock_nr_inside(const struct lock *lock);
/* Returns the contender or waiter of the sorted @lock that came first, or NULL. */
const struct claim *lock_longest_blocked(const struct lock *lock);
/* Whether @claim is a holder's or a reader's. */
bool claim_inside(const struct claim *claim);
bool claim_dead(const struct claim *claim);
const char *role_name(enum marklock_role role);

#endif /* MODEL_SNAPSHOT_H */
