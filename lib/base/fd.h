/* SPDX-License-Identifier: MIT */
/* Opening and reading files inside somebody else's process. Failures are negative errnos. */
#ifndef ML_FD_H
#define ML_FD_H

#include <sys/types.h>

#include "base/base.h"

/* Returns true to stop. @line has no newline, and may be changed. */
typedef bool ml_line_fn(char *line, void *arg);

int ml_open(const char *path, int flags, mode_t mode);
int ml_memfd(const char *name);
int ml_open_by(int (*make)(void *arg), void *arg);
void ml_close(int fd);
int ml_read_text(const char *path, char *text, size_t size);
int ml_read_lines(const char *path, ml_line_fn *fn, void *arg);

#endif /* ML_FD_H */
