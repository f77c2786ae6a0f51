// SPDX-License-Identifier: MIT
/* marklock who: each lock's holder or readers, contenders and waiters. */
#include "cmd/commands.h"
#include "model/format.h"
#include "source/collect.h"
#include "source/proc_marklock.h"
#include "util/fail.h"
#include "util/options.h"
#include "util/text.h"

static void print_lock(const struct lock *lock)
{
	format_lock(stdout, lock);
	if (lock->state)
		printf(", %s", lock->state);
	if (lock->unrecoverable)
		puts(", unrecoverable");
	else if (!lock_holder(lock))
		puts(lock_nr_inside(lock) ? ", shared" : ", not held");
	else
		putchar('\n');

	for (size_t i = 0; i < lock->nr_claims; i++) {
		printf("    %-9s  ", role_name(lock->claims[i].role));
		format_thread(stdout, &lock->claims[i]);
		fputs(", ", stdout);
		format_state(stdout, &lock->claims[i]);
		putchar('\n');
	}
}

static void print_text(const struct targets *targets, const struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->nr_locks; i++)
		print_lock(snapshot->locks[i]);
	if (snapshot->nr_locks)
		return;

	if (!targets->named)
		puts("No thread is blocked in the module.");
	else if (targets_incomplete(targets))
		puts("Of the locks that could be seen, none is held or wanted.");
	else if (targets->nr_processes)
		puts("No thread is blocked, and no lock is seen to be held.");
	else
		puts("No lock is held, and no thread is blocked.");
}

/* A lock at a time, since there may be very many. */
static void print_as_json(const struct targets *targets, const struct snapshot *snapshot)
{
	fputs("{\"locks\": [", stdout);
	for (size_t i = 0; i < snapshot->nr_locks; i++) {
		fputs(i ? ",\n" : "\n", stdout);
		put_json(lock_json_in_full(snapshot->locks[i]));
	}
	puts(targets_incomplete(targets) ? "], \"partial\": true}" : "]}");
}

static const struct argp argp = {
	.options = (const struct argp_option[]){ JSON_OPTION, {} },
	.parser = parse_json_option,
	.args_doc = "[PATH|PID|CORE]...",
	.doc = "Show who holds or reads each lock and who is blocked on it, longest blocked first.\v"
	       "With no argument, it shows every lock on which a thread sleeps in the module. "
	       "With a region's PATH, it shows every lock there that is held, wanted or "
	       "unrecoverable; that needs "
	       "only read access to the file, and works when its users are stopped or dead. With a "
	       "PID, it shows the locks in which that process has a part, private ones too, and "
	       "with a CORE the private locks that it had. A real-time "
	       "thread is shown with its priority, and with whether it lends that to the holder.\n"
	       "\n"
	       "Examples:\n"
	       "  marklock who\n"
	       "  marklock who /dev/shm/db\n"
	       "  marklock who $(pidof server)\n"
	       "  marklock who core.1234\n"
	       "  marklock who --json | jq '.locks[].holder | select(.state == \"stopped\")'",
};

int who_main(int argc, char **argv)
{
	struct snapshot snapshot = {};
	struct targets targets = { .takes_cores = true };
	bool json = false;
	int first, status;

	argp_parse(&argp, argc, argv, 0, &first, &json);
	status = targets_open(&targets, argv + first, argc - first) ?:
			 collect_snapshot(&targets, &snapshot, COLLECT_UNRECOVERABLE);
	if (!status) {
		if (json)
			print_as_json(&targets, &snapshot);
		else
			print_text(&targets, &snapshot);
		if (!targets.named && !snapshot.nr_locks)
			module_remark_on_limits();
	}
	snapshot_free(&snapshot);
	targets_close(&targets);
	return status ?: targets.failure;
}
