// SPDX-License-Identifier: MIT
/* marklock trace: the time that threads are blocked, by lock and by stack. */
#include <argp.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <marklock.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "trace/trace.h"
#include "trace/watch.h"
#include "util/fail.h"
#include "util/text.h"

#define TEXT_TOP	10
#define DEFAULT_ENTRIES (1U << 17)
#define MOST_ENTRIES	(1U << 24)

struct request {
	struct trace_setup setup;
	uint64_t pid;
	uint64_t duration_ns;
	uint64_t top;
	char **command;
	const char *output;
	bool usdt;
	const char *library;
	bool json;
	bool folded;
	enum trace_kind kind; /* to fold */
};

enum {
	KEY_LIBRARY = 256,
	KEY_MAX_ENTRIES
};

static const struct argp_option options[] = {
	{ .doc = "What to trace:" },
	{ "pid", 'p', "PID", .doc = "Only this process and its descendants, until it ends" },
	{ "duration", 'd', "TIME", .doc = "Stop after this long: 10, 500ms, 2m" },
	{ "usdt", 'u', .doc = "Use the library's probes, which need no module" },
	{ "library", KEY_LIBRARY, "FILE",
	  .doc = "The same in another libmarklock.so, or in a program that links it statically" },
	{ "max-entries", KEY_MAX_ENTRIES, "N",
	  .doc = "Room for N threads, and N pairs of lock and stack (131072)" },
	{ .doc = "What to print:" },
	{ "top", 'n', "N", .doc = "Only the N longest locks and stacks (as text 10, else all)" },
	{ "json", 'j', .doc = "One JSON object" },
	{ "folded", 'f', "KIND", OPTION_ARG_OPTIONAL,
	  .doc = "Folded stacks in microseconds, of contention (the default) or of wait" },
	{ "output", 'o', "FILE", .doc = "Write the report there, apart from the command's output" },
	{ "verbose", 'v', .doc = "Show libbpf's messages" },
	{}
};

static const char help[] =
	"Total the time that threads are blocked, by lock and by stack. Traces every process until "
	"Ctrl-C, or a COMMAND and its descendants until it ends. Needs root.\v"
	"COUNT is of enters or waits that slept. BLOCKED is how many of those were still blocked at "
	"the end. A stack goes beyond the function that locks only through code that is compiled "
	"with -fno-omit-frame-pointer.\n"
	"\n"
	"Examples:\n"
	"  marklock trace -d 10                    every process, for ten seconds\n"
	"  marklock trace -p 1234                  a server and its workers\n"
	"  marklock trace --json -o out ./app -x   one run of a command\n"
	"  marklock trace --usdt -p 1234           without the module\n"
	"  marklock trace -d 30 --folded | flamegraph.pl --countname=us >locks.svg";

static uint64_t parse_count(struct argp_state *state, const char *option, const char *arg,
			    uint64_t most)
{
	uint64_t count;

	if (!count_parse(arg, most, &count))
		argp_error(state, "%s takes a number from 1 to %ju, not '%s'", option,
			   (uintmax_t)most, text_safe(arg));
	return count;
}

static enum trace_kind parse_kind(struct argp_state *state, const char *arg)
{
	/* Of -f=wait, getopt leaves the sign in. */
	const char *name = arg + (*arg == '=');

	for (enum trace_kind kind = 0; kind < TRACE_KINDS; kind++)
		if (!strcasecmp(name, trace_kind_names[kind]))
			return kind;
	argp_error(state, "--folded takes contention or wait, not '%s'", text_safe(name));
	return TRACE_CONTENTION;
}

