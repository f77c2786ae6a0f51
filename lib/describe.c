// SPDX-License-Identifier: MIT
/* A lock as text: one line, or the layout of its word. */
#include <stdarg.h>
#include <stdio.h>

#include "lock.h"
#include "slot.h"

struct text {
	char *start;
	size_t size;
	size_t length; /* that it would have with room enough */
};

__attribute__((format(printf, 2, 3))) static void put(struct text *text, const char *format, ...)
{
	bool room = text->length < text->size;
	va_list args;

	va_start(args, format);
	text->length += (size_t)vsnprintf(room ? text->start + text->length : NULL,
					  room ? text->size - text->length : 0, format, args);
	va_end(args);
}

/* Names come from users and from shared memory, and go to terminals and logs. */
static void put_quoted(struct text *text, const char *name)
{
	const unsigned char *c = (const unsigned char *)name;

	put(text, "\"");
	for (; *c; c++) {
		if (*c == '"' || *c == '\\')
			put(text, "\\%c", *c);
		else if (*c < ' ' || *c >= 0x7f)
			put(text, "\\x%02x", *c);
		else
			put(text, "%c", *c);
	}
	put(text, "\"");
}

static int finish(const struct text *text)
{
	if (text->length < text->size)
		return 0;
	return ml_fail(ERANGE, "the text needs %zu bytes", text->length + 1);
}

const char *marklock_state_name(enum marklock_state state)
{
	static const char *const names[] = {
		[MARKLOCK_ANONYMOUS] = "anonymous", [MARKLOCK_BIASED] = "biased",
		[MARKLOCK_UNLOCKED] = "unlocked",   [MARKLOCK_THIN] = "thin",
		[MARKLOCK_INFLATED] = "inflated",   [MARKLOCK_MARKED] = "marked",
	};

	return (size_t)state < ARRAY_SIZE(names) ? names[state] : "unknown";
}

static void put_thread(struct text *text, const struct marklock_thread_info *thread)
{
	if (thread->tid) {
		put(text, "pid %d tid %d ", thread->pid, thread->tid);
		put_quoted(text, thread->command);
	} else {
		put(text, "thread %#llx", (u64)thread->thread);
	}
	if (!thread->alive)
		put(text, " (dead)");
}

static void put_summary(struct text *text, const struct marklock_info *info)
{
	if (*info->name) {
		put_quoted(text, info->name);
		put(text, ": ");
	}
	put(text, "%s", marklock_state_name(info->state));
	if (info->owner.thread) {
		put(text, info->state == MARKLOCK_BIASED ? " to " : ", held by ");
		put_thread(text, &info->owner);
	}
	if (info->depth)
		put(text, ", depth %u", info->depth);
	if (info->contenders)
		put(text, ", %u entering", info->contenders);
	if (info->waiters)
		put(text, ", %u waiting", info->waiters);
	if (*info->class_name) {
		put(text, ", class ");
		put_quoted(text, info->class_name);
	}
	if (info->epoch)
		put(text, ", epoch %u", info->epoch);
	if (info->hash)
		put(text, ", hash %#x", info->hash);
	if (info->age)
		put(text, ", age %u", info->age);
	if (info->inconsistent)
		put(text, ", inconsistent");
	if (info->unrecoverable)
		put(text, ", unrecoverable");
	if (info->last_dead.thread) {
		put(text, ", recovered from ");
		put_thread(text, &info->last_dead);
	}
}

static void put_bits(struct text *text, u64 value, unsigned int bits)
{
	while (bits--)
		put(text, "%u", (u32)(value >> bits) & 1);
}

/* Starts a row, and returns the field. The caller adds what it means. */
static u32 put_field(struct text *text, u64 word, unsigned int shift, unsigned int bits,
		     const char *name)
{
	put(text, "\n  %2u..%-2u  %-9s  ", shift + bits - 1, shift, name);
	put_bits(text, word >> shift, bits);
	put(text, "%*s", (int)(MARKLOCK_HASH_BITS + 2 - bits), "");
	return marklock_word_field(word, shift, bits);
}

static void put_thread_field(struct text *text, u64 word, unsigned int shift)
{
	u32 thread = put_field(text, word, shift, MARKLOCK_THREAD_BITS, "thread");

	if (thread & ML_MAX_THREADS)
		put(text, "slot %u, generation %u", thread & ML_MAX_THREADS, ml_generation(thread));
	else if (thread)
		put(text, "none; %u quiet holds", ml_generation(thread));
	else
		put(text, "none");
}

