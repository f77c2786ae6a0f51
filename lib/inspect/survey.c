// SPDX-License-Identifier: MIT
/*
 * Who holds what, and who is blocked, in a whole domain: one pass over its slots and one over its
 * spill table. It takes no lock and writes nothing, so each claim is of its own moment.
 */
#include "domain/names.h"
#include "inspect/inspect.h"
#include "domain/record.h"
#include "queue/queue.h"
#include "base/memory.h"
#include "base/word.h"
#include "state/share.h"

struct survey {
	const struct ml_domain *domain;
	const struct ml_survey *request;
	/* Slots whose threads look alive and are not. Each probe costs a system call. */
	u64 unmarked[ML_MAX_THREADS / 64 + 1];
};

static bool alive(const struct survey *survey, u32 thread)
{
	u32 index = thread & ML_MAX_THREADS;

	return ml_alive(survey->domain, thread) &&
	       !(survey->unmarked[index / 64] >> index % 64 & 1);
}

/*
 * Only the word knows the class of a biased lock. A private one can be freed at any moment, so the
 * kernel reads it, and what it finds counts only if it is still @thread's bias. Otherwise 0.
 */
static u64 private_bias(const struct ml_domain *domain, u64 offset, u32 thread)
{
	u64 word;

	if (ml_peek(ml_address(domain, offset), &word) ||
	    marklock_word_tag(word) != MARKLOCK_TAG_BIASED || marklock_word_owner(word) != thread)
		return 0;
	return word;
}

/* False, with @word 0, if it is out of reach. */
static bool read_word(const struct survey *survey, u64 offset, u64 *word)
{
	const struct ml_survey *request = survey->request;

	if (ml_word_is_readable(survey->domain, offset)) {
		*word = load_relaxed((u64 *)ml_address(survey->domain, offset));
		return true;
	}
	if (request->read_word && request->read_word(request->arg, offset, word))
		return true;
	*word = 0;
	return false;
}

/* @claim has its role and its word. */
static int report(const struct survey *survey, u32 thread, u64 offset, bool by_bias,
		  struct marklock_claim *claim)
{
	const struct ml_domain *domain = survey->domain;
	u64 word = claim->word;

	claim->offset = (int64_t)(offset - domain->data_offset);
	ml_thread_describe(ml_who_was(domain, thread), &claim->thread);
	claim->thread.alive = alive(survey, thread);
	if (claim->thread.alive)
		claim->address = ml_slot_address(domain, ml_slot(domain, thread), offset);
	else
		claim->blocked_ns = 0;
	claim->lends &= claim->thread.alive;
	claim->closing &= claim->thread.alive;

	if (by_bias && domain == &ml_private)
		word = private_bias(domain, offset, thread);
	ml_name_get(domain, offset, claim->name);
	ml_class_name_get(domain, offset, word, claim->class_name);
	return survey->request->visit(claim, survey->request->arg);
}

/* Whether @thread waits for the readers of the lock at @offset. @word is NULL if it is not known. */
static bool is_closing(const struct ml_domain *domain, u32 thread, u64 offset, const u64 *word)
{
	const struct marklock_slot *slot = ml_slot(domain, thread);

	if (word)
		return ml_word_shared(*word) && marklock_word_holder(*word) == thread;
	return load_relaxed(&slot->reader) && load_relaxed(&slot->lock) == offset &&
	       ml_id(ml_identity(domain, slot)) == thread;
}

/* A record comes before its hold and goes after it, and a dead thread's outlasts a recovery. */
static bool still_holds(const struct ml_domain *domain, u32 thread, u64 offset, const u64 *word)
{
	const struct marklock_death *death = ml_last_death(domain, offset);

	if (word)
		return marklock_word_thread(*word) == thread;
	return !death || ml_id(death->who.identity) != thread || ml_alive(domain, thread);
}

/* A reader stores its record before it looks at the word, which may turn it away. */
static bool was_let_in(const struct ml_domain *domain, u32 thread, const u64 *word)
{
	/* A writer under the preload wipes the word before it waits for the readers. */
	if (domain->owner_field_offset)
		return true;
	return !word || ml_word_shared(*word) || marklock_word_thread(*word) == thread;
}

