/* SPDX-License-Identifier: GPL-2.0 */
/* For the tests that use /dev/marklock without the library. Requests return -errno on failure. */
#ifndef SELFTESTS_DEVICE_H
#define SELFTESTS_DEVICE_H

#include <fcntl.h>
#include <grp.h>
#include <marklock/domain.h>
#include <marklock/ioctl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/support.h"

#define PAGE	      4096
#define SELF	      1 /* the test's own thread */
#define SLOTS	      10240
#define TABLES_SIZE   offsetof(struct region_image, data)
#define LOCK	      (TABLES_SIZE + 0x40)
#define OTHER_LOCK    (LOCK + 8)
#define SET	      (LOCK + 0x100)
#define PENDING	      99 /* the result of a PARK that has not returned */
#define BUSYBOX	      "/run/guest/busybox"
#define NOBODY	      65534
#define NSEC_PER_MSEC 1000000ULL

#define CONTENDING (MARKLOCK_STATE_ENTERING | MARKLOCK_STATE_PARKED)
#define IDLING	   (MARKLOCK_STATE_WAITING | MARKLOCK_STATE_PARKED)
/* The word of a lock whose holder owes a wake-up, so that the stall watch leaves it alone. */
#define HELD_BY(thread)                                                      \
	(MARKLOCK_TAG_INFLATED | MARKLOCK_MODE_ATOMIC | MARKLOCK_CONTENDED | \
	 (thread) << MARKLOCK_HOLDER_SHIFT)

/* As much of a region as the module knows. A thread's id is the number of its slot. */
struct region_image {
	struct marklock_header header;
	struct marklock_slot slots[SLOTS];
	_Alignas(PAGE) _Atomic __u32 data[PAGE / sizeof(__u32)];
};

union request {
	__u64 domain;
	struct marklock_attach attach;
	struct marklock_detach detach;
	struct marklock_park park;
	struct marklock_wake wake;
	struct marklock_notify notify;
	struct marklock_handshake handshake;
	struct marklock_query query;
	struct marklock_report report;
	struct marklock_watch watch;
	struct marklock_raise raise;
};

/* Each test has a process of its own, and so its own copy of these. */
static int device;
static int memory_fd;
static void *memory; /* a shared mapping of memory_fd, which has a struct region_image */
static __u64 domain; /* the one at @memory */

#define tables ((struct region_image *)memory)

static inline int request(unsigned long command, void *args)
{
	int result = ioctl(device, command, args);

	return result < 0 ? -errno : result;
}

/* For a request that the module signs: the result without MARKLOCK_ANSWER, which it must have. */
static inline int answer(unsigned long command, void *args)
{
	int result = request(command, args);

	require(result < 0 || (result & MARKLOCK_ANSWER_MASK) == MARKLOCK_ANSWER);
	return result < 0 ? result : result & ~MARKLOCK_ANSWER_MASK;
}

static inline void *map(int protection, int flags)
{
	void *start = mmap(NULL, sizeof(*tables), protection, flags, memory_fd, 0);

	require(start != MAP_FAILED);
	return start;
}

static inline struct marklock_slot *slot(__u64 thread)
{
	return &tables->slots[thread];
}

static inline __u32 flags_of(__u64 thread)
{
	return __atomic_load_n(&slot(thread)->state, __ATOMIC_SEQ_CST) % MARKLOCK_STATE_STEP;
}

/* Give @thread a new state with only @flags, and return it. */
static inline __u32 set_state(__u64 thread, __u32 flags)
{
	__u32 state = marklock_state_next(slot(thread)->state, MARKLOCK_STATE_STEP - 1, flags);

	__atomic_store_n(&slot(thread)->state, state, __ATOMIC_SEQ_CST);
	return state;
}

static inline struct marklock_bucket *bucket(__u64 offset)
{
	return &tables->header.buckets[marklock_bucket_index(offset)];
}

static inline __u32 contenders_at(__u64 lock)
{
	return __atomic_load_n(&bucket(lock)->sleepers[MARKLOCK_QUEUE_ENTRY], __ATOMIC_SEQ_CST);
}

