// SPDX-License-Identifier: MIT
#include "verdict.h"

#include <math.h>
#include <string.h>

#include "util.h"

/* Fewer pairs give no interval worth the name. */
#define MIN_PAIRS     5
/* Counters and probes may cost 2%. */
#define COUNTED_GOAL  0.98
/* Real programs under the preload, in the geometric mean. */
#define PROGRAMS_GOAL 2.5
/* What a pair that is called may cost beyond two empty calls. */
#define CALL_GOAL_NS  1

static double best(const struct row *row, int first, int last)
{
	double least = NAN;

	/* fmin() passes over a NAN. */
	for (int column = first; column <= last; column++)
		least = fmin(least, entry_median(&row->entries[column], row->workload->judged));
	return least;
}

static struct verdict judge(const char *against, enum metric metric, double ratio, double goal)
{
	return (struct verdict){ .against = against,
				 .metric = metric,
				 .value = ratio,
				 .goal = goal,
				 .met = ratio >= goal };
}

/*
 * For a difference that may be smaller than the noise: the median ratio of runs that were made one
 * after the other, with the sign test's interval. Returns how many verdicts there are, 0 or 1.
 */
static size_t judge_pairs(const struct entry *own, const struct entry *other, const char *against,
			  enum metric metric, double goal, struct verdict *verdict)
{
	unsigned int pairs = own->count;
	double ratios[MAX_REPETITIONS];

	if (goal <= 0 || !pairs || own->failed || other->failed || other->count != pairs)
		return 0;
	for (unsigned int i = 0; i < pairs; i++)
		ratios[i] = other->samples[i].metrics[metric] / own->samples[i].metrics[metric];
	*verdict = judge(against, metric, median(ratios, pairs), goal);
	if (pairs >= MIN_PAIRS) {
		unsigned int outside = (unsigned int)fmax(0, (pairs - 1 - 1.96 * sqrt(pairs)) / 2);

		verdict->low = ratios[outside];
		verdict->high = ratios[pairs - 1 - outside];
	}
	return 1;
}

/* Returns how many verdicts there are: none if the value is NAN. */
static size_t judge_bound(const char *what, enum metric metric, double value,
			  enum verdict_kind kind, double goal, struct verdict *verdict)
{
	if (isnan(value))
		return 0;
	*verdict = (struct verdict){ .against = what,
				     .metric = metric,
				     .kind = kind,
				     .value = value,
				     .goal = goal,
				     .met = kind == VERDICT_AT_MOST ? value <= goal :
								      value >= goal };
	return 1;
}

/* No idle waiter may wake, but for the one that keeps watch over a region on futexes. */
static size_t judge_woken(const struct row *row, int column, const char *against,
			  struct verdict *verdict)
{
	double most = row->workload->need == NEED_REGION && !row_on_module(row) ? 1 : 0;

	return judge_bound(against, METRIC_WOKEN, entry_median(&row->entries[column], METRIC_WOKEN),
			   VERDICT_AT_MOST, most, verdict);
}

static size_t judge_call(const struct row *row, int column, const char *what,
			 struct verdict *verdict)
{
	double over = entry_median(&row->entries[column], METRIC_TIME) -
		      entry_median(&row->entries[COLUMN_EMPTY], METRIC_TIME);

	return judge_bound(what, METRIC_TIME, over, VERDICT_AT_MOST, CALL_GOAL_NS, verdict);
}

static double goal_against_peers(const struct row *row)
{
	const struct workload *workload = row->workload;

	if (workload->module_goal > 0 && row_on_module(row))
		return workload->module_goal;
	for (size_t i = 0; i < MAX_SIZES; i++) {
		if (workload->sizes[i] == row->size && workload->size_goals[i] > 0)
			return workload->size_goals[i];
	}
	return workload->goal;
}

