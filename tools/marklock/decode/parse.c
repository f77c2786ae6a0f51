// SPDX-License-Identifier: MIT
#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "decode/parse.h"
#include "util/fail.h"

#define SPACES	   " \t\r\n\v\f"
#define SEPARATORS SPACES ",;:[]{}\"'`"
#define DIGITS	   "0123456789"
#define HEX_DIGITS DIGITS "abcdef"
#define JOL_ROW	   "(object header"

/* With the class pointer, a header has 12 or 16 bytes. */
#define MAX_TOKENS 16

struct tokens {
	char *token[MAX_TOKENS];
	size_t count; /* including those for which there is no room */
};

static void blank(char *text, const char *sequence)
{
	while ((text = strstr(text, sequence)))
		memset(text, ' ', strlen(sequence));
}

static void normalise(char *text)
{
	char *out = text;

	blank(text, "\xef\xbb\xbf"); /* byte order mark */
	blank(text, "\xc2\xa0");     /* no-break space */
	blank(text, "\xe3\x80\x80"); /* ideographic space */
	blank(text, "\xe2\x80\x8b"); /* zero-width space */
	for (; *text; text++) {
		if (*text != '_')
			*out++ = (char)tolower((unsigned char)*text);
	}
	*out = '\0';
}

/* gdb's x command begins a line with "ADDRESS:" or "ADDRESS <SYMBOL>:", and then a space. */
static void blank_addresses(char *text)
{
	for (char *line = text; *line; line += strcspn(line, "\n")) {
		char *end;

		line += strspn(line, SPACES);
		end = line + strspn(line, HEX_DIGITS "x");
		if (end - line <= (long)strlen("0xff"))
			continue;
		if (!strncmp(end, " <", 2))
			end += strcspn(end, ">\n");
		end += *end == '>';
		if (*end == ':' && isblank((unsigned char)end[1]))
			memset(line, ' ', end + 1 - line);
	}
}

/* JOL repeats each value in parentheses, as bits or in words. */
static struct tokens split(char *text)
{
	struct tokens tokens = {};
	char *token, *rest;
	size_t depth = 0;

	for (char *at = text; *at; at++) {
		bool inside = (depth += *at == '(') > 0;

		depth -= inside && *at == ')';
		if (inside)
			*at = ' ';
	}
	while ((token = strtok_r(tokens.count ? NULL : text, SEPARATORS, &rest))) {
		if (tokens.count < MAX_TOKENS)
			tokens.token[tokens.count] = token;
		tokens.count++;
	}
	return tokens;
}

