/* SPDX-License-Identifier: GPL-2.0 */
/* Each file gets a process of its own, and one line of output however that process ends. */
#ifndef REPLAY_VERDICT_H
#define REPLAY_VERDICT_H

#include <stddef.h>

enum verdict {
	MATCHED,
	FAILED,
	SKIPPED,
	NR_VERDICTS,
};

/* Run @fn in a child. The file has matched if it returns. */
enum verdict judge(const char *path, unsigned int seconds_a_line, void (*fn)(const char *path));

/* The rest is for that child. Reaching a line starts the time limit afresh. */
void reach_line(size_t line);
__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);
__attribute__((noreturn, format(printf, 1, 2))) void skip(const char *format, ...);

#endif /* REPLAY_VERDICT_H */
