// SPDX-License-Identifier: MIT
/* The inline functions as symbols, for other languages and for MARKLOCK_NO_INLINE. */
#define MARKLOCK_NO_INLINE
#define MARKLOCK_ENTRY __attribute__((aligned(64)))
#include <marklock.h>
