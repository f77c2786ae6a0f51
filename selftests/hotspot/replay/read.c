// SPDX-License-Identifier: GPL-2.0
/* Reading a recording. Everything that can be checked without running it is checked here. */
#include <ctype.h>
#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "recording.h"
#include "verdict.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define RESULTS		"ok blocked waiting interrupted imse changed"

/*
 * One letter an operand: Thread, Klass, Object, Range or Milliseconds. It is in lower case where
 * the step declares the name.
 */
static const struct syntax {
	const char *name;
	const char *operands;
	bool has_result;
} syntax[] = {
	[STEP_THREAD] = { "thread", "t", false },
	[STEP_END] = { "end", "T", false },
	[STEP_CLASS] = { "class", "k", false },
	[STEP_NEW] = { "new", "rK", false },
	[STEP_CLASSOBJ] = { "classobj", "oK", false },
	[STEP_ENTER] = { "enter", "TR", true },
	[STEP_EXIT] = { "exit", "TR", true },
	[STEP_TOUCH] = { "touch", "TR", true },
	[STEP_HASH] = { "hash", "TR", true },
	[STEP_WAIT] = { "wait", "TO", true },
	[STEP_TIMEDWAIT] = { "timedwait", "TRM", true },
	[STEP_WAITEXIT] = { "waitexit", "TO", true },
	[STEP_NOTIFY] = { "notify", "TR", true },
	[STEP_NOTIFYALL] = { "notifyall", "TR", true },
	[STEP_INTERRUPT] = { "interrupt", "T", false },
	[STEP_STATUS] = { "status", "T", true },
	[STEP_SLEEP] = { "sleep", "M", false },
	[STEP_DEFLATE] = { "deflate", "", false },
	[STEP_GC] = { "gc", "", false },
	[STEP_EXPECT] = { "expect", "R", true },
};

static void *checked(void *memory)
{
	if (!memory)
		fail("out of memory");
	return memory;
}

/* Make room for one more in an array of @count, which doubles at each power of two. */
static void *grow(void *array, size_t count, size_t size)
{
	return count & (count - 1) ? array : checked(reallocarray(array, 2 * count + 1, size));
}

/* Leave the words with one space between each two, and drop a comment. */
static void squeeze(char *text)
{
	char *out = text;

	for (const char *in = text; *in && *in != '#'; in++) {
		if (!isspace((unsigned char)*in))
			*out++ = *in;
		else if (out > text && out[-1] != ' ')
			*out++ = ' ';
	}
	if (out > text && out[-1] == ' ')
		out--;
	*out = '\0';
}

static char *take_word(char **rest, const char *what)
{
	if (!*rest || !**rest)
		fail("%s is missing", what);
	return strsep(rest, " ");
}

static void take_end(const char *rest)
{
	if (rest && *rest)
		fail("\"%s\" does not belong on this line", rest);
}

/* @choices has a space between each two. */
static char *take_choice(char **rest, const char *what, const char *choices)
{
	char *word = take_word(rest, what);

	for (const char *choice = choices; *choice; choice += *choice == ' ') {
		size_t length = strcspn(choice, " ");

		if (length == strlen(word) && !strncasecmp(word, choice, length))
			return word;
		choice += length;
	}
	fail("%s is \"%s\", but must be one of: %s", what, word, choices);
}

/* Returns what follows the digits, or NULL if they are no number from 0 to INT32_MAX. */
static char *scan_number(const char *text, uint32_t *number)
{
	char *end;
	unsigned long long value = strtoull(text, &end, 10);

	*number = (uint32_t)value;
	return isdigit((unsigned char)*text) && value <= INT32_MAX ? end : NULL;
}

static char *take_number(char **rest, const char *what, uint32_t max, uint32_t *number)
{
	char *word = take_word(rest, what);
	const char *end = scan_number(word, number);

	if (!end || *end || *number > max)
		fail("%s is \"%s\", but must be a whole number from 0 to %u", what, word, max);
	return word;
}

