// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "trace/files.h"
#include "util/fail.h"

struct file {
	__u32 id;
	char *path;
	struct object *object; /* NULL for a region */
};

static void *files; /* a tree, by ID */

static int compare_files(const void *a, const void *b)
{
	__u32 left = ((const struct file *)a)->id, right = ((const struct file *)b)->id;

	return (left > right) - (left < right);
}

static struct file *find_file(__u32 id)
{
	struct file **found = tfind(&(struct file){ .id = id }, &files, compare_files);

	return found ? *found : NULL;
}

static char *join_path(const struct profile_file *news)
{
	char *path = must(calloc(1, news->length + sizeof("...")));
	char *end = news->whole ? path : stpcpy(path, "...");

	for (size_t next = news->length; next;) {
		const char *before = memrchr(news->names, '\0', next - 1);

		next = before ? (size_t)(before + 1 - news->names) : 0;
		end = stpcpy(stpcpy(end, "/"), &news->names[next]);
	}
	return path;
}

/* By now @path may lead anywhere, even to a device. So look before opening. */
static int open_if_same(const char *path, const struct profile_file *news)
{
	int handle = open(path, O_PATH | O_CLOEXEC), fd = -1;
	struct stat status;
	char name[32];

	if (handle < 0)
		return -1;
	snprintf(name, sizeof(name), "/proc/self/fd/%d", handle);
	/* An overlay may put the number of a layer in the high bits of an inode's. */
	if (!fstat(handle, &status) && S_ISREG(status.st_mode) &&
	    (__u32)status.st_ino == (__u32)news->inode && (__u64)status.st_size == news->size)
		fd = open(name, O_RDONLY | O_CLOEXEC);
	close(handle);
	return fd;
}

/* While the process lives, its mapping leads to a file that is deleted or in a container. */
static int open_code(const struct file *file, const struct profile_file *news)
{
	char mapping[80];
	int fd;

	snprintf(mapping, sizeof(mapping), "/proc/%u/map_files/%llx-%llx", news->pid, news->start,
		 news->end);
	fd = open_if_same(mapping, news);
	return fd >= 0 ? fd : open_if_same(file->path, news);
}

void trace_file_add(const struct profile_file *news)
{
	struct file *file = must(calloc(1, sizeof(*file)));
	int fd;

	file->id = news->id;
	file->path = join_path(news);
	must(tsearch(file, &files, compare_files));
	if (!news->executable)
		return;

	fd = open_code(file, news);
	if (fd < 0)
		remark("no symbols for %s: it is gone, changed or not readable", file->path);
	file->object = object_open(file->path, fd);
}

const char *trace_file_path(__u32 id)
{
	const struct file *file = find_file(id);

	return file ? file->path : "?";
}

const struct symbol *trace_symbol(struct profile_frame frame)
{
	static const struct symbol unknown;
	const struct file *file = find_file(frame.file);

	return file && file->object ? object_symbol_at_offset(file->object, frame.offset) :
				      &unknown;
}