static inline __u32 waiters_at(__u64 set)
{
	return __atomic_load_n(&bucket(set)->sleepers[MARKLOCK_QUEUE_WAIT], __ATOMIC_SEQ_CST);
}

/* For a thread that uses the tables through @view. One with a large id has no slot. */
static inline struct marklock_attach view_args(const void *view, __u64 thread)
{
	uintptr_t shift = (uintptr_t)view - (uintptr_t)memory;

	return (struct marklock_attach){ .version = MARKLOCK_ABI_VERSION,
					 .flags = MARKLOCK_ATTACH_SHARED,
					 .base = (uintptr_t)view,
					 .thread = thread,
					 .slot = thread < SLOTS ? (uintptr_t)slot(thread) + shift :
								  0,
					 .buckets = (uintptr_t)tables->header.buckets + shift,
					 .data_offset = TABLES_SIZE };
}

/* Only the domain at @memory has tables. */
static inline struct marklock_attach attach_args(const void *base, __u64 thread)
{
	struct marklock_attach args = view_args(base, thread);

	if (base != memory)
		args.slot = args.buckets = args.data_offset = 0;
	return args;
}

/* Returns the domain. */
static inline long attach(const void *base, __u64 thread)
{
	struct marklock_attach args = attach_args(base, thread);

	return request(MARKLOCK_IOC_ATTACH, &args) ?: (long)args.domain;
}

static inline int detach(__u64 from)
{
	return request(MARKLOCK_IOC_DETACH, &(struct marklock_detach){ .domain = from });
}

/* These three return who was woken. */
static inline long wake_with(struct marklock_wake args)
{
	int woken;

	args.domain = args.domain ?: domain;
	woken = answer(MARKLOCK_IOC_WAKE, &args);
	require(woken < 0 || woken == !!args.thread);
	return woken < 0 ? woken : (long)args.thread;
}

static inline long wake(__u64 lock)
{
	return wake_with((struct marklock_wake){ .lock = lock });
}

static inline long wake_thread(__u64 thread)
{
	return wake_with((struct marklock_wake){ .thread = thread, .flags = MARKLOCK_WAKE_THREAD });
}

/* A notify of SET, by the holder of LOCK, for waiters of any age. */
static inline struct marklock_notify notify_args(__u32 flags)
{
	return (struct marklock_notify){ .domain = domain,
					 .set = SET,
					 .lock = LOCK,
					 .ticket = ~0ULL,
					 .flags = MARKLOCK_NOTIFY_HELD | flags };
}

static inline int notify(__u32 flags)
{
	struct marklock_notify args = notify_args(flags);

	return answer(MARKLOCK_IOC_NOTIFY, &args);
}

/* With every thread, for 0. */
static inline int handshake(__u64 thread)
{
	struct marklock_handshake args = { .domain = domain,
					   .thread = thread,
					   .flags = thread ? 0 : MARKLOCK_HANDSHAKE_DOMAIN };

	return request(MARKLOCK_IOC_HANDSHAKE, &args);
}

static inline int state_of(__u64 thread)
{
	struct marklock_query args = { .domain = domain, .thread = thread, .state = 0xa5 };

	return request(MARKLOCK_IOC_QUERY, &args) ?: (int)args.state;
}

static inline bool is_parked(__u64 thread)
{
	return state_of(thread) >= MARKLOCK_THREAD_ENTERING;
}

/* Put the slot of @thread in the enter or wait of @args, and complete those. */
static inline struct marklock_park begin_blocking(__u64 thread, struct marklock_park args)
{
	slot(thread)->lock = args.lock;
	slot(thread)->set = args.set;
	slot(thread)->ticket = args.ticket;
	args.domain = domain;
	args.state = set_state(thread, args.state			       ?:
					       args.flags & MARKLOCK_PARK_WAIT ? IDLING :
										 CONTENDING);
	args.word = args.word ?: (uintptr_t)tables->data;
	return args;
}

/* For SELF to park at LOCK until @deadline. */
static inline struct marklock_park timed_park(__u64 deadline)
{
	return begin_blocking(SELF, (struct marklock_park){ .lock = LOCK,
							    .deadline = deadline,
							    .flags = MARKLOCK_PARK_TIMED });
}

