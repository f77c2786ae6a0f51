/* SPDX-License-Identifier: MIT */
/*
 * marklock: Java's synchronized for C, in one 8-byte word.
 *
 * Calls return 0 or an errno value, and leave errno alone. Deadlines are absolute, on
 * CLOCK_MONOTONIC. No call is a cancellation point, and only marklock_interrupt() may be made from a
 * signal handler. Where a call takes a region, NULL stands for the process's private memory.
 *
 * Define MARKLOCK_NO_INLINE to call the library for enter and exit too.
 */
#ifndef MARKLOCK_H
#define MARKLOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* All-zero is a fresh lock. It needs no init and no destroy. */
typedef union marklock {
	uint64_t word;
	uint32_t low;
} __attribute__((aligned(8))) marklock_t;

/* A further wait set for any lock of the same region. All-zero is ready for use. */
typedef struct marklock_cond {
	uint64_t unused;
} __attribute__((aligned(8))) marklock_cond_t;

typedef struct marklock_region marklock_region_t;
typedef struct marklock_class marklock_class_t;

/* Names a thread in one region, or in private memory. Never 0, and never used twice. */
typedef uint64_t marklock_thread_t;

/* Locking. On EOWNERDEAD the caller holds the lock, and the last holder died with it. */

#if defined(MARKLOCK_NO_INLINE) || !defined(__clang__) /* see <marklock/inline.h> */
int marklock_enter(marklock_t *lock);
int marklock_try_enter(marklock_t *lock);				     /* EBUSY */
int marklock_enter_until(marklock_t *lock, const struct timespec *deadline); /* ETIMEDOUT */
int marklock_exit(marklock_t *lock); /* in any order; EPERM if not the holder */
#endif

/* Like marklock_enter_until(), but an interrupt ends it with EINTR. @deadline may be NULL. */
int marklock_enter_interruptible(marklock_t *lock, const struct timespec *deadline);

/*
 * In this process, an enter or a wait in @region that would give EOWNERDEAD calls @repair with the
 * lock held. If that returns 0, the lock is consistent and the call returns 0. Otherwise the call
 * gives ENOTRECOVERABLE without the lock, and the next holder tries again. NULL removes it.
 */
void marklock_set_repair(marklock_region_t *region, int (*repair)(marklock_t *lock, void *arg),
			 void *arg);
/* After EOWNERDEAD: the data is repaired. An exit without this makes the lock ENOTRECOVERABLE. */
int marklock_consistent(marklock_t *lock);
/* After EOWNERDEAD: the caller's exits leave the repair to the next holder instead. */
void marklock_keep_repairable(void);
/* Make an ENOTRECOVERABLE lock usable again. Its next holder gets EOWNERDEAD. */
int marklock_reset(marklock_t *lock);
/* How many times the caller has entered the lock exclusively and not left it. */
unsigned int marklock_depth(marklock_t *lock);
/* The identity hash: 31 bits, never 0. Never waits for the holder. */
int marklock_hash(marklock_t *lock, uint32_t *hash);

/*
 * Readers. Any number hold the lock at once, and their deaths cost nothing. On EOWNERDEAD the caller
 * holds it alone, until marklock_consistent(). A reader's marklock_enter() gives EDEADLK.
 */

#if defined(MARKLOCK_NO_INLINE) || !defined(__clang__)
int marklock_enter_shared(marklock_t *lock);
int marklock_try_enter_shared(marklock_t *lock);				    /* EBUSY */
int marklock_enter_shared_until(marklock_t *lock, const struct timespec *deadline); /* ETIMEDOUT */
int marklock_exit_shared(marklock_t *lock); /* EPERM if not a reader */
#endif

/* Turn one exclusive level into a shared one. No writer gets in between. */
int marklock_downgrade(marklock_t *lock);
/* The reverse. EBUSY, and the caller still reads, if another thread reads or is about to write. */
int marklock_try_upgrade(marklock_t *lock);

/*
 * Waiting. A wait releases every level of the lock, and has them back when it returns 0,
 * ETIMEDOUT, EINTR or EOWNERDEAD. There are no spurious wake-ups.
 */

