// SPDX-License-Identifier: MIT
/*
 * A program may run with a standard descriptor closed, and still write to that number. So no file
 * of the library's gets one, not even for a moment: placeholders take them while it is opened.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"

#define LINES_SIZE 16384U

/* Returns a mask of the numbers taken. Reading or writing one gives EBADF, as it did before. */
static u32 take_standard_numbers(void)
{
	u32 taken = 0;
	int fd;

	while ((fd = open("/", O_PATH | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
		taken |= 1U << fd;
	if (fd >= 0)
		close(fd);
	return taken;
}

/* Give the numbers back. @fd, or -1 with errno, is what the caller has opened meanwhile. */
static int finish_open(int fd, u32 taken)
{
	int result = fd < 0 ? -errno : fd;

	/* Another thread has just closed this number. */
	if (fd >= 0 && fd <= STDERR_FILENO) {
		result = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		if (result < 0)
			result = -errno;
		close(fd);
	}
	for (int number = 0; number <= STDERR_FILENO; number++) {
		if (taken & 1U << number)
			close(number);
	}
	return result;
}

/* open(2), for a descriptor that is close-on-exec and not a standard one. */
int ml_open(const char *path, int flags, mode_t mode)
{
	u32 taken;
	ML_SAVE_ERRNO_NO_CANCEL;

	taken = take_standard_numbers();
	return finish_open(open(path, flags | O_CLOEXEC | O_NOCTTY, mode), taken);
}

/* memfd_create(2), likewise. */
int ml_memfd(const char *name)
{
	u32 taken;
	ML_SAVE_ERRNO_NO_CANCEL;

	taken = take_standard_numbers();
	return finish_open(memfd_create(name, MFD_CLOEXEC), taken);
}

/* Likewise for a call that returns a close-on-exec descriptor, or a negative errno. */
int ml_open_by(int (*make)(void *arg), void *arg)
{
	u32 taken;
	int fd;
	ML_SAVE_ERRNO_NO_CANCEL;

	taken = take_standard_numbers();
	fd = make(arg);
	errno = -fd;
	return finish_open(fd, taken);
}

void ml_close(int fd)
{
	ML_SAVE_ERRNO_NO_CANCEL;

	close(fd);
}

/* Read the start of a file in /proc as a string, and return its length. */
int ml_read_text(const char *path, char *text, size_t size)
{
	int fd = ml_open(path, O_RDONLY, 0);
	ssize_t length;
	ML_SAVE_ERRNO_NO_CANCEL;

	if (fd < 0)
		return fd;
	length = read(fd, text, size - 1);
	if (length < 0)
		length = -errno;
	else
		text[length] = '\0';
	close(fd);
	return (int)length;
}

static int visit_lines(int fd, char *buffer, ml_line_fn *fn, void *arg)
{
	size_t used = 0;

	for (;;) {
		ssize_t length = read(fd, buffer + used, LINES_SIZE - used);
		char *line = buffer, *end;

		if (length < 0 && errno == EINTR)
			continue;
		if (length <= 0)
			return length ? -errno : 0;

		used += (size_t)length;
		for (; (end = memchr(line, '\n', used - (size_t)(line - buffer))); line = end + 1) {
			*end = '\0';
			if (fn(line, arg))
				return 1;
		}
		used -= (size_t)(line - buffer);
		memmove(buffer, line, used);
		/* Keep the start of a line that is too long. */
		if (used == LINES_SIZE)
			used /= 2;
	}
}

/* Call @fn on each line of a file. Returns 1 if it asked to stop, and otherwise 0. */
int ml_read_lines(const char *path, ml_line_fn *fn, void *arg)
{
	int fd = ml_open(path, O_RDONLY, 0);
	int result = -ENOMEM;
	char *buffer;
	ML_SAVE_ERRNO_NO_CANCEL;

	if (fd < 0)
		return fd;
	buffer = ml_pages_alloc(LINES_SIZE);
	if (buffer) {
		result = visit_lines(fd, buffer, fn, arg);
		ml_pages_free(buffer, LINES_SIZE);
	}
	close(fd);
	return result;
}