static inline int park(struct marklock_park args)
{
	return answer(MARKLOCK_IOC_PARK, &args);
}

static inline bool module_is_idle(void)
{
	return !module_stat("threads") && !module_stat("domains") && !module_stat("monitors");
}

/* Wait for what earlier tests left to die, then open the device and make @memory. */
static inline void open_device(void)
{
	AWAIT(module_is_idle());
	device = open(MARKLOCK_DEVICE, O_RDWR | O_CLOEXEC);
	memory_fd = memfd_create("domain", MFD_CLOEXEC);
	require(device >= 0 && memory_fd >= 0 && !ftruncate(memory_fd, sizeof(*tables)));
	memory = map(PROT_READ | PROT_WRITE, MAP_SHARED);
	tables->data[0] = HELD_BY(SELF);
}

static inline void open_domain(void)
{
	open_device();
	domain = attach(memory, SELF);
	require((long)domain > 0);
}

static inline void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	require(!sched_setaffinity(0, sizeof(set), &set));
}

static inline void become(uid_t user)
{
	require(!setgroups(0, NULL) && !setgid(user) && !setuid(user));
}

/* False if the file is missing or refuses the text. */
static inline bool write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	bool done = fd >= 0 && write(fd, text, strlen(text)) == (ssize_t)strlen(text);

	if (fd >= 0)
		close(fd);
	return done;
}

/* The text lasts until the next call. */
static inline const char *read_file(const char *path)
{
	static char text[4096];
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length;

	require(fd >= 0);
	length = read(fd, text, sizeof(text) - 1);
	require(length >= 0);
	text[length] = 0;
	close(fd);
	return text;
}

static inline const char *status_of(pid_t tid)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/status", tid);
	return read_file(path);
}

static inline bool is_asleep(pid_t tid)
{
	return strstr(status_of(tid), "State:\tS");
}

static inline long switches_of(pid_t tid)
{
	static const char label[] = "\nvoluntary_ctxt_switches:";

	return strtol(strstr(status_of(tid), label) + strlen(label), NULL, 10);
}

/* Reading this file waits until a sleeping task has been switched out. */
static inline bool has_left_cpu(pid_t tid)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/syscall", tid);
	return strtol(read_file(path), NULL, 10) == SYS_ioctl;
}

/*
 * A thread or process that attaches, parks, and stays attached until the test ends. It counts deaths
 * and stalls, and parks again after them. After any other result it waits for park_again().
 */
struct sleeper {
	__u64 id;
	struct marklock_attach attach;
	struct marklock_park args;
	_Atomic pid_t tid;
	atomic_int result;
	atomic_int deaths;
	atomic_int stalls;
	sem_t again;
};

static inline void *sleeper_run(void *arg)
{
	struct sleeper *sleeper = arg;

	require(!request(MARKLOCK_IOC_ATTACH, &sleeper->attach));
	/* The module's workers take no fault, and a child starts with no shared page mapped. */
	require(!((volatile struct marklock_header *)memory)->backend_flags && tables->data[0]);
	sleeper->tid = gettid();
	for (;;) {
		int result = park(sleeper->args);

		if (result == MARKLOCK_WOKE_DEATH) {
			sleeper->deaths++;
		} else if (result == MARKLOCK_WOKE_STALLED) {
			sleeper->stalls++;
		} else {
			sleeper->result = result;
			while (sem_wait(&sleeper->again))
				;
		}
	}
}

static inline void sleeper_init(struct sleeper *sleeper, __u64 id, struct marklock_park args)
{
	*sleeper = (struct sleeper){ .id = id,
				     .attach = attach_args(memory, id),
				     .args = begin_blocking(id, args),
				     .result = PENDING };
	require(!sem_init(&sleeper->again, true, 0));
}

static inline struct sleeper *sleeper_new(__u64 id, struct marklock_park args)
{
	struct sleeper *sleeper = shared_memory(sizeof(*sleeper));

	sleeper_init(sleeper, id, args);
	return sleeper;
}

