/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A peer opens the region that its argument names, and then reads one byte at a time, each a
 * request. It answers each with an int64_t: 0 or an errno, unless the request says otherwise.
 */
#ifndef SELFTESTS_PEER_H
#define SELFTESTS_PEER_H

#include <marklock.h>

#define PEER_ROUNDS   20000
#define PEER_MAX_SIZE (1U << 20)

/* The region's data. */
struct peer_data {
	marklock_t lock;
	marklock_cond_t cond;
	uint32_t count;
	uint32_t counters; /* peers that have come to PEER_COUNT */
};

enum peer_request {
	PEER_BITS,	  /* of a pointer */
	PEER_USES_MODULE, /* 1 or 0 */
	PEER_IDENTITY,	  /* or 0 */
	PEER_HASH,	  /* or 0 */
	PEER_ENTER,
	PEER_TRY_ENTER,
	PEER_ENTER_BRIEFLY, /* with a deadline */
	PEER_EXIT,
	PEER_CONSISTENT,
	PEER_WAIT,
	PEER_WAIT_BRIEFLY,
	PEER_NOTIFY,
	PEER_COND_WAIT,
	PEER_COND_NOTIFY,
	PEER_COUNT,    /* wait for a second peer, then add one under the lock, PEER_ROUNDS times */
	PEER_SIZE,     /* of the data */
	PEER_GROW,     /* to PEER_MAX_SIZE */
	PEER_TRY_LAST, /* to enter the lock at the data's end */
	PEER_CLOSE,    /* the region, and end */
};

#endif /* SELFTESTS_PEER_H */
