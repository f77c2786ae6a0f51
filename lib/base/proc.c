// SPDX-License-Identifier: MIT
/* Reading /proc, without malloc(). */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/proc.h"

/* The fields of a stat file that lie between the state and the start time. */
#define FIELDS_BEFORE_START 19

/* start-end rwxp offset major:minor inode path */
void ml_mapping_parse(const char *line, struct ml_mapping *mapping)
{
	char *next;

	mapping->start = strtoull(line, &next, 16);
	mapping->end = strtoull(next + 1, &next, 16);
	mapping->shared = next[4] == 's';
	mapping->offset = strtoull(next + 5, &next, 16);
	mapping->device = strtoull(next, &next, 16) << 32;
	mapping->device |= strtoull(next + 1, &next, 16);
	mapping->inode = strtoull(next, &next, 10);
	mapping->path = next + strspn(next, " ");
}

struct search {
	u64 address;
	struct ml_mapping *mapping;
};

static bool reaches(char *line, void *arg)
{
	const struct search *search = arg;

	ml_mapping_parse(line, search->mapping);
	search->mapping->path = NULL;
	return search->address < search->mapping->end;
}

/* Whether the file @maps shows a mapping at @address. It comes without its path. */
bool ml_mapping_at(const char *maps, u64 address, struct ml_mapping *mapping)
{
	return ml_read_lines(maps, reaches, &(struct search){ address, mapping }) > 0 &&
	       mapping->start <= address;
}

/* Whether /proc numbers processes as the caller does. */
static bool proc_is_ours(void)
{
	char link[32] = "", expected[32];
	ML_SAVE_ERRNO_NO_CANCEL;

	snprintf(expected, sizeof(expected), "%d/task/%d", getpid(), gettid());
	return readlink(ML_PROC_SELF, link, sizeof(link) - 1) > 0 && !strcmp(link, expected);
}

static bool read_status(const char *path, struct ml_task_status *status)
{
	char text[512];
	const char *field;

	/* The command's name comes in parentheses, and may have more of them. */
	if (ml_read_text(path, text, sizeof(text)) <= 0 || !(field = strrchr(text, ')')))
		return false;
	status->zombie = !strncmp(field, ") Z", 3) || !strncmp(field, ") X", 3);
	for (int i = 0; field && i <= FIELDS_BEFORE_START; i++)
		field = strchr(field + 1, ' ');
	status->started = field ? strtoull(field, NULL, 10) : 0;
	return true;
}

/* False if /proc does not tell. */
bool ml_task_status(pid_t pid, pid_t tid, struct ml_task_status *status)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", pid, tid);
	return proc_is_ours() && read_status(path, status);
}

/* When the process @pid started. An exec does not change that. False if /proc does not tell. */
bool ml_process_started(pid_t pid, u64 *started)
{
	struct ml_task_status status = { 0 };

	ml_task_status(pid, pid, &status);
	*started = status.started;
	return status.started;
}

/* Whether the kernel says that the process @pid has no thread @tid. This needs no permission. */
bool ml_task_missing(pid_t pid, pid_t tid)
{
	return ml_syscall(SYS_tgkill, pid, tid, 0, 0, 0, 0) == -ESRCH;
}

/* The number of the namespace at @path, or 0. */
u64 ml_namespace(const char *path)
{
	struct stat status;
	ML_SAVE_ERRNO_NO_CANCEL;

	return stat(path, &status) ? 0 : status.st_ino;
}

/* A number that differs from boot to boot, or 0. */
u64 ml_boot(void)
{
	char id[40];

	if (ml_read_text("/proc/sys/kernel/random/boot_id", id, sizeof(id)) < 36)
		return 0;
	return (u64)ml_hash_bytes(id, 18) << 32 | ml_hash_bytes(id + 18, 18);
}
