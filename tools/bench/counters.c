// SPDX-License-Identifier: MIT
#include "counters.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util.h"

#define TRACEPOINT "/sys/kernel/tracing/events/raw_syscalls/sys_enter/id"

/* The number after @prefix on the first line that starts with it, or NAN. */
static double read_number(const char *path, const char *prefix)
{
	FILE *file = fopen(path, "r");
	double number = NAN;
	char line[256];

	if (!file)
		return NAN;
	while (isnan(number) && fgets(line, sizeof(line), file)) {
		if (!strncmp(line, prefix, strlen(prefix)))
			number = strtod(line + strlen(prefix), NULL);
	}
	fclose(file);
	return number;
}

double count_interrupts(void)
{
	double total = read_number("/proc/stat", "intr ");

	/* Some sandboxes always say 0. */
	return total > 0 ? total : NAN;
}

static uint64_t read_switches(int who)
{
	struct rusage usage;

	if (getrusage(who, &usage))
		die_errno(errno, "getrusage");
	return (uint64_t)usage.ru_nvcsw + (uint64_t)usage.ru_nivcsw;
}

uint64_t count_switches(void)
{
	return read_switches(RUSAGE_THREAD);
}

uint64_t count_process_switches(void)
{
	return read_switches(RUSAGE_SELF);
}

struct thread_usage count_thread(pid_t thread)
{
	struct thread_usage usage = { 0 };
	char path[64], line[128], *next;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/self/task/%d/schedstat", thread);
	file = fopen(path, "r");
	if (!file)
		die_errno(errno, path);
	/* The time on a CPU, the time waiting for one, and the runs. */
	if (fgets(line, sizeof(line), file) && (next = strrchr(line, ' '))) {
		usage.cpu_ns = strtoull(line, NULL, 10);
		usage.runs = strtoull(next, NULL, 10);
	}
	fclose(file);
	if (!usage.runs)
		die("%s counts nothing", path);
	return usage;
}

int syscalls_open(void)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.size = sizeof(attr),
					.inherit = 1 };
	double id = read_number(TRACEPOINT, "");

	if (isnan(id))
		return -1;
	attr.config = (uint64_t)id;
	return (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

/*
 * The kernel patches its scheduler when the first counter of any task opens, and when the last
 * closes. QEMU can then run a stale breakpoint, and the guest panics. So keep one open for good.
 */
static void keep_scheduler_patched(void)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.config = PERF_COUNT_SW_DUMMY,
					.disabled = 1 };

	if (syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC) < 0)
		die_errno(errno, "perf_event_open");
}

bool syscalls_countable(void)
{
	static int countable = -1;

	if (countable < 0) {
		int counter = syscalls_open();

		countable = counter >= 0;
		if (countable) {
			keep_scheduler_patched();
			close(counter);
		}
	}
	return countable;
}

double syscalls_read(int counter)
{
	uint64_t count;

	if (counter < 0)
		return NAN;
	if (read(counter, &count, sizeof(count)) != sizeof(count))
		die_errno(errno, "cannot read the count of system calls");
	return (double)count;
}
