// SPDX-License-Identifier: GPL-2.0
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/support.h"
#include "verdict.h"

/* Shared, so that the parent knows where a child hung or crashed. */
static struct report {
	size_t line;
	char reason[1024];
} * report;

static unsigned int time_limit;

void reach_line(size_t line)
{
	report->line = line;
	alarm(time_limit);
}

void fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(report->reason, sizeof(report->reason), format, args);
	va_end(args);
	_exit(FAILED);
}

void skip(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(report->reason, sizeof(report->reason), format, args);
	va_end(args);
	report->line = 0;
	_exit(SKIPPED);
}

static void print_reason(int status)
{
	if (report->line)
		printf(":%zu", report->line);

	if (*report->reason)
		printf(": %s", report->reason);
	else if (status == 128 + SIGALRM)
		printf(": hung: the step did not settle in %u s", time_limit);
	else if (status > 128)
		printf(": crashed: %s", strsignal(status - 128));
	else
		printf(": ended with status %d", status);
}

enum verdict judge(const char *path, unsigned int seconds_a_line, void (*fn)(const char *path))
{
	static const char *const labels[NR_VERDICTS] = { "ok  ", "FAIL", "skip" };
	enum verdict verdict;
	pid_t child;
	int status;

	report = shared_memory(sizeof(*report));
	time_limit = seconds_a_line;

	child = fork_child();
	if (!child) {
		signal(SIGALRM, SIG_DFL);
		fn(path);
		_exit(MATCHED);
	}
	status = child_status(child);
	verdict = !status ? MATCHED : status == SKIPPED && *report->reason ? SKIPPED : FAILED;

	printf("%s %s", labels[verdict], path);
	if (status)
		print_reason(status);
	putchar('\n');
	fflush(stdout);

	munmap(report, sizeof(*report));
	return verdict;
}
