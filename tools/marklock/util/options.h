/* SPDX-License-Identifier: MIT */
/* Options that several subcommands have. */
#ifndef UTIL_OPTIONS_H
#define UTIL_OPTIONS_H

#include <argp.h>
#include <stdbool.h>

#define JSON_OPTION                              \
	{                                        \
		"json", 'j', .doc = "Print JSON" \
	}

/* The parser of a command that has no other option. Its input is a bool. */
static inline error_t parse_json_option(int key, char *arg __attribute__((unused)),
					struct argp_state *state)
{
	if (key != 'j')
		return ARGP_ERR_UNKNOWN;
	*(bool *)state->input = true;
	return 0;
}

#endif /* UTIL_OPTIONS_H */
