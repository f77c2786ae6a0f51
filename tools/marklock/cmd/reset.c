// SPDX-License-Identifier: MIT
/* marklock reset: make an unrecoverable lock usable again. */
#include <argp.h>
#include <errno.h>

#include "cmd/commands.h"
#include "source/named_lock.h"
#include "util/fail.h"

static error_t parse_argument(int key, char *arg, struct argp_state *state)
{
	char **arguments = state->input;

	if (key == ARGP_KEY_ARG && state->arg_num < 2)
		arguments[state->arg_num] = arg;
	else if (key == ARGP_KEY_END && state->arg_num < 2)
		argp_error(state, "which lock? Try: marklock reset PATH LOCK");
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static const struct argp argp = {
	.parser = parse_argument,
	.args_doc = "PATH LOCK",
	.doc = "Make an unrecoverable lock usable again.\v"
	       "LOCK is a name, or an offset in the data of the region at PATH, as `marklock who` "
	       "shows them. The data is left as it is: the next holder is told to repair it.\n"
	       "\n"
	       "Examples:\n"
	       "  marklock reset /dev/shm/db orders\n"
	       "  marklock reset /dev/shm/db 0x40",
};

int reset_main(int argc, char **argv)
{
	marklock_region_t *region;
	char *arguments[2] = {};
	marklock_t *lock;
	int status, err;

	argp_parse(&argp, argc, argv, 0, NULL, arguments);
	status = named_lock_open(arguments[0], arguments[1], &region, &lock);
	if (status)
		return status;

	err = marklock_reset(lock);
	if (err == EINVAL)
		status = fail(STATUS_USAGE, "the lock '%s' is not unrecoverable", arguments[1]);
	else if (err)
		status = fail(STATUS_FAILED, "%s", marklock_error());
	marklock_region_close(region);
	return status;
}