int marklock_wait(marklock_t *lock);
int marklock_wait_until(marklock_t *lock, const struct timespec *deadline);
int marklock_notify(marklock_t *lock); /* the first waiter, by priority and then by age */
int marklock_notify_all(marklock_t *lock);

/* Like marklock_wait_until(), but an interrupt ends it with EINTR. @deadline may be NULL. */
int marklock_wait_interruptible(marklock_t *lock, const struct timespec *deadline);
/* It stays pending until an interruptible call in @region consumes it. ESRCH. Async-signal-safe. */
int marklock_interrupt(marklock_region_t *region, marklock_thread_t thread);
/* Consume the caller's pending interrupt, and tell whether there was one. */
bool marklock_interrupted(marklock_region_t *region);

int marklock_cond_wait(marklock_cond_t *cond, marklock_t *lock);
/* @clock is CLOCK_MONOTONIC or CLOCK_REALTIME. */
int marklock_cond_wait_until(marklock_cond_t *cond, marklock_t *lock, int clock,
			     const struct timespec *deadline);
int marklock_cond_notify(marklock_cond_t *cond); /* with or without the lock */
int marklock_cond_notify_all(marklock_cond_t *cond);

/*
 * Event loops. @fd becomes readable after any notify of the lock or the condition, or the death of a
 * holder of @lock. Reading 8 bytes clears it. A watcher consumes no notify, and misses none.
 */
int marklock_watch(marklock_t *lock, int *fd);
int marklock_cond_watch(marklock_cond_t *cond, marklock_t *lock, int *fd);
int marklock_unwatch(int fd); /* and close it */

/* Regions: memory in which locks work between processes. */

enum marklock_opening {
	MARKLOCK_OPEN_NEW,	/* no first opener has ever finished */
	MARKLOCK_OPEN_REOPENED, /* its last user closed it */
	MARKLOCK_OPEN_UNCLEAN,	/* some last user did not, since a callback last ran */
};

/* Zero is the default for every field. The limits count only for the opener that makes the file. */
struct marklock_region_options {
	size_t size;	      /* of the data; 0 joins an existing region, whatever its size */
	void *data;	      /* a shared mapping of the program's own, to use as the data */
	unsigned int mode;    /* of a new file; 0600 */
	bool read_only;	      /* inspect only: takes no part, and changes nothing */
	uint32_t max_threads; /* at one time; 4096 */
	uint32_t max_holds;   /* locks held at one time, by all threads; 262144 */
	uint32_t max_classes; /* 1024 */
	/*
	 * Runs in an opener that finds no other user, before anyone else gets in. If it returns an
	 * error the open fails with it. Then, or if its process dies, the next opener runs it again.
	 */
	int (*first_open)(marklock_region_t *region, enum marklock_opening how, void *arg);
	void *arg;
	size_t max_size; /* up to which the data can grow in place; with @data, that mapping's length */
	uint64_t reserved[7]; /* for later options; must be zero */
};

/* Create (0600) or join. */
int marklock_region_open(const char *path, size_t size, marklock_region_t **region);
/* A NULL @path makes a region that only forked children share. */
int marklock_region_open_with(const char *path, const struct marklock_region_options *options,
			      marklock_region_t **region);
/* Likewise for the file that @fd has open, such as an empty memfd. @fd stays the caller's. */
int marklock_region_open_fd(int fd, const struct marklock_region_options *options,
			    marklock_region_t **region);
void *marklock_region_data(marklock_region_t *region); /* page-aligned, zero when new */
size_t marklock_region_size(marklock_region_t *region);
/* Grow to at least @size, for all users at once. Past max_size: EBUSY unless alone, and it may move. */
int marklock_region_resize(marklock_region_t *region, size_t size);
int marklock_region_close(marklock_region_t *region); /* EBUSY while this process holds or waits */
/* Likewise, but write nothing to the disk. After a reboot the region is then unclean. */
int marklock_region_close_unsynced(marklock_region_t *region);

