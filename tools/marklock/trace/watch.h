/* SPDX-License-Identifier: MIT */
/* What ends a trace: a signal, a time, or the end of a process. Calls return an exit status. */
#ifndef TRACE_WATCH_H
#define TRACE_WATCH_H

#include <signal.h>

#include "trace/tracer.h"

struct watch {
	int signals;
	int timer;
	int process;   /* a pidfd, or -1 */
	pid_t command; /* until it has been reaped */
	int command_status;
	sigset_t old_mask;
};

/* Start to watch for the signals that end a trace and, unless @pid is 0, for its end. */
int watch_open(struct watch *watch, pid_t pid);
/* Start @command, and watch for its end. Its orphans become the caller's, and so stay traced. */
int watch_spawn(struct watch *watch, char **command);
/* Serve @tracer until the end. A @duration_ns of 0 sets no limit. */
int watch_run(struct watch *watch, struct tracer *tracer, __u64 duration_ns);
/* Asks the command to end, if it has not. Otherwise, fails if the command has. */
int watch_close(struct watch *watch);

#endif /* TRACE_WATCH_H */
