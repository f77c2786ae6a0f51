// SPDX-License-Identifier: MIT
/* The fields of a word, and what each means without its domain. */
#include <stdarg.h>
#include <stdio.h>

#include "base/word.h"
#include "domain/slot.h"

struct decoding {
	u64 word;
	struct marklock_fields *fields;
};

/* Adds a field, and returns its value. The caller adds what it means. */
static u32 take(const struct decoding *d, const char *name, unsigned int shift, unsigned int bits)
{
	u64 value = d->word >> shift & ((1ULL << bits) - 1);

	d->fields->field[d->fields->count++] = (struct marklock_field){
		.name = name,
		.shift = shift,
		.bits = bits,
		.value = value,
	};
	return (u32)value;
}

__attribute__((format(printf, 2, 3))) static void mean(const struct decoding *d, const char *format,
						       ...)
{
	struct marklock_field *field = &d->fields->field[d->fields->count - 1];
	va_list args;

	va_start(args, format);
	vsnprintf(field->meaning, sizeof(field->meaning), format, args);
	va_end(args);
}

static void decode_thread(const struct decoding *d, unsigned int shift)
{
	u32 thread = take(d, "thread", shift, MARKLOCK_THREAD_BITS);

	if (thread & ML_MAX_THREADS)
		mean(d, "slot %u, generation %u", thread & ML_MAX_THREADS, ml_generation(thread));
	else if (thread)
		mean(d, "none; %u quiet holds", ml_generation(thread));
	else
		mean(d, "none");
}

static void decode_bias(const struct decoding *d)
{
	mean(d, "%u", take(d, "epoch", MARKLOCK_EPOCH_SHIFT, MARKLOCK_EPOCH_BITS));
	mean(d, "%u%s", take(d, "class", MARKLOCK_CLASS_SHIFT, MARKLOCK_CLASS_BITS),
	     marklock_word_leased(d->word) ? ": a lease" : "");
	mean(d, "%#x", take(d, "stamp", MARKLOCK_STAMP_SHIFT, MARKLOCK_STAMP_BITS));
	decode_thread(d, MARKLOCK_OWNER_SHIFT);
}

static void decode_open(const struct decoding *d)
{
	static const char *const trusts[] = { "listed",
					      "listed", [MARKLOCK_TRUST_UNLISTED] = "unlisted",
					      [MARKLOCK_TRUST_UNFENCED] = "unfenced" };
	u32 origin = take(d, "origin", MARKLOCK_HOLDER_SHIFT, MARKLOCK_ORIGIN_BITS);

	mean(d, "%#x in %s", origin & MARKLOCK_FIELD_MAX(MARKLOCK_STAMP_BITS),
	     origin >> MARKLOCK_STAMP_BITS ? "private memory" : "a region");
	mean(d, "%s", trusts[take(d, "trust", MARKLOCK_TRUST_SHIFT, MARKLOCK_TRUST_BITS)]);
}

static void decode_hold(const struct decoding *d)
{
	static const char *const flags[] = { "none", "contended", "handoff", "contended, handoff" };
	static const char *const modes[2][4] = {
		{ "free", "unrecoverable", "free", "its holder died" },
		{ "exit by store", "bias revoked", "exit by swap", "inconsistent" },
	};
	bool held = marklock_word_holder(d->word);
	u32 mode;

	mean(d, "%s", flags[take(d, "flags", __builtin_ctz(MARKLOCK_CONTENDED), 2)]);
	mode = take(d, "mode", MARKLOCK_MODE_SHIFT, 2);
	if (ml_word_open(d->word)) {
		mean(d, "open to readers");
		decode_open(d);
		return;
	}
	mean(d, "%s", ml_word_shared(d->word) ? "closing for a writer" : modes[held][mode]);
	decode_thread(d, MARKLOCK_HOLDER_SHIFT);
}

static enum marklock_state stored_state(u64 word)
{
	if (ml_word_biasable(word))
		return marklock_word_owner(word) ? MARKLOCK_BIASED : MARKLOCK_ANONYMOUS;

	switch (marklock_word_tag(word)) {
	case MARKLOCK_TAG_THIN:
		return MARKLOCK_THIN;
	case MARKLOCK_TAG_UNLOCKED:
		return MARKLOCK_UNLOCKED;
	case MARKLOCK_TAG_INFLATED:
	case MARKLOCK_TAG_SHARED:
		return MARKLOCK_INFLATED;
	default:
		return MARKLOCK_MARKED;
	}
}

int marklock_decode(uint64_t word, struct marklock_fields *fields)
{
	const struct decoding d = { word, fields };
	u32 tag;

	if (marklock_word_tag(word) != MARKLOCK_TAG_MARKED && ml_word_check(NULL, word))
		return ml_fail(EINVAL, "%#llx is no mark word", (u64)word);

	*fields = (struct marklock_fields){ .state = stored_state(word) };
	tag = take(&d, "tag", 0, MARKLOCK_AGE_SHIFT);
	if (ml_word_fresh(word))
		mean(&d, "fresh, with no class yet");
	else if (tag == MARKLOCK_TAG_BIASED)
		mean(&d, "biasable");
	else if (tag == MARKLOCK_TAG_SHARED)
		mean(&d, "shared");
	else
		mean(&d, "%s", marklock_state_name(fields->state));

	if (tag == MARKLOCK_TAG_MARKED) {
		take(&d, "forwardee", MARKLOCK_AGE_SHIFT, 64 - MARKLOCK_AGE_SHIFT);
		mean(&d, "%#llx", ml_word_retag(word, 0));
		return 0;
	}

	mean(&d, "%u", take(&d, "age", MARKLOCK_AGE_SHIFT, MARKLOCK_AGE_BITS));
	if (tag == MARKLOCK_TAG_BIASED)
		decode_bias(&d);
	if (ml_word_biasable(word))
		return 0;

	if (tag != MARKLOCK_TAG_UNLOCKED)
		decode_hold(&d);
	else if (word & MARKLOCK_STREAK)
		mean(&d, "%u: being counted",
		     take(&d, "streak", __builtin_ctz(MARKLOCK_STREAK), 1));
	if (word & MARKLOCK_STAMPED)
		mean(&d, "%#x", take(&d, "stamp", MARKLOCK_HASH_SHIFT, MARKLOCK_STAMP_BITS));
	else if (take(&d, "hash", MARKLOCK_HASH_SHIFT, MARKLOCK_HASH_BITS))
		mean(&d, "%#x", marklock_word_hash(word));
	else
		mean(&d, "none");
	return 0;
}
