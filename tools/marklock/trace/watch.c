// SPDX-License-Identifier: MIT
#include <errno.h>
#include <poll.h>
#include <spawn.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "trace/watch.h"
#include "util/fail.h"

#define NS_PER_S 1000000000

int watch_open(struct watch *watch, pid_t pid)
{
	sigset_t signals;

	*watch = (struct watch){ .process = pid ? pidfd_open(pid, 0) : -1 };
	if (pid && watch->process < 0) {
		if (errno == ESRCH)
			return fail(STATUS_USAGE, "there is no process %d", pid);
		if (errno == EINVAL || errno == ENOENT)
			return fail(STATUS_USAGE, "%d is a thread: give the ID of its process",
				    pid);
		return fail(STATUS_FAILED, "cannot watch process %d: %m", pid);
	}

	/* If it is inherited as ignored, children vanish without a word. */
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, &watch->old_mask);
	watch->signals = signalfd(-1, &signals, SFD_CLOEXEC);
	watch->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (watch->signals < 0 || watch->timer < 0)
		return fail(STATUS_FAILED, "cannot watch for the end: %m");
	return STATUS_OK;
}

int watch_spawn(struct watch *watch, char **command)
{
	posix_spawnattr_t attributes;
	pid_t child;
	int error;

	prctl(PR_SET_CHILD_SUBREAPER, 1);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &watch->old_mask);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	error = posix_spawnp(&child, command[0], NULL, &attributes, command, environ);
	posix_spawnattr_destroy(&attributes);
	if (error)
		return fail(STATUS_USAGE, "cannot run %s: %s", command[0], strerror(error));
	watch->command = child;
	return STATUS_OK;
}

static bool signal_ends_trace(struct watch *watch)
{
	struct signalfd_siginfo info;
	pid_t child;
	int status;

	if (read(watch->signals, &info, sizeof(info)) < 0 || info.ssi_signo != SIGCHLD)
		return true;
	while ((child = waitpid(-1, &status, WNOHANG)) > 0) {
		if (child == watch->command) {
			watch->command = 0;
			watch->command_status = status;
			return true;
		}
	}
	return false;
}

int watch_run(struct watch *watch, struct tracer *tracer, __u64 duration_ns)
{
	const struct itimerspec limit = {
		.it_value = { (time_t)(duration_ns / NS_PER_S), (long)(duration_ns % NS_PER_S) },
	};
	enum {
		FILES,
		SIGNALS,
		TIMER,
		PROCESS,
		NR_FDS
	};
	struct pollfd fds[NR_FDS] = {
		[FILES] = { .fd = tracer_fd(tracer), .events = POLLIN },
		[SIGNALS] = { .fd = watch->signals, .events = POLLIN },
		[TIMER] = { .fd = watch->timer, .events = POLLIN },
		[PROCESS] = { .fd = watch->process, .events = POLLIN },
	};

	timerfd_settime(watch->timer, 0, &limit, NULL);
	while (poll(fds, NR_FDS, -1) >= 0) {
		if (fds[TIMER].revents || fds[PROCESS].revents ||
		    (fds[SIGNALS].revents && signal_ends_trace(watch)))
			return STATUS_OK;
		tracer_poll(tracer);
	}
	return fail(STATUS_FAILED, "cannot watch for the end: %m");
}

int watch_close(struct watch *watch)
{
	int status = watch->command_status;

	close(watch->signals);
	close(watch->timer);
	if (watch->process >= 0)
		close(watch->process);

	if (watch->command)
		kill(watch->command, SIGTERM);
	if (WIFSIGNALED(status))
		return fail(STATUS_FAILED, "the command ended: %s", strsignal(WTERMSIG(status)));
	if (status)
		return fail(STATUS_FAILED, "the command exited with status %d",
			    WEXITSTATUS(status));
	return STATUS_OK;
}
