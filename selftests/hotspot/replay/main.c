// SPDX-License-Identifier: GPL-2.0
/* Replays recordings of HotSpot against the library. */
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "recording.h"
#include "verdict.h"

#define EXIT_USAGE 2

static const char usage[] =
	"usage: replay [--region] [--quirks] [--timeout SECONDS] FILE...\n"
	"\n"
	"Replays recordings of OpenJDK 8 on real threads, and names the first line of each that\n"
	"differs. Exits 0 if none does.\n"
	"\n"
	"  --region           keep the objects in a region; bias there needs the module\n"
	"  --quirks           also replay files marked `option quirk`, which differ by design\n"
	"  --timeout SECONDS  how long one step may take before it counts as hung; 20\n"
	"\n"
	"example: replay selftests/hotspot/scenarios/*.scn\n";

static bool in_region, with_quirks;

static void replay(const char *path)
{
	static struct recording recording;

	recording_read(path, &recording);
	if (recording.quirk && !with_quirks)
		skip("quirk %s (--quirks replays it)", recording.quirk);
	recording_play(&recording, in_region);
}

static unsigned int parse_seconds(const char *text)
{
	char *end;
	long seconds = strtol(text, &end, 10);

	if (*end || seconds < 1 || seconds >= INT_MAX) {
		fprintf(stderr, "replay: --timeout is \"%s\", but must be 1 or more seconds\n",
			text);
		exit(EXIT_USAGE);
	}
	return seconds;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "region", no_argument, NULL, 'r' },
		{ "quirks", no_argument, NULL, 'q' },
		{ "timeout", required_argument, NULL, 't' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	unsigned int totals[NR_VERDICTS] = { 0 };
	unsigned int seconds = 20;
	int option;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		switch (option) {
		case 'r':
			in_region = true;
			break;
		case 'q':
			with_quirks = true;
			break;
		case 't':
			seconds = parse_seconds(optarg);
			break;
		case 'h':
			fputs(usage, stdout);
			return EXIT_SUCCESS;
		default:
			fputs(usage, stderr);
			return EXIT_USAGE;
		}
	}
	if (optind == argc) {
		fputs(usage, stderr);
		return EXIT_USAGE;
	}

	for (int i = optind; i < argc; i++)
		totals[judge(argv[i], seconds, replay)]++;
	printf("%u matched, %u failed, %u skipped\n", totals[MATCHED], totals[FAILED],
	       totals[SKIPPED]);
	return totals[FAILED] ? EXIT_FAILURE : EXIT_SUCCESS;
}
