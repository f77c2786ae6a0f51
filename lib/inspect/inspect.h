/* SPDX-License-Identifier: MIT */
/* What a domain records for display. */
#ifndef ML_INSPECT_H
#define ML_INSPECT_H

#include "queue/queue.h"
#include "region/region.h"

struct ml_survey {
	const struct ml_domain *domain;
	marklock_visit_t visit;
	void *arg;
	u64 now; /* the same for all, so that their times compare; 0 for no times */
	/* For an image, whose words are in another process. It gets @arg. False if it cannot. */
	bool (*read_word)(void *arg, u64 offset, u64 *word);
};

/* survey.c */
int ml_survey(const struct ml_survey *request);

/* display.c */
void ml_stats_read(const struct ml_domain *domain, struct marklock_stats *stats);
/* All but whether it is alive. */
void ml_thread_describe(struct marklock_who who, struct marklock_thread_info *info);
/* @name has room for MARKLOCK_CLASS_NAME_MAX bytes and a null. */
void ml_class_name_get(const struct ml_domain *domain, u64 offset, u64 word, char *name);

/* A thread whose clock is ahead, in another time namespace, is blocked all the same. */
static inline u64 ml_time_blocked(u64 since, u64 now)
{
	if (!since || !now)
		return 0;
	return since < now ? now - since : 1;
}

/* Private memory may have been freed, and a program's own mapping is not in the region's file. */
static inline bool ml_word_is_readable(const struct ml_domain *domain, u64 offset)
{
	return domain->region && (domain->region->data || offset < domain->data_offset);
}

/* Whether @thread is in a queue of the lock at @offset. */
static inline bool ml_is_queued_on(const struct ml_domain *domain, u32 thread, u64 offset)
{
	struct ml_queued at;

	ml_queue_read(ml_slot(domain, thread), &at);
	return (at.state & ML_QUEUED) && at.lock == offset;
}

/* The death from which the lock at @offset was last recovered, or NULL. */
static inline const struct marklock_death *ml_last_death(const struct ml_domain *domain, u64 offset)
{
	const struct marklock_death *death =
		&domain->header->deaths[ml_hash(offset, MARKLOCK_DEATH_BITS)];

	return death->lock == offset ? death : NULL;
}

#endif /* ML_INSPECT_H */