static void check_request(struct argp_state *state, const struct request *request)
{
	uint64_t pid;

	if (request->json && request->folded)
		argp_error(state, "give --json or --folded, not both");
	if (!request->command)
		return;
	if (count_parse(request->command[0], INT_MAX, &pid))
		argp_error(state, "%ju is no command: give --pid or --duration", (uintmax_t)pid);
	if (request->folded && !strcasecmp(request->command[0], trace_kind_names[TRACE_WAIT]))
		argp_error(state, "write --folded=wait, with no space");
	if (request->pid)
		argp_error(state, "give --pid or a command, not both");
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct request *request = state->input;

	switch (key) {
	case 'p':
		if (request->pid)
			argp_error(state, "give one --pid: a common ancestor covers several");
		request->pid = parse_count(state, "--pid", arg, INT_MAX);
		return 0;
	case 'd':
		if (!duration_parse(arg, &request->duration_ns))
			argp_error(state,
				   "--duration takes a time such as 10, 500ms or 2m, not '%s'",
				   text_safe(arg));
		return 0;
	case KEY_LIBRARY:
		request->library = arg;
		request->usdt = true;
		return 0;
	case 'u':
		request->usdt = true;
		return 0;
	case KEY_MAX_ENTRIES:
		request->setup.max_entries = (__u32)parse_count(state, "--max-entries", arg,
								MOST_ENTRIES);
		return 0;
	case 'n':
		request->top = parse_count(state, "--top", arg, INT_MAX);
		return 0;
	case 'j':
		request->json = true;
		return 0;
	case 'f':
		request->folded = true;
		request->kind = arg ? parse_kind(state, arg) : TRACE_CONTENTION;
		return 0;
	case 'o':
		request->output = arg;
		return 0;
	case 'v':
		request->setup.verbose = true;
		return 0;
	case ARGP_KEY_ARG:
		request->command = &state->argv[state->next - 1];
		state->next = state->argc;
		return 0;
	case ARGP_KEY_END:
		check_request(state, request);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static int choose_source(struct request *request)
{
	static char path[PATH_MAX];
	Dl_info own = { .dli_fname = request->library };

	if (!request->usdt) {
		if (!access("/proc/marklock", F_OK))
			return STATUS_OK;
		fail_no_module();
		return fail(STATUS_NO_MODULE, "and `marklock trace --usdt` traces the library");
	}

	if (!request->library)
		dladdr((void *)marklock_backend, &own);
	if (!realpath(own.dli_fname, path))
		return fail_path(own.dli_fname, errno);
	request->setup.probes = path;
	return STATUS_OK;
}

static int record(const struct request *request, struct watch *watch, struct trace_profile *profile)
{
	struct tracer tracer;
	int status = tracer_start(&tracer, &request->setup);

	if (!status && request->command)
		status = watch_spawn(watch, request->command);
	else if (!status)
		remark("tracing; Ctrl-C ends it");
	if (!status)
		status = watch_run(watch, &tracer, request->duration_ns);
	if (!status)
		status = tracer_stop(&tracer, profile);
	tracer_close(&tracer);
	return status;
}

static void remark_on_gaps(const struct request *request, const struct trace_profile *profile)
{
	const __u64 *losses = profile->losses;

	if (losses[PROFILE_LOSS_THREADS])
		remark("sleeps left out, for want of room for threads: %llu; raise --max-entries",
		       losses[PROFILE_LOSS_THREADS]);
	if (losses[PROFILE_LOSS_SITES])
		remark("enters and waits left out, for want of room: %llu; raise --max-entries",
		       losses[PROFILE_LOSS_SITES]);
	if (losses[PROFILE_LOSS_BUSY])
		remark("enters and waits left out, as their process was changing its mappings: %llu",
		       losses[PROFILE_LOSS_BUSY]);

	if (profile->count)
		return;
	if (request->usdt)
		remark("no thread slept in %s; --library names another copy",
		       request->setup.probes);
	else
		remark("no thread slept in the module; --usdt also sees the futex back end");
}

static void print(const struct request *request, const struct trace_profile *profile)
{
	if (request->json)
		trace_print_json(profile, request->top ?: SIZE_MAX);
	else if (request->folded)
		trace_print_folded(profile, request->kind, request->top ?: SIZE_MAX);
	else
		trace_print_text(profile, request->top ?: TEXT_TOP);
	remark_on_gaps(request, profile);
}

/* The report goes to @output. Until then, standard output is the command's. */
static int trace(const struct request *request, int output)
{
	struct trace_profile profile = {};
	struct watch watch;
	int status = watch_open(&watch, (pid_t)request->pid), ending;

	if (status)
		return status;
	status = record(request, &watch, &profile);
	ending = watch_close(&watch);
	if (!status) {
		trace_symbolise(&profile);
		dup2(output, STDOUT_FILENO);
		print(request, &profile);
	}
	trace_profile_free(&profile);
	return status ?: ending;
}

int trace_main(int argc, char **argv)
{
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "[COMMAND [ARGUMENT...]]",
		.doc = help,
	};
	struct request request = { .setup.max_entries = DEFAULT_ENTRIES };
	int status, output = STDOUT_FILENO;

	argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &request);
	request.setup.root = request.command ? getpid() : (pid_t)request.pid;
	status = choose_source(&request);
	if (status)
		return status;

	if (request.output)
		output = open(request.output, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	if (output < 0)
		return fail(STATUS_FAILED, "cannot write %s: %m", request.output);
	return trace(&request, output);
}
