/* SPDX-License-Identifier: GPL-2.0 */
/* What one reader of /proc may see, copied out so that printing it holds up nobody. */
#ifndef MARKLOCK_SNAPSHOT_H
#define MARKLOCK_SNAPSHOT_H

#include <linux/list.h>

#include <marklock/record.h>

#include "internal.h"

enum ml_finding {
	ML_NO,
	ML_YES,
	ML_UNKNOWN, /* the memory could not be read */
};

struct ml_totals {
	u64 parks;
	u64 waits;
	u64 wakes;
	u64 blocked_ns;
};

/* The records in one thread's slot. Those that have spilled are out of the module's reach. */
struct ml_records {
	const struct ml_thread_snapshot *thread;
	bool known;
	u64 base;
	u64 origin;
	struct marklock_record at[MARKLOCK_RECORDS];
};

/* One of the threads that hold a lock in shared mode. */
struct ml_reading {
	struct ml_reading *next;
	struct ml_thread_snapshot *thread;
};

/* One thread in one domain. */
struct ml_thread_snapshot {
	struct ml_domain_snapshot *domain;
	bool impatient; /* do not wait for its mmap lock */

	/* Copied from its member. The two references last until ml_peek_unpin(). */
	struct task_struct *task;
	struct mm_struct *mm;
	u64 id;
	u64 base;
	u64 slot;
	u64 data_offset;
	struct ml_blocking blocking;
	struct ml_totals totals;
	bool blocked;

	/* As the reader sees the task. */
	pid_t pid;
	pid_t tid;
	char comm[TASK_COMM_LEN];
	const char *state;

	/* From its slot. */
	bool lends;
	u32 inherited;

	/* Of the lock on which it is blocked. */
	struct ml_thread_snapshot *monitor; /* its first entry */
	struct ml_thread_snapshot *holder;
	bool holder_dead;
	bool shared;   /* it may have readers, and @holder is only the writer that is closing it */
	bool admitted; /* this thread reads it already, and has yet to leave the queue */
	u32 awaited;   /* the short id of the reader for which that writer sleeps, or 0 */
	char *name;
	char *class_name;

	/* Only in the first entry of a monitor or of a cycle: how many threads that has. */
	unsigned int group_size;
	unsigned int nr_waiters;

	/* Only in the first entry of a monitor. */
	struct ml_reading *readers;
	unsigned int nr_unsure; /* threads of which it is not known whether they read the lock */
	struct ml_thread_snapshot *next_shared; /* the domain's next monitor that is @shared */

	/* For deadlock.c. */
	enum {
		ML_UNSEEN,
		ML_ON_PATH,
		ML_SEARCHED,
		ML_IN_CYCLE
	} mark;
	const struct ml_reading *untried;
	struct ml_thread_snapshot *behind; /* the holder, writer or reader that it waits for */
	struct ml_thread_snapshot *next;   /* where that one is blocked */
	struct ml_thread_snapshot *previous;
};

static inline bool ml_is_closing(const struct ml_thread_snapshot *thread)
{
	return thread->shared && thread->holder == thread;
}

/* One domain. Its threads are sorted by short id, as its members are. */
struct ml_domain_snapshot {
	struct list_head node;
	u64 id;
	char *region; /* its path, or NULL if it is private */
	pid_t process;
	struct ml_thread_snapshot *first_shared;
	unsigned int capacity;
	unsigned int nr_threads;
	struct ml_thread_snapshot threads[];
};

struct ml_snapshot {
	struct list_head domains;
	u64 now;
	struct ml_thread_snapshot **entries; /* what to print, in order */
	size_t nr_entries;
};

/* snapshot.c */
int ml_snapshot_take(struct ml_snapshot *snapshot, const struct file *reader);
void ml_snapshot_unpin(struct ml_snapshot *snapshot);
void ml_snapshot_clear(struct ml_snapshot *snapshot);

/* peek.c */
void ml_peek_pin(struct ml_thread_snapshot *thread, struct ml_member *member);
void ml_peek_unpin(struct ml_thread_snapshot *thread);
bool ml_peek(const struct ml_thread_snapshot *thread, u64 address, void *to, size_t size);
bool ml_peek_backend_flags(const struct ml_thread_snapshot *thread, u32 *flags);
bool ml_peek_lends(const struct ml_thread_snapshot *thread);
u32 ml_peek_inherited(const struct ml_thread_snapshot *thread);
bool ml_peek_low_half(const struct ml_thread_snapshot *thread, u32 *word);
bool ml_peek_blocked(struct ml_thread_snapshot *thread);
bool ml_peek_asleep(const struct ml_thread_snapshot *thread);
u32 ml_peek_word(const struct ml_thread_snapshot *thread);
enum ml_finding ml_peek_holds(const struct ml_thread_snapshot *holder, u64 lock, u32 word);
u32 ml_peek_awaited(const struct ml_thread_snapshot *writer);
void ml_peek_records(const struct ml_thread_snapshot *thread, struct ml_records *records);
enum ml_finding ml_records_read(const struct ml_records *records, u64 lock, u32 awaited);
char *ml_peek_text(const struct ml_thread_snapshot *thread, u64 address);

/* deadlock.c */
int ml_snapshot_keep_cycles(struct ml_snapshot *snapshot);

#endif /* MARKLOCK_SNAPSHOT_H */