/* "module" or "futex"; NULL if the back end that MARKLOCK_BACKEND asks for cannot be had. */
const char *marklock_backend(void);
const char *marklock_region_backend(marklock_region_t *region);

int marklock_self(marklock_region_t *region, marklock_thread_t *thread);
bool marklock_alive(marklock_region_t *region, marklock_thread_t thread);

/* Classes: locks that gain and lose the right to a bias together. */

/* Find or make a class. The handle lasts until the region is closed. */
int marklock_class_open(marklock_region_t *region, const char *name, marklock_class_t **klass);
/* Make a lock that nobody uses a fresh lock of @klass. */
int marklock_init(marklock_t *lock, marklock_class_t *klass);
/* The lock of the class itself, as for Java's static synchronized methods. */
marklock_t *marklock_class_lock(marklock_class_t *klass);

/*
 * Collectors. During these calls, every other thread that uses the lock must be outside the
 * library, or between the two blocking hooks.
 */

/* Add one to the age, which stops at 15. @age, if not NULL, gets the result. */
int marklock_grow_older(marklock_t *lock, unsigned int *age);
/* Copy the word, and take its holder, contenders and waiters along. */
int marklock_move(marklock_t *from, marklock_t *to);
int marklock_cond_move(marklock_cond_t *from, marklock_cond_t *to);
/* Overwrite the word with the marked state. @forwardee is 8-aligned, or NULL. */
int marklock_mark(marklock_t *lock, void *forwardee);
bool marklock_marked(const marklock_t *lock, void **forwardee);
/* Make an inflated lock unlocked. EBUSY if it has a holder, contender or waiter. Always safe. */
int marklock_deflate(marklock_t *lock);

/*
 * A thread calls @before when it is about to sleep in the library, and touches no lock until
 * @after has returned. Hooks may not enter or wait on a marklock.
 */
struct marklock_hooks {
	void (*before)(void *arg);
	void (*after)(void *arg);
	void *arg;
};

/* @hooks must outlive its use. NULL removes them. */
void marklock_set_hooks(const struct marklock_hooks *hooks);

/* Settings. Each also comes from the environment: "bias" from MARKLOCK_BIAS, and so on. */

int marklock_set(const char *name, const char *value);
int marklock_get(const char *name, uint32_t *value);
/* Replace the clock of the startup delay and of decay. NULL restores it. */
void marklock_set_clock(uint64_t (*milliseconds)(void));

/* Debugging. Nothing here changes a word or waits. */

enum marklock_state {
	MARKLOCK_ANONYMOUS,
	MARKLOCK_BIASED,
	MARKLOCK_UNLOCKED,
	MARKLOCK_THIN,
	MARKLOCK_INFLATED,
	MARKLOCK_MARKED,
};

struct marklock_thread_info {
	marklock_thread_t thread; /* 0 if there is none */
	int32_t pid;		  /* as the thread itself sees them; 0 if no longer known */
	int32_t tid;
	char command[16];
	bool alive;
};

struct marklock_info {
	uint64_t word; /* as stored; the rest is what it amounts to */
	enum marklock_state state;
	struct marklock_thread_info owner;     /* of the bias, or else the holder */
	struct marklock_thread_info last_dead; /* whose death it was last recovered from */
	unsigned int depth;		       /* in both modes; 0 if no thread holds it alone */
	unsigned int contenders;
	unsigned int waiters;
	uint32_t hash; /* 0 if none was taken */
	unsigned int age;
	unsigned int epoch; /* if anonymous or biased */
	bool inconsistent;
	bool unrecoverable;
	char name[56];
	char class_name[232];	  /* if anonymous or biased; if inflated, where it is still known */
	marklock_thread_t lessee; /* of an unlocked or thin lock that is leased; otherwise 0 */
	marklock_thread_t writer; /* the contender that waits for the readers to leave, or 0 */
	unsigned int readers;
	unsigned int shared_depth; /* the shared levels among @depth */
	uint64_t reserved[5];
};

