/* SPDX-License-Identifier: MIT */
/* Error messages. Each call prints "marklock NAME: ..." and returns the status to exit with. */
#ifndef UTIL_FAIL_H
#define UTIL_FAIL_H

#include "util/must.h"
#include "util/status.h"

/* Print one line, made safe for a terminal as a whole: the arguments may be anybody's text. */
int fail(enum status status, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Print one line of advice, made safe for a terminal. This is no failure. */
void remark(const char *format, ...) __attribute__((format(printf, 1, 2)));

int fail_no_module(void);
/* Say "no privilege to @action", and that root or @alternative, which may be NULL, would have it. */
int fail_no_privilege(const char *action, const char *alternative);
/* Say why @path could not be opened or read, from the errno value @error. */
int fail_path(const char *path, int error);
/* Likewise after a failed open of the region at @path. */
int fail_region(const char *path, int error);

#endif /* UTIL_FAIL_H */