static inline void await_sleep(const struct sleeper *sleeper)
{
	bool queues = !(sleeper->args.flags & MARKLOCK_PARK_NO_QUEUE);

	AWAIT(sleeper->result != PENDING ||
	      (sleeper->tid && (!queues || is_parked(sleeper->id)) && has_left_cpu(sleeper->tid)));
}

/* Returns once it is asleep, or has a result. */
static inline struct sleeper *sleeper_launch(struct sleeper *sleeper, bool process)
{
	pthread_t thread;

	if (!process)
		require(!pthread_create(&thread, NULL, sleeper_run, sleeper));
	else if (!fork_child())
		sleeper_run(sleeper);
	await_sleep(sleeper);
	return sleeper;
}

static inline struct sleeper *sleeper_start(__u64 id, struct marklock_park args, bool process)
{
	return sleeper_launch(sleeper_new(id, args), process);
}

static inline struct marklock_park entering(__u64 lock, __u64 ticket, __u32 priority)
{
	return (struct marklock_park){ .lock = lock, .ticket = ticket, .priority = priority };
}

static inline struct marklock_park waiting(__u64 lock, __u64 set, __u64 ticket, __u32 priority)
{
	return (struct marklock_park){ .lock = lock,
				       .set = set,
				       .ticket = ticket,
				       .priority = priority,
				       .flags = MARKLOCK_PARK_WAIT };
}

static inline struct sleeper *contender(__u64 id, __u64 lock, __u64 ticket)
{
	return sleeper_start(id, entering(lock, ticket, 0), true);
}

static inline struct sleeper *waiter(__u64 id, __u64 lock, __u64 set, __u64 ticket)
{
	return sleeper_start(id, waiting(lock, set, ticket, 0), true);
}

static inline int result_of(struct sleeper *sleeper)
{
	AWAIT(sleeper->result != PENDING);
	return sleeper->result;
}

/* Have a @sleeper that has had a result make its request again. Returns as sleeper_launch() does. */
static inline void park_again(struct sleeper *sleeper)
{
	result_of(sleeper);
	sleeper->result = PENDING;
	require(!sem_post(&sleeper->again));
	await_sleep(sleeper);
}

static inline void stop(const struct sleeper *sleeper)
{
	require(!kill(sleeper->tid, SIGSTOP) &&
		waitpid(sleeper->tid, NULL, WUNTRACED) == sleeper->tid);
}

/* A process that is attached as @id, and idle. */
static inline struct sleeper *bystander(__u64 id)
{
	struct marklock_park args = { .lock = ~0ULL,
				      .flags = MARKLOCK_PARK_NO_SLEEP | MARKLOCK_PARK_NO_QUEUE };
	struct sleeper *sleeper = sleeper_new(id, args);

	sleeper->args.state++;
	require(result_of(sleeper_launch(sleeper, true)) == MARKLOCK_WOKE_CHANGED);
	return sleeper;
}

/* KASAN's stacks are larger, and so its kernel allows fewer threads. */
static inline void raise_limit(const char *path)
{
	if (strtol(read_file(path), NULL, 10) < 32768)
		require(write_file(path, "32768"));
}

/* Start @count threads with small stacks, and ids from @first on. Returns once all are parked. */
static inline struct sleeper *crowd_start(__u64 first, size_t count,
					  struct marklock_park (*args_of)(__u64 id))
{
	size_t size = MAX(PTHREAD_STACK_MIN, 16384);
	char *stacks = mmap(NULL, count * size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
	struct sleeper *crowd = calloc(count, sizeof(*crowd));
	pthread_attr_t attr;
	pthread_t thread;

	require(stacks != MAP_FAILED && crowd && !pthread_attr_init(&attr));
	raise_limit("/proc/sys/kernel/threads-max");
	raise_limit("/proc/sys/kernel/pid_max");
	for (size_t i = 0; i < count; i++) {
		sleeper_init(&crowd[i], first + i, args_of(first + i));
		require(!pthread_attr_setstack(&attr, stacks + i * size, size));
		require(!pthread_create(&thread, &attr, sleeper_run, &crowd[i]));
	}
	for (size_t i = 0; i < count; i++)
		AWAIT(is_parked(first + i));
	return crowd;
}

#endif /* SELFTESTS_DEVICE_H */