static int survey_record(const struct survey *survey, u32 thread, u64 offset,
			 const struct marklock_record *record, u64 key)
{
	const struct ml_domain *domain = survey->domain;
	u32 kind = key & MARKLOCK_KIND_MASK;
	bool reads = marklock_kind_reads(kind);
	struct ml_levels levels;
	const u64 *known;
	u64 word;

	if (!(reads ? alive(survey, thread) : marklock_kind_holds(kind)) ||
	    !ml_offset_valid(domain, offset))
		return 0;
	known = read_word(survey, offset, &word) ? &word : NULL;

	/* Such a writer has the record of a hold already. Once it queues, its slot tells of it. */
	if (!reads && is_closing(domain, thread, offset, known)) {
		if (!alive(survey, thread) || ml_is_queued_on(domain, thread, offset))
			return 0;
		return report(survey, thread, offset, false,
			      &(struct marklock_claim){
				      .role = MARKLOCK_CONTENDER, .closing = true, .word = word });
	}
	if (!(reads ? was_let_in(domain, thread, known) :
		      still_holds(domain, thread, offset, known)))
		return 0;

	levels = ml_levels_of(
		&(struct marklock_record){ .key = key, .nested = load_relaxed(&record->nested) });
	return report(survey, thread, offset, kind == MARKLOCK_KIND_BIASED,
		      &(struct marklock_claim){
			      .role = reads ? MARKLOCK_READER : MARKLOCK_HOLDER,
			      .depth = levels.exclusive + levels.shared,
			      .shared_depth = levels.shared,
			      .word = word,
		      });
}

static int survey_queued(const struct survey *survey, u32 thread, const struct marklock_slot *slot)
{
	struct ml_queued at;
	const u64 *known;
	u64 since, word;

	/* The acquire keeps the time between the two states. */
	do {
		ml_queue_read(slot, &at);
		since = load_acquire(&slot->since);
	} while (load_relaxed(&slot->state) != at.state);
	if (!(at.state & ML_QUEUED) || !ml_offset_valid(survey->domain, at.lock))
		return 0;

	known = read_word(survey, at.lock, &word) ? &word : NULL;
	return report(survey, thread, at.lock, false,
		      &(struct marklock_claim){
			      .role = at.state & MARKLOCK_STATE_WAITING ? MARKLOCK_WAITER :
									  MARKLOCK_CONTENDER,
			      .ticket = at.ticket,
			      .priority = load_relaxed(&slot->priority),
			      .lends = load_relaxed(&slot->borrower),
			      .closing = is_closing(survey->domain, thread, at.lock, known),
			      .blocked_ns = ml_time_blocked(since, survey->request->now),
			      .word = word,
		      });
}

static int survey_slot(struct survey *survey, const struct marklock_slot *slot)
{
	const struct ml_domain *domain = survey->domain;
	/* Pairs with the release in occupy(), which follows the slot's addresses. */
	u64 life = load_acquire(&slot->life);
	u64 identity = ml_identity_of(domain, slot, life);
	u32 index = ml_slot_number(domain, slot);
	int err;

	if ((life & MARKLOCK_LIFE_MASK) == MARKLOCK_LIFE_FREE)
		return 0;
	if (ml_occupant(domain, slot) == identity && !ml_slot_probe(domain, slot, identity))
		survey->unmarked[index / 64] |= 1ULL << index % 64;

	err = survey_queued(survey, ml_id(identity), slot);
	for (u32 i = 0; !err && i < MARKLOCK_RECORDS; i++) {
		u64 key = load_relaxed(&slot->records[i].key);
		u64 offset = ml_offset_at(domain, load_relaxed(&slot->base),
					  load_relaxed(&slot->origin), marklock_key_place(key));

		err = survey_record(survey, ml_id(identity), offset, &slot->records[i], key);
	}
	return err;
}

static int survey_spilled(const struct survey *survey, const struct marklock_record *record)
{
	/* Pairs with the release in ml_spill_add(), which follows the record's thread. */
	u64 key = load_acquire(&record->key);
	u32 thread = load_relaxed(&record->thread);

	if (thread != ml_id(thread) ||
	    ml_slot(survey->domain, thread) == ml_slot(survey->domain, 0))
		return 0;
	return survey_record(survey, thread, marklock_key_place(key), record, key);
}

int ml_survey(const struct ml_survey *request)
{
	const struct ml_domain *domain = request->domain;
	struct survey survey = { .domain = domain, .request = request };
	int err = 0;

	if (!domain->header)
		return 0;

	for (u32 i = 1, end = ml_nr_slots(domain); !err && i <= end; i++)
		err = survey_slot(&survey, ml_slot(domain, i));
	if (err)
		return err;
	ml_for_each_spilled(record, domain) {
		err = survey_spilled(&survey, record);
		if (err)
			return err;
	}
	return 0;
}
