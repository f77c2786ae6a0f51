/* SPDX-License-Identifier: GPL-2.0 */
/* For the tests of /proc/marklock. */
#ifndef SELFTESTS_PROC_H
#define SELFTESTS_PROC_H

#include <fnmatch.h>
#include <stdarg.h>

#include "support/actor.h"
#include "device.h"

#define MONITORS  "/proc/marklock/monitors"
#define DEADLOCKS "/proc/marklock/deadlocks"

/* The text lasts until the next call. */
static inline const char *read_whole(const char *path)
{
	static char *text;
	static size_t size;
	FILE *file = fopen(path, "re");

	require(file);
	if (getdelim(&text, &size, '\0', file) < 0) {
		require(!ferror(file));
		fclose(file);
		return "";
	}
	fclose(file);
	return text;
}

static inline unsigned int count_in(const char *text, const char *part)
{
	unsigned int count = 0;

	for (const char *end = text + strlen(text);
	     (text = memmem(text, end - text, part, strlen(part))); text++)
		count++;
	return count;
}

/* Whether the whole file matches a shell pattern, in which a backslash is itself. */
__attribute__((format(printf, 2, 3))) static inline bool reads(const char *path, const char *format,
							       ...)
{
	char pattern[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(pattern, sizeof(pattern), format, args);
	va_end(args);
	return !fnmatch(pattern, read_whole(path), FNM_NOESCAPE);
}

/* In ns, or 0 if the thread is not listed as blocked. */
static inline uint64_t blocked_for(pid_t tid)
{
	const char *text = read_whole(MONITORS); /* musl's strdupa() evaluates twice */
	char *lines = strdupa(text), *line, field[32];

	snprintf(field, sizeof(field), " tid=%d ", tid);
	while ((line = strsep(&lines, "\n"))) {
		if (strstr(line, field) && strstr(line, " blocked_ns="))
			return strtoull(strchr(strstr(line, " blocked_ns="), '=') + 1, NULL, 10);
	}
	return 0;
}

/* Start a call that blocks, and wait until the module lists the actor. */
static inline void block(struct actor *actor, actor_fn *fn, marklock_t *lock)
{
	require(actor_call(actor, fn, lock) < 0);
	AWAIT(blocked_for(actor_tid(actor)));
	/* It is listed a moment before its sleep is counted. */
	AWAIT(in_kernel_sleep(actor_tid(actor)));
}

#endif /* SELFTESTS_PROC_H */
