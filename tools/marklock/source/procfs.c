// SPDX-License-Identifier: MIT
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "source/procfs.h"
#include "util/array.h"

#define LOOK_US		 2000
#define MAX_LOOKS	 500
#define MAX_HIDDEN_LOOKS 5

static FILE *open_of(pid_t tid, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", tid, name);
	return fopen(path, "re");
}

pid_t *procfs_list(size_t *count, const char *format, ...)
{
	const struct dirent *entry;
	pid_t *numbers = NULL;
	char path[64];
	va_list args;
	DIR *directory;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);

	*count = 0;
	directory = opendir(path);
	if (!directory)
		return NULL;
	while ((entry = readdir(directory))) {
		pid_t number = (pid_t)strtol(entry->d_name, NULL, 10);

		if (isdigit((unsigned char)*entry->d_name))
			array_push(numbers, *count, number);
	}
	closedir(directory);
	return numbers;
}

/* Of the IDs on a line, the last is the one in the innermost namespace. */
static pid_t last_id(const char *values)
{
	return (pid_t)strtol(strrchr(values, '\t') ?: values, NULL, 10);
}

bool task_read(pid_t tid, struct task *task)
{
	FILE *status = open_of(tid, "status");
	char *line = NULL;
	size_t size = 0;

	if (!status)
		return false;

	*task = (struct task){ .tid = tid, .own_tid = tid };
	while (getline(&line, &size, status) > 0) {
		char *values = line;
		const char *key = strsep(&values, ":");

		if (!values)
			continue;
		if (!strcmp(key, "State"))
			task->state = values[strspn(values, "\t")];
		else if (!strcmp(key, "Tgid"))
			task->pid = task->own_pid = last_id(values);
		else if (!strcmp(key, "NStgid"))
			task->own_pid = last_id(values);
		else if (!strcmp(key, "NSpid"))
			task->own_tid = last_id(values);
	}
	free(line);
	fclose(status);
	return task->pid;
}

bool task_command(pid_t tid, char command[static 16])
{
	FILE *comm = open_of(tid, "comm");
	char text[16];
	size_t length;

	if (!comm)
		return false;
	length = fread(text, 1, sizeof(text), comm);
	fclose(comm);
	if (!length)
		return false;

	/* It ends with a line end, and may have others. */
	text[length - 1] = '\0';
	memcpy(command, text, length);
	return true;
}

/* The kernel function in which the task sleeps. False if it runs, or the caller may not trace it. */
static bool task_wchan(pid_t tid, char *function, int size)
{
	FILE *wchan = open_of(tid, "wchan");
	bool known = wchan && fgets(function, size, wchan) && *function != '0';

	if (wchan)
		fclose(wchan);
	return known;
}

/* A sleeper is up now and then for a look at its lock, and may then wait long for a CPU. */
bool task_may_be_on_futex(pid_t tid)
{
	unsigned int hidden = 0;

	for (unsigned int looks = 0; looks < MAX_LOOKS; looks++) {
		char function[128];
		struct task task;

		if (!task_read(tid, &task))
			return false;
		/* One that is stopped may go back to any sleep. */
		if (toupper(task.state) == 'T')
			return true;
		if (task.state == 'S' && task_wchan(tid, function, sizeof(function)))
			return strstr(function, "futex") || strstr(function, "rt_mutex");
		if (task.state == 'S' && ++hidden == MAX_HIDDEN_LOOKS)
			return true;
		usleep(LOOK_US);
	}
	return false;
}

pid_t task_live_in(pid_t pid)
{
	size_t count;
	pid_t *tids = procfs_list(&count, "/proc/%d/task", pid);
	struct task task;

	for (size_t i = 0; i < count; i++) {
		if (task_read(tids[i], &task) && task.state != 'Z') {
			pid = tids[i];
			break;
		}
	}
	free(tids);
	return pid;
}

/* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
static bool parse_mapping(char *line, struct mapping *mapping)
{
	char *at;

	mapping->start = strtoull(line, &at, 16);
	mapping->end = strtoull(at + 1, &at, 16);
	mapping->shared = at[strlen(" rwx")] == 's';
	mapping->offset = strtoull(at + strlen(" rwxs"), &at, 16);
	mapping->inode = strtoull(at + 1 + strcspn(at + 1, " "), &at, 10);
	if (!mapping->shared && !mapping->inode)
		return false;

	at += strspn(at, " ");
	mapping->path = must(strndup(at, strcspn(at, "\n")));
	return true;
}

int mappings_read(pid_t tid, struct mappings *mappings)
{
	FILE *maps = open_of(tid, "maps");
	struct mapping mapping;
	char *line = NULL;
	size_t size = 0;

	*mappings = (struct mappings){};
	if (!maps)
		return errno;
	while (getline(&line, &size, maps) > 0) {
		if (parse_mapping(line, &mapping))
			array_push(mappings->at, mappings->count, mapping);
	}
	free(line);
	fclose(maps);
	return 0;
}

void mappings_free(struct mappings *mappings)
{
	for (size_t i = 0; i < mappings->count; i++)
		free(mappings->at[i].path);
	free(mappings->at);
	*mappings = (struct mappings){};
}

bool mapping_is_of_device(const struct mapping *mapping)
{
	return !fnmatch("/dev/*", mapping->path, 0) && fnmatch("/dev/shm/*", mapping->path, 0);
}
