/* SPDX-License-Identifier: MIT */
/* Other people's bytes as text for a terminal or for JSON, and durations. */
#ifndef UTIL_TEXT_H
#define UTIL_TEXT_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd" /* U+FFFD */

/* Write @text, with \ooo for each byte that is not part of a printable character of the locale. */
void text_put(FILE *out, const char *text);
/* Write @text as text_put() does, and with a backslash before each of the characters in @also. */
void text_put_escaping(FILE *out, const char *text, const char *also);
/* Returns what text_put() would write, in a string that the caller frees. */
char *text_safe(const char *text);

/* A JSON string, with U+FFFD for each byte that is not UTF-8. */
json_t *text_json(const char *text);
/* Print @json on one line of stdout, in ASCII, and release it. */
void print_json(json_t *json);
/* Print @json on stdout in ASCII, with no line end, and release it. */
void put_json(json_t *json);

struct duration_text {
	char text[24];
};

/* Format @ns as in "850ns", "12.3us", "4.56ms", "7.89s", "12m03s", "5h07m" or "3d04h". */
struct duration_text duration_text(uint64_t ns);
/* Parse a time such as "0.5" (seconds), "250ms" or "1 m". Returns false unless it is above 0. */
bool duration_parse(const char *text, uint64_t *ns);
/* Parse a decimal number, with any spaces around it. Returns false unless it is 1 to @most. */
bool count_parse(const char *text, uint64_t most, uint64_t *count);

#endif /* UTIL_TEXT_H */