static bool made_of(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

static bool has_prefix(const char *token, const char *prefix, const char *digits)
{
	return !strncmp(token, prefix, 2) && made_of(token + 2, digits);
}

/* With no prefix it is decimal, unless it has a letter, or leading zeros as a padded word does. */
static int parse_number(const char *token, uint64_t *word)
{
	const char *digits = token;
	int base = 16;

	if (has_prefix(token, "0b", "01") && strlen(token) != 2 * sizeof(*word)) {
		digits += 2;
		base = 2;
	} else if (made_of(token, "01") && strlen(token) == 8 * sizeof(*word)) {
		base = 2;
	} else if (made_of(token, DIGITS) && *token != '0') {
		base = 10;
	} else if (!made_of(token, HEX_DIGITS) && !has_prefix(token, "0x", HEX_DIGITS)) {
		return fail(STATUS_USAGE, "'%.80s' is not a decimal or hexadecimal number", token);
	}

	errno = 0;
	*word = strtoull(digits, NULL, base);
	return errno ? fail(STATUS_USAGE, "%.80s has more than 64 bits", token) : STATUS_OK;
}

/* The first @count tokens, lowest byte first. */
static int parse_bytes(const struct tokens *tokens, size_t count, uint64_t *value)
{
	*value = 0;
	for (size_t i = 0; i < count; i++) {
		const char *token = tokens->token[i];
		const char *digits = has_prefix(token, "0x", HEX_DIGITS) ? token + 2 : token;
		bool bits = made_of(token, "01") && strlen(token) == 8;

		if (!bits && (!made_of(digits, HEX_DIGITS) || strlen(digits) > 2))
			return fail(STATUS_USAGE, "'%.80s' is not a byte in hexadecimal", token);
		*value |= strtoull(digits, NULL, bits ? 2 : 16) << 8 * i;
	}
	return STATUS_OK;
}

static int parse_word(char *text, uint64_t *word)
{
	struct tokens tokens = split(text);

	if (!tokens.count)
		return fail(STATUS_USAGE, "there is no word to decode");
	if (tokens.count == 1)
		return parse_number(tokens.token[0], word);
	if (tokens.count == 8 || tokens.count == 12 || tokens.count == 16)
		return parse_bytes(&tokens, sizeof(*word), word);
	return fail(STATUS_USAGE, "a word is one number or 8 bytes, and this has %zu parts",
		    tokens.count);
}

/* The OFFSET column, which with SIZE comes before @description. -1 if it is not there. */
static long row_offset(const char *start, const char *description)
{
	const char *at = description;

	for (int column = 0; column < 2; column++) {
		while (at > start && strchr(SPACES, at[-1]))
			at--;
		if (at == start || !isdigit((unsigned char)at[-1]))
			return -1;
		while (at > start && isdigit((unsigned char)at[-1]))
			at--;
	}
	return strtol(at, NULL, 10);
}

static int half_a_word(void)
{
	return fail(STATUS_USAGE, "a word needs JOL's rows at offsets 0 and 4, with 4 bytes each");
}

/* JOL shows a word as two rows of bytes, or in later versions as one row with a number. */
static int parse_tables(const char *text, int (*fn)(uint64_t word, void *arg), void *arg)
{
	bool has_low = false, any = false;
	uint64_t low = 0, value = 0;

	for (const char *row = text; (row = strstr(row, JOL_ROW)); row++) {
		const char *after = row + strlen(JOL_ROW) + strcspn(row + strlen(JOL_ROW), "()");
		bool whole = !strncmp(row, JOL_ROW ": mark)", strlen(JOL_ROW ": mark)"));
		long offset = row_offset(text, row);
		struct tokens tokens;
		char copy[128];
		int status;

		if (!whole && (*after != ')' || after != row + strlen(JOL_ROW)))
			continue;
		/* Rows that were pasted without their offsets count from the first. */
		if (offset < 0)
			offset = whole || !(has_low || any) ? 0 : has_low ? 4 : 8;
		if (offset != 0 && offset != 4)
			continue;

		snprintf(copy, sizeof(copy), "%.127s", after + 1);
		tokens = split(copy);
		if (has_low != (offset == 4) || tokens.count < (whole ? 1 : 4))
			return half_a_word();
		status = whole ? parse_number(tokens.token[0], &value) :
				 parse_bytes(&tokens, 4, &value);
		if (status)
			return status;

		has_low = !whole && !offset;
		if (has_low) {
			low = value;
			continue;
		}
		any = true;
		status = fn(whole ? value : value << 32 | low, arg);
		if (status)
			return status;
	}
	return has_low || !any ? half_a_word() : STATUS_OK;
}

/* A line that is no part of a longer word: 8 bytes, or a number that is too long for a byte. */
static bool is_whole_word(char *line)
{
	struct tokens tokens = split(line);

	if (tokens.count != 1)
		return tokens.count == 8;
	return strlen(tokens.token[0]) > strlen("0xff") &&
	       (strlen(tokens.token[0]) != 8 || !made_of(tokens.token[0], "01"));
}

static char *next_line(char **rest)
{
	char *line;

	do
		line = strsep(rest, "\n");
	while (line && !line[strspn(line, SEPARATORS)]);
	return line;
}

static bool is_list_of_words(const char *text)
{
	char *copy = must(strdup(text)), *rest = copy, *line;
	size_t count = 0;

	while ((line = next_line(&rest)) && is_whole_word(line))
		count++;
	free(copy);
	return !line && count;
}

int parse_each_word(char *text, int (*fn)(uint64_t word, void *arg), void *arg)
{
	int status = STATUS_OK;
	uint64_t word = 0;
	char *line;

	normalise(text);
	if (strstr(text, JOL_ROW))
		return parse_tables(text, fn, arg);
	blank_addresses(text);
	if (!is_list_of_words(text))
		return parse_word(text, &word) ?: fn(word, arg);
	while (!status && (line = next_line(&text)))
		status = parse_word(line, &word) ?: fn(word, arg);
	return status;
}
