/* SPDX-License-Identifier: GPL-2.0 */
/* What write.c leaves in a region of format 1, and how it packs a file into a fixture. */
#ifndef SELFTESTS_FORMAT1_CONTENTS_H
#define SELFTESTS_FORMAT1_CONTENTS_H

#include <marklock.h>

#define TEXT	   "written by 0.1.0"
#define NR_SPILLED 200 /* more than a slot has records */

struct contents {
	char text[24];
	uint32_t hash, revoked_hash;
	int32_t holder_pid, padding;

	/* Nobody holds these. */
	marklock_t hashed;  /* of age 3, and named "hashed" */
	marklock_t classed; /* of the class "Account", and entered once */
	marklock_t revoked; /* entered by one process, and then by another */
	marklock_t unrecoverable;

	/* Its holder died, and another thread has had the slot since. */
	marklock_t orphaned;

	/* The last holder has these. */
	marklock_t held; /* twice */
	marklock_t held_inflated;
	marklock_t held_revoked;
	marklock_t held_revoked_hashed;
	marklock_t spilled[NR_SPILLED];
};

/* A fixture is a file without its zeros: runs of bytes, each behind this. The last run is empty. */
struct run {
	uint32_t offset;
	uint32_t length;
};

#endif /* SELFTESTS_FORMAT1_CONTENTS_H */
