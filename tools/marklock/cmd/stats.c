// SPDX-License-Identifier: MIT
/* marklock stats: the module's counters, or a region's. */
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
static void print_label(const char *region)
{
	json_t *valid = text_json(region);

	fputs("{region=\"", stdout);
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

static void print_prometheus(const char *name, json_int_t value, const char *region)
{
	struct metric metric = metric_named(name);
	char full[128];

	snprintf(full, sizeof(full), "marklock_%s%s%s", region ? "region_" : "", name,
		 metric.gauge ? "" : "_total");
	if (metric.help)
		printf("# HELP %s %s\n", full, metric.help);
	printf("# TYPE %s %s\n%s", full, metric.gauge ? "gauge" : "counter", full);
	if (region)
		print_label(region);
	printf(" %" JSON_INTEGER_FORMAT "\n", value);
}

static void print(json_t *counters, enum format format, const char *region)
{
	const char *name;
	json_t *value;

	if (format == FORMAT_JSON) {
		print_json(json_incref(counters));
		return;
	}
	json_object_foreach(counters, name, value)
	{
		if (format == FORMAT_PROMETHEUS)
			print_prometheus(name, json_integer_value(value), region);
		else
			printf("%s %" JSON_INTEGER_FORMAT "\n", name, json_integer_value(value));
	}
}

static void add(json_t *counters, const char *name, uint64_t value)
{
	json_object_set_new(counters, name, json_integer((json_int_t)(value & INT64_MAX)));
}

static void add_region(json_t *counters, marklock_region_t *region)
{
	struct marklock_stats stats;

	marklock_stats(region, &stats);
	add(counters, "barriers", stats.barriers);
	add(counters, "revocations", stats.revocations);
	add(counters, "bulk_rebiases", stats.bulk_rebiases);
	add(counters, "bulk_revokes", stats.bulk_revokes);
	add(counters, "inflations", stats.inflations);
	add(counters, "deflations", stats.deflations);
	add(counters, "parks", stats.parks);
	add(counters, "recoveries", stats.recoveries);
	add(counters, "leases", stats.leases);
}

struct options {
	enum format format;
	const char *path;
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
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
	case ARGP_KEY_ARG:
		if (options->path)
			argp_error(state, "it takes one region at most");
		options->path = arg;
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
	.args_doc = "[PATH]",
	.doc = "Print the module's counters for the whole machine, or those of one region.\v"
	       "A region keeps its counters in its file, so they need no module.\n"
	       "\n"
	       "Examples:\n"
	       "  marklock stats\n"
	       "  marklock stats --json /dev/shm/db | jq .recoveries\n"
	       "  marklock stats --prometheus >new.tmp && mv new.tmp marklock.prom",
};

int stats_main(int argc, char **argv)
{
	json_t *counters = must(json_object());
	struct options options = {};
	struct targets targets = {};
	int status;

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	status = options.path ? targets_add_path(&targets, options.path) : module_stats(counters);
	if (targets.nr_regions)
		add_region(counters, targets.regions->handle);
	if (!status)
		print(counters, options.format, targets.nr_regions ? targets.regions->path : NULL);
	json_decref(counters);
	targets_close(&targets);
	return status;
}