static const char *scan_object(const char *text, uint32_t *number)
{
	return tolower((unsigned char)*text) == 'o' ? scan_number(text + 1, number) : NULL;
}

static void take_objects(char **rest, bool range, struct step *step)
{
	const char *word = take_word(rest, "the object");
	const char *end = scan_object(word, &step->first);

	step->last = step->first;
	if (range && end && !strncmp(end, "..", 2))
		end = scan_object(end + 2, &step->last);
	if (!end || *end || step->last < step->first)
		fail("\"%s\" is not an object like o7%s", word,
		     range ? " or an ascending range like o0..o99" : "");
}

/* Batches that overlap are equal. */
static int compare_batches(const void *left, const void *right)
{
	const struct batch *a = left, *b = right;

	return (a->first > b->last) - (a->last < b->first);
}

const struct batch *recording_batch(const struct recording *recording, uint32_t object)
{
	struct batch key = { .first = object, .last = object };
	struct batch **found = tfind(&key, &recording->batches, compare_batches);

	return found ? *found : NULL;
}

static void check_objects(const struct recording *recording, const struct step *step)
{
	for (uint32_t object = step->first; object <= step->last;) {
		const struct batch *batch = recording_batch(recording, object);

		if (!batch)
			fail("there is no object o%u yet", object);
		object = batch->last + 1;
	}
}

static void declare_objects(struct recording *recording, const struct step *step)
{
	struct batch *batch = checked(malloc(sizeof(*batch)));
	struct batch **found;

	*batch = (struct batch){ step->first, step->last, true, step->class };
	if (step->verb == STEP_NEW) {
		batch->class_lock = false;
		batch->index = recording->heap_size;
		recording->heap_size += (size_t)step->last - step->first + 1;
	}
	found = checked(tsearch(batch, &recording->batches, compare_batches));
	if (*found != batch)
		fail("o%u exists already",
		     (*found)->first > step->first ? (*found)->first : step->first);
}

/* The latest of that name, since the name of a thread that has ended may be used again. */
static size_t find_name(const struct names *names, const char *name)
{
	for (size_t i = names->count; i--;) {
		if (!strcasecmp(names->name[i], name))
			return i;
	}
	return SIZE_MAX;
}

static size_t known_name(const struct names *names, const char *kind, const char *name)
{
	size_t index = find_name(names, name);

	if (index == SIZE_MAX)
		fail("there is no %s %s yet", kind, name);
	return index;
}

static size_t add_name(struct names *names, const char *name)
{
	names->name = grow(names->name, names->count, sizeof(*names->name));
	names->name[names->count] = checked(strdup(name));
	return names->count++;
}

static void take_operand(struct recording *recording, char **rest, char kind, struct step *step)
{
	const char *name;

	switch (kind) {
	case 't':
		step->thread = add_name(&recording->threads, take_word(rest, "the thread"));
		break;
	case 'T':
		step->thread = known_name(&recording->threads, "thread",
					  take_word(rest, "the thread"));
		break;
	case 'k':
		name = take_word(rest, "the class");
		if (find_name(&recording->classes, name) != SIZE_MAX)
			fail("class %s exists already", name);
		step->class = add_name(&recording->classes, name);
		break;
	case 'K':
		step->class = known_name(&recording->classes, "class",
					 take_word(rest, "the class"));
		break;
	case 'M':
		take_number(rest, "the time in milliseconds", INT32_MAX, &step->ms);
		break;
	default:
		take_objects(rest, tolower(kind) == 'r', step);
		if (isupper(kind))
			check_objects(recording, step);
	}
}

static void take_state(const struct recording *recording, char **rest)
{
	const char *owner;
	uint32_t age;

	take_choice(rest, "STATE", "anonymous biased unlocked thin inflated");
	owner = take_word(rest, "THREAD");
	if (strcmp(owner, "-"))
		known_name(&recording->threads, "thread", owner);
	take_choice(rest, "EPOCH", "- 0 1 2 3");
	take_choice(rest, "BITS", "101 001 000 010");
	take_choice(rest, "HASH", "nohash hash badhash");
	take_number(rest, "AGE", 15, &age);
}

