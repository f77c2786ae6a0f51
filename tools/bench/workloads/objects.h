/* SPDX-License-Identifier: MIT */
/* Arrays of a peer's objects, whose layout is known only to the peer. */
#ifndef BENCH_OBJECTS_H
#define BENCH_OBJECTS_H

#include "../cell.h"

/* Page-aligned, faulted in and ready to lock; in a region if the cell needs one. */
void *objects_new(const struct cell *cell, size_t count);
void *objects_new_lending(const struct cell *cell, size_t count); /* they lend priorities */
void *monitor_new(const struct cell *cell, unsigned int threads); /* so many will use it */
void *object_at(const struct cell *cell, void *objects, size_t index);

/* How many critical sections ran, on all objects together. */
uint64_t objects_total(const struct cell *cell, void *objects, size_t count);

/* Die unless each object's critical section ran exactly @expected times, then count from zero. */
void objects_check(const struct cell *cell, void *objects, size_t count, uint64_t expected);

#endif
