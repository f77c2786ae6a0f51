// SPDX-License-Identifier: MIT
#include "options.h"

#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "machine.h"
#include "peers/work.h"
#include "table.h"

#define EXIT_USAGE 2

#define DEFAULT_REPETITIONS 5
#define QUICK_REPETITIONS   3
#define DEFAULT_TIMEOUT_S   30
#define MAX_THREADS	    10000
#define MAX_DURATION_MS	    600000
#define MAX_STEPS	    1000000
#define MAX_TIMEOUT_S	    3600

static void print_help(void)
{
	printf("Usage: bench [OPTION]... [WORKLOAD | WORKLOAD/N | GROUP]...\n"
	       "Time marklock beside glibc, nsync, Abseil, parking_lot and HotSpot.\n"
	       "\n"
	       "  -t, --threads N[,N]...  threads or processes, for the workloads marked *\n"
	       "  -d, --duration MS       timed part of each run (default: 10 for one thread,\n"
	       "                          50 to 1000 for several; a hand-over is one pass)\n"
	       "  -r, --repetitions N     runs to take each median from (default: mostly %d)\n"
	       "  -l, --locks NAME[,...]  only these columns beside marklock's\n"
	       "      --inside STEPS      work inside the lock, 4 cycles a step (default: %d)\n"
	       "      --outside STEPS     work outside the lock (default: %d)\n"
	       "      --timeout SECONDS   fail a run that overruns by this much (default: %d)\n"
	       "      --json FILE         also write the results as JSON\n"
	       "      --chart FILE        also draw the ratios and their goals as SVG\n"
	       "      --no-hotspot        leave out HotSpot, as is done in an emulated guest\n"
	       "  -h, --help              print this text\n"
	       "\n"
	       "Workloads (+ marks the headline rows):\n",
	       DEFAULT_REPETITIONS, WORK_STEPS_INSIDE, WORK_STEPS_OUTSIDE, DEFAULT_TIMEOUT_S);
	for (size_t i = 0; i < workload_count; i++)
		printf("  %-20s %c%c %s\n", workloads[i].name, workloads[i].headline ? '+' : ' ',
		       workloads[i].threaded ? '*' : ' ', workloads[i].summary);
	printf("\n"
	       "Groups: " GROUP_ALL ", " GROUP_HEADLINE ", " GROUP_SLEEPERS
	       " (pool to regions), " GROUP_READERS ", " GROUP_PROGRAMS ".\n"
	       "With no name, the run is a quick one: the headline rows, with fewer repetitions,\n"
	       "and with only inline marklock and its peers where a row has those.\n"
	       "The starved and inversion rows need SCHED_FIFO, and say so if they did not run.\n"
	       "\n"
	       "The exit status is 1 if a run crashes, hangs or miscounts, and 2 for a bad\n"
	       "argument. A missed goal is marked in the table and does not change the status.\n"
	       "\n"
	       "Examples:\n"
	       "  make bench ARGS='own after-two relay/1500'\n"
	       "  make bench ARGS='--threads 3,32 --duration 1000 saturated'\n"
	       "  MARKLOCK_BACKEND=futex make bench ARGS='-r 9 region-own'\n");
}

__attribute__((noreturn)) static void exit_usage(void)
{
	fputs("Try 'bench --help'.\n", stderr);
	exit(EXIT_USAGE);
}

#define reject(...) (warnx(__VA_ARGS__), exit_usage())

static unsigned int parse_number(const char *option, const char *text, unsigned int min,
				 unsigned int max)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || value < min || value > max)
		reject("%s takes a whole number from %u to %u, not '%s'", option, min, max, text);
	return (unsigned int)value;
}

static void parse_threads(char *list, unsigned int threads[MAX_SIZES])
{
	memset(threads, 0, MAX_SIZES * sizeof(*threads));
	for (size_t i = 0; list; i++) {
		if (i == MAX_SIZES)
			reject("--threads takes at most %d numbers", MAX_SIZES);
		threads[i] = parse_number("--threads", strsep(&list, ","), 1, MAX_THREADS);
	}
}

static uint32_t parse_locks(char *list)
{
	uint32_t chosen = 1U << COLUMN_INLINE;

	while (list) {
		const char *name = strsep(&list, ", ");
		unsigned int column = 0;

		while (column < COLUMN_COUNT && strcasecmp(name, columns[column].name) != 0)
			column++;
		if (column < COLUMN_COUNT)
			chosen |= 1U << column;
		else if (*name)
			reject("no column of the table is named '%s'", name);
	}
	return chosen;
}