static void read_result(const struct recording *recording, char *rest, struct step *step)
{
	if (!rest)
		fail("the result is missing: %s needs \" -> \" and what the JVM did",
		     syntax[step->verb].name);

	squeeze(rest);
	step->expected = checked(strdup(rest));
	if (step->verb == STEP_EXPECT)
		take_state(recording, &rest);
	else
		take_choice(&rest, "the result", RESULTS);
	take_end(rest);
}

static void read_option(struct recording *recording, char *rest)
{
	const char *name = take_choice(&rest, "the option", "bias startup_delay decay quirk");
	uint32_t ms;

	if (recording->nr_steps)
		fail("options must come before the first step");

	if (!strcasecmp(name, "quirk"))
		recording->quirk = checked(strdup(take_word(&rest, "the quirk's name")));
	else if (!strcasecmp(name, "bias"))
		recording->bias = checked(strdup(take_choice(&rest, name, "0 1")));
	else if (!strcasecmp(name, "decay"))
		recording->decay = checked(strdup(take_number(&rest, name, INT32_MAX, &ms)));
	else
		recording->startup_delay =
			checked(strdup(take_number(&rest, name, INT32_MAX, &ms)));
	take_end(rest);
}

static enum verb take_verb(char **rest)
{
	const char *word = take_word(rest, "the step");

	for (enum verb verb = 0; verb < ARRAY_SIZE(syntax); verb++) {
		if (!strcasecmp(word, syntax[verb].name))
			return verb;
	}
	fail("\"%.64s\" is not a step", word);
}

static void read_step(struct recording *recording, char *rest, size_t line)
{
	char *result = strstr(rest, "->");
	struct step *step;

	if (result) {
		*result = '\0';
		result += strlen("->");
		squeeze(rest);
	}
	recording->steps = grow(recording->steps, recording->nr_steps, sizeof(*step));
	step = &recording->steps[recording->nr_steps++];
	*step = (struct step){ .line = line, .text = checked(strdup(rest)) };

	step->verb = take_verb(&rest);
	for (const char *kind = syntax[step->verb].operands; *kind; kind++)
		take_operand(recording, &rest, *kind, step);
	take_end(rest);

	if (syntax[step->verb].has_result)
		read_result(recording, result, step);
	else if (result)
		fail("%s has no result", syntax[step->verb].name);
	if (step->verb == STEP_NEW || step->verb == STEP_CLASSOBJ)
		declare_objects(recording, step);
}

static void read_line(struct recording *recording, char *text, size_t line)
{
	if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		text += strlen(BYTE_ORDER_MARK);
	squeeze(text);
	if (!strncasecmp(text, "option ", strlen("option ")))
		read_option(recording, text + strlen("option "));
	else if (*text)
		read_step(recording, text, line);
}

void recording_read(const char *path, struct recording *recording)
{
	FILE *file = fopen(path, "re");
	size_t size = 0, line = 0;
	char *text = NULL;
	ssize_t length;

	if (!file)
		fail("%s", strerror(errno));
	while ((length = getline(&text, &size, file)) > 0) {
		reach_line(++line);
		if (strlen(text) != (size_t)length)
			fail("there is a NUL byte: a recording is ASCII or UTF-8, not UTF-16");
		if (text[strcspn(text, "\r") + strspn(text + strcspn(text, "\r"), "\r\n")])
			fail("there is a CR inside the line: lines end with LF or CRLF");
		read_line(recording, text, line);
	}
	if (ferror(file))
		fail("%s", strerror(errno));
	free(text);
	fclose(file);

	reach_line(0);
	if (!recording->nr_steps)
		fail("there are no steps");
}
