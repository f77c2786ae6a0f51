/* SPDX-License-Identifier: MIT */
/* What the figures were measured on. */
#ifndef BENCH_MACHINE_H
#define BENCH_MACHINE_H

#include <stdbool.h>
#include <sys/utsname.h>

struct machine {
	char cpu_model[128];
	int cpus; /* that this process may run on */
	struct utsname kernel;
	bool emulated;
};

struct machine machine_describe(void);

#endif
