/* SPDX-License-Identifier: GPL-2.0 */
/* Interrupting a long call at each instruction of the library that it runs. */
#ifndef SELFTESTS_KILL_POINTS_H
#define SELFTESTS_KILL_POINTS_H

#include <sys/types.h>

struct kill_points {
	void (*prepare)(void); /* before each child, or NULL */
	void (*child)(void);   /* calls steps_begin() and steps_end() */
	void (*stopped)(void); /* while the child stands at the point, or NULL */
	void (*killed)(void);
};

/*
 * Kill a new child at each instruction, the first time that it comes there. With the module, which
 * runs under emulation, take every 29th; STRIDE= sets that. Returns how many instructions there are.
 */
unsigned int kill_at_each_point(const struct kill_points *points);

#endif /* SELFTESTS_KILL_POINTS_H */
