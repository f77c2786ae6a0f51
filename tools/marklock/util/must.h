/* SPDX-License-Identifier: MIT */
/* The command has nothing useful to do without memory, so a failed allocation ends it. */
#ifndef UTIL_MUST_H
#define UTIL_MUST_H

/* Returns @pointer, the result of an allocation, or exits if it is NULL. */
void *must(void *pointer) __attribute__((returns_nonnull));

#endif /* UTIL_MUST_H */
