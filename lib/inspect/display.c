// SPDX-License-Identifier: MIT
/* What a domain records for display, in the public header's types. */
#include "domain/class.h"
#include "inspect/inspect.h"

void ml_thread_describe(struct marklock_who who, struct marklock_thread_info *info)
{
	info->thread = who.identity;
	info->pid = who.pid;
	info->tid = who.tid;
	ml_copy_text(info->command, who.comm, sizeof(info->command));
}

void ml_class_name_get(const struct ml_domain *domain, u64 offset, u64 word, char *name)
{
	u32 class = marklock_word_class(word);
	const char *found = NULL;

	/* The lock of a class goes by that class's name, whatever its own word says. */
	if (marklock_word_tag(word) != MARKLOCK_TAG_BIASED || marklock_word_leased(word) ||
	    ml_class_at(domain, ml_address(domain, offset)) != UINT32_MAX)
		found = ml_class_recall(domain, offset);
	else if (class < ml_nr_classes(domain))
		found = ml_class_entry(domain, class)->name;

	*name = '\0';
	if (found)
		ml_copy_text(name, found, MARKLOCK_CLASS_NAME_MAX + 1);
}

void ml_stats_read(const struct ml_domain *domain, struct marklock_stats *stats)
{
	const struct marklock_header *header = domain->header;
	u64 counters[MARKLOCK_COUNTERS] = { 0 };

	for (u32 i = 0; header && i < MARKLOCK_COUNTERS; i++)
		counters[i] = load_relaxed(&header->counters[i]);

	*stats = (struct marklock_stats){
		.barriers = counters[MARKLOCK_COUNT_BARRIERS],
		.revocations = counters[MARKLOCK_COUNT_REVOCATIONS],
		.bulk_rebiases = counters[MARKLOCK_COUNT_BULK_REBIASES],
		.bulk_revokes = counters[MARKLOCK_COUNT_BULK_REVOKES],
		.inflations = counters[MARKLOCK_COUNT_INFLATIONS],
		.deflations = counters[MARKLOCK_COUNT_DEFLATIONS],
		.parks = counters[MARKLOCK_COUNT_PARKS],
		.rescues = counters[MARKLOCK_COUNT_RESCUES],
		.leases = counters[MARKLOCK_COUNT_LEASES],
		.recoveries = counters[MARKLOCK_COUNT_RECOVERIES],
	};
}
