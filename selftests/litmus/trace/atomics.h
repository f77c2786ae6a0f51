/* SPDX-License-Identifier: GPL-2.0 */
/* Included before a source of the library: traces its atomics, and gives it arm64's fences. */
#ifndef SELFTESTS_ATOMICS_H
#define SELFTESTS_ATOMICS_H

#include "trace.h"

#define TRACED(p, kind, order) ((__typeof__(p))trace_event(p, kind, order))

/* A macro is not expanded inside itself, so each of these ends in the builtin. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define __atomic_load_n(p, o) __atomic_load_n(TRACED(p, TRACE_LOAD, o), o)
#define __atomic_store_n(p, v, o)                                        \
	({                                                               \
		__auto_type stored_ = (1 ? (v) : *(p));                  \
		__atomic_store_n(TRACED(p, TRACE_STORE, o), stored_, o); \
	})
#define __atomic_exchange_n(p, v, o) __atomic_exchange_n(TRACED(p, TRACE_UPDATE, o), v, o)
#define __atomic_fetch_add(p, v, o)  __atomic_fetch_add(TRACED(p, TRACE_UPDATE, o), v, o)
#define __atomic_fetch_sub(p, v, o)  __atomic_fetch_sub(TRACED(p, TRACE_UPDATE, o), v, o)
#define __atomic_fetch_and(p, v, o)  __atomic_fetch_and(TRACED(p, TRACE_UPDATE, o), v, o)
#define __atomic_fetch_or(p, v, o)   __atomic_fetch_or(TRACED(p, TRACE_UPDATE, o), v, o)
#define __atomic_add_fetch(p, v, o)  __atomic_add_fetch(TRACED(p, TRACE_UPDATE, o), v, o)
#define __atomic_sub_fetch(p, v, o)  __atomic_sub_fetch(TRACED(p, TRACE_UPDATE, o), v, o)
#define __atomic_compare_exchange_n(p, old, v, weak, o, failure)                                   \
	trace_swapped(                                                                             \
		__atomic_compare_exchange_n(TRACED(p, TRACE_UPDATE, o), old, v, weak, o, failure), \
		failure)
#define __atomic_signal_fence(o) \
	(trace_event(0, TRACE_COMPILER_BARRIER, o), __atomic_signal_fence(o))
#define __atomic_thread_fence(o) (trace_event(0, TRACE_FENCE, o), __atomic_thread_fence(o))

#define MARKLOCK_PEEK(p, o) __atomic_load_n(p, o)

/* What base.h includes must see the real machine. */
#include <errno.h>
#include <marklock.h>
#include <marklock/domain.h>
#include <string.h>

#include "base/clock.h"
#include "base/sandbox.h"

#ifdef __x86_64__
#undef __x86_64__
#define __aarch64__ 1
#include "base/base.h"
#undef __aarch64__
#define __x86_64__ 1
#undef cpu_relax
#define cpu_relax() __builtin_ia32_pause()
#endif
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

#endif /* SELFTESTS_ATOMICS_H */
