// SPDX-License-Identifier: MIT
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <wchar.h>
#include <wctype.h>

#include "util/array.h"
#include "util/text.h"

#define NS_PER_S UINT64_C(1000000000)

/* The length of the character at @text, or 0 if none starts there. */
static size_t next_character(const char *text, wchar_t *character)
{
	mbstate_t state = {};
	size_t length = mbrtowc(character, text, strnlen(text, MB_CUR_MAX), &state);

	return length > MB_CUR_MAX || *character > 0x10ffff ? 0 : length;
}

/* glibc calls printable the controls that reverse the direction of the rest of a line. */
static bool printable(wchar_t character)
{
	return iswprint(character) && !(character >= 0x202a && character <= 0x202e) &&
	       !(character >= 0x2066 && character <= 0x2069);
}

void text_put_escaping(FILE *out, const char *text, const char *also)
{
	while (*text) {
		wchar_t character;
		size_t length = next_character(text, &character);

		if (length && printable(character)) {
			if (strchr(also, *text))
				fputc('\\', out);
			fwrite(text, 1, length, out);
			text += length;
		} else {
			fprintf(out, "\\%03o", (unsigned char)*text++);
		}
	}
}

void text_put(FILE *out, const char *text)
{
	text_put_escaping(out, text, "");
}

char *text_safe(const char *text)
{
	char *safe;
	size_t size;
	FILE *out = must(open_memstream(&safe, &size));

	text_put(out, text);
	return must(fclose(out) ? NULL : safe);
}

json_t *text_json(const char *text)
{
	json_t *json = json_string(text);
	locale_t utf8, previous;
	char *valid, *end;

	if (json)
		return json;

	utf8 = must(newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL));
	previous = uselocale(utf8);
	valid = end = must(calloc(strlen(text) + 1, strlen(REPLACEMENT_CHARACTER)));
	while (*text) {
		wchar_t character;
		size_t length = next_character(text, &character);

		end = length ? mempcpy(end, text, length) : stpcpy(end, REPLACEMENT_CHARACTER);
		text += length ? length : 1;
	}
	freelocale(uselocale(previous));
	json = json_string(valid);
	free(valid);
	return must(json);
}

void put_json(json_t *json)
{
	char *text = must(json_dumps(json, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9)));

	fputs(text, stdout);
	free(text);
	json_decref(json);
}

void print_json(json_t *json)
{
	put_json(json);
	putchar('\n');
}

static const struct {
	const char *name;
	uint64_t ns;
} units[] = {
	{ "ns", 1 },	   { "us", 1000 },	   { "ms", 1000000 },
	{ "s", NS_PER_S }, { "m", 60 * NS_PER_S }, { "h", 3600 * NS_PER_S },
};

struct duration_text duration_text(uint64_t ns)
{
	struct duration_text result;
	uint64_t s = ns / NS_PER_S;
	size_t unit = (ns >= 1000) + (ns >= 999500) + (ns >= 999500000);
	double value = (double)ns / (double)units[unit].ns;
	int decimals = unit ? (value < 9.995) + (value < 99.95) : 0;

	if (s < 60)
		snprintf(result.text, sizeof(result.text), "%.*f%s", decimals, value,
			 units[unit].name);
	else if (s < 3600)
		snprintf(result.text, sizeof(result.text), "%" PRIu64 "m%02" PRIu64 "s", s / 60,
			 s % 60);
	else if (s < 86400)
		snprintf(result.text, sizeof(result.text), "%" PRIu64 "h%02" PRIu64 "m", s / 3600,
			 s / 60 % 60);
	else
		snprintf(result.text, sizeof(result.text), "%" PRIu64 "d%02" PRIu64 "h", s / 86400,
			 s / 3600 % 24);
	return result;
}

bool duration_parse(const char *text, uint64_t *ns)
{
	char *rest, unit[4] = "s", extra;
	double value = strtod(text, &rest);

	if (sscanf(rest, "%3s %c", unit, &extra) == 2)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		double scaled = value * (double)units[i].ns;

		if (!strcasecmp(unit, units[i].name) && scaled >= 1 && scaled < 0x1p62) {
			*ns = (uint64_t)scaled;
			return true;
		}
	}
	return false;
}

bool count_parse(const char *text, uint64_t most, uint64_t *count)
{
	char *rest, extra;

	while (isspace((unsigned char)*text))
		text++;
	errno = 0;
	*count = strtoull(text, &rest, 10);
	return isdigit((unsigned char)*text) && !errno && sscanf(rest, " %c", &extra) != 1 &&
	       *count >= 1 && *count <= most;
}
