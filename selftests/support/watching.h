/* SPDX-License-Identifier: GPL-2.0 */
/* For the tests of watchers. What fails here aborts the test. */
#ifndef SELFTESTS_WATCHING_H
#define SELFTESTS_WATCHING_H

#include <dirent.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "support.h"

static inline int watcher_of(marklock_t *lock)
{
	int fd;

	require(!marklock_watch(lock, &fd));
	return fd;
}

static inline bool readable(int fd)
{
	struct pollfd wanted = { .fd = fd, .events = POLLIN };

	require(poll(&wanted, 1, 0) >= 0 && !(wanted.revents & ~POLLIN));
	return wanted.revents;
}

/* Wait until @fd is readable, and clear it. If it never is, the harness's timeout fails the test. */
static inline bool raised(int fd)
{
	struct pollfd wanted = { .fd = fd, .events = POLLIN };
	uint64_t count = 0;

	return poll(&wanted, 1, -1) == 1 && read(fd, &count, sizeof(count)) == sizeof(count) &&
	       count;
}

/* Of the process. @other gets the ID of one that is not the caller, unless it is NULL. */
static inline unsigned int count_threads(pid_t *other)
{
	DIR *tasks = opendir("/proc/self/task");
	unsigned int count = 0;
	struct dirent *task;

	require(tasks);
	while ((task = readdir(tasks))) {
		pid_t tid = (pid_t)strtol(task->d_name, NULL, 10);

		count += tid > 0;
		if (other && tid > 0 && tid != gettid())
			*other = tid;
	}
	closedir(tasks);
	return count;
}

#endif /* SELFTESTS_WATCHING_H */
