// SPDX-License-Identifier: MIT
/* marklock stats: the module's counters, a region's, or those of processes' private locks. */
#include <string.h>

#include "cmd/commands.h"
#include "source/proc_marklock.h"
#include "source/targets.h"
#include "util/array.h"
#include "util/fail.h"
#include "util/options.h"
#include "util/text.h"

enum format {
	FORMAT_TEXT,
	FORMAT_JSON,
	FORMAT_PROMETHEUS
};

static const struct metric {
	const char *name;
	const char *help;
	bool gauge;
} metrics[] = {
	{ "domains", "Processes and regions that are attached.", .gauge = true },
	{ "threads", "Threads that are attached, once for each domain.", .gauge = true },
	{ "monitors", "Monitors on which a thread sleeps.", .gauge = true },
	{ "inflations", .help = "Locks that were inflated." },
	{ "deflations", .help = "Locks that were deflated." },
	{ "parks", .help = "Sleeps of threads that were blocked on a lock." },
	{ "waits", .help = "Sleeps in a wait set." },
	{ "wakes", .help = "Threads that were woken." },
	{ "notifies", .help = "Sleeping waiters that were notified." },
	{ "timeouts", .help = "Sleeps that ended at their deadline." },
	{ "handshakes", .help = "Barriers that were asked of one thread." },
	{ "domain_handshakes", .help = "Barriers that were asked of a whole domain." },
	{ "barriers", .help = "Barriers that were asked of other threads." },
	{ "interrupts_sent", .help = "Interrupts that barriers sent." },
	{ "interrupts_saved", .help = "Interrupts that barriers did not need." },
	{ "revocations", .help = "Biases that were revoked." },
	{ "bulk_rebiases", .help = "Times that a class was rebiased." },
	{ "bulk_revokes", .help = "Classes that lost the right to a bias." },
	{ "deaths", .help = "Threads that died or called exec while attached." },
	{ "recoveries", .help = "Locks that were recovered from a dead holder." },
	{ "leases", .help = "Locks leased to a thread that took them many times in a row." },
};

/* A counter that is not in the table is shown all the same. */
static struct metric metric_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++) {
		if (!strcmp(metrics[i].name, name))
			return metrics[i];
	}
	return (struct metric){ .name = name };
}

/* The format has escapes for these three alone, and wants UTF-8. */
static void print_label(const char *kind, const char *label)
{
	json_t *valid = text_json(label);

	printf("{%s=\"", kind);
	for (const char *at = json_string_value(valid); *at; at++) {
		if (strchr("\\\"\n", *at))
			printf("\\%c", *at == '\n' ? 'n' : *at);
		else if ((unsigned char)*at < ' ' || *at == 0x7f)
			fputs(REPLACEMENT_CHARACTER, stdout);
		else
			putchar(*at);
	}
	fputs("\"}", stdout);
	json_decref(valid);
}

/* @sets has the counters of each region or process, which @kind says, by label. The module has no kind. */
static void print_metric(json_t *sets, const char *kind, const char *name)
{
	struct metric metric = metric_named(name);
	const char *label;
	json_t *counters;
	char full[128];

	snprintf(full, sizeof(full), "marklock_%s%s%s%s", kind ?: "", kind ? "_" : "", name,
		 metric.gauge ? "" : "_total");
	if (metric.help)
		printf("# HELP %s %s\n", full, metric.help);
	printf("# TYPE %s %s\n", full, metric.gauge ? "gauge" : "counter");
	json_object_foreach(sets, label, counters)
	{
		fputs(full, stdout);
		if (kind)
			print_label(kind, label);
		printf(" %" JSON_INTEGER_FORMAT "\n",
		       json_integer_value(json_object_get(counters, name)));
	}
}

static void print(json_t *sums, json_t *sets, const char *kind, enum format format)
{
	const char *name;
	json_t *value;

	if (format == FORMAT_JSON) {
		print_json(json_incref(sums));
		return;
	}
	json_object_foreach(sums, name, value)
	{
		if (format == FORMAT_PROMETHEUS)
			print_metric(sets, kind, name);
		else
			printf("%s %" JSON_INTEGER_FORMAT "\n", name, json_integer_value(value));
	}
}

