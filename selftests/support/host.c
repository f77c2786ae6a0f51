// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host.h"

#define MAX_DESCRIPTOR 256

pid_t process_start(void (*fn)(void *arg), void *arg)
{
	atomic_bool *ready = shared_memory(sizeof(*ready));
	pid_t child = fork_child();

	if (!child) {
		fn(arg);
		*ready = true;
		for (;;)
			pause();
	}
	for (unsigned int round = 0; !*ready; let_others_run(round++))
		require(!waitpid(child, NULL, WNOHANG));
	munmap(ready, sizeof(*ready));
	return child;
}

void process_kill(pid_t child)
{
	require(!kill(child, SIGKILL) && child_status(child) == 128 + SIGKILL);
}

void in_child(void (*fn)(void *arg), void *arg)
{
	pid_t child = fork_child();

	if (!child) {
		fn(arg);
		_exit(0);
	}
	require(!child_status(child));
}

void in_thread(void *(*fn)(void *arg), void *arg)
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, fn, arg) && !pthread_join(thread, NULL));
}

void private_mounts(void)
{
	unshare_as_root(CLONE_NEWNS);
	require(!mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL));
	require(!mount("tmpfs", "/dev/shm", "tmpfs", 0, NULL));
}

void hide_proc(void)
{
	require(!mount("tmpfs", "/proc", "tmpfs", 0, NULL));
}

void mount_overlay(void)
{
	require(!mkdir(OVERLAY, 0700) && !mkdir(OVERLAY ".lower", 0700));
	require(!mkdir(OVERLAY ".upper", 0700) && !mkdir(OVERLAY ".work", 0700));
	require(!mount("overlay", OVERLAY, "overlay", 0,
		       "lowerdir=" OVERLAY ".lower,upperdir=" OVERLAY ".upper,workdir=" OVERLAY
		       ".work"));
}

void close_descriptors(void)
{
	for (int fd = STDERR_FILENO + 1; fd < MAX_DESCRIPTOR; fd++)
		close(fd);
}

void *map_file(const char *path, size_t size)
{
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	void *memory;

	require(fd >= 0 && !posix_fallocate(fd, 0, (off_t)size));
	memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	require(memory != MAP_FAILED && !close(fd));
	return memory;
}

unsigned int count_descriptors(void)
{
	unsigned int count = 0;

	for (int fd = 0; fd < MAX_DESCRIPTOR; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

/* Asks the file and not /proc/locks, which skips or repeats lines while other programs lock. */
unsigned int count_file_locks(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct flock spans[MAX_DESCRIPTOR] = { { .l_len = INT64_MAX } };
	unsigned int count = 0;

	require(fd >= 0);
	for (size_t left = 1; left--;) {
		struct flock span = spans[left], lock = span;
		off_t end = span.l_start + span.l_len;

		lock.l_type = F_WRLCK;
		require(!fcntl(fd, F_OFD_GETLK, &lock) && left + 2 <= MAX_DESCRIPTOR);
		if (lock.l_type == F_UNLCK)
			continue;
		count++;
		if (lock.l_start > span.l_start)
			spans[left++] = (struct flock){ .l_start = span.l_start,
							.l_len = lock.l_start - span.l_start };
		if (lock.l_len && lock.l_start + lock.l_len < end)
			spans[left++] = (struct flock){ .l_start = lock.l_start + lock.l_len,
							.l_len = end - lock.l_start - lock.l_len };
	}
	close(fd);
	return count;
}

/* Without stdio, whose buffers would count. */
long memory_status(const char *name)
{
	int fd = open("/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
	char text[4096] = "", *line;

	require(fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 && !close(fd));
	line = strstr(text, name);
	require(line);
	return strtol(line + strlen(name), NULL, 10);
}

static int tell(marklock_region_t *region UNUSED, enum marklock_opening how, void *arg)
{
	*(int *)arg = (int)how;
	return 0;
}

int open_and_tell(const char *path, struct marklock_region_options options,
		  marklock_region_t **region)
{
	int told = NOT_TOLD;

	options.first_open = tell;
	options.arg = &told;
	require(!marklock_region_open_with(path, &options, region));
	return told;
}

void inherit(marklock_t *lock)
{
	require(marklock_try_enter(lock) == EOWNERDEAD && marklock_depth(lock) == 1);
	require(!marklock_consistent(lock) && !marklock_exit(lock));
}
