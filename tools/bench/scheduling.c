// SPDX-License-Identifier: MIT
#include "scheduling.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util.h"

void pin(int cpu)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	if (sched_setaffinity(0, sizeof(one), &one))
		die_errno(errno, "sched_setaffinity");
}

void move_to(int cpu)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		die_errno(errno, "sched_getaffinity");
	pin(cpu);
	if (sched_setaffinity(0, sizeof(allowed), &allowed))
		die_errno(errno, "sched_setaffinity");
}

int allowed_cpu(unsigned int index)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		die_errno(errno, "sched_getaffinity");
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &allowed) && !index--)
			return cpu;
	}
	die("there are too few CPUs");
}

static int try_priority(enum priority priority)
{
	struct sched_param param = { .sched_priority = (int)priority };

	return pthread_setschedparam(pthread_self(), priority ? SCHED_FIFO : SCHED_OTHER, &param);
}

void set_priority(enum priority priority)
{
	must(try_priority(priority), "pthread_setschedparam");
}

bool realtime_allowed(void)
{
	pid_t child;
	int status;

	/* An ignored SIGCHLD would discard the status. */
	signal(SIGCHLD, SIG_DFL);
	child = fork();
	if (child < 0)
		die_errno(errno, "fork");
	if (!child)
		_exit(try_priority(PRIORITY_DIRECTOR));
	return waitpid(child, &status, 0) == child && !status;
}
