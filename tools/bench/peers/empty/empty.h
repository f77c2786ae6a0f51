/* SPDX-License-Identifier: MIT */
/* A shared library whose two functions only return 0: the floor for a lock that is called. */
#ifndef BENCH_EMPTY_H
#define BENCH_EMPTY_H

int empty_enter(void *lock);
int empty_exit(void *lock);

#endif
