/* SPDX-License-Identifier: GPL-2.0 */
/* Tracepoints. docs/proc.md says when each fires. None shows a kernel address. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM marklock

#if !defined(MARKLOCK_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define MARKLOCK_TRACE_H

#include <linux/tracepoint.h>

#include "internal.h"

/* clang-format off */
DECLARE_EVENT_CLASS(marklock_membership,
	TP_PROTO(const struct ml_member *member),
	TP_ARGS(member),
	TP_STRUCT__entry(
		__field(u64, domain)
		__field(u64, thread)
		__field(bool, shared)
	),
	TP_fast_assign(
		__entry->domain = member->domain->id;
		__entry->thread = member->id;
		__entry->shared = member->shared;
	),
	TP_printk("domain=%llu thread=%#llx shared=%d", __entry->domain, __entry->thread,
		  __entry->shared)
);

DEFINE_EVENT(marklock_membership, marklock_attach,
	TP_PROTO(const struct ml_member *member),
	TP_ARGS(member)
);

DEFINE_EVENT(marklock_membership, marklock_detach,
	TP_PROTO(const struct ml_member *member),
	TP_ARGS(member)
);

DEFINE_EVENT(marklock_membership, marklock_death,
	TP_PROTO(const struct ml_member *member),
	TP_ARGS(member)
);

TRACE_EVENT(marklock_inflate,
	TP_PROTO(const struct marklock_park *args),
	TP_ARGS(args),
	TP_STRUCT__entry(
		__field(u64, domain)
		__field(u64, lock)
		__field(u64, address)
	),
	TP_fast_assign(
		__entry->domain = args->domain;
		__entry->lock = args->lock;
		__entry->address = args->word;
	),
	TP_printk("domain=%llu lock=%#llx address=%#llx", __entry->domain, __entry->lock,
		  __entry->address)
);

TRACE_EVENT(marklock_deflate,
	TP_PROTO(const struct ml_domain *domain, const struct ml_queue *monitor),
	TP_ARGS(domain, monitor),
	TP_STRUCT__entry(
		__field(u64, domain)
		__field(u64, lock)
		__field(u64, parks)
		__field(u64, waits)
		__field(u64, blocked_ns)
	),
	TP_fast_assign(
		__entry->domain = domain->id;
		__entry->lock = monitor->offset;
		__entry->parks = atomic64_read(&monitor->parks);
		__entry->waits = atomic64_read(&monitor->waits);
		__entry->blocked_ns = atomic64_read(&monitor->blocked_ns);
	),
	TP_printk("domain=%llu lock=%#llx parks=%llu waits=%llu blocked_ns=%llu", __entry->domain,
		  __entry->lock, __entry->parks, __entry->waits, __entry->blocked_ns)
);

/* The first three arguments of these two are all that a raw BPF program needs, and are uapi. */
#define ML_PARK_FIELDS			\
	__field(u64, domain)		\
	__field(u64, lock)		\
	__field(u64, address)		\
	__field(u64, ticket)		\
	__field(s64, offset)		\
	__field(u64, name)		\
	__field(u64, class_name)	\
	__field(bool, waiting)		\
	__field(bool, shared)

#define ML_PARK_ASSIGN						\
	__entry->domain = args->domain;				\
	__entry->lock = args->lock;				\
	__entry->address = args->word;				\
	__entry->ticket = args->ticket;				\
	__entry->offset = offset;				\
	__entry->name = args->name;				\
	__entry->class_name = args->class_name;			\
	__entry->waiting = args->flags & MARKLOCK_PARK_WAIT;	\
	__entry->shared = member->shared

TRACE_EVENT_FN(marklock_park,
	TP_PROTO(const struct marklock_park *args, s64 offset, u64 slot,
		 const struct ml_member *member),
	TP_ARGS(args, offset, slot, member),
	TP_STRUCT__entry(
		ML_PARK_FIELDS
		__field(u64, holder)
	),
	TP_fast_assign(
		ML_PARK_ASSIGN;
		__entry->holder = args->holder;
	),
	TP_printk("domain=%llu lock=%#llx address=%#llx ticket=%llu waiting=%d holder=%#llx",
		  __entry->domain, __entry->lock, __entry->address, __entry->ticket,
		  __entry->waiting, __entry->holder),
	ml_tracer_came, ml_tracer_left
);

