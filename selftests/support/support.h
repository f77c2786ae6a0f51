/* SPDX-License-Identifier: GPL-2.0 */
/* What the selftests share. Anything here that fails aborts the test with a message. */
#ifndef SELFTESTS_SUPPORT_H
#define SELFTESTS_SUPPORT_H

#include <errno.h>
#include <limits.h>
#include <marklock.h>
#include <sys/types.h>

/* For set-up, and for threads and children, where the harness's assertions do not work. */
#define require(condition) ((condition) ? (void)0 : require_failed(__FILE__, __LINE__, #condition))

__attribute__((noreturn)) void require_failed(const char *file, int line, const char *condition);

/*
 * selftests/run fails a case in which only a timer rescued a wake-up, in any process. A case in
 * which a thread dies or stops inside the library calls this, at any time, to be excused.
 * actor_kill(), actor_stop() and step_attach() do so.
 */
void expect_rescues(void);

/* Wait for a state. If it never comes, the harness's timeout fails the test. */
#define AWAIT(condition)                                 \
	do {                                             \
		for (unsigned int n_ = 0; !(condition);) \
			let_others_run(n_++);            \
	} while (0)

void let_others_run(unsigned int round);

uint64_t now_ns(void);
struct timespec after_ms(int clock, long ms);
/* A number from the environment, for longer runs and other seeds. */
unsigned int setting_of(const char *name, unsigned int preset);
/* The next number of a seeded sequence. */
uint32_t next_random(uint64_t *state);

/* Zeroed, and shared with children. */
void *shared_memory(size_t size);
/* A name in /dev/shm that is new for each call. */
void scratch_path(char path[PATH_MAX]);
/* An unlinked region, or for private memory NULL. @memory gets @size zeroed bytes in it. */
marklock_region_t *arena_open(bool shared, size_t size, void *memory);

/* fork(), for a child that dies with the test. */
pid_t fork_child(void);
/* The exit code, or 128 and the signal. */
int child_status(pid_t child);

bool in_kernel_sleep(pid_t tid);

/* unshare(2), in a new user namespace if the test is not run by root. */
void unshare_as_root(int flags);

/* Run @fn on @count threads or processes at once, each with its number, and wait for them all. */
void run_together(unsigned int count, bool processes, void (*fn)(void *arg, unsigned int index),
		  void *arg);

struct marklock_info info_of(const marklock_t *lock);
struct marklock_stats stats_of(marklock_region_t *region);
/* Whether locks there take a bias. Those of a region need the module for it. */
bool has_bias(marklock_region_t *region);
/* The state in which its first holder has a lock that was prepared for @state. */
enum marklock_state held_state(marklock_region_t *region, enum marklock_state state);
/* The caller's slot in the domain of the lock that it used last. */
struct marklock_slot *own_slot(void);
/* Enter and exit. */
int touch(marklock_t *lock);
int enter_and_wait(marklock_t *lock);
/* Enter and exit as a reader, more often than it takes to need no fence. */
int read_for_long(marklock_t *lock);
/* Twice as many as it can take. */
#define HOLDS_FOR_A_LEASE 70000

/* Leave a lock unlocked, and without the hash that prepare() would give it. */
void unbias(marklock_t *lock);
/* Enter and exit such a lock until it is leased to the caller. ETIMEDOUT if it never is. */
int lease(marklock_t *lock);
/* Bring a fresh lock that nobody holds to where its next holder finds it in @state. */
void prepare(marklock_t *lock, enum marklock_state state);
/* A line of /proc/marklock/stats. */
long module_stat(const char *name);

#endif /* SELFTESTS_SUPPORT_H */
