// SPDX-License-Identifier: MIT
#include "program.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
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

char *decimal(uint64_t number)
{
	char *text;

	if (asprintf(&text, "%" PRIu64, number) < 0)
		die("out of memory");
	return text;
}

char *own_path(void)
{
	char *program = realpath("/proc/self/exe", NULL);

	if (!program)
		die_errno(errno, "/proc/self/exe");
	return program;
}

char *beside_self(const char *name)
{
	char *path, *real;

	if (asprintf(&path, "%s/%s", dirname(own_path()), name) < 0)
		die("out of memory");
	real = realpath(path, NULL);
	if (!real)
		die_errno(errno, path);
	free(path);
	return real;
}

pid_t program_start(const char *const argv[], FILE *input, FILE *output)
{
	pid_t child = cell_fork();

	if (!child) {
		if ((input && dup2(fileno(input), STDIN_FILENO) < 0) ||
		    dup2(fileno(output), STDOUT_FILENO) < 0)
			die_errno(errno, "dup2");
		execvp(argv[0], (char *const *)argv);
		die_errno(errno, argv[0]);
	}
	return child;
}

void program_run(const char *const argv[], FILE *input, FILE *output)
{
	pid_t child = program_start(argv, input, output);
	int status;

	if (waitpid(child, &status, 0) < 0)
		die_errno(errno, "waitpid");
	if (status)
		die("%s ended with wait status %#x", argv[0], status);
}
