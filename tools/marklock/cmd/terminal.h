/* SPDX-License-Identifier: MIT */
/* The terminal of a live view. It is put back at exit, and while the process is stopped. */
#ifndef CMD_TERMINAL_H
#define CMD_TERMINAL_H

#include <stdbool.h>
#include <stdint.h>

enum terminal_event {
	TERMINAL_NOTHING,
	TERMINAL_REDRAW,
	TERMINAL_QUIT
};

/* Whether the command runs on a terminal that can show a live view. */
bool terminal_possible(void);
/* Take over the terminal until the process exits. Returns a status. */
int terminal_open(void);
/* Wait up to @ns for a key or a signal. With no screen open, it only sleeps. */
enum terminal_event terminal_wait(uint64_t ns);
/* Replace what is shown with as much of @text as fits. */
void terminal_draw(const char *text);

#endif /* CMD_TERMINAL_H */
