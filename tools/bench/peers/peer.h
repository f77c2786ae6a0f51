/* SPDX-License-Identifier: MIT */
/* What a lock provides to be measured. parking_lot/lib.rs mirrors channel, tally and the loops. */
#ifndef BENCH_PEER_H
#define BENCH_PEER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What a workload asks of a lock. A peer sits out the workloads whose need it cannot meet. */
enum need {
	NEED_PLAIN = 1 << 0,
	NEED_CLASS = 1 << 1, /* a declared class; locks that have no classes stay plain */
	NEED_REENTRANT = 1 << 2,
	NEED_REGION = 1 << 3, /* shared between processes, and robust */
	NEED_HASH = 1 << 4,
	NEED_DEADLINE = 1 << 5,
	NEED_READERS = 1 << 6,
};

#define CHANNEL_SLOTS 16

/* The state that a monitor guards. Ping-pong uses only @put, to count turns, and @closed. */
struct channel {
	uint64_t put;
	uint64_t taken;
	bool closed;
	uint64_t slots[CHANNEL_SLOTS];
};

struct tally {
	uint64_t count;
	uint64_t sum;
};

/*
 * The timed loops, compiled for one lock and described in loops.h.
 *
 * An object is a uint64_t count followed by the lock, at its natural size. A monitor is an
 * object followed by the condition variable, if the lock needs one.
 */
struct loops {
	size_t object_size;
	size_t monitor_size;
	void (*init_condition)(void *monitor);
	void (*pairs)(void *object, uint64_t rounds);
	void (*try_pairs)(void *object, uint64_t rounds);
	void (*nest)(void *objects, size_t step, size_t depth, uint64_t rounds);
	void (*work)(void *object, uint64_t *state, uint64_t rounds);
	void (*visit)(void *objects, const uint32_t *order, size_t count);
	uint64_t (*volley)(void *monitor, struct channel *channel, uint64_t side);
	struct tally (*produce)(void *monitor, struct channel *channel);
	struct tally (*consume)(void *monitor, struct channel *channel);
	void (*close)(void *monitor, struct channel *channel);
	void (*hold)(void *object);
	void (*release)(void *object);
};

/* Single calls, for workloads whose operations are so long that an indirect call is lost in them. */
struct monitor_calls {
	void (*await)(void *monitor);
	void (*notify)(void *monitor);
	void (*notify_all)(void *monitor);
};

/* The loops of readers.h. A page is two counts and a reader-writer lock. */
struct reader_loops {
	size_t page_size;
	void (*init)(void *page, enum need need);
	uint64_t (*reads)(void *page, uint64_t rounds); /* 0 if the counts were always equal */
	void (*write)(void *page);
};

struct peer {
	unsigned int meets; /* a set of enum need */
	const struct loops *loops;
	const struct reader_loops *readers; /* with NEED_READERS, and with NEED_REGION */
	/* Prepare the lock of a zeroed object. */
	void (*init)(void *object, enum need need);
	/* Likewise, for a lock that lends priorities only on request. Else NULL. */
	void (*init_lending)(void *object, enum need need);
	/* With NEED_REGION: create the file and map @size zeroed bytes, for @threads or more. */
	void *(*map_region)(const char *path, size_t size, unsigned int threads);
	/* With NEED_REGION: replaces init_condition() there, if it is set. */
	void (*init_shared_condition)(void *monitor);
	/* With NEED_REGION: @rounds times, enter and exit each of @count objects in turn. */
	void (*tour)(void *const *objects, size_t count, uint64_t rounds);
	const struct monitor_calls *calls; /* marklock and glibc only */
	/* With NEED_HASH: hash the object @rounds times, counting each stable answer. */
	void (*hashes)(void *object, uint64_t rounds);
	/* With NEED_DEADLINE: like the pairs loop, entering with a deadline an hour away. */
	void (*timed_pairs)(void *object, uint64_t rounds);
	/* With NEED_REGION: enter, die unless told of the holder's death, and make it consistent. */
	void (*inherit)(void *object);
	/* marklock only. These describe the last region mapped, if any, and else the private locks. */
	const char *(*backend)(void);
	uint64_t (*barriers)(void);
	uint64_t (*events)(void); /* the sum of all counters */
};

extern const struct peer peer_marklock_inline;
extern const struct peer peer_marklock_exported;
extern const struct peer peer_glibc;
extern const struct peer peer_glibc_adaptive;
extern const struct peer peer_nsync;
extern const struct peer peer_abseil;
extern const struct peer peer_parking_lot;
extern const struct peer peer_brlock; /* has only readers */
extern const struct peer peer_empty;  /* has only the pairs loop, and excludes nobody */

/* parking_lot's pairs loop, with each pair in a method that is not inlined. */
void parking_lot_methods(void *object, uint64_t rounds);

#ifdef __cplusplus
}
#endif

#endif
