// SPDX-License-Identifier: GPL-2.0
/* One test for each recording that is no quirk: privately, and with the module in a region too. */
#include <glob.h>
#include <kselftest.h>
#include <stdlib.h>
#include <string.h>

#include "support/support.h"

#define RECORDINGS "selftests/hotspot/scenarios/*.scn"
#define QUIRKS	   4

static void replay_all(const char *place, const char *option)
{
	char command[128], line[2048];
	FILE *output;

	snprintf(command, sizeof(command), "\"${SELF%%/*}/replay\" %s %s", option, RECORDINGS);
	output = popen(command, "re"); /* NOLINT(cert-env33-c): the command is fixed */
	require(output);
	while (fgets(line, sizeof(line), output)) {
		if (!strncmp(line, "ok ", 3) || !strncmp(line, "FAIL ", 5))
			ksft_test_result(*line == 'o', "%s %s", place, line + 5);
		else
			ksft_print_msg("%s", line);
	}
	pclose(output);
}

int main(int argc __attribute__((unused)), char **argv)
{
	bool module;
	glob_t files;

	require(marklock_backend() && !setenv("SELF", argv[0], true));
	module = !strcmp(marklock_backend(), "module");

	ksft_print_header();
	if (glob(RECORDINGS, 0, NULL, &files))
		ksft_exit_fail_msg("no %s: run this from the top of the source tree\n", RECORDINGS);

	/* A replayer that skips another file, or stops early, leaves this plan unmet. */
	ksft_set_plan((files.gl_pathc - QUIRKS) * (1 + module));
	globfree(&files);

	replay_all("private", "");
	if (module)
		replay_all("region", "--region");
	ksft_finished();
}
