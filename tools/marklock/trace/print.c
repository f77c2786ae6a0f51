// SPDX-License-Identifier: MIT
/* The profiler's report: as text, as JSON and as folded stacks. */
#include <stdlib.h>
#include <string.h>

#include "trace/report.h"
#include "util/fail.h"
#include "util/text.h"

const char *const trace_kind_names[TRACE_KINDS] = { "contention", "wait" };

static void put_lock(const struct trace_lock *lock)
{
	const struct profile_lock *place = &lock->site->lock;
	__u64 distance = place->offset < 0 ? -(__u64)place->offset : (__u64)place->offset;

	if (place->region) {
		text_put(stdout, trace_file_path(place->region));
		printf("%c0x%llx", place->offset < 0 ? '-' : '+', distance);
	} else {
		text_put(stdout, lock->site->command);
		printf("[%u] 0x%llx", place->pid, distance);
	}
	if (*lock->name) {
		putchar(' ');
		text_put(stdout, lock->name);
	}
	if (*lock->class_name) {
		fputs(" (", stdout);
		text_put(stdout, lock->class_name);
		putchar(')');
	}
	putchar('\n');
}

#define COLUMNS "%8s %8s %8s %8s %7s  "

static void put_heading(const char *subject)
{
	printf("\n" COLUMNS "%s\n", "TOTAL", "COUNT", "MEAN", "MAX", "BLOCKED", subject);
}

static void put_time(const struct profile_time *time)
{
	printf("%8s %8llu %8s %8s %7llu  ", duration_text(time->total_ns).text, time->count,
	       duration_text(time->total_ns / (time->count ?: 1)).text,
	       duration_text(time->max_ns).text, time->unfinished);
}

static void put_stack(const struct trace_stack *stack)
{
	struct symbol_text room;

	put_time(&stack->time);
	text_put(stdout, stack->row->site.command);
	if (stack->nr_locks > 1)
		printf(", on %zu locks, longest", stack->nr_locks);
	fputs(" on ", stdout);
	put_lock(&stack->hottest);

	for (size_t i = 0; i < stack->row->depth; i++) {
		const struct symbol *symbol = stack->row->stack[i];

		printf(COLUMNS "  ", "", "", "", "", "");
		text_put(stdout, symbol_text(symbol, &room));
		if (symbol->source) {
			putchar(' ');
			text_put(stdout, basename(symbol->source));
			printf(":%d", symbol->line);
		}
		putchar('\n');
	}
}

static void put_rest(size_t count, size_t top)
{
	if (count > top)
		printf(COLUMNS "and %zu more; --top shows them\n", "", "", "", "", "", count - top);
}

static void put_report(const struct trace_report *report, size_t top)
{
	put_heading("LOCK");
	for (size_t i = 0; i < report->nr_locks && i < top; i++) {
		put_time(&report->locks[i].time);
		put_lock(&report->locks[i]);
	}
	put_rest(report->nr_locks, top);

	put_heading("STACK");
	for (size_t i = 0; i < report->nr_stacks && i < top; i++)
		put_stack(&report->stacks[i]);
	put_rest(report->nr_stacks, top);
}

void trace_print_text(const struct trace_profile *profile, size_t top)
{
	static const char *const titles[TRACE_KINDS] = { "Blocked entering a lock",
							 "Waiting for a notify" };

	printf("Traced for %s.\n", duration_text(profile->duration_ns).text);
	for (enum trace_kind kind = 0; kind < TRACE_KINDS; kind++) {
		struct trace_report report = trace_report_make(profile, kind, true);

		printf("\n%s: %s\n", titles[kind],
		       report.nr_locks ? duration_text(report.time.total_ns).text : "nobody");
		if (report.nr_locks)
			put_report(&report, top);
		trace_report_free(&report);
	}
}

static json_t *optional_json(const char *text)
{
	return text && *text ? text_json(text) : json_null();
}

static json_t *optional_number(json_int_t number)
{
	return number ? json_integer(number) : json_null();
}

