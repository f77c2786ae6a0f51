/* SPDX-License-Identifier: MIT */
#ifndef DECODE_HOTSPOT_H
#define DECODE_HOTSPOT_H

#include <marklock.h>

/* marklock_decode() for a word of a 64-bit JDK 8. Returns its state, or NULL if it is no word. */
const char *hotspot_decode(uint64_t word, struct marklock_fields *fields);

#endif /* DECODE_HOTSPOT_H */
