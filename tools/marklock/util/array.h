/* SPDX-License-Identifier: MIT */
/* Arrays that grow: a pointer, NULL at first, and a count. */
#ifndef UTIL_ARRAY_H
#define UTIL_ARRAY_H

#include <stdlib.h>

#include "util/must.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* The room is the count rounded up to a power of two, so it need not be kept. */
static inline void *array_grow(void *array, size_t count, size_t size)
{
	return count & (count - 1) ? array : must(reallocarray(array, count ? 2 * count : 1, size));
}

#define array_push(array, count, element)                            \
	do {                                                         \
		(array) = array_grow(array, count, sizeof(element)); \
		(array)[(count)++] = (element);                      \
	} while (0)

static inline void array_sort(void *array, size_t count, size_t size,
			      int (*order)(const void *, const void *))
{
	if (count > 1)
		qsort(array, count, size, order);
}

#define compare(a, b) (((a) > (b)) - ((a) < (b)))

#endif /* UTIL_ARRAY_H */
