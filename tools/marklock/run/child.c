// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run/child.h"
#include "util/fail.h"

int program_execute(char **program)
{
	int error;

	execvp(*program, program);
	error = errno;
	remark("cannot run %s: %m", *program);
	return error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

void child_prepare(sigset_t *mask)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, mask);
}

pid_t child_start(char **program, const sigset_t *mask)
{
	sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
	pid_t parent = getpid(), child = fork();

	if (child < 0)
		remark("cannot start a process: %m");
	if (child)
		return child;

	/* SIGKILL cannot be forwarded. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGCHLD, on_child);
	sigprocmask(SIG_SETMASK, mask, NULL);
	_exit(getppid() == parent ? program_execute(program) : STATUS_CANNOT_START);
}

/* What the terminal sends reaches the program by itself, as does what it sends to its group. */
static void forward(const siginfo_t *info, pid_t child)
{
	bool hung_up = info->si_signo == SIGHUP && getsid(0) == getpid();

	if (info->si_code == SI_QUEUE)
		sigqueue(child, info->si_signo, info->si_value);
	else if (hung_up || (info->si_code <= 0 && info->si_pid != child))
		kill(child, info->si_signo);
}

int child_supervise(pid_t child)
{
	sigset_t all;

	sigfillset(&all);
	for (;;) {
		siginfo_t info;
		int status;

		if (sigwaitinfo(&all, &info) > 0 && info.si_signo != SIGCHLD)
			forward(&info, child);
		if (waitpid(child, &status, WNOHANG | WUNTRACED) != child)
			continue;
		if (!WIFSTOPPED(status))
			return status;
		/* So that the shell sees its job stop. One that was stopped alone goes on alone. */
		if (WSTOPSIG(status) != SIGSTOP)
			raise(SIGSTOP);
	}
}

int child_end_like(int status)
{
	sigset_t fatal;

	if (WIFEXITED(status))
		return WEXITSTATUS(status);

	/* A core dump of this process would replace the program's. */
	prctl(PR_SET_DUMPABLE, 0);
	signal(WTERMSIG(status), SIG_DFL);
	raise(WTERMSIG(status));
	sigemptyset(&fatal);
	sigaddset(&fatal, WTERMSIG(status));
	sigprocmask(SIG_UNBLOCK, &fatal, NULL);
	return 128 + WTERMSIG(status);
}
