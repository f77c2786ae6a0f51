// SPDX-License-Identifier: MIT
/*
 * marklock hold: run a command with a lock held. If this process died with the lock, the next holder
 * would have to repair data that is sound. So it outlives the signals that it can catch.
 */
#include <argp.h>
#include <errno.h>
#include <sys/wait.h>

#include "cmd/commands.h"
#include "run/child.h"
#include "source/named_lock.h"
#include "util/array.h"
#include "util/fail.h"
#include "util/text.h"

#define NSEC_PER_SEC 1000000000

struct hold_options {
	const char *path;
	const char *name;
	char **command;
	bool shared;
	bool timed;
	uint64_t timeout_ns;
};

static const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };

/* For the signal handler. */
static marklock_region_t *region;
static marklock_thread_t self;
static volatile sig_atomic_t caught;

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct hold_options *options = state->input;

	switch (key) {
	case 'w':
		if (!duration_parse(arg, &options->timeout_ns))
			argp_error(state, "--timeout needs a time such as 2 or 500ms, not '%s'",
				   text_safe(arg));
		options->timed = true;
		return 0;
	case 's':
		options->shared = true;
		return 0;
	case 'n':
		options->timed = true;
		options->timeout_ns = 0;
		return 0;
	case ARGP_KEY_ARG:
		if (state->arg_num < 2) {
			*(state->arg_num ? &options->name : &options->path) = arg;
			return 0;
		}
		options->command = &state->argv[state->next - 1];
		state->next = state->argc;
		return 0;
	case ARGP_KEY_END:
		if (!options->command)
			argp_error(state, "which command? Try: marklock hold PATH LOCK -- COMMAND");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static void on_ending(int signal)
{
	caught = signal;
	marklock_interrupt(region, self);
}

/* What was ignored stays so, also for the command. */
static void handle_endings(sighandler_t handler)
{
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		struct sigaction old;

		if (!sigaction(endings[i], NULL, &old) && old.sa_handler != SIG_IGN)
			signal(endings[i], handler);
	}
}

/* No interrupt ends a reader's wait. But its death harms no data, so a signal may just kill it. */
static int enter_shared(marklock_t *lock, const struct timespec *deadline)
{
	int err = marklock_try_enter_shared(lock);

	if (err != EBUSY)
		return err;
	handle_endings(SIG_DFL);
	if (caught)
		return EINTR;
	return deadline ? marklock_enter_shared_until(lock, deadline) : marklock_enter_shared(lock);
}

static int enter(marklock_t *lock, const struct hold_options *options)
{
	struct timespec deadline;
	uint64_t ns;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	ns = (uint64_t)deadline.tv_nsec + options->timeout_ns;
	deadline.tv_sec += (time_t)(ns / NSEC_PER_SEC);
	deadline.tv_nsec = (long)(ns % NSEC_PER_SEC);
	if (options->shared)
		return enter_shared(lock, options->timed ? &deadline : NULL);
	return marklock_enter_interruptible(lock, options->timed ? &deadline : NULL);
}

static int refuse(int err, const char *name)
{
	switch (err) {
	case ETIMEDOUT:
		return fail(STATUS_FOUND, "another thread holds the lock '%s'", name);
	case EOWNERDEAD:
		return fail(
			STATUS_FAILED,
			"a holder died with the lock '%s', and its program has yet to repair the data",
			name);
	case ENOTRECOVERABLE:
		return fail(STATUS_FAILED, "the lock '%s' is unrecoverable; see marklock reset",
			    name);
	default:
		return fail(STATUS_FAILED, "%s", marklock_error());
	}
}

/* Returns a wait status to end with, and with every signal blocked. */
static int hold(marklock_t *lock, const struct hold_options *options)
{
	int err = marklock_self(region, &self), status;
	sigset_t mask;
	pid_t child;

	handle_endings(on_ending);
	if (!err)
		err = enter(lock, options);
	child_prepare(&mask);
	handle_endings(SIG_DFL);

	if (caught) {
		status = W_EXITCODE(0, caught);
	} else if (err) {
		status = W_EXITCODE(refuse(err, options->name), 0);
	} else {
		child = child_start(options->command, &mask);
		status = child < 0 ? W_EXITCODE(STATUS_CANNOT_START, 0) : child_supervise(child);
	}

	if (err == EOWNERDEAD)
		marklock_keep_repairable();
	if ((!err || err == EOWNERDEAD) &&
	    (options->shared ? marklock_exit_shared(lock) : marklock_exit(lock)))
		return W_EXITCODE(fail(STATUS_FAILED, "%s", marklock_error()), 0);
	return status;
}

static const struct argp argp = {
	.options =
		(const struct argp_option[]){
			{ "shared", 's', .doc = "Hold it as a reader, beside other readers" },
			{ "nonblock", 'n', .doc = "Give up if the lock is held" },
			{ "timeout", 'w', "TIME", .doc = "Give up after so long" },
			{},
		},
	.parser = parse_option,
	.args_doc = "PATH LOCK [--] COMMAND [ARGUMENT...]",
	.doc = "Run a command with a lock held.\v"
	       "LOCK is a name, or an offset in the data of the region at PATH. The exit status is "
	       "the command's, or 1 on giving up. The command does not run on data that a dead holder "
	       "has left unrepaired.\n"
	       "\n"
	       "Examples:\n"
	       "  marklock hold --shared /dev/shm/db orders -- cp /var/lib/orders /backup\n"
	       "  marklock hold --timeout 5 /dev/shm/db 0x40 -- sync",
};

int hold_main(int argc, char **argv)
{
	struct hold_options options = {};
	marklock_t *lock;
	int status;

	argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &options);
	status = named_lock_open(options.path, options.name, &region, &lock);
	if (status)
		return status;
	status = hold(lock, &options);
	marklock_region_close(region);
	return child_end_like(status);
}
