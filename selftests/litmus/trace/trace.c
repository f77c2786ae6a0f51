// SPDX-License-Identifier: GPL-2.0
#include <stddef.h>

#include "litmus/trace/trace.h"
#include "support/support.h"

#define MAX_EVENTS (1 << 20)

static struct event {
	const volatile void *address;
	enum trace_kind kind;
	int order;
} events[MAX_EVENTS];
static struct event *end = events;
static __thread bool tracing;
static struct access trigger;
static void (*interleaved)(void);

void trace_begin(void)
{
	end = events;
	tracing = true;
}

void trace_end(void)
{
	tracing = false;
}

static bool matches(const struct event *event, struct access access)
{
	return (!access.address || event->address == access.address) && (event->kind & access.kind);
}

static const struct event *find(const struct event *from, struct access access)
{
	while (from < end && !matches(from, access))
		from++;
	require(from < end);
	return from;
}

const volatile void *trace_load_after(struct access access)
{
	return find(find(events, access) + 1, ANY_LOAD)->address;
}

void trace_interleave(struct access access, void (*fn)(void))
{
	trigger = access;
	interleaved = fn;
}

/* An event is added before its access is made, so this waits for the next. */
static void interleave(void)
{
	if (!interleaved || end == events || !matches(end - 1, trigger))
		return;
	tracing = false;
	interleaved();
	interleaved = NULL;
	tracing = true;
}

void *trace_event(const volatile void *address, enum trace_kind kind, int order)
{
	if (tracing) {
		interleave();
		require(end < events + MAX_EVENTS);
		*end++ = (struct event){ address, kind, order };
	}
	return (void *)address;
}

bool trace_swapped(bool swapped, int order)
{
	if (tracing && !swapped)
		end[-1] = (struct event){ end[-1].address, TRACE_LOAD, order };
	return swapped;
}

static bool acquires(const struct event *event)
{
	return event->order != __ATOMIC_RELAXED && event->order != __ATOMIC_RELEASE;
}

static bool releases(const struct event *event)
{
	return event->order != __ATOMIC_RELAXED && event->order != __ATOMIC_ACQUIRE;
}

/* What @between does for an access of the kind @before and a later one of the kind @after. */
static enum order effect_of(const struct event *between, enum trace_kind before,
			    enum trace_kind after)
{
	bool one_way = (before == TRACE_LOAD && acquires(between)) ||
		       (after == TRACE_STORE && releases(between));
	bool full = between->order == __ATOMIC_SEQ_CST;

	if (between->kind == TRACE_HANDSHAKE)
		return HANDSHAKE;
	if (between->kind == TRACE_FENCE && (full || one_way))
		return full ? FULL : ONE_WAY;
	if (between->kind == TRACE_COMPILER_BARRIER && (full || one_way))
		return BY_COMPILER;
	return UNORDERED;
}

static enum order order_of(const struct event *first, enum trace_kind before,
			   const struct event *second, enum trace_kind after)
{
	enum order order = UNORDERED;

	if (first->order == __ATOMIC_SEQ_CST && second->order == __ATOMIC_SEQ_CST)
		order = FULL;
	else if ((before == TRACE_LOAD && acquires(first)) ||
		 (after == TRACE_STORE && releases(second)))
		order = ONE_WAY;

	for (const struct event *between = first + 1; between < second; between++) {
		enum order effect = effect_of(between, before, after);

		if (effect > order)
			order = effect;
	}
	return order;
}

enum order order_to_next(struct access first, struct access second)
{
	const struct event *pending = NULL;
	enum order weakest = NOT_MET;

	for (const struct event *event = events; event < end; event++) {
		if (pending && matches(event, second)) {
			enum order order = order_of(pending, first.kind, event, second.kind);

			if (weakest == NOT_MET || order < weakest)
				weakest = order;
			pending = NULL;
		}
		if (matches(event, first))
			pending = event;
	}
	return weakest;
}

enum order order_to_last(struct access first, struct access second)
{
	const struct event *earliest = NULL, *last = NULL;

	for (const struct event *event = events; event < end; event++) {
		if (earliest && matches(event, second))
			last = event;
		if (!earliest && matches(event, first))
			earliest = event;
	}
	return last ? order_of(earliest, first.kind, last, second.kind) : NOT_MET;
}
