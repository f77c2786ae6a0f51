// SPDX-License-Identifier: MIT
/* marklock run: start a program with the preload library. */
#include <argp.h>
#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <marklock.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "run/child.h"
#include "run/run.h"
#include "util/fail.h"
#include "util/text.h"

#define PRELOAD_NAME "libmarklock-preload.so"

struct run_options {
	bool report;
	uint64_t top;
	char **program;
};

static error_t parse_run_option(int key, char *arg, struct argp_state *state)
{
	struct run_options *options = state->input;

	switch (key) {
	case 'n':
		if (!count_parse(arg, UINT32_MAX, &options->top))
			argp_error(state, "--top needs a number above 0, not '%s'", text_safe(arg));
		options->report = true;
		return 0;
	case 'r':
		options->report = true;
		return 0;
	case ARGP_KEY_ARG:
		options->program = &state->argv[state->next - 1];
		state->next = state->argc;
		return 0;
	case ARGP_KEY_NO_ARGS:
		argp_error(state, "which program? Try: marklock run -- PROGRAM [ARGUMENT...]");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* It is beside the libmarklock that the dynamic linker has found for this command. */
static char *find_preload(void)
{
	char *wanted, *path, *library;
	Dl_info info = { .dli_fname = "" };

	dladdr(marklock_state_name(MARKLOCK_THIN), &info);
	library = must(strdup(info.dli_fname));
	if (asprintf(&wanted, "%s/" PRELOAD_NAME, dirname(library)) < 0)
		must(NULL);
	path = realpath(wanted, NULL);
	if (!path)
		remark("cannot use %s: %m", wanted);
	free(wanted);
	free(library);
	return path;
}

/* It goes last, as a sanitizer's library must be first, and others may wrap the same calls. */
static bool set_preload(const char *path)
{
	const char *others = getenv("LD_PRELOAD") ?: "";
	char *list;

	if (strpbrk(path, " :")) {
		remark("LD_PRELOAD cannot name %s, which has a space or a colon", path);
		return false;
	}
	if (strstr(others, path))
		return true;
	if (asprintf(&list, "%s%s%s", others, *others ? ":" : "", path) < 0 ||
	    setenv("LD_PRELOAD", list, 1))
		must(NULL);
	free(list);
	return true;
}

/* The library says the same to AddressSanitizer, unless the program has defaults of its own. */
static void allow_preload_under_asan(void)
{
	static const char option[] = "verify_asan_link_order=0";
	const char *others = getenv("ASAN_OPTIONS") ?: "";
	char *list;

	if (strstr(others, option))
		return;
	if (asprintf(&list, "%s%s%s", option, *others ? ":" : "", others) < 0 ||
	    setenv("ASAN_OPTIONS", list, 1))
		must(NULL);
	free(list);
}

/* This process stays, so that the report comes however the program ends and whatever it closes. */
static int execute_and_report(const struct run_options *options)
{
	int status, fd;
	const struct report *report = run_report_create(&fd);
	sigset_t mask;
	pid_t child;

	if (!report)
		return STATUS_CANNOT_START;

	child_prepare(&mask);
	child = child_start(options->program, &mask);
	if (child < 0)
		return STATUS_CANNOT_START;

	/* The far end of a pipe should see the program close it. */
	close_range(STDIN_FILENO, STDOUT_FILENO, 0);
	close_range(STDERR_FILENO + 1, fd - 1, 0);
	closefrom(fd + 1);
	status = child_supervise(child);
	run_report_print(report, options->top);
	return child_end_like(status);
}

int run_main(int argc, char **argv)
{
	static const struct argp_option option_list[] = {
		{ "report", 'r', NULL, 0, "At the end, print the most contended mutexes on stderr",
		  0 },
		{ "top", 'n', "COUNT", 0, "Report so many of them (10)", 0 },
		{},
	};
	static const struct argp argp = {
		.options = option_list,
		.parser = parse_run_option,
		.args_doc = "[--] PROGRAM [ARGUMENT...]",
		.doc = "Run a program with its pthread mutexes and condition variables on marklock.\v"
		       "Examples:\n"
		       "  marklock run -- memcached -t 8\n"
		       "  marklock run --report -- sysbench mutex --threads=8 run\n"
		       "\n"
		       "The exit status is the program's; or 125 if marklock failed, 126 if the "
		       "program cannot be run, and 127 if it was not found.",
	};
	struct run_options options = { .top = 10 };
	char *preload;
	bool ready;

	argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &options);
	/* The program would only be told, and run on futexes. */
	if (getenv("MARKLOCK_BACKEND") && !marklock_backend())
		return STATUS_CANNOT_START;

	preload = find_preload();
	ready = preload && set_preload(preload);
	free(preload);
	if (!ready)
		return STATUS_CANNOT_START;
	allow_preload_under_asan();
	run_check_program(*options.program);
	return options.report ? execute_and_report(&options) : program_execute(options.program);
}
