// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <string.h>

#include "model/format.h"
#include "util/text.h"

static void format_quoted(FILE *out, const char *text)
{
	fputc('"', out);
	text_put_escaping(out, text, "\"\\");
	fputc('"', out);
}

void format_lock(FILE *out, const struct lock *lock)
{
	uint64_t distance = lock->offset < 0 ? -(uint64_t)lock->offset : (uint64_t)lock->offset;

	if (*lock->name) {
		format_quoted(out, lock->name);
		fputs(" at ", out);
	}
	if (lock->region) {
		text_put_escaping(out, lock->region, "\\");
		fprintf(out, "%c0x%" PRIx64, lock->offset < 0 ? '-' : '+', distance);
	} else {
		fprintf(out, "0x%" PRIx64 " in process %d", (uint64_t)lock->offset, lock->process);
	}
	if (*lock->class) {
		fputs(", class ", out);
		format_quoted(out, lock->class);
	}
}

void format_thread(FILE *out, const struct claim *claim)
{
	if (claim->tid)
		fprintf(out, "pid %d tid %d", claim->pid, claim->tid);
	else
		fputs("pid ? tid ?", out);
	if (*claim->command) {
		fputc(' ', out);
		format_quoted(out, claim->command);
	}
	if (claim->tid && claim->own_ids && !claim_dead(claim))
		fputs(" (its own IDs)", out);
}

void format_state(FILE *out, const struct claim *claim)
{
	text_put(out, claim->state);
	if (claim->closing)
		fputs(", waits for the readers", out);
	if (claim->blocked_ns)
		fprintf(out, ", blocked for %s", duration_text(claim->blocked_ns).text);
	if (claim->priority)
		fprintf(out, claim->lends ? ", lends priority %u to the holder" : ", priority %u",
			claim->priority);
	if (claim->depth > 1)
		fprintf(out, ", depth %u", claim->depth);
	if (claim->role == MARKLOCK_HOLDER && claim->shared_depth)
		fprintf(out, ", %u shared", claim->shared_depth);
}

static json_t *text_or_null(const char *text)
{
	return text && *text ? text_json(text) : json_null();
}

static json_t *id_or_null(pid_t id)
{
	return id ? json_integer(id) : json_null();
}

json_t *claim_json(const struct claim *claim)
{
	json_t *json;

	if (!claim)
		return json_null();

	json = json_pack("{s:o, s:o, s:o, s:o}", "pid", id_or_null(claim->pid), "tid",
			 id_or_null(claim->tid), "command", text_or_null(claim->command), "state",
			 text_json(claim->state));
	if (!claim_inside(claim))
		json_object_set_new(json, "blocked_ns",
				    json_integer((json_int_t)claim->blocked_ns));
	if (claim->priority)
		json_object_set_new(json, "priority", json_integer(claim->priority));
	if (claim->lends)
		json_object_set_new(json, "lends", json_true());
	if (claim->depth)
		json_object_set_new(json, "depth", json_integer(claim->depth));
	if (claim->role == MARKLOCK_HOLDER && claim->shared_depth)
		json_object_set_new(json, "shared_depth", json_integer(claim->shared_depth));
	if (claim->closing)
		json_object_set_new(json, "closing", json_true());
	if (claim->own_ids)
		json_object_set_new(json, "own_ids", json_true());
	return json;
}

json_t *lock_json(const struct lock *lock)
{
	return json_pack("{s:o, s:o, s:I, s:o, s:o}", "region", text_or_null(lock->region),
			 "process", id_or_null(lock->process), "offset", (json_int_t)lock->offset,
			 "name", text_or_null(lock->name), "class", text_or_null(lock->class));
}

json_t *claims_json(const struct lock *lock, enum marklock_role role)
{
	json_t *json = json_array();

	for (size_t i = 0; i < lock->nr_claims; i++) {
		if (lock->claims[i].role == role)
			json_array_append_new(json, claim_json(&lock->claims[i]));
	}
	return json;
}

json_t *lock_json_in_full(const struct lock *lock)
{
	const struct totals *totals = &lock->totals;
	json_t *json = lock_json(lock);

	json_object_set_new(json, "state", text_or_null(lock->state));
	json_object_set_new(json, "holder", claim_json(lock_holder(lock)));
	json_object_set_new(json, "readers", claims_json(lock, MARKLOCK_READER));
	json_object_set_new(json, "contenders", claims_json(lock, MARKLOCK_CONTENDER));
	json_object_set_new(json, "waiters", claims_json(lock, MARKLOCK_WAITER));
	if (lock->unrecoverable)
		json_object_set_new(json, "unrecoverable", json_true());
	if (lock->has_totals)
		json_object_set_new(json, "totals",
				    json_pack("{s:I, s:I, s:I, s:I}", "parks",
					      (json_int_t)totals->parks, "waits",
					      (json_int_t)totals->waits, "wakes",
					      (json_int_t)totals->wakes, "blocked_ns",
					      (json_int_t)totals->blocked_ns));
	return json;
}
