// SPDX-License-Identifier: MIT
/*
 * HotSpot's mark word, as markOop.hpp of JDK 8 defines it for 64 bits.
 *
 *             63     39 38    10 9   8  7  6   3 2 0
 *  unlocked  [    0    |     hash     |cms| age |001]
 *  biased    [    JavaThread *  |epoch|cms| age |101]
 *  thin      [    the holder's BasicLock *       |00]
 *  inflated  [    ObjectMonitor *                |10]
 *  marked    [    the forwarded object           |11]
 */
#include <inttypes.h>
#include <stdio.h>

#include "decode/hotspot.h"

/* No machine gives user space more. */
#define ADDRESS_BITS 56

enum tag {
	TAG_THIN,
	TAG_UNLOCKED,
	TAG_INFLATED,
	TAG_MARKED,
	TAG_BIASED = 5
};

static struct marklock_field *take(struct marklock_fields *fields, uint64_t word, const char *name,
				   unsigned int bits)
{
	struct marklock_field *field = &fields->field[fields->count++];

	field->name = name;
	field->shift = field > fields->field ? field[-1].shift + field[-1].bits : 0;
	field->bits = bits ?: 64 - field->shift;
	field->value = word >> field->shift;
	if (bits)
		field->value &= (UINT64_C(1) << bits) - 1;
	snprintf(field->meaning, sizeof(field->meaning), "%" PRIu64, field->value);
	return field;
}

static void mean_hex(struct marklock_field *field, uint64_t value)
{
	if (value)
		snprintf(field->meaning, sizeof(field->meaning), "%#" PRIx64, value);
	else
		snprintf(field->meaning, sizeof(field->meaning), "none");
}

/* A pointer has the rest of the word, and its low bits are zero. */
static void take_pointer(struct marklock_fields *fields, uint64_t word, const char *name)
{
	struct marklock_field *field = take(fields, word, name, 0);

	mean_hex(field, field->value << field->shift);
}

static void take_tag(struct marklock_fields *fields, uint64_t word, unsigned int bits,
		     const char *meaning)
{
	struct marklock_field *field = take(fields, word, "tag", bits);

	snprintf(field->meaning, sizeof(field->meaning), "%s", meaning);
}

static const char *decode_header(uint64_t word, struct marklock_fields *fields)
{
	bool biasable = (word & 7) == TAG_BIASED;
	struct marklock_field *field;

	take_tag(fields, word, 3, biasable ? "biasable" : "unlocked, and not biasable");
	take(fields, word, "age", 4);
	field = take(fields, word, "cms_free", 1);
	mean_hex(field, field->value);
	if (biasable) {
		take(fields, word, "epoch", 2);
		take_pointer(fields, word, "thread");
		return word >> 10 ? "biased" : "anonymous";
	}
	field = take(fields, word, "hash", 31);
	mean_hex(field, field->value);
	return word >> (field->shift + field->bits) ? NULL : "unlocked";
}

const char *hotspot_decode(uint64_t word, struct marklock_fields *fields)
{
	*fields = (struct marklock_fields){};
	if (word >> ADDRESS_BITS)
		return NULL;

	switch (word & 3) {
	case TAG_UNLOCKED:
		return decode_header(word, fields);
	case TAG_INFLATED:
		take_tag(fields, word, 2, "the hash and age are in the monitor");
		take_pointer(fields, word, "monitor");
		return "inflated";
	case TAG_MARKED:
		take_tag(fields, word, 2, "a collector is at work");
		take_pointer(fields, word, "forwardee");
		return "marked";
	default:
		take_tag(fields, word, 2,
			 word ? "the hash and age are in the record" :
				"it is being given a monitor");
		take_pointer(fields, word, "record");
		return word ? "thin" : "inflating";
	}
}
