// SPDX-License-Identifier: MIT
#include <errno.h>
#include <marklock.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/fail.h"
#include "util/text.h"

static void __attribute__((format(printf, 1, 0))) say(const char *format, va_list args)
{
	char *message;

	if (vasprintf(&message, format, args) < 0)
		must(NULL);
	fflush(stdout);
	fprintf(stderr, "%s: ", program_invocation_short_name);
	text_put(stderr, message);
	fputc('\n', stderr);
	free(message);
}

int fail(enum status status, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say(format, args);
	va_end(args);
	return status;
}

void remark(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say(format, args);
	va_end(args);
}

int fail_no_module(void)
{
	remark("the marklock module is not loaded");
	remark("load it with `sudo modprobe marklock`; programs started after that use it");
	return fail(STATUS_NO_MODULE,
		    "without it, name a process or a region's file: `marklock who PID|PATH`");
}

int fail_no_privilege(const char *action, const char *alternative)
{
	remark("no privilege to %s", action);
	return fail(STATUS_NO_PRIVILEGE, "run it as root (sudo)%s%s", alternative ? ", or " : "",
		    alternative ? alternative : "");
}

int fail_path(const char *path, int error)
{
	if (error != EACCES && error != EPERM)
		return fail(STATUS_FAILED, "%s: %s", path, strerror(error));
	remark("%s: %s", path, strerror(error));
	return fail_no_privilege("read it", "as its owner");
}

int fail_region(const char *path, int error)
{
	if (error == EACCES || error == EPERM)
		return fail_path(path, error);
	return fail(error == EINVAL || error == ENOENT ? STATUS_USAGE : STATUS_FAILED, "%s",
		    marklock_error());
}
