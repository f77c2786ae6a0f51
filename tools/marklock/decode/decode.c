// SPDX-License-Identifier: MIT
/* marklock decode: what a mark word means, ours or HotSpot's. */
#include <argz.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "decode/decode.h"
#include "decode/hotspot.h"
#include "decode/parse.h"
#include "util/fail.h"
#include "util/options.h"
#include "util/text.h"

#define INPUT_LIMIT (1 << 20)

struct options {
	bool hotspot;
	bool json;
};

struct decoded {
	char word[sizeof("0x0123456789abcdef")];
	char bytes[sizeof("ef cd ab 89 67 45 23 01")];
	const char *state;
	struct marklock_fields fields;
};

static const char *decode(uint64_t word, bool hotspot, struct marklock_fields *fields)
{
	if (hotspot)
		return hotspot_decode(word, fields);
	return marklock_decode(word, fields) ? NULL : marklock_state_name(fields->state);
}

static bool is_pointer(const struct marklock_field *field)
{
	return field->bits > 32;
}

static void print_text(const struct decoded *decoded)
{
	const struct marklock_fields *fields = &decoded->fields;

	printf("%s", decoded->state);
	for (unsigned int i = fields->count; --i;) {
		if (strcmp(fields->field[i].meaning, "none"))
			printf(", %s %s", fields->field[i].name, fields->field[i].meaning);
	}
	printf("\n  word    %s\n  bytes   %s\n", decoded->word, decoded->bytes);
	printf("  %-6s  %-9s  %-16s  MEANING\n", "BITS", "FIELD", "VALUE");
	for (unsigned int i = 0; i < fields->count; i++) {
		const struct marklock_field *field = &fields->field[i];
		char value[24] = "";

		if (field->bits > 4)
			snprintf(value, sizeof(value), "%#" PRIx64, field->value);
		for (unsigned int bit = 0; field->bits <= 4 && bit < field->bits; bit++)
			value[field->bits - 1 - bit] = field->value >> bit & 1 ? '1' : '0';
		printf("  %2u..%-2u  %-9s  %-16s  %s\n", field->shift + field->bits - 1,
		       field->shift, field->name, value, field->meaning);
	}
}

/* Readers of JSON keep 53 bits of a number, so whatever may have more is a string. */
static json_t *to_json(const struct decoded *decoded, bool hotspot)
{
	json_t *fields = json_object();

	for (unsigned int i = 0; i < decoded->fields.count; i++) {
		const struct marklock_field *field = &decoded->fields.field[i];
		json_t *value = is_pointer(field) ? json_sprintf("%#" PRIx64, field->value) :
						    json_integer((json_int_t)field->value);

		json_object_set_new(fields, field->name,
				    json_pack("{s:i, s:i, s:o, s:s}", "shift", field->shift, "bits",
					      field->bits, "value", value, "meaning",
					      field->meaning));
	}
	return json_pack("{s:s, s:s, s:s, s:s, s:o}", "layout", hotspot ? "hotspot" : "marklock",
			 "word", decoded->word, "bytes", decoded->bytes, "state", decoded->state,
			 "fields", fields);
}

static int refuse(uint64_t word, bool hotspot)
{
	struct marklock_fields fields;

	remark("0x%016" PRIx64 " is not a mark word of %s", word, hotspot ? "JDK 8" : "marklock");
	if (!hotspot && decode(word, true, &fields))
		remark("for a word from a JVM, add --hotspot");
	else if (decode(__builtin_bswap64(word), hotspot, &fields))
		remark("it would be one in reverse: bytes go lowest first, with spaces between");
	return STATUS_USAGE;
}

static int explain(uint64_t word, void *arg)
{
	const struct options *options = arg;
	struct decoded decoded;
	char *at = decoded.bytes;

	decoded.state = decode(word, options->hotspot, &decoded.fields);
	if (!decoded.state)
		return refuse(word, options->hotspot);

	sprintf(decoded.word, "0x%016" PRIx64, word);
	for (unsigned int i = 0; i < sizeof(word); i++)
		at += sprintf(at, i ? " %02x" : "%02x", (unsigned int)(word >> 8 * i) & 0xff);
	if (options->json)
		print_json(to_json(&decoded, options->hotspot));
	else
		print_text(&decoded);
	return STATUS_OK;
}

static int explain_input(struct options *options)
{
	char *text = must(calloc(1, INPUT_LIMIT + 1));
	size_t length = fread(text, 1, INPUT_LIMIT, stdin);
	int status;

	if (ferror(stdin))
		status = fail(STATUS_FAILED, "cannot read the input: %m");
	else if (length == INPUT_LIMIT)
		status = fail(STATUS_USAGE, "the input is longer than 1 MiB");
	else if (strlen(text) != length)
		status = fail(STATUS_USAGE, "the input has null bytes: it must be text, in UTF-8");
	else
		status = parse_each_word(text, explain, options);
	free(text);
	return status;
}

static error_t parse_option(int key, char *arg __attribute__((unused)), struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case 'H':
		options->hotspot = true;
		return 0;
	case 'j':
		options->json = true;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp argp = {
	.options =
		(const struct argp_option[]){
			{ "hotspot", 'H', .doc = "The word is from a 64-bit JDK 8" },
			JSON_OPTION,
			{},
		},
	.parser = parse_option,
	.args_doc = "NUMBER\nBYTE...\n[-]",
	.doc = "Explain a mark word, field by field.\v"
	       "A word is a number, or its 8 bytes in hexadecimal, lowest first, or the rows that "
	       "JOL prints. A number is decimal unless it has 0x, 0b, a leading zero or a letter. "
	       "With no word, or with -, it reads standard input, which may have a word on each "
	       "line.\n"
	       "\n"
	       "Examples:\n"
	       "  marklock decode 0x04000e5264008205\n"
	       "  marklock decode --hotspot 01 c6 a0 6e 0e 00 00 00\n"
	       "  java -cp jol-core.jar:. Layout | marklock decode --hotspot",
};

int decode_main(int argc, char **argv)
{
	struct options options = {};
	int first, status;
	size_t length;
	char *text;

	argp_parse(&argp, argc, argv, 0, &first, &options);
	if (first == argc && isatty(STDIN_FILENO))
		return fail(STATUS_USAGE, "give a word, or - to paste one; --help has examples");
	if (first == argc || (first == argc - 1 && !strcmp(argv[first], "-")))
		return explain_input(&options);

	if (argz_create(argv + first, &text, &length))
		must(NULL);
	argz_stringify(text, length, ' ');
	status = parse_each_word(text, explain, &options);
	free(text);
	return status;
}
