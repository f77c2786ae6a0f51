// SPDX-License-Identifier: MIT
/* marklock deadlocks: cycles of threads that each want a lock which the next one holds. */
#include <stdlib.h>

#include "cmd/commands.h"
#include "model/format.h"
#include "source/file_deadlocks.h"
#include "source/loose_ends.h"
#include "source/proc_marklock.h"
#include "util/fail.h"
#include "util/options.h"
#include "util/text.h"

static const struct claim *holder_at(const struct cycle *cycle, size_t index)
{
	return &cycle->links[(index + 1) % cycle->nr_links].thread;
}

static void print_cycle(const struct cycle *cycle)
{
	static const char *const relations[] = {
		[MARKLOCK_HOLDER] = "held by",
		[MARKLOCK_CONTENDER] = "behind",
		[MARKLOCK_WAITER] = "behind",
		[MARKLOCK_READER] = "read by",
	};

	printf("Deadlock of %zu thread%s:\n", cycle->nr_links, cycle->nr_links > 1 ? "s" : "");
	for (size_t i = 0; i < cycle->nr_links; i++) {
		fputs("  ", stdout);
		format_thread(stdout, &cycle->links[i].thread);
		fputs(", ", stdout);
		format_state(stdout, &cycle->links[i].thread);
		fputs("\n      wants    ", stdout);
		format_lock(stdout, cycle->links[i].lock);
		printf("\n      %-7s  ", relations[cycle->links[i].behind]);
		format_thread(stdout, holder_at(cycle, i));
		putchar('\n');
	}
}

static json_t *cycle_json(const struct cycle *cycle)
{
	json_t *threads = json_array();

	for (size_t i = 0; i < cycle->nr_links; i++) {
		json_t *thread = claim_json(&cycle->links[i].thread);
		struct claim holder = *holder_at(cycle, i);

		holder.role = MARKLOCK_HOLDER;
		json_object_set_new(thread, "wants", lock_json(cycle->links[i].lock));
		json_object_set_new(thread, "held_by", claim_json(&holder));
		json_object_set_new(thread, "behind",
				    json_string(role_name(cycle->links[i].behind)));
		json_array_append_new(threads, thread);
	}
	return json_pack("{s:o}", "threads", threads);
}

static void print(const struct deadlocks *deadlocks, bool partial, bool json)
{
	json_t *cycles;

	if (!json) {
		for (size_t i = 0; i < deadlocks->nr_cycles; i++)
			print_cycle(&deadlocks->cycles[i]);
		if (!deadlocks->nr_cycles)
			puts(partial ? "No deadlock among the locks that could be seen." :
				       "No deadlock.");
		return;
	}

	cycles = json_array();
	for (size_t i = 0; i < deadlocks->nr_cycles; i++)
		json_array_append_new(cycles, cycle_json(&deadlocks->cycles[i]));
	print_json(json_pack("{s:o, s:b}", "deadlocks", cycles, "partial", partial));
}

/* Whether @cycle involves a target but also a lock that only the module shows. */
static bool crosses(const struct targets *targets, const struct cycle *cycle)
{
	bool touches = false, leaves = false;

	for (size_t i = 0; i < cycle->nr_links; i++) {
		bool inside = targets_covers(targets, cycle->links[i].lock);

		touches |= inside || targets_process(targets, cycle->links[i].thread.pid);
		leaves |= !inside;
	}
	return touches && leaves;
}

static int find_in_targets(struct targets *targets, struct deadlocks *deadlocks)
{
	size_t kept;
	int status;

	/* A cycle that holds up a process may consist of others. */
	for (size_t i = 0; i < targets->nr_regions; i++)
		targets->regions[i].whole = true;
	status = file_deadlocks(targets, deadlocks);
	if (status || !module_loaded())
		return status;

	kept = deadlocks->nr_cycles;
	status = module_deadlocks(deadlocks);
	for (size_t i = kept; i < deadlocks->nr_cycles; i++) {
		if (crosses(targets, &deadlocks->cycles[i]))
			deadlocks->cycles[kept++] = deadlocks->cycles[i];
		else
			free(deadlocks->cycles[i].links);
	}
	deadlocks->nr_cycles = kept;
	return status;
}

/* Set @partial if a cycle may have been missed. Returns a status. */
static int judge_view(struct targets *targets, const struct deadlocks *deadlocks, bool *partial)
{
	int status = STATUS_OK;

	if (!targets->named) {
		if (deadlocks->partial)
			remark("the module cannot tell all of a lock's readers; name its region or process");
		*partial = module_remark_on_limits() || deadlocks->partial;
		return STATUS_OK;
	}
	if (!targets_incomplete(targets) && !deadlocks->nr_cycles)
		status = loose_ends_report(targets, partial);
	*partial |= targets_incomplete(targets);
	return status;
}

static const struct argp argp = {
	.options = (const struct argp_option[]){ JSON_OPTION, {} },
	.parser = parse_json_option,
	.args_doc = "[PATH|PID]...",
	.doc = "Show each cycle of threads that want each other's locks.\v"
	       "With no argument it asks the module, which sees across processes and regions. With "
	       "arguments it needs no module, and looks in the regions that are named, and in the "
	       "processes' private memory and regions. It exits with 1 if there is a deadlock, and with 6 if "
	       "it has found none but may have missed one.\n"
	       "\n"
	       "Examples:\n"
	       "  marklock deadlocks\n"
	       "  marklock deadlocks $(pidof server)\n"
	       "  marklock deadlocks /dev/shm/orders /dev/shm/stock\n"
	       "  marklock deadlocks --json | jq '.deadlocks[].threads[].pid'",
};

int deadlocks_main(int argc, char **argv)
{
	struct deadlocks deadlocks = {};
	struct targets targets = {};
	bool json = false, partial = false;
	int first, status;

	argp_parse(&argp, argc, argv, 0, &first, &json);
	status = targets_open(&targets, argv + first, argc - first);
	if (!status)
		status = targets.named ? find_in_targets(&targets, &deadlocks) :
					 module_deadlocks(&deadlocks);
	if (!status)
		status = judge_view(&targets, &deadlocks, &partial);

	if (!status) {
		print(&deadlocks, partial, json);
		if (deadlocks.nr_cycles)
			status = STATUS_FOUND;
		else if (partial)
			status = targets.failure ?: STATUS_PARTIAL;
	}
	deadlocks_free(&deadlocks);
	targets_close(&targets);
	return status;
}