size_t row_verdicts(const struct row *row, struct verdict verdicts[MAX_VERDICTS])
{
	const struct workload *workload = row->workload;
	const struct entry *own = &row->entries[COLUMN_INLINE];
	const struct entry *futex = &row->entries[COLUMN_FUTEX];
	enum metric judged = workload->judged;
	bool contended = !isnan(entry_median(own, METRIC_CPU));
	bool sleepers = workload_in_group(workload, GROUP_SLEEPERS);
	const struct {
		const char *name;
		enum metric metric;
		double figure;
		double goal;
	} marks[] = {
		{ "fastest peer", judged, best(row, COLUMN_GLIBC, COLUMN_LAST_PEER),
		  goal_against_peers(row) },
		{ "glibc", judged, best(row, COLUMN_GLIBC, COLUMN_GLIBC), workload->glibc_goal },
		{ "limit", judged, workload->limit_ns, workload->limit_ns > 0 ? 1 : 0 },
		{ "HotSpot", judged, best(row, COLUMN_JVM, COLUMN_JVM_BIASED), 1 },
		{ "futex", judged, entry_median(futex, judged), contended ? 1 : 0 },
		{ "futex", METRIC_SYSCALLS, entry_median(futex, METRIC_SYSCALLS),
		  sleepers ? 1 : 0 },
		{ "futex", METRIC_SWITCHES, entry_median(futex, METRIC_SWITCHES),
		  sleepers ? 1 : 0 },
	};
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		double ratio = marks[i].figure / entry_median(own, marks[i].metric);

		if (marks[i].goal > 0 && isfinite(ratio))
			verdicts[count++] = judge(marks[i].name, marks[i].metric, ratio,
						  marks[i].goal);
	}
	count += judge_pairs(&row->entries[COLUMN_PRELOAD], &row->entries[COLUMN_GLIBC],
			     "glibc, preloaded", judged, workload->preload_goal, &verdicts[count]);
	count += judge_pairs(&row->entries[COLUMN_COUNTED], &row->entries[COLUMN_UNCOUNTED],
			     "uncounted", judged, COUNTED_GOAL, &verdicts[count]);
	count += judge_woken(row, COLUMN_INLINE, "woken", &verdicts[count]);
	count += judge_woken(row, COLUMN_PRELOAD, "woken, preloaded", &verdicts[count]);
	count += judge_call(row, COLUMN_EXPORTED, "ns over empty, exported", &verdicts[count]);
	count += judge_call(row, COLUMN_PRELOAD, "ns over empty, preloaded", &verdicts[count]);
	if (workload->added_goal > 0)
		count += judge_bound("instructions added", METRIC_ADDED,
				     entry_median(own, METRIC_ADDED), VERDICT_AT_MOST,
				     workload->added_goal, &verdicts[count]);
	if (workload->share_goal > 0)
		count += judge_bound("percent least share", METRIC_SHARE,
				     entry_median(own, METRIC_SHARE), VERDICT_AT_LEAST,
				     workload->share_goal, &verdicts[count]);
	if (workload->overdue_goal > 0)
		count += judge_bound("percent in tenures over 1 ms", METRIC_OVERDUE,
				     entry_median(own, METRIC_OVERDUE), VERDICT_AT_MOST,
				     workload->overdue_goal, &verdicts[count]);
	return count;
}

double verdict_shown(const struct verdict *verdict)
{
	return (verdict->kind == VERDICT_AT_MOST ? ceil : floor)(verdict->value * 100) / 100;
}

static bool is_worse(const struct verdict *one, const struct verdict *other)
{
	return one->kind == VERDICT_AT_MOST ? one->value > other->value : one->value < other->value;
}

/* Replace the one of @count @findings that judges the same thing as @verdict, if that is worse. */
static void keep_worse(struct finding *findings, size_t count, const struct row *row,
		       const struct verdict *verdict)
{
	for (struct finding *each = findings; each < findings + count; each++) {
		if (each->verdict.metric == verdict->metric &&
		    !strcmp(each->verdict.against, verdict->against) &&
		    is_worse(verdict, &each->verdict))
			*each = (struct finding){ row, *verdict };
	}
}

size_t row_worst(const struct row *row, struct finding findings[MAX_VERDICTS])
{
	struct verdict verdicts[MAX_VERDICTS];
	size_t count = row_verdicts(row, verdicts);

	for (size_t i = 0; i < count; i++)
		findings[i] = (struct finding){ row, verdicts[i] };
	for (const struct row *other = row + 1; other < row + row_shapes(row); other++) {
		for (size_t i = row_verdicts(other, verdicts); i--;)
			keep_worse(findings, count, other, &verdicts[i]);
	}
	return count;
}

static bool is_headline_program(const struct workload *workload)
{
	return workload->headline && workload_in_group(workload, GROUP_PROGRAMS);
}

size_t programs_verdict(const struct table *table, enum metric metric, struct verdict *verdict)
{
	size_t programs = 0;
	double logs = 0;

	for (const struct row *row = table->rows; row < table->rows + table->count; row++) {
		struct verdict each;

		if (is_headline_program(row->workload) &&
		    judge_pairs(&row->entries[COLUMN_PRELOAD], &row->entries[COLUMN_GLIBC], "",
				metric, PROGRAMS_GOAL, &each) &&
		    isfinite(each.value)) {
			logs += log(each.value);
			programs++;
		}
	}
	if (programs)
		*verdict = judge("glibc, preloaded", metric, exp(logs / (double)programs),
				 PROGRAMS_GOAL);
	return programs;
}