/* Takes over @object, and returns it. */
static json_t *with_time(json_t *object, const struct profile_time *time)
{
	json_t *fields = json_pack("{sIsIsIsI}", "total_ns", (json_int_t)time->total_ns, "count",
				   (json_int_t)time->count, "max_ns", (json_int_t)time->max_ns,
				   "blocked", (json_int_t)time->unfinished);

	return must(json_object_update_new(object, fields) ? NULL : object);
}

static json_t *lock_json(const struct trace_lock *lock)
{
	const struct profile_lock *place = &lock->site->lock;
	const char *region = place->region ? trace_file_path(place->region) : NULL;

	return with_time(json_pack("{sososIsoso}", "region", optional_json(region), "process",
				   optional_number(place->pid), "offset", (json_int_t)place->offset,
				   "name", optional_json(lock->name), "class",
				   optional_json(lock->class_name)),
			 &lock->time);
}

static json_t *stack_json(const struct trace_stack *stack)
{
	json_t *frames = must(json_array());

	for (size_t i = 0; i < stack->row->depth; i++) {
		const struct symbol *symbol = stack->row->stack[i];

		json_array_append_new(
			frames,
			must(json_pack("{sososIsoso}", "function", optional_json(symbol->function),
				       "object", optional_json(symbol->object), "address",
				       (json_int_t)symbol->address, "source",
				       optional_json(symbol->source), "line",
				       optional_number(symbol->line))));
	}
	return with_time(json_pack("{sososIso}", "command", text_json(stack->row->site.command),
				   "frames", frames, "lock_count", (json_int_t)stack->nr_locks,
				   "hottest_lock", lock_json(&stack->hottest)),
			 &stack->time);
}

static json_t *kind_json(const struct trace_profile *profile, enum trace_kind kind, size_t top)
{
	struct trace_report report = trace_report_make(profile, kind, true);
	json_t *json = with_time(json_object(), &report.time);
	json_t *locks = must(json_array()), *stacks = must(json_array());

	for (size_t i = 0; i < report.nr_locks && i < top; i++)
		json_array_append_new(locks, lock_json(&report.locks[i]));
	for (size_t i = 0; i < report.nr_stacks && i < top; i++)
		json_array_append_new(stacks, stack_json(&report.stacks[i]));
	json_object_set_new(json, "locks", locks);
	json_object_set_new(json, "stacks", stacks);
	trace_report_free(&report);
	return json;
}

void trace_print_json(const struct trace_profile *profile, size_t top)
{
	json_t *json = must(json_pack("{sIs{sIsIsI}}", "duration_ns",
				      (json_int_t)profile->duration_ns, "lost", "threads",
				      (json_int_t)profile->losses[PROFILE_LOSS_THREADS], "sites",
				      (json_int_t)profile->losses[PROFILE_LOSS_SITES], "busy",
				      (json_int_t)profile->losses[PROFILE_LOSS_BUSY]));

	for (enum trace_kind kind = 0; kind < TRACE_KINDS; kind++)
		json_object_set_new(json, trace_kind_names[kind], kind_json(profile, kind, top));
	print_json(json);
}

/* A semicolon would end the frame. */
static void put_folded(const char *text)
{
	char *safe = text_safe(text);

	for (const char *at = safe; *at; at++) {
		if (*at == ';')
			printf("\\%03o", *at);
		else
			putchar(*at);
	}
	free(safe);
}

void trace_print_folded(const struct trace_profile *profile, enum trace_kind kind, size_t top)
{
	struct trace_report report = trace_report_make(profile, kind, false);
	struct symbol_text room;

	for (size_t i = 0; i < report.nr_stacks && i < top; i++) {
		const struct trace_row *row = report.stacks[i].row;

		put_folded(row->site.command);
		for (size_t frame = row->depth; frame--;) {
			putchar(';');
			put_folded(symbol_text(row->stack[frame], &room));
		}
		printf(" %llu\n", (report.stacks[i].time.total_ns + 999) / 1000);
	}
	trace_report_free(&report);
}
