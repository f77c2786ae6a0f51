// SPDX-License-Identifier: MIT
/*
 * marklock top: a live view. A lock shows only while a thread is blocked on it, so each interval
 * is made of many samples.
 */
#include <stdlib.h>
#include <time.h>

#include "cmd/commands.h"
#include "cmd/terminal.h"
#include "cmd/top_interval.h"
#include "source/collect.h"
#include "source/proc_marklock.h"
#include "util/fail.h"
#include "util/options.h"
#include "util/text.h"

#define SAMPLE_GAP_NS 20000000
/* Sampling takes at most one part in this many of a CPU. */
#define REST_FACTOR   10

struct top {
	uint64_t interval_ns;
	uint64_t count; /* 0 for no end */
	bool batch;
	bool json;

	struct targets targets;
	struct interval interval;
	char *shown; /* on the screen; NULL in batch mode */
	bool quit;
};

static uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void rest_until(struct top *top, uint64_t until)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	do {
		enum terminal_event event = terminal_wait(now < until ? until - now : 0);

		if (event == TERMINAL_REDRAW)
			terminal_draw(top->shown);
		top->quit = event == TERMINAL_QUIT;
		now = clock_ns(CLOCK_MONOTONIC);
	} while (!top->quit && now < until);
}

static int sample(struct top *top)
{
	struct snapshot snapshot;
	int status = collect_snapshot(&top->targets, &snapshot, COLLECT_TOTALS);

	interval_add(&top->interval, &snapshot);
	snapshot_free(&snapshot);
	return status;
}

static int watch_interval(struct top *top)
{
	uint64_t start = clock_ns(CLOCK_MONOTONIC), now = start, end = start + top->interval_ns;
	int status = interval_begin(&top->interval);

	while (!status && !top->quit && now < end) {
		uint64_t cpu = clock_ns(CLOCK_PROCESS_CPUTIME_ID), next;

		status = sample(top);
		next = now + SAMPLE_GAP_NS +
		       REST_FACTOR * (clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu);
		if (!status)
			rest_until(top, next < end ? next : end);
		now = clock_ns(CLOCK_MONOTONIC);
	}
	return status ?: interval_end(&top->interval, now - start);
}

static void show(struct top *top)
{
	size_t size;
	FILE *out;

	if (top->json) {
		print_json(interval_json(&top->interval));
	} else if (!top->shown) {
		interval_print(stdout, &top->interval);
		putchar('\n');
	} else {
		free(top->shown);
		out = must(open_memstream(&top->shown, &size));
		interval_print(out, &top->interval);
		terminal_draw(must(fclose(out) ? NULL : top->shown));
	}
}

static int watch(struct top *top)
{
	int status = STATUS_OK;

	if (!top->batch && !top->json && terminal_possible()) {
		status = terminal_open();
		if (status)
			return status;
		top->shown = text_safe("Sampling; q quits.");
		terminal_draw(top->shown);
	} else if (!top->batch && !top->count) {
		top->count = 1;
	}

	for (uint64_t i = 0; !top->count || i < top->count; i++) {
		status = watch_interval(top);
		if (status || top->quit)
			break;
		show(top);
		if (fflush(stdout))
			break;
	}
	return status;
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct top *top = state->input;

	switch (key) {
	case 'i':
		if (!duration_parse(arg, &top->interval_ns))
			argp_error(state,
				   "--interval takes a time such as 2, 500ms or 1m, not '%s'",
				   text_safe(arg));
		return 0;
	case 'n':
		if (!count_parse(arg, UINT64_MAX, &top->count))
			argp_error(state, "--count takes a number above 0, not '%s'",
				   text_safe(arg));
		return 0;
	case 'b':
		top->batch = true;
		return 0;
	case 'j':
		top->json = true;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp argp = {
	.options =
		(const struct argp_option[]){
			{ "interval", 'i', "TIME", .doc = "Between reports: 2, 500ms, 1m (1s)" },
			{ "delay", 'd', .flags = OPTION_ALIAS },
			{ "count", 'n', "N", .doc = "Stop after N reports" },
			{ "batch", 'b', .doc = "Print report after report, with no screen" },
			JSON_OPTION,
			{},
		},
	.parser = parse_option,
	.args_doc = "[PATH|PID]...",
	.doc = "Show the locks on which threads are blocked, most contended first. q quits.\v"
	       "BLOCKED and WAITING are the mean numbers of contenders and of waiters. PARKS/S is "
	       "how many enters a second slept in the module, and LONGEST the longest that one was "
	       "seen blocked. HOLDER is a TID. The arguments are as for `marklock who`. Into a pipe, "
	       "or as JSON, it makes one report unless there is --count or --batch.\n"
	       "\n"
	       "Examples:\n"
	       "  marklock top\n"
	       "  marklock top -i 5 /dev/shm/db\n"
	       "  marklock top -n 60 --json >minute.jsonl",
};

int top_main(int argc, char **argv)
{
	struct top top = { .interval_ns = 1000000000 };
	int first, status;

	argp_parse(&argp, argc, argv, 0, &first, &top);
	if (first == argc && !module_loaded())
		return fail_no_module();

	status = targets_open(&top.targets, argv + first, argc - first) ?: watch(&top);
	if (!status && !top.targets.named && !top.interval.seen.nr_locks)
		module_remark_on_limits();
	free(top.shown);
	interval_free(&top.interval);
	targets_close(&top.targets);
	return status ?: top.targets.failure;
}