TRACE_EVENT_FN(marklock_unpark,
	TP_PROTO(const struct marklock_park *args, s64 offset, u64 slot,
		 const struct ml_member *member, int verdict),
	TP_ARGS(args, offset, slot, member, verdict),
	TP_STRUCT__entry(
		ML_PARK_FIELDS
		__field(int, verdict)
		__field(u64, slept_ns)
	),
	TP_fast_assign(
		ML_PARK_ASSIGN;
		__entry->verdict = verdict;
		__entry->slept_ns = ktime_get_ns() - member->parked_at;
	),
	TP_printk("domain=%llu lock=%#llx address=%#llx ticket=%llu waiting=%d verdict=%d slept_ns=%llu",
		  __entry->domain, __entry->lock, __entry->address, __entry->ticket,
		  __entry->waiting, __entry->verdict, __entry->slept_ns),
	ml_tracer_came, ml_tracer_left
);

TRACE_EVENT(marklock_wake,
	TP_PROTO(const struct ml_member *member, int verdict),
	TP_ARGS(member, verdict),
	TP_STRUCT__entry(
		__field(u64, domain)
		__field(u64, lock)
		__field(u64, thread)
		__field(pid_t, woken_tid)
		__field(int, verdict)
	),
	TP_fast_assign(
		__entry->domain = member->domain->id;
		__entry->lock = READ_ONCE(member->blocking.lock);
		__entry->thread = member->id;
		__entry->woken_tid = task_pid_nr(member->task);
		__entry->verdict = verdict;
	),
	TP_printk("domain=%llu lock=%#llx thread=%#llx woken_tid=%d verdict=%d", __entry->domain,
		  __entry->lock, __entry->thread, __entry->woken_tid, __entry->verdict)
);

TRACE_EVENT(marklock_notify,
	TP_PROTO(const struct marklock_notify *args, int moved, int ended),
	TP_ARGS(args, moved, ended),
	TP_STRUCT__entry(
		__field(u64, domain)
		__field(u64, lock)
		__field(u64, set)
		__field(int, moved)
		__field(int, ended)
	),
	TP_fast_assign(
		__entry->domain = args->domain;
		__entry->lock = args->lock;
		__entry->set = args->set;
		__entry->moved = moved;
		__entry->ended = ended;
	),
	TP_printk("domain=%llu lock=%#llx set=%#llx moved=%d ended=%d", __entry->domain,
		  __entry->lock, __entry->set, __entry->moved, __entry->ended)
);

TRACE_EVENT(marklock_handshake,
	TP_PROTO(const struct ml_domain *domain, u64 thread, unsigned int interrupts),
	TP_ARGS(domain, thread, interrupts),
	TP_STRUCT__entry(
		__field(u64, domain)
		__field(u64, thread)
		__field(unsigned int, interrupts)
	),
	TP_fast_assign(
		__entry->domain = domain->id;
		__entry->thread = thread;
		__entry->interrupts = interrupts;
	),
	TP_printk("domain=%llu thread=%#llx interrupts=%u", __entry->domain, __entry->thread,
		  __entry->interrupts)
);

TRACE_EVENT(marklock_revoke,
	TP_PROTO(const struct marklock_report *args, pid_t owner_tid),
	TP_ARGS(args, owner_tid),
	TP_STRUCT__entry(
		__field(u64, domain)
		__field(u64, lock)
		__field(u32, class_id)
		__field(pid_t, owner_tid)
	),
	TP_fast_assign(
		__entry->domain = args->domain;
		__entry->lock = args->lock;
		__entry->class_id = args->class_id;
		__entry->owner_tid = owner_tid;
	),
	TP_printk("domain=%llu lock=%#llx class_id=%u owner_tid=%d", __entry->domain, __entry->lock,
		  __entry->class_id, __entry->owner_tid)
);

DECLARE_EVENT_CLASS(marklock_bulk,
	TP_PROTO(const struct marklock_report *args),
	TP_ARGS(args),
	TP_STRUCT__entry(
		__field(u64, domain)
		__field(u32, class_id)
	),
	TP_fast_assign(
		__entry->domain = args->domain;
		__entry->class_id = args->class_id;
	),
	TP_printk("domain=%llu class_id=%u", __entry->domain, __entry->class_id)
);

DEFINE_EVENT(marklock_bulk, marklock_bulk_rebias,
	TP_PROTO(const struct marklock_report *args),
	TP_ARGS(args)
);

DEFINE_EVENT(marklock_bulk, marklock_bulk_revoke,
	TP_PROTO(const struct marklock_report *args),
	TP_ARGS(args)
);
/* clang-format on */

#endif /* MARKLOCK_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
