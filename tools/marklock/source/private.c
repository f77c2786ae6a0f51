// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "source/notes.h"
#include "source/private.h"
#include "util/fail.h"

static void note_error(struct process *process, int err)
{
	process->error = process->error ?: err;
}

/* Those from before the note can be told only by their names. */
static bool is_our_library(const char *path)
{
	return path && (strstr(path, "/libmarklock.so") || strstr(path, "/libmarklock-preload.so"));
}

static void try_object(struct process *process, const struct mapping *mapping)
{
	struct ml_remote copy;
	int err;

	if (!note_find(&process->memory, mapping->start, &copy)) {
		if (is_our_library(mapping->path))
			note_error(process, EPROTO);
		return;
	}
	err = ml_image_check(&copy);
	/* A program may map a library as data, to read its symbols. */
	if (err == ENOENT ||
	    (err == EFAULT && !process->core &&
	     memory_read(&process->memory, copy.beacon, &(char){ 0 }, 1) == EFAULT))
		return;
	if (err || process->nr_copies == MAX_COPIES)
		note_error(process, err ?: E2BIG);
	else
		process->copies[process->nr_copies++] = copy;
}

static void find_copies(struct process *process, const struct mappings *mappings)
{
	for (size_t i = 0; i < mappings->count; i++) {
		const struct mapping *mapping = &mappings->at[i];

		/* A core does not say which segments begin a file. */
		if (process->core ||
		    (!mapping->shared && !mapping->offset && !mapping_is_of_device(mapping)))
			try_object(process, mapping);
	}
	if (!process->nr_copies)
		note_error(process, ENOENT);
}

struct process *private_open(const struct task *task, pid_t tid, const struct mappings *mappings)
{
	struct process *process = must(calloc(1, sizeof(*process)));

	process->pid = task->pid;
	process->own_pid = task->own_pid;
	process->error = memory_open_process(&process->memory, tid);
	if (!process->error)
		find_copies(process, mappings);
	return process;
}

struct process *private_open_core(const char *path)
{
	struct process *process = must(calloc(1, sizeof(*process)));

	if (!memory_open_core(&process->memory, path, &process->pid)) {
		free(process);
		return NULL;
	}
	process->own_pid = process->pid;
	process->core = path;
	/* What is cut off may have had another copy of the library. */
	process->error = process->memory.truncated ? ENODATA : 0;
	find_copies(process, &process->memory.segments);
	return process;
}

void private_close(struct process *process)
{
	memory_close(&process->memory);
	free(process);
}

static const char *cause_of(const struct process *process)
{
	switch (process->error) {
	case EACCES:
	case EPERM:
		return "reading its memory takes the right to trace it; see kernel.yama.ptrace_scope";
	case ENOENT:
		return process->core ?
			       "the process had no marklock, or an older one, or the core lacks the memory; coredump_filter needs bits 0 and 4" :
			       "it has no marklock, or an older one than this command's";
	case EPROTO:
		return "its marklock has another layout version; use the command that came with it";
	case ENOTSUP:
		return "the preload left its mutexes to glibc";
	case ENODATA:
		return "the core is truncated";
	case EFAULT:
		return process->core ?
			       "the core lacks the memory; see coredump_filter and MADV_DONTDUMP" :
			       "its tables are damaged";
	case EUCLEAN:
		return "its tables are damaged";
	case ESRCH:
		return "it has ended, or called exec";
	case ENOLINK:
		return "its threads have no robust futexes, by which to tell them apart";
	case E2BIG:
		return "there are too many";
	default:
		return strerror(process->error);
	}
}

int private_explain(const struct process *process)
{
	char name[32];

	snprintf(name, sizeof(name), "process %d", process->pid);
	remark("cannot see %sthe private locks of %s: %s", process->nr_copies ? "all " : "",
	       process->core ?: name, cause_of(process));

	if (process->error == EACCES || process->error == EPERM)
		return fail_no_privilege("read that memory", NULL);
	return process->error == ENOENT && !process->core ? STATUS_NO_MODULE : STATUS_FAILED;
}