static void add(json_t *counters, const char *name, uint64_t value)
{
	value += (uint64_t)json_integer_value(json_object_get(counters, name));
	json_object_set_new(counters, name, json_integer((json_int_t)(value & INT64_MAX)));
}

static void add_stats(json_t *counters, const struct marklock_stats *stats)
{
	add(counters, "barriers", stats->barriers);
	add(counters, "revocations", stats->revocations);
	add(counters, "bulk_rebiases", stats->bulk_rebiases);
	add(counters, "bulk_revokes", stats->bulk_revokes);
	add(counters, "inflations", stats->inflations);
	add(counters, "deflations", stats->deflations);
	add(counters, "parks", stats->parks);
	add(counters, "recoveries", stats->recoveries);
	add(counters, "leases", stats->leases);
}

/* Add @stats to @sums, and to the set with @label. */
static void count(json_t *sums, json_t *sets, const char *label, const struct marklock_stats *stats)
{
	/* A path need not be UTF-8. */
	if (!json_object_get(sets, label))
		json_object_set_new_nocheck(sets, label, json_object());
	add_stats(json_object_get(sets, label), stats);
	add_stats(sums, stats);
}

static void count_process(json_t *sums, json_t *sets, struct targets *targets,
			  struct process *process)
{
	char label[16];

	snprintf(label, sizeof(label), "%d", process->pid);
	for (size_t i = 0; i < process->nr_copies; i++) {
		struct marklock_stats stats;
		int err = ml_image_stats(&process->copies[i], &stats);

		if (err)
			targets_lose_sight(targets, process, err);
		else
			count(sums, sets, label, &stats);
	}
}

/* The regions that a process has open are not its own, and so are left out. */
static void count_targets(json_t *sums, json_t *sets, struct targets *targets)
{
	struct marklock_stats stats;

	for (size_t i = 0; i < targets->nr_processes; i++)
		count_process(sums, sets, targets, targets->processes[i]);
	if (targets->nr_processes)
		return;
	marklock_stats(targets->regions->handle, &stats);
	count(sums, sets, targets->regions->path, &stats);
}

struct options {
	enum format format;
	char **arguments;
	int count;
};

static error_t parse_option(int key, char *arg __attribute__((unused)), struct argp_state *state)
{
	struct options *options = state->input;
	enum format format = key == 'j' ? FORMAT_JSON : FORMAT_PROMETHEUS;

	switch (key) {
	case 'j':
	case 'p':
		if (options->format && options->format != format)
			argp_error(state, "--json and --prometheus exclude each other");
		options->format = format;
		return 0;
	case ARGP_KEY_ARGS:
		options->arguments = state->argv + state->next;
		options->count = state->argc - state->next;
		for (int i = 0; options->count > 1 && i < options->count; i++) {
			if (!targets_are_pids(options->arguments[i]))
				argp_error(state, "it takes one region at most, or else PIDs");
		}
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp argp = {
	.options =
		(const struct argp_option[]){
			JSON_OPTION,
			{ "prometheus", 'p', .doc = "Print Prometheus' text format" },
			{},
		},
	.parser = parse_option,
	.args_doc = "[PATH|PID...]",
	.doc = "Print the module's counters for the whole machine, those of one region, or "
	       "those of processes' private locks.\v"
	       "A region keeps its counters in its file, and a process in its memory, so they "
	       "need no module. Those of several processes are added up, except for Prometheus.\n"
	       "\n"
	       "Examples:\n"
	       "  marklock stats\n"
	       "  marklock stats $(pidof server)\n"
	       "  marklock stats --json /dev/shm/db | jq .recoveries\n"
	       "  marklock stats --prometheus >new.tmp && mv new.tmp marklock.prom",
};

int stats_main(int argc, char **argv)
{
	json_t *sums = must(json_object()), *sets = must(json_object());
	struct targets targets = { .needs_memory = true };
	struct options options = {};
	const char *kind = NULL;
	int status;

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	status = options.count ? targets_open(&targets, options.arguments, options.count) :
				 module_stats(sums);
	if (!status && options.count) {
		kind = targets.nr_processes ? "process" : "region";
		count_targets(sums, sets, &targets);
	} else {
		json_object_set(sets, "", sums);
	}
	if (!status)
		print(sums, sets, kind, options.format);
	json_decref(sets);
	json_decref(sums);
	targets_close(&targets);
	return status ?: targets.failure;
}
