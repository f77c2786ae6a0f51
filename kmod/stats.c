// SPDX-License-Identifier: GPL-2.0
/* /proc/marklock/stats: totals for the whole machine, one "name value" a line. */
#include "internal.h"

DEFINE_PER_CPU(s64, ml_stats[ML_NR_STATS]);

static const char *const stat_names[ML_NR_STATS] = {
	[ML_STAT_DOMAINS] = "domains",
	[ML_STAT_THREADS] = "threads",
	[ML_STAT_MONITORS] = "monitors",
	[ML_STAT_INFLATIONS] = "inflations",
	[ML_STAT_PARKS] = "parks",
	[ML_STAT_WAITS] = "waits",
	[ML_STAT_WAKES] = "wakes",
	[ML_STAT_NOTIFIES] = "notifies",
	[ML_STAT_TIMEOUTS] = "timeouts",
	[ML_STAT_HANDSHAKES] = "handshakes",
	[ML_STAT_DOMAIN_HANDSHAKES] = "domain_handshakes",
	[ML_STAT_INTERRUPTS_SENT] = "interrupts_sent",
	[ML_STAT_INTERRUPTS_SAVED] = "interrupts_saved",
	[ML_STAT_REVOCATIONS] = "revocations",
	[ML_STAT_BULK_REBIASES] = "bulk_rebiases",
	[ML_STAT_BULK_REVOKES] = "bulk_revokes",
	[ML_STAT_DEATHS] = "deaths",
};

int ml_stats_show(struct seq_file *file, void *unused)
{
	unsigned int stat, cpu;

	for (stat = 0; stat < ML_NR_STATS; stat++) {
		s64 sum = 0;

		for_each_possible_cpu(cpu)
			sum += READ_ONCE(per_cpu(ml_stats[stat], cpu));
		/* A gauge can go up on one CPU and down on another while it is read. */
		seq_printf(file, "%s %lld\n", stat_names[stat], max(sum, 0LL));
	}
	return 0;
}
