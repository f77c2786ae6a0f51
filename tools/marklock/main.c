// SPDX-License-Identifier: MIT
/* The marklock command: finds the subcommand and runs it. */
#include <argp.h>
#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cmd/commands.h"
#include "decode/decode.h"
#include "run/run.h"
#include "trace/trace.h"
#include "util/array.h"
#include "util/fail.h"
#include "util/text.h"

static const struct command {
	const char *name;
	const char *summary;
	/* argv[0] is "marklock NAME". Returns the exit status. */
	int (*run)(int argc, char **argv);
} commands[] = {
	{ "deadlocks", "Cycles of threads that want each other's locks", deadlocks_main },
	{ "decode", "Explain a mark word, marklock's or HotSpot's", decode_main },
	{ "hold", "Run a command with a lock held", hold_main },
	{ "reset", "Make an unrecoverable lock usable again", reset_main },
	{ "run", "Run a program with its pthread mutexes on marklock", run_main },
	{ "stats", "Counters, also for Prometheus", stats_main },
	{ "top", "The most contended locks, live", top_main },
	{ "trace", "Blocked time by lock and by stack", trace_main },
	{ "who", "Who holds each lock, and who is blocked on it", who_main },
};

struct invocation {
	const struct command *command;
	int argc;
	char **argv;
};

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcasecmp(commands[i].name, name))
			return &commands[i];
	return NULL;
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct invocation *invocation = state->input;

	switch (key) {
	case 'V':
		puts("marklock " VERSION);
		exit(STATUS_OK);
	case ARGP_KEY_ARG:
		invocation->command = find_command(arg);
		if (!invocation->command)
			argp_error(state, "there is no command '%s'", text_safe(arg));
		invocation->argv = &state->argv[state->next - 1];
		invocation->argc = state->argc - state->next + 1;
		state->next = state->argc;
		return 0;
	case ARGP_KEY_NO_ARGS:
		argp_state_help(state, stderr, ARGP_HELP_STD_HELP | ARGP_HELP_EXIT_ERR);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* The commands go into --help as options that are only documentation, which argp sorts. */
static struct argp_option *make_options(void)
{
	struct argp_option *options = must(calloc(ARRAY_SIZE(commands) + 4, sizeof(*options)));
	struct argp_option *option = options;

	*option++ = (struct argp_option){ .doc = "Commands:" };
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		*option++ = (struct argp_option){
			.name = commands[i].name,
			.flags = OPTION_DOC | OPTION_NO_USAGE,
			.doc = commands[i].summary,
		};
	*option++ = (struct argp_option){ .doc = "Options:", .group = -1 };
	*option = (struct argp_option){ .name = "version", .key = 'V', .doc = "Print the version" };
	return options;
}

static const char help[] =
	"Tell who holds a marklock, and who waits for it.\v"
	"Examples:\n"
	"  marklock who                 every blocked thread, longest blocked first\n"
	"  marklock who /dev/shm/db     the locks of one region; needs no module\n"
	"  marklock deadlocks           cycles, across processes and regions\n"
	"  marklock top                 the most contended locks, live\n"
	"  marklock decode 0x5          what a mark word means\n"
	"  marklock who --help          more about one command\n"
	"\n"
	"Exit status:\n"
	"  0 done         1 a deadlock was found   2 bad usage or input\n"
	"  3 failed       4 no module              5 no privilege\n"
	"  6 no deadlock was found, but not everything could be seen";

int main(int argc, char **argv)
{
	struct argp_option *options = make_options();
	const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "COMMAND [ARGUMENT...]",
		.doc = help,
	};
	struct invocation invocation = {};
	static char name[64];
	int status;

	/* "help" becomes "--help", and "help COMMAND" becomes "COMMAND --help". */
	if (argc > 1 && !strcasecmp(argv[1], "help")) {
		static char option[] = "--help";

		argc = argc > 2 ? 3 : 2;
		argv[1] = argv[argc - 1];
		argv[argc - 1] = option;
		argv[argc] = NULL;
	}

	setlocale(LC_CTYPE, "");
	argp_err_exit_status = STATUS_USAGE;
	argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &invocation);
	free(options);

	snprintf(name, sizeof(name), "marklock %s", invocation.command->name);
	program_invocation_short_name = invocation.argv[0] = name;
	status = invocation.command->run(invocation.argc, invocation.argv);
	if (fflush(stdout) || ferror(stdout))
		return fail(STATUS_FAILED, "cannot write the output: %m");
	return status;
}
