// SPDX-License-Identifier: MIT
/* The claims in an image of the preload's domain, where a record is not the whole truth of a hold. */
#include "domain/record.h"
#include "domain/rwlock_log.h"
#include "inspect/inspect.h"
#include "inspect/preloaded.h"

/* A mutex may be held with no record, and a record may be stale. Its owner field is always right. */
int ml_preloaded_visit(struct ml_looker *looker, const struct ml_domain *domain,
		       const struct marklock_claim *claim)
{
	struct marklock_claim holder = { .role = MARKLOCK_HOLDER,
					 .offset = claim->offset,
					 .address = claim->address,
					 .word = claim->word };
	struct marklock_who named = ml_who_was(domain, marklock_word_thread(claim->word));
	pid_t owner;
	int err;

	/* A holder that has ended is shown only by way of the threads that it blocks. */
	if (!claim->thread.alive)
		return 0;
	if (!claim->thread.tid && claim->role != MARKLOCK_HOLDER)
		ml_looker_miss(looker, ENOLINK);
	err = claim->role == MARKLOCK_HOLDER ? 0 : looker->visit(claim, looker->arg);
	if (err ||
	    !ml_look(looker, claim->address + domain->owner_field_offset, &owner, sizeof(owner)))
		return err;
	if (owner <= 0 || (claim->role == MARKLOCK_HOLDER && owner != claim->thread.tid))
		return 0;

	holder.thread.tid = owner;
	holder.thread.alive = true;
	if (named.tid == owner && ml_alive(domain, ml_id(named.identity)))
		holder.thread.thread = named.identity;
	return looker->visit(&holder, looker->arg);
}

static int visit_as(struct ml_looker *looker, const struct ml_domain *domain,
		    const struct marklock_slot *slot, struct marklock_claim *claim)
{
	claim->offset = (int64_t)claim->address;
	ml_thread_describe(slot->who, &claim->thread);
	claim->thread.alive = true;
	return ml_preloaded_visit(looker, domain, claim);
}

/* Whether the read at @index of @log needs no claim: its lock has one already, or has no reader. */
static bool is_left_out(struct ml_looker *looker, const struct marklock_slot *slot,
			const struct ml_rwlock_log *log, u32 index)
{
	u64 lock = log->reads[index];
	int count;

	while (--index) {
		if (log->reads[index] == lock)
			return true;
	}
	return slot->records[marklock_record_index(lock)].key ==
		       marklock_key_make(lock, MARKLOCK_KIND_SHARED) ||
	       !ml_look(looker, lock + ML_RWLOCK_COUNT_OFFSET, &count, sizeof(count)) || count <= 0;
}

static int visit_log(struct ml_looker *looker, const struct ml_domain *domain,
		     const struct marklock_slot *slot, u64 now)
{
	struct ml_rwlock_log log;
	int err = 0;

	if (!ml_look(looker, slot->rwlock_log, &log, sizeof(log)))
		return 0;
	if (log.nr_reads > ML_LOGGED_READS)
		return EUCLEAN;
	if (log.nr_unlogged)
		ml_looker_miss(looker, E2BIG);

	for (u32 i = 1; !err && i <= log.nr_reads; i++) {
		if (!is_left_out(looker, slot, &log, i))
			err = visit_as(looker, domain, slot,
				       &(struct marklock_claim){ .role = MARKLOCK_READER,
								 .address = log.reads[i] });
	}
	if (err || !log.wait.lock)
		return err;
	return visit_as(looker, domain, slot,
			&(struct marklock_claim){
				.role = MARKLOCK_CONTENDER,
				.address = log.wait.lock,
				.ticket = log.wait.since,
				.closing = log.wait.closing,
				.blocked_ns = ml_time_blocked(log.wait.since, now),
			});
}

/* Visit what the live threads' logs of reader-writer locks add to a survey that was made at @now. */
int ml_preloaded_survey(struct ml_looker *looker, const struct ml_domain *domain, u64 now)
{
	int err = 0;

	for (u32 i = 1; !err && i <= ml_nr_slots(domain); i++) {
		const struct marklock_slot *slot = ml_slot(domain, i);

		if (slot->rwlock_log && ml_occupant(domain, slot))
			err = visit_log(looker, domain, slot, now);
	}
	return err;
}
