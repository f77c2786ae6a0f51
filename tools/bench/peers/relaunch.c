// SPDX-License-Identifier: MIT
#include "relaunch.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "../program.h"
#include "../util.h"
#include "../workloads/workloads.h"
#include "work.h"

/* The outer cell has a time limit already. */
#define NO_LIMIT_NS (24 * 3600 * NSEC_PER_SEC)

struct order {
	size_t workload;
	struct cell cell; /* its pointers mean nothing to the reader */
	struct work_steps steps;
	bool glibc;
	char library[PATH_MAX]; /* that must provide the lock */
};

static void relaunch(const char *const argv[], const char *library, const struct cell *cell,
		     struct sample *sample)
{
	FILE *input = scratch_file(), *output = scratch_file();
	struct order order = { .cell = *cell,
			       .steps = work_steps,
			       .glibc = cell->peer == &peer_glibc };

	while (strcmp(workloads[order.workload].name, cell->workload) != 0)
		order.workload++;
	snprintf(order.library, sizeof(order.library), "%s", library);
	if (fwrite(&order, sizeof(order), 1, input) != 1 || fseek(input, 0, SEEK_SET))
		die("cannot hand the cell over");

	program_run(argv, input, output);
	if (fseek(output, 0, SEEK_SET) || fread(sample, sizeof(*sample), 1, output) != 1)
		die("the relaunched cell gave no result");
	fclose(input);
	fclose(output);
}

void run_preloaded(const struct cell *cell, struct sample *sample)
{
	relaunch((const char *[]){ beside_self("../marklock"), "run", own_path(), RELAUNCH_OPTION,
				   NULL },
		 beside_self("../libmarklock-preload.so"), cell, sample);
}

static void run_on(const char *library, const struct cell *cell, struct sample *sample)
{
	if (setenv("LD_PRELOAD", library, 1))
		die_errno(errno, "setenv");
	relaunch((const char *[]){ own_path(), RELAUNCH_OPTION, NULL }, library, cell, sample);
}

void run_counted(const struct cell *cell, struct sample *sample)
{
	run_on(beside_self("../libmarklock.so"), cell, sample);
}

void run_uncounted(const struct cell *cell, struct sample *sample)
{
	run_on(beside_self("uncounted/libmarklock.so"), cell, sample);
}

static void expect_provider(const char *function, const char *library)
{
	char path[PATH_MAX];
	Dl_info provider;

	if (!dladdr(dlsym(RTLD_DEFAULT, function), &provider) ||
	    !realpath(provider.dli_fname, path) || strcmp(path, library) != 0)
		die("%s does not come from %s", function, library);
}

int relaunched_main(void)
{
	const struct workload *workload;
	struct sample sample;
	struct order order;
	const char *failure;

	if (fread(&order, sizeof(order), 1, stdin) != 1 || order.workload >= workload_count)
		die("%s is for this program's own use", RELAUNCH_OPTION);
	expect_provider(order.glibc ? "pthread_mutex_lock" : "marklock_wait", order.library);

	workload = &workloads[order.workload];
	work_steps = order.steps;
	order.cell.workload = workload->name;
	order.cell.peer = order.glibc ? &peer_glibc : &peer_marklock_inline;
	/* The outer cell has seen to it. */
	order.cell.setting = SETTING_FREE;

	failure = cell_run(workload->run, order.cell, NO_LIMIT_NS, &sample);
	if (failure)
		die("on %s, %s", order.library, failure);
	return fwrite(&sample, sizeof(sample), 1, stdout) == 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
