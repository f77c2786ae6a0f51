// SPDX-License-Identifier: MIT
/* A lock as text: one line, or the layout of its word. */
#include <stdarg.h>
#include <stdio.h>

#include "base/base.h"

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
			put(text, "\\%03o", *c);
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
	if (info->shared_depth)
		put(text, " (%u shared)", info->shared_depth);
	if (info->readers)
		put(text, ", %u reading", info->readers);
	if (info->writer)
		put(text, ", closing for thread %#llx", (u64)info->writer);
	if (info->lessee)
		put(text, ", leased to thread %#llx", (u64)info->lessee);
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

static void put_fields(struct text *text, u64 word)
{
	struct marklock_fields fields;

	if (marklock_decode(word, &fields))
		return;

	put(text, "\n  %-6s  %-9s  %-*sMEANING", "BITS", "FIELD", MARKLOCK_HASH_BITS + 2, "VALUE");
	for (u32 i = 0; i < fields.count; i++) {
		const struct marklock_field *field = &fields.field[i];

		put(text, "\n  %2u..%-2u  %-9s  ", field->shift + field->bits - 1, field->shift,
		    field->name);
		if (field->bits <= MARKLOCK_HASH_BITS) {
			put_bits(text, field->value, field->bits);
			put(text, "%*s", (int)(MARKLOCK_HASH_BITS + 2 - field->bits), "");
		}
		put(text, "%s", field->meaning);
	}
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
