// SPDX-License-Identifier: MIT
#include "cell.h"

#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scheduling.h"
#include "util.h"

#define REGION_FILE "/region"

static void *idle(void *unused)
{
	for (;;)
		pause();
	return unused;
}

pid_t cell_fork(void)
{
	pid_t parent = getpid();
	pid_t child = fork();
	pthread_t thread;

	if (child < 0)
		die_errno(errno, "fork");
	if (child)
		return child;

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		_exit(EXIT_FAILURE);
	/* glibc leaves out its atomic instructions until a process has a second thread. */
	must(pthread_create(&thread, NULL, idle, NULL), "pthread_create");
	return 0;
}

void cell_kill(pid_t child)
{
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
}

static pid_t start_hog(void)
{
	pid_t hog = cell_fork();

	if (hog)
		return hog;
	for (;;)
		;
}

static void measure(workload_fn *workload, const struct cell *cell, struct sample *sample)
{
	pid_t hog = cell->setting == SETTING_HOG ? start_hog() : 0;
	uint64_t start = clock_ns(CLOCK_MONOTONIC);

	for (int metric = 0; metric < METRIC_COUNT; metric++)
		sample->metrics[metric] = NAN;
	if (cell->setting == SETTING_PINNED)
		pin(sched_getcpu());
	if (cell->backend && setenv("MARKLOCK_BACKEND", cell->backend, 1))
		die_errno(errno, "setenv");
	workload(cell, sample);
	if (cell->peer && cell->count_events)
		sample->metrics[METRIC_EVENTS] = (double)(cell->peer->events() * NSEC_PER_MSEC) /
						 (double)(clock_ns(CLOCK_MONOTONIC) - start);
	if (hog)
		cell_kill(hog);
	if (cell->peer && cell->peer->backend)
		snprintf(sample->backend, sizeof(sample->backend), "%s", cell->peer->backend());
	if (cell->backend && strcmp(sample->backend, cell->backend) != 0)
		die("the back end is %s, not %s", sample->backend, cell->backend);
}

/* Reap the child, killing it first if it takes too long. SIGCHLD is blocked. */
static const char *supervise(pid_t child, uint64_t timeout_ns, const sigset_t *signals)
{
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + timeout_ns;
	int status;

	while (waitpid(child, &status, WNOHANG) != child) {
		uint64_t now = clock_ns(CLOCK_MONOTONIC);
		struct timespec left = ns_to_timespec(now < deadline ? deadline - now : 0);
		int received = sigtimedwait(signals, NULL, &left);

		if (received == SIGCHLD || (received < 0 && errno == EINTR))
			continue;
		cell_kill(child);
		if (received < 0)
			return "it did not finish in time";
		/* Still blocked: it ends the run once cell_run() has removed the directory. */
		raise(received);
		return "it was interrupted";
	}
	if (WIFSIGNALED(status))
		return strsignal(WTERMSIG(status));
	return WEXITSTATUS(status) ? "it reported an error" : NULL;
}

/* Block the end of a child, and the requests to end the run that are not ignored, as by nohup. */
static void block_signals(sigset_t *blocked, sigset_t *previous)
{
	static const int requests[] = { SIGHUP, SIGINT, SIGTERM };
	struct sigaction action;

	signal(SIGCHLD, SIG_DFL);
	sigemptyset(blocked);
	sigaddset(blocked, SIGCHLD);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		if (!sigaction(requests[i], NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(blocked, requests[i]);
	}
	sigprocmask(SIG_BLOCK, blocked, previous);
}

static void remove_directory(const char *path)
{
	DIR *directory = opendir(path);
	const struct dirent *file;

	if (!directory)
		die_errno(errno, path);
	while ((file = readdir(directory)))
		unlinkat(dirfd(directory), file->d_name, 0);
	closedir(directory);
	rmdir(path);
}

const char *cell_run(workload_fn *workload, struct cell cell, uint64_t timeout_ns,
		     struct sample *sample)
{
	struct sample *shared = map_zeroed(sizeof(*shared), MAP_SHARED);
	char path[sizeof(CELL_DIRECTORY REGION_FILE)];
	bool own_directory = !cell.directory[0];
	sigset_t blocked, previous;
	const char *failure;
	pid_t child;

	block_signals(&blocked, &previous);
	if (own_directory &&
	    !mkdtemp(memcpy(cell.directory, CELL_DIRECTORY, sizeof(cell.directory))))
		die_errno(errno, "cannot make a directory in /dev/shm");
	if (cell.need == NEED_REGION) {
		snprintf(path, sizeof(path), "%s" REGION_FILE, cell.directory);
		cell.region_path = path;
	}

	child = cell_fork();
	if (!child) {
		sigprocmask(SIG_SETMASK, &previous, NULL);
		measure(workload, &cell, shared);
		_exit(EXIT_SUCCESS);
	}
	failure = supervise(child, timeout_ns, &blocked);
	*sample = *shared;

	if (own_directory)
		remove_directory(cell.directory);
	munmap(shared, sizeof(*shared));
	sigprocmask(SIG_SETMASK, &previous, NULL);
	return failure;
}
