/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A trace of one thread's atomic accesses and fences, and the order that the memory model gives two
 * of them. ../README.md says why arm64 keeps each such order.
 */
#ifndef SELFTESTS_TRACE_H
#define SELFTESTS_TRACE_H

#include <stdbool.h>
#include <stddef.h>

enum trace_kind {
	TRACE_LOAD = 1,
	TRACE_STORE = 2,
	TRACE_UPDATE = TRACE_LOAD | TRACE_STORE,
	TRACE_COMPILER_BARRIER = 4,
	TRACE_FENCE = 8,
	TRACE_HANDSHAKE = 16,
};

struct access {
	const volatile void *address;
	enum trace_kind kind;
};

#define LOAD(object)  ((struct access){ &(object), TRACE_LOAD })
#define STORE(object) ((struct access){ &(object), TRACE_STORE })
#define ANY_LOAD      ((struct access){ NULL, TRACE_LOAD })
#define ANY_STORE     ((struct access){ NULL, TRACE_STORE })

/* What keeps two accesses in order. Each includes those before it. */
enum order {
	NOT_MET,     /* the trace has no such pair */
	UNORDERED,   /* the compiler may swap them */
	BY_COMPILER, /* only the CPU may, which is enough against a handshake */
	ONE_WAY,     /* an acquire or a release: enough to pass a message */
	FULL,	     /* enough against store buffering, if the other side has as much */
	HANDSHAKE,   /* enough even if the other side has only BY_COMPILER */
};

/* Trace the calling thread, in place of any earlier trace. */
void trace_begin(void);
void trace_end(void);

/* Trace a condition, which must hold. */
#define TRACE(condition) (trace_begin(), require(condition), trace_end())
/* Trace calls that give no result. */
#define TRACE_CALLS(...) (trace_begin(), __VA_ARGS__, trace_end())

/* Call @fn once, straight after the next traced @access. It plays another thread, and is not traced. */
void trace_interleave(struct access access, void (*fn)(void));

/* Add an event with one of the __ATOMIC orders. Returns @address. */
void *trace_event(const volatile void *address, enum trace_kind kind, int order);
/* The last event was a compare-and-swap. Unless it @swapped, it was a load with @order. */
bool trace_swapped(bool swapped, int order);

/* The address of the load that follows the earliest @access: for an object that has no name here. */
const volatile void *trace_load_after(struct access access);

/* The weakest order between a @first and a @second with neither between them. */
enum order order_to_next(struct access first, struct access second);
/* The order between the earliest @first and the last @second: for a look that is taken again. */
enum order order_to_last(struct access first, struct access second);

#endif /* SELFTESTS_TRACE_H */
