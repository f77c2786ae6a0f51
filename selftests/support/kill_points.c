// SPDX-License-Identifier: GPL-2.0
#include <dlfcn.h>
#include <unistd.h>

#include "host.h"
#include "kill_points.h"
#include "step.h"

#define MAX_TEXT (4U << 20)

static pid_t start(const struct kill_points *points)
{
	pid_t child;

	if (points->prepare)
		points->prepare();
	child = fork_child();
	if (!child) {
		points->child();
		_exit(1);
	}
	step_attach(child);
	return child;
}

static void finish(const struct kill_points *points, pid_t child)
{
	if (points->stopped)
		points->stopped();
	process_kill(child);
	points->killed();
}

unsigned int kill_at_each_point(const struct kill_points *points)
{
	unsigned int stride = setting_of("STRIDE", access("/dev/marklock", F_OK) ? 1 : 29);
	static bool reached[MAX_TEXT];
	pid_t child = start(points);
	Dl_info library, object;
	unsigned int count = 0;
	uintptr_t base;

	require(dladdr(dlsym(RTLD_NEXT, "marklock_region_open"), &library));
	base = (uintptr_t)library.dli_fbase;
	while (step(child)) {
		uintptr_t offset = step_address(child) - base;

		if (offset < MAX_TEXT)
			reached[offset] = true;
	}
	finish(points, child);

	for (uintptr_t offset = 0; offset < MAX_TEXT; offset++) {
		if (!reached[offset] || !dladdr((void *)(base + offset), &object) ||
		    object.dli_fbase != library.dli_fbase || count++ % stride)
			continue;
		child = start(points);
		step_to(child, base + offset);
		finish(points, child);
	}
	return count;
}
