/* SPDX-License-Identifier: GPL-2.0 */
/* For the tests that use /dev/marklock without the library. Requests return -errno on failure. */
#ifndef SELFTESTS_DEVICE_H
#define SELFTESTS_DEVICE_H

#include <fcntl.h>
#include <grp.h>
#include <marklock/ioctl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/support.h"

#define PAGE	      4096
#define SELF	      1 /* the test's own thread */
#define LOCK	      0x40
#define PENDING	      1 /* the result of a PARK that has not returned */
#define BUSYBOX	      "/run/guest/busybox"
#define NOBODY	      65534
#define NSEC_PER_MSEC 1000000ULL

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
};

/* Each test has a process of its own, and so its own copy of these. */
static int device;
static int memory_fd;
static void *memory; /* a shared mapping of two pages of memory_fd */
static __u64 domain; /* the one at @memory */

static inline int request(unsigned long command, void *args)
{
	int result = ioctl(device, command, args);

	return result < 0 ? -errno : result;
}

static inline void *map(int protection, int flags)
{
	void *start = mmap(NULL, 2 * PAGE, protection, flags, memory_fd, 0);

	require(start != MAP_FAILED);
	return start;
}

static inline struct marklock_attach attach_args(const void *base, __u64 thread)
{
	return (struct marklock_attach){ .version = MARKLOCK_ABI_VERSION,
					 .flags = MARKLOCK_ATTACH_SHARED,
					 .base = (uintptr_t)base,
					 .thread = thread };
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

/* Returns who was woken. */
static inline long wake(__u64 lock)
{
	struct marklock_wake args = { .domain = domain, .lock = lock };

	return request(MARKLOCK_IOC_WAKE, &args) ?: (long)args.thread;
}

static inline int notify(__u64 lock, __u64 set, __u64 ticket)
{
	struct marklock_notify args = {
		.domain = domain, .lock = lock, .set = set, .ticket = ticket
	};

	return request(MARKLOCK_IOC_NOTIFY, &args);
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

static inline bool is_queued(__u64 thread)
{
	return state_of(thread) >= MARKLOCK_THREAD_ENTERING;
}

/* Park at LOCK until @deadline. The guard is the first word of @memory. */
static inline struct marklock_park timed_park(__u64 deadline)
{
	return (struct marklock_park){ .domain = domain,
				       .lock = LOCK,
				       .deadline = deadline,
				       .guard = (uintptr_t)memory,
				       .flags = MARKLOCK_PARK_TIMED };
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
	require(device >= 0 && memory_fd >= 0 && !ftruncate(memory_fd, 2 * PAGE));
	memory = map(PROT_READ | PROT_WRITE, MAP_SHARED);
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

/* A thread or process that attaches, parks once, and stays attached until the test ends. */
struct sleeper {
	__u64 id;
	struct marklock_park args;
	pid_t tid;
	atomic_int result;
};

static inline void *sleeper_run(void *arg)
{
	struct sleeper *sleeper = arg;

	sleeper->tid = gettid();
	require(attach(memory, sleeper->id) == (long)domain);
	sleeper->result = request(MARKLOCK_IOC_PARK, &sleeper->args);
	for (;;)
		pause();
}

static inline struct sleeper *sleeper_start(__u64 id, struct marklock_park args, bool process)
{
	struct sleeper *sleeper = shared_memory(sizeof(*sleeper));
	pthread_t thread;

	*sleeper = (struct sleeper){ .id = id, .args = args, .result = PENDING };
	sleeper->args.domain = domain;
	sleeper->args.guard = (uintptr_t)memory;
	if (!process)
		require(!pthread_create(&thread, NULL, sleeper_run, sleeper));
	else if (!fork_child())
		sleeper_run(sleeper);
	AWAIT(is_queued(id));
	return sleeper;
}

/* These two return once the new process is in its queue. */
static inline struct sleeper *contender(__u64 id, __u64 lock, __u64 ticket)
{
	return sleeper_start(id, (struct marklock_park){ .lock = lock, .ticket = ticket }, true);
}

static inline struct sleeper *waiter(__u64 id, __u64 lock, __u64 set, __u64 ticket)
{
	struct marklock_park args = {
		.lock = lock, .set = set, .ticket = ticket, .flags = MARKLOCK_PARK_WAIT
	};

	return sleeper_start(id, args, true);
}

static inline int result_of(struct sleeper *sleeper)
{
	AWAIT(sleeper->result != PENDING);
	return sleeper->result;
}

/* A process that is attached as @id, and idle. */
static inline struct sleeper *bystander(__u64 id)
{
	struct sleeper *sleeper = contender(id, ~0ULL, 0);

	require(wake(~0ULL) == (long)id && !result_of(sleeper));
	return sleeper;
}

#endif /* SELFTESTS_DEVICE_H */
