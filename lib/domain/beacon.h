/* SPDX-License-Identifier: MIT */
/*
 * How a reader of a process's memory, or of its core, finds the private domain with no symbols.
 * Each copy of the library has an ELF note, which is loaded and which strip(1) keeps. The note leads
 * to the beacon: an array of pointer-sized values, which lead to the fields of ml_private.
 */
#ifndef ML_BEACON_H
#define ML_BEACON_H

#include <stdint.h>

#define ML_NOTE_NAME "marklock"
#define ML_NOTE_TYPE 1

/* The note, and the first two values of the beacon, are the same in every version. */
struct ml_note {
	uint32_t name_size;
	uint32_t distance_size;
	uint32_t type;
	char name[12];
	int32_t distance; /* from this field to the beacon */
};

enum ml_beacon_value {
	ML_BEACON_SELF, /* its own address, which it lacks in a file that is mapped as data */
	ML_BEACON_LAYOUT,
	ML_BEACON_BYPASSED, /* not 0 if this is a preload that left the mutexes to glibc */

	/* The addresses of the fields with these names. */
	ML_BEACON_HEADER,
	ML_BEACON_FORMAT,
	ML_BEACON_OWNER_FIELD_OFFSET,
	ML_BEACON_SLOTS,
	ML_BEACON_CLASSES,
	ML_BEACON_NAMES,
	ML_BEACON_SPILL,
	ML_BEACON_VALUES
};

/* Raise this when the values above change, or the type of a field to which they lead. */
#define ML_BEACON_VERSION 1U

/* For ML_BEACON_LAYOUT. It needs domain/domain.h. */
#define ML_LAYOUT                                                                       \
	(ML_BEACON_VERSION << 24 | MARKLOCK_FORMAT_VERSION << 16 | ML_TABLE_BITS << 8 | \
	 ML_MAX_LEVELS << 4 | ML_MAX_SPILL_LEVELS)

extern uintptr_t ml_beacon[ML_BEACON_VALUES];

#endif /* ML_BEACON_H */
