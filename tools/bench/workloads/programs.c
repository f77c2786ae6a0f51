// SPDX-License-Identifier: MIT
/* Whole programs, each with a fixed amount of work. They inherit the preload from the cell. */
#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../program.h"
#include "../util.h"
#include "workloads.h"

#define TIME_PROGRAM(sample, ...) time_program((const char *[]){ __VA_ARGS__, NULL }, sample)

static uint64_t children_cpu_ns(void)
{
	struct rusage usage;

	if (getrusage(RUSAGE_CHILDREN, &usage))
		die_errno(errno, "getrusage");
	return (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * NSEC_PER_SEC +
	       (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * NSEC_PER_USEC;
}

static void time_program(const char *const argv[], struct sample *sample)
{
	FILE *output = scratch_file();
	uint64_t cpu = children_cpu_ns();
	uint64_t start = clock_ns(CLOCK_MONOTONIC);

	program_run(argv, NULL, output);
	sample->metrics[METRIC_TIME] = (double)(clock_ns(CLOCK_MONOTONIC) - start);
	sample->metrics[METRIC_CPU] = (double)(children_cpu_ns() - cpu);
	fclose(output);
}

/* The job runs in the cell's directory, which is in memory so that no disk sets its pace. */
void run_job(const struct cell *cell, struct sample *sample)
{
	char name[NAME_MAX];

	snprintf(name, sizeof(name), "programs/%s", cell->workload);
	if (chdir(cell->directory))
		die_errno(errno, cell->directory);
	TIME_PROGRAM(sample, beside_self(name));
}

static char *threads_option(const struct cell *cell)
{
	char *text;

	if (asprintf(&text, "--threads=%u", cell->size) < 0)
		die("out of memory");
	return text;
}

void run_sysbench_mutex(const struct cell *cell, struct sample *sample)
{
	TIME_PROGRAM(sample, "sysbench", "mutex", threads_option(cell), "--mutex-locks=20000",
		     "run");
}

void run_sysbench_threads(const struct cell *cell, struct sample *sample)
{
	TIME_PROGRAM(sample, "sysbench", "threads", threads_option(cell), "--events=400",
		     "--time=0", "run");
}

void run_stress_ng(const struct cell *cell, struct sample *sample)
{
	(void)cell;
	TIME_PROGRAM(sample, "stress-ng", "--quiet", "--temp-path=/tmp", "--pthread=2",
		     "--pthread-max=64", "--pthread-ops=3000");
}

void run_xz(const struct cell *cell, struct sample *sample)
{
	TIME_PROGRAM(sample, "xz", threads_option(cell), "--block-size=64KiB", "--stdout",
		     own_path());
}

void run_start(const struct cell *cell, struct sample *sample)
{
	uint64_t start = clock_ns(CLOCK_MONOTONIC), elapsed, starts = 0;

	do {
		int status = -1;
		pid_t child;

		must(posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){ "true", NULL },
				 environ),
		     "posix_spawn");
		waitpid(child, &status, 0);
		expect_equal("the wait status of true", (uint64_t)status, 0);
		starts++;
		elapsed = clock_ns(CLOCK_MONOTONIC) - start;
	} while (elapsed < cell->duration_ns);
	sample->metrics[METRIC_TIME] = (double)elapsed / (double)starts;
}
