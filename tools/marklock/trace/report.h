/* SPDX-License-Identifier: MIT */
/* The profiler's totals, by lock and by stack. */
#ifndef TRACE_REPORT_H
#define TRACE_REPORT_H

#include <stdbool.h>
#include <stddef.h>

#include "trace/files.h"

enum trace_kind {
	TRACE_CONTENTION,
	TRACE_WAIT,
	TRACE_KINDS
};

/* One entry of the BPF program's totals. */
struct trace_row {
	struct profile_site site;
	struct profile_total total;
	const struct symbol **stack; /* the innermost first, without the library's frames */
	size_t depth;
};

struct trace_profile {
	struct trace_row *rows;
	size_t count;
	__u64 duration_ns;
	__u64 losses[PROFILE_LOSSES];
};

struct trace_lock {
	struct profile_time time;
	const struct profile_site *site; /* any of its sites */
	const char *name;
	const char *class_name;
};

struct trace_stack {
	struct profile_time time;
	const struct trace_row *row; /* any of its rows */
	size_t nr_locks;
	struct trace_lock hottest; /* with the time from this stack alone */
};

/* The totals of one kind. Both lists have the longest time first. */
struct trace_report {
	struct profile_time time;
	struct trace_lock *locks;
	size_t nr_locks;
	struct trace_stack *stacks;
	size_t nr_stacks;
};

/* report.c */
void trace_symbolise(struct trace_profile *profile);
void trace_profile_free(struct trace_profile *profile);
/* Without @lines, stacks that have the same functions are one. */
struct trace_report trace_report_make(const struct trace_profile *profile, enum trace_kind kind,
				      bool lines);
void trace_report_free(struct trace_report *report);

/* print.c; @top limits each list */
extern const char *const trace_kind_names[TRACE_KINDS];

void trace_print_text(const struct trace_profile *profile, size_t top);
void trace_print_json(const struct trace_profile *profile, size_t top);
void trace_print_folded(const struct trace_profile *profile, enum trace_kind kind, size_t top);

#endif /* TRACE_REPORT_H */