static unsigned int largest_size(const struct workload *workload)
{
	unsigned int largest = 0;

	for (size_t i = 0; i < MAX_SIZES; i++)
		largest = MAX(largest, workload->sizes[i]);
	return largest;
}

static bool answers_to(const struct workload *workload, const char *name)
{
	return !strcmp(name, workload->name) || workload_in_group(workload, name);
}

/* The N of a @name that is WORKLOAD/N, and else 0. */
static unsigned int size_named(const struct workload *workload, const char *name)
{
	size_t length = strlen(workload->name);

	if (!workload->sizes[0] || strncmp(name, workload->name, length) || name[length] != '/')
		return 0;
	return parse_number(workload->name, name + length + 1, 1,
			    workload->threaded ? MAX_THREADS : largest_size(workload));
}

static bool is_workload(const char *name)
{
	for (size_t i = 0; i < workload_count; i++) {
		if (answers_to(&workloads[i], name) || size_named(&workloads[i], name))
			return true;
	}
	return false;
}

struct options options_parse(int argc, char **argv)
{
	static const struct option known[] = {
		{ "threads", required_argument, NULL, 't' },
		{ "duration", required_argument, NULL, 'd' },
		{ "repetitions", required_argument, NULL, 'r' },
		{ "locks", required_argument, NULL, 'l' },
		{ "timeout", required_argument, NULL, 'T' },
		{ "inside", required_argument, NULL, 'I' },
		{ "outside", required_argument, NULL, 'O' },
		{ "json", required_argument, NULL, 'J' },
		{ "chart", required_argument, NULL, 'C' },
		{ "no-hotspot", no_argument, NULL, 'N' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	static char *const headline[] = { GROUP_HEADLINE, NULL };
	struct options options = {
		.repetitions = DEFAULT_REPETITIONS,
		.locks = UINT32_MAX,
		.timeout_s = DEFAULT_TIMEOUT_S,
		.hotspot = !machine_describe().emulated,
	};
	int option;

	while ((option = getopt_long(argc, argv, "t:d:r:l:h", known, NULL)) != -1) {
		switch (option) {
		case 't':
			parse_threads(optarg, options.threads);
			break;
		case 'd':
			options.duration_ms = parse_number("--duration", optarg, 1,
							   MAX_DURATION_MS);
			break;
		case 'r':
			options.repetitions_given = true;
			options.repetitions = parse_number("--repetitions", optarg, 1,
							   MAX_REPETITIONS);
			break;
		case 'l':
			options.locks = parse_locks(optarg);
			break;
		case 'T':
			options.timeout_s = parse_number("--timeout", optarg, 1, MAX_TIMEOUT_S);
			break;
		case 'I':
			work_steps.inside = parse_number("--inside", optarg, 0, MAX_STEPS);
			break;
		case 'O':
			work_steps.outside = parse_number("--outside", optarg, 0, MAX_STEPS);
			break;
		case 'J':
			options.json = optarg;
			break;
		case 'C':
			options.chart = optarg;
			break;
		case 'N':
			options.hotspot = false;
			break;
		case 'h':
			print_help();
			exit(EXIT_SUCCESS);
		default:
			exit_usage();
		}
	}

	options.quick = optind == argc;
	options.names = options.quick ? headline : &argv[optind];
	if (options.quick && !options.repetitions_given)
		options.repetitions = QUICK_REPETITIONS;
	for (char *const *name = options.names; *name; name++) {
		if (!is_workload(*name))
			reject("there is no workload named '%s'", *name);
	}
	return options;
}

size_t options_select(const struct options *options, const struct workload *workload,
		      unsigned int sizes[MAX_SIZES])
{
	bool replaced = workload->threaded && options->threads[0];
	size_t count = 0;

	for (char *const *name = options->names; *name; name++) {
		unsigned int size = size_named(workload, *name);

		if (answers_to(workload, *name)) {
			memcpy(sizes, replaced ? options->threads : workload->sizes,
			       MAX_SIZES * sizeof(*sizes));
			for (count = 1; count < MAX_SIZES && sizes[count]; count++)
				;
			break;
		}
		if (!size)
			continue;
		if (count == MAX_SIZES)
			reject("%s takes at most %d sizes", workload->name, MAX_SIZES);
		sizes[count++] = size;
	}
	return count;
}