enum marklock_activity {
	MARKLOCK_RUNNING,
	MARKLOCK_ENTERING,
	MARKLOCK_WAITING,
};

struct marklock_stats {
	uint64_t barriers;
	uint64_t revocations;
	uint64_t bulk_rebiases;
	uint64_t bulk_revokes;
	uint64_t inflations;
	uint64_t deflations;
	uint64_t parks;
	uint64_t recoveries;
	uint64_t rescues; /* sleeps that only a timer ended, though the lock was there to be had */
	uint64_t leases;
	uint64_t reserved[14];
};

enum marklock_role {
	MARKLOCK_HOLDER,
	MARKLOCK_CONTENDER,
	MARKLOCK_WAITER,
	MARKLOCK_READER,
};

/* One thread's part in one lock. */
struct marklock_claim {
	enum marklock_role role;
	unsigned int depth; /* of a holder or a reader, in both modes */
	struct marklock_thread_info thread;
	uint64_t blocked_ns; /* since a live contender or waiter first slept */
	uint64_t ticket;     /* the same throughout one enter or wait, and higher for later ones */

	int64_t offset;	  /* of the lock, from the region's data; in private memory, its address */
	uint64_t address; /* of the lock, in that thread's process if it lives */
	uint64_t word;	  /* 0 if it cannot be read */
	char name[56];
	char class_name[232];

	uint32_t priority; /* of a contender or waiter: its real-time one, or a lent one; or 0 */
	bool lends;	   /* a live contender lends that priority to the holder */
	uint32_t shared_depth; /* the shared levels among @depth */
	bool closing; /* a live contender waits for the readers, and the others wait for it */
	uint64_t reserved[2];
};

typedef int (*marklock_visit_t)(const struct marklock_claim *claim, void *arg);

/* A lock that has a name, or is unrecoverable. */
struct marklock_listing {
	marklock_t *lock; /* NULL in a program's own mapping that the caller lacks */
	int64_t offset;	  /* from the region's data */
	uint64_t word;	  /* 0 if it cannot be read */
	bool unrecoverable;
	char name[56];
	char class_name[232];
	uint64_t reserved[4];
};

struct marklock_field {
	const char *name;
	unsigned int shift;
	unsigned int bits;
	uint64_t value;
	char meaning[40];
};

struct marklock_fields {
	enum marklock_state state; /* as stored */
	unsigned int count;
	struct marklock_field field[8]; /* from the lowest bits up */
};

int marklock_inspect(const marklock_t *lock, struct marklock_info *info);
/* Visit every holder, contender, waiter and live reader, until @visit returns other than 0. */
int marklock_survey(marklock_region_t *region, marklock_visit_t visit, void *arg);
/* Likewise for each lock of a region, not NULL, that has a name or is unrecoverable. */
int marklock_list(marklock_region_t *region,
		  int (*visit)(const struct marklock_listing *listing, void *arg), void *arg);
/* Split a word from anywhere, such as a core file, into its fields. EINVAL if it is no mark word. */
int marklock_decode(uint64_t word, struct marklock_fields *fields);
/* Whether a thread is blocked, with nothing left to do until another acts. ESRCH. */
int marklock_activity(marklock_region_t *region, marklock_thread_t thread,
		      enum marklock_activity *activity);
const char *marklock_state_name(enum marklock_state state);
/* One line of text. ERANGE if it had to be cut. */
int marklock_describe(const marklock_t *lock, char *text, size_t size);
/* A table of the word's offsets, bytes and bits, and their meaning. ERANGE likewise. */
int marklock_layout(const marklock_t *lock, char *text, size_t size);
/* Name the lock at this address, until a NULL @name. */
int marklock_set_name(const marklock_t *lock, const char *name);
void marklock_stats(marklock_region_t *region, struct marklock_stats *stats);
/* Why the caller's last call failed. Not for EBUSY from try, ETIMEDOUT, EINTR or marklock_interrupt(). */
const char *marklock_error(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#include <marklock/inline.h>
#include <marklock/shared.h>
#include <marklock/synchronized.h>

#endif /* MARKLOCK_H */
