// SPDX-License-Identifier: MIT
#include "verdict.h"

#include <math.h>

static double best_time(const struct row *row, int first, int last)
{
	double best = NAN;

	/* fmin() passes over a NAN. */
	for (int column = first; column <= last; column++)
		best = fmin(best, entry_median(&row->entries[column], METRIC_TIME));
	return best;
}

size_t row_verdicts(const struct row *row, struct verdict verdicts[MAX_VERDICTS])
{
	const struct workload *workload = row->workload;
	const struct entry *own = &row->entries[COLUMN_INLINE];
	bool raised = workload->module_goal > 0 && row_on_module(row);
	bool contended = !isnan(entry_median(own, METRIC_CPU));
	const struct {
		const char *name;
		double time;
		double goal;
	} marks[MAX_VERDICTS] = {
		{ "fastest peer", best_time(row, COLUMN_GLIBC, COLUMN_LAST_PEER),
		  raised ? workload->module_goal : workload->goal },
		{ "glibc", best_time(row, COLUMN_GLIBC, COLUMN_GLIBC), workload->glibc_goal },
		{ "limit", workload->limit_ns, workload->limit_ns > 0 ? 1 : 0 },
		{ "HotSpot", best_time(row, COLUMN_JVM, COLUMN_JVM_BIASED), 1 },
		{ "futex", best_time(row, COLUMN_FUTEX, COLUMN_FUTEX), contended ? 1 : 0 },
	};
	size_t count = 0;

	for (size_t i = 0; i < MAX_VERDICTS; i++) {
		double ratio = marks[i].time / entry_median(own, METRIC_TIME);

		if (marks[i].goal > 0 && isfinite(ratio))
			verdicts[count++] = (struct verdict){
				.against = marks[i].name,
				.ratio = ratio,
				.goal = marks[i].goal,
				.met = ratio >= marks[i].goal,
			};
	}
	return count;
}

double verdict_shown(const struct verdict *verdict)
{
	return floor(verdict->ratio * 100) / 100;
}
