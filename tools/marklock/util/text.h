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
/* The same, with a backslash before each of the characters in @also. */
void text_put_escaping(FILE *out, const char *text, const char *also);
/* text_put() into a string, which the caller frees. */
char *text_safe(const char *text);

/* A JSON string, with U+FFFD for each byte that is not UTF-8. */
json_t *text_json(const char *text);
/* Print @json on one line of stdout, in ASCII, and release it. */
void print_json(json_t *json);
/* The same, with no line end. */
void put_json(json_t *json);

struct duration_text {
	char text[24];
};

/* "850ns", "12.3us", "4.56ms", "7.89s", "12m03s", "5h07m" or "3d04h". */
struct duration_text duration_text(uint64_t ns);
/* "2", "0.5", "250ms", "10 s", "1m": seconds unless a unit follows. False if it is not above 0. */
bool duration_parse(const char *text, uint64_t *ns);
/* A decimal number from 1 to @most, with any spaces around it. */
bool count_parse(const char *text, uint64_t most, uint64_t *count);

#endif /* UTIL_TEXT_H */
