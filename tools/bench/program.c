// SPDX-License-Identifier: MIT
#include "program.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cell.h"
#include "util.h"

FILE *scratch_file(void)
{
	FILE *file = tmpfile();

	if (!file)
		die_errno(errno, "tmpfile");
	return file;
}

void program_run(const char *const argv[], FILE *input, FILE *output)
{
	pid_t child = cell_fork();
	int status;

	if (!child) {
		if ((input && dup2(fileno(input), STDIN_FILENO) < 0) ||
		    dup2(fileno(output), STDOUT_FILENO) < 0)
			die_errno(errno, "dup2");
		execvp(argv[0], (char *const *)argv);
		die_errno(errno, argv[0]);
	}
	if (waitpid(child, &status, 0) < 0)
		die_errno(errno, "waitpid");
	if (status)
		die("%s ended with wait status %#x", argv[0], status);
}
