// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "trace/report.h"
#include "util/fail.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/*
 * The names cover the inline fast paths, and a library that is linked statically. An enter reaches
 * ml_enter_as() by tail calls, so there that is its outermost frame.
 */
static bool in_library(const struct symbol *symbol)
{
	return (symbol->object && starts_with(basename(symbol->object), "libmarklock")) ||
	       (symbol->function && (starts_with(symbol->function, "marklock_") ||
				     !strcmp(symbol->function, "ml_enter_as")));
}

/* How a thread came to sleep within the library would only split the total of one call. */
static void drop_library_frames(struct trace_row *row)
{
	size_t first = 0;

	while (first < row->depth && !in_library(row->stack[first]))
		first++;
	while (first < row->depth && in_library(row->stack[first]))
		first++;
	if (first == row->depth)
		return;
	row->depth -= first;
	for (size_t i = 0; i < row->depth; i++)
		row->stack[i] = row->stack[first + i];
}

static void symbolise_row(struct trace_row *row)
{
	for (__u32 i = 0; i < row->site.depth; i++) {
		for (const struct symbol *at = trace_symbol(row->site.frames[i]); at;
		     at = at->caller) {
			row->stack = must(reallocarray(row->stack, row->depth + 1, sizeof(void *)));
			row->stack[row->depth++] = at;
		}
	}
	drop_library_frames(row);
}

void trace_symbolise(struct trace_profile *profile)
{
	for (size_t i = 0; i < profile->count; i++)
		symbolise_row(&profile->rows[i]);
}

void trace_profile_free(struct trace_profile *profile)
{
	for (size_t i = 0; i < profile->count; i++)
		free(profile->rows[i].stack);
	free(profile->rows);
}

static int compare_text(const char *a, const char *b)
{
	return strcmp(a ?: "", b ?: "");
}

static int compare_symbols(const struct symbol *a, const struct symbol *b, bool lines)
{
	int order = compare_text(a->function, b->function);

	if (order || (a->function && !lines))
		return order;
	order = compare_text(a->object, b->object) ?: compare_text(a->source, b->source);
	if (order)
		return order;
	return a->function && a->source ? COMPARE(a->line, b->line) :
					  COMPARE(a->address, b->address);
}

static int compare_stacks(const struct trace_row *a, const struct trace_row *b, bool lines)
{
	int order = strcmp(a->site.command, b->site.command) ?: COMPARE(a->depth, b->depth);

	for (size_t i = 0; !order && i < a->depth; i++)
		order = compare_symbols(a->stack[i], b->stack[i], lines);
	return order;
}

static int compare_locks(const struct trace_row *a, const struct trace_row *b)
{
	return memcmp(&a->site.lock, &b->site.lock, sizeof(a->site.lock));
}

static int by_lock(const void *a, const void *b)
{
	return compare_locks(*(const struct trace_row *const *)a,
			     *(const struct trace_row *const *)b);
}

static int by_stack_and_lock(const void *a, const void *b, void *lines)
{
	return compare_stacks(*(const struct trace_row *const *)a, *(const struct trace_row *const *)b, *(bool *)lines) ?:
		       by_lock(a, b);
}

/* For locks and for stacks, which both begin with their time. */
static int longest_first(const void *a, const void *b)
{
	return COMPARE(((const struct profile_time *)b)->total_ns,
		       ((const struct profile_time *)a)->total_ns);
}

static void add_time(struct profile_time *sum, const struct profile_time *time)
{
	sum->total_ns += time->total_ns;
	sum->count += time->count;
	sum->unfinished += time->unfinished;
	if (time->max_ns > sum->max_ns)
		sum->max_ns = time->max_ns;
}

/* Sum the first of @rows and those after it that have its lock. Returns how many they are. */
static size_t sum_lock(const struct trace_row **rows, size_t count, struct trace_lock *lock)
{
	size_t i;

	*lock = (struct trace_lock){ .site = &rows[0]->site, .name = "", .class_name = "" };
	for (i = 0; i < count && !compare_locks(rows[0], rows[i]); i++) {
		const struct profile_total *total = &rows[i]->total;

		add_time(&lock->time, &total->time);
		if (*total->name)
			lock->name = total->name;
		if (*total->class_name)
			lock->class_name = total->class_name;
	}
	return i;
}

/* Likewise for a stack. */
static size_t sum_stack(const struct trace_row **rows, size_t count, bool lines,
			struct trace_stack *stack)
{
	size_t end = 1;

	while (end < count && !compare_stacks(rows[0], rows[end], lines))
		end++;

	*stack = (struct trace_stack){ .row = rows[0] };
	for (size_t i = 0; i < end; stack->nr_locks++) {
		struct trace_lock lock;

		i += sum_lock(&rows[i], end - i, &lock);
		add_time(&stack->time, &lock.time);
		if (lock.time.total_ns >= stack->hottest.time.total_ns)
			stack->hottest = lock;
	}
	return end;
}

struct trace_report trace_report_make(const struct trace_profile *profile, enum trace_kind kind,
				      bool lines)
{
	const struct trace_row **rows = must(calloc(profile->count + 1, sizeof(void *)));
	struct trace_report report = {
		.locks = must(calloc(profile->count + 1, sizeof(*report.locks))),
		.stacks = must(calloc(profile->count + 1, sizeof(*report.stacks))),
	};
	size_t count = 0;

	for (size_t i = 0; i < profile->count; i++) {
		const struct trace_row *row = &profile->rows[i];

		if (row->site.waiting == (kind == TRACE_WAIT)) {
			rows[count++] = row;
			add_time(&report.time, &row->total.time);
		}
	}

	qsort(rows, count, sizeof(void *), by_lock);
	for (size_t i = 0; i < count;)
		i += sum_lock(&rows[i], count - i, &report.locks[report.nr_locks++]);
	qsort(report.locks, report.nr_locks, sizeof(*report.locks), longest_first);

	qsort_r(rows, count, sizeof(void *), by_stack_and_lock, &lines);
	for (size_t i = 0; i < count;)
		i += sum_stack(&rows[i], count - i, lines, &report.stacks[report.nr_stacks++]);
	qsort(report.stacks, report.nr_stacks, sizeof(*report.stacks), longest_first);

	free(rows);
	return report;
}

void trace_report_free(struct trace_report *report)
{
	free(report->locks);
	free(report->stacks);
}