static void put_biased_fields(struct text *text, u64 word)
{
	put(text, "%u", put_field(text, word, MARKLOCK_EPOCH_SHIFT, MARKLOCK_EPOCH_BITS, "epoch"));
	put(text, "%u", put_field(text, word, MARKLOCK_CLASS_SHIFT, MARKLOCK_CLASS_BITS, "class"));
	put(text, "%#x", put_field(text, word, MARKLOCK_STAMP_SHIFT, MARKLOCK_STAMP_BITS, "stamp"));
	put_thread_field(text, word, MARKLOCK_OWNER_SHIFT);
}

static void put_locked_fields(struct text *text, u64 word)
{
	static const char *const flags[] = { "none", "contended", "handoff", "contended, handoff" };
	static const char *const modes[2][4] = {
		{ "free", "unrecoverable", "free", "its holder died" },
		{ "exit by store", "bias revoked", "exit by swap", "inconsistent" },
	};

	put(text, "%s",
	    flags[put_field(text, word, __builtin_ctz(MARKLOCK_CONTENDED), 2, "flags")]);
	put(text, "%s",
	    modes[!!marklock_word_holder(word)]
		 [put_field(text, word, MARKLOCK_MODE_SHIFT, 2, "mode")]);
	put_thread_field(text, word, MARKLOCK_HOLDER_SHIFT);
}

static void put_fields(struct text *text, u64 word)
{
	static const char *const tags[MARKLOCK_TAG_MASK + 1] = {
		[MARKLOCK_TAG_THIN] = "thin",	      [MARKLOCK_TAG_UNLOCKED] = "unlocked",
		[MARKLOCK_TAG_INFLATED] = "inflated", [MARKLOCK_TAG_MARKED] = "marked",
		[MARKLOCK_TAG_BIASED] = "biasable",
	};
	u32 tag, hash;

	put(text, "\n  %-6s  %-9s  %-*sMEANING", "BITS", "FIELD", MARKLOCK_HASH_BITS + 2, "VALUE");
	tag = put_field(text, word, 0, 3, "tag");
	put(text, "%s", ml_word_fresh(word) ? "fresh, with no class yet" : tags[tag]);
	if (tag == MARKLOCK_TAG_MARKED) {
		put(text, "\n  63..3   forwardee  %#llx", ml_word_retag(word, 0));
		return;
	}

	put(text, "%u", put_field(text, word, MARKLOCK_AGE_SHIFT, MARKLOCK_AGE_BITS, "age"));
	if (tag == MARKLOCK_TAG_BIASED)
		put_biased_fields(text, word);
	if (ml_word_biasable(word))
		return;
	if (tag != MARKLOCK_TAG_UNLOCKED)
		put_locked_fields(text, word);
	hash = put_field(text, word, MARKLOCK_HASH_SHIFT, MARKLOCK_HASH_BITS, "hash");
	if (hash)
		put(text, "%#x", hash);
	else
		put(text, "none");
}

static void put_bytes(struct text *text, u64 word)
{
	put(text, "\n  OFFSET  SIZE  BYTES        BITS");
	for (u32 offset = 0; offset < sizeof(word); offset += 4) {
		put(text, "\n  %6u  %4u ", offset, 4);
		for (u32 i = offset; i < offset + 4; i++)
			put(text, " %02x", (u32)(word >> 8 * i) & 0xff);
		put(text, " ");
		for (u32 i = offset; i < offset + 4; i++) {
			put(text, " ");
			put_bits(text, word >> 8 * i, 8);
		}
	}
}

static int render(const marklock_t *lock, struct text *text, bool layout)
{
	struct marklock_info info;
	int err = marklock_inspect(lock, &info);

	if (text->size)
		*text->start = '\0';
	if (err)
		return err;

	put_summary(text, &info);
	if (layout) {
		put_bytes(text, info.word);
		put_fields(text, info.word);
		put(text, "\n");
	}
	return finish(text);
}

int marklock_describe(const marklock_t *lock, char *text, size_t size)
{
	return render(lock, &(struct text){ .start = text, .size = size }, false);
}

int marklock_layout(const marklock_t *lock, char *text, size_t size)
{
	return render(lock, &(struct text){ .start = text, .size = size }, true);
}
