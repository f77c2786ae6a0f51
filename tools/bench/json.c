// SPDX-License-Identifier: MIT
#include "json.h"

#include <jansson.h>
#include <math.h>

#include "machine.h"
#include "peers/work.h"
#include "shapes/shapes.h"
#include "util.h"
#include "verdict.h"

static const char *const metric_keys[METRIC_COUNT] = {
	[METRIC_TIME] = "time_ns",
	[METRIC_CPU] = "cpu_ns",
	[METRIC_STEPS] = "instructions",
	[METRIC_ADDED] = "instructions_added",
	[METRIC_SHARE] = "least_share_percent",
	[METRIC_WAIT] = "wait_p999_ns",
	[METRIC_TENURE] = "longest_tenure_ns",
	[METRIC_OVERDUE] = "time_in_tenures_over_1ms_percent",
	[METRIC_VISIT] = "visit_ns",
	[METRIC_WOKEN] = "threads_woken",
	[METRIC_SYSCALLS] = "system_calls",
	[METRIC_INTERRUPTS] = "interrupts",
	[METRIC_SWITCHES] = "context_switches",
	[METRIC_BARRIERS] = "barriers",
	[METRIC_EVENTS] = "counts_per_ms",
};

static const char *const kind_keys[] = {
	[VERDICT_RATIO] = "ratio",
	[VERDICT_AT_MOST] = "at_most",
	[VERDICT_AT_LEAST] = "at_least",
};

static void check(int failed)
{
	if (failed)
		die("cannot put the results into JSON");
}

/* The medians, and each run's time to show the spread. */
static json_t *pack_entry(const struct entry *entry)
{
	const char *backend = entry->samples[0].backend;
	json_t *times = json_array();
	json_t *object = json_pack("{sb ss* so}", "failed", entry->failed, "backend",
				   *backend ? backend : NULL, "runs_ns", times);

	check(!object);
	for (unsigned int i = 0; i < entry->count; i++)
		check(json_array_append_new(times,
					    json_real(entry->samples[i].metrics[METRIC_TIME])));
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		double value = entry_median(entry, metric);

		if (isfinite(value))
			check(json_object_set_new(object, metric_keys[metric], json_real(value)));
	}
	return object;
}

static json_t *pack_verdict(const struct verdict *verdict)
{
	json_t *interval = verdict->high > 0 ? json_pack("[ff]", verdict->low, verdict->high) :
					       NULL;

	return json_pack("{ss ss ss sf sf so* sf sb}", "against", verdict->against, "metric",
			 metric_keys[verdict->metric], "kind", kind_keys[verdict->kind], "value",
			 verdict->value, "shown", verdict_shown(verdict), "interval", interval,
			 "goal", verdict->goal, "met", verdict->met);
}

static json_t *pack_row(const struct row *row)
{
	json_t *locks = json_object(), *goals = json_array();
	struct verdict verdicts[MAX_VERDICTS];
	size_t count = row_verdicts(row, verdicts);

	for (int column = 0; column < COLUMN_COUNT; column++) {
		const struct entry *entry = &row->entries[column];

		if (entry->count || entry->failed)
			check(json_object_set_new(locks, columns[column].name, pack_entry(entry)));
	}
	for (size_t i = 0; i < count; i++)
		check(json_array_append_new(goals, pack_verdict(&verdicts[i])));
	return json_pack("{ss ss ss ss ss* sb si ss* ss* sf so so}", "label", row->label, "judged",
			 metric_keys[row->workload->judged], "workload", row->workload->name,
			 "summary", row->workload->summary, "group", row->workload->group,
			 "headline", row->workload->headline, "size", (int)row->size, "shape",
			 shape_name(row->shape), "not_run", row->not_run, "seconds", row->seconds,
			 "locks", locks, "goals", goals);
}

/* Each goal of each headline row, from its worst shape of caller. */
static json_t *pack_headlines(const struct table *table)
{
	json_t *headlines = json_array();

	for (size_t i = 0; i < table->count; i += row_shapes(&table->rows[i])) {
		struct finding findings[MAX_VERDICTS];
		size_t count = row_worst(&table->rows[i], findings);

		for (size_t each = 0; each < count && table->rows[i].workload->headline; each++)
			check(json_array_append_new(
				headlines,
				json_pack("{ss so}", "label", findings[each].row->label, "goal",
					  pack_verdict(&findings[each].verdict))));
	}
	return headlines;
}

/* NULL if no headline program ran. */
static json_t *pack_programs(const struct table *table, enum metric metric)
{
	struct verdict verdict;

	return programs_verdict(table, metric, &verdict) ? pack_verdict(&verdict) : NULL;
}

static json_t *pack_columns(void)
{
	json_t *names = json_array();

	for (int column = 0; column < COLUMN_COUNT; column++)
		check(json_array_append_new(names, json_string(columns[column].name)));
	return names;
}

static json_t *pack_machine(const struct costs *costs)
{
	struct machine machine = machine_describe();

	return json_pack("{ss si ss sb sf sf}", "cpu", machine.cpu_model, "cpus", machine.cpus,
			 "kernel", machine.kernel.release, "emulated", machine.emulated,
			 "atomic_ns", costs->atomic_ns, "empty_call_ns", costs->call_ns);
}

void json_write(const struct table *table, const char *path)
{
	json_t *rows = json_array(), *root;

	for (size_t i = 0; i < table->count; i++)
		check(json_array_append_new(rows, pack_row(&table->rows[i])));
	root = json_pack("{so so s{si si} so s{so* so*} so}", "machine",
			 pack_machine(&table->costs), "columns", pack_columns(), "work_steps",
			 "inside", (int)work_steps.inside, "outside", (int)work_steps.outside,
			 "headlines", pack_headlines(table), "programs_mean", "time",
			 pack_programs(table, METRIC_TIME), "cpu", pack_programs(table, METRIC_CPU),
			 "rows", rows);
	check(!root);
	if (json_dump_file(root, path, JSON_INDENT(2) | JSON_REAL_PRECISION(6)))
		die("cannot write %s", path);
	json_decref(root);
}
