// SPDX-License-Identifier: GPL-2.0
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/tuning.h"

#include "support.h"
#include "task.h"

#define STAT_PRIORITY 18
#define QUIET	      (ML_WATCH_PERIOD * 5 / 4)
#define LONG_QUIET    (ML_WATCH_PERIOD * 5 / 2)

void set_priority(pid_t tid, int priority)
{
	/* musl has no sched_setscheduler(). */
	require(!syscall(SYS_sched_setscheduler, tid, priority ? SCHED_FIFO : SCHED_OTHER,
			 &priority));
}

static void read_task_file(pid_t tid, const char *name, char *text, size_t size)
{
	char path[64];
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", tid, tid, name);
	file = fopen(path, "re");
	require(file);
	text[fread(text, 1, size - 1, file)] = '\0';
	fclose(file);
}

int effective_priority(pid_t tid)
{
	char text[1024];
	const char *at;
	long priority;

	read_task_file(tid, "stat", text, sizeof(text));
	at = strrchr(text, ')');
	for (int field = 2; at && field < STAT_PRIORITY; field++)
		at = strchr(at + 1, ' ');
	require(at);
	priority = strtol(at, NULL, 10);
	return priority < 0 ? (int)(-1 - priority) : 0;
}

long sleeps_of(pid_t tid)
{
	static const char name[] = "\nvoluntary_ctxt_switches:";
	char text[8192];
	const char *at;

	read_task_file(tid, "status", text, sizeof(text));
	at = strstr(text, name);
	require(at);
	return strtol(at + strlen(name), NULL, 10);
}

void stay_on_one_cpu(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	require(!sched_setaffinity(0, sizeof(one), &one));
}

unsigned int woken_during(const pid_t *tids, unsigned int count, void (*fn)(void))
{
	long *before = calloc(count, sizeof(*before));
	unsigned int woken = 0;

	require(before);
	for (unsigned int i = 0; i < count; i++)
		before[i] = in_kernel_sleep(tids[i]) ? sleeps_of(tids[i]) : -1;
	fn();
	for (unsigned int i = 0; i < count; i++)
		woken += !in_kernel_sleep(tids[i]) || sleeps_of(tids[i]) != before[i];
	free(before);
	return woken;
}

static void outlast_one_timer(void)
{
	usleep(QUIET / NSEC_PER_USEC);
}

void await_quiet(const pid_t *tids, unsigned int count, unsigned int watchers)
{
	AWAIT(woken_during(tids, count, outlast_one_timer) <= watchers);
}

void outlast_timers(void)
{
	usleep(LONG_QUIET / NSEC_PER_USEC);
}

void outlast_timers_with(void *(*fn)(void *unused))
{
	for (uint64_t end = now_ns() + LONG_QUIET; now_ns() < end; usleep(10000)) {
		pthread_t thread;

		require(!pthread_create(&thread, NULL, fn, NULL) && !pthread_join(thread, NULL));
	}
}
