// SPDX-License-Identifier: MIT
/* The readers of /proc/marklock. docs/proc.md has the format. */
#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "source/proc_marklock.h"
#include "util/array.h"
#include "util/fail.h"

#define DIRECTORY  "/proc/marklock"
#define MAX_FIELDS 32

/* The kernel's PROC_USER_INIT_INO and PROC_PID_INIT_INO. */
#define FIRST_USER_NS_INODE 0xeffffffdU
#define FIRST_PID_NS_INODE  0xeffffffcU

struct record {
	const char *type;
	size_t nr_fields;
	const char *keys[MAX_FIELDS];
	const char *values[MAX_FIELDS];
};

bool module_loaded(void)
{
	return !access(DIRECTORY, F_OK);
}

static bool in_first_namespace(const char *link, ino_t inode)
{
	struct stat status;

	return stat(link, &status) || status.st_ino == inode;
}

static bool may_trace_all(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};

	syscall(SYS_capget, &header, sets);
	return sets[CAP_TO_INDEX(CAP_SYS_PTRACE)].effective & CAP_TO_MASK(CAP_SYS_PTRACE) &&
	       in_first_namespace("/proc/self/ns/user", FIRST_USER_NS_INODE);
}

bool module_remark_on_limits(void)
{
	bool only_own = !may_trace_all();
	bool only_here = !in_first_namespace("/proc/self/ns/pid", FIRST_PID_NS_INODE);

	if (only_own)
		remark("only your own processes were seen; %s sees everybody's",
		       geteuid() ? "root (sudo)" : "the host's root, with CAP_SYS_PTRACE,");
	if (only_here)
		remark("only this PID namespace was seen; run it on the host to see the others");
	return only_own || only_here;
}

/* Call @fn on each line of the file @name, without its line end. */
static int module_read(const char *name, void (*fn)(char *line, void *arg), void *arg)
{
	char path[64], *line = NULL;
	int status = STATUS_OK;
	size_t size = 0;
	FILE *file;

	snprintf(path, sizeof(path), DIRECTORY "/%s", name);
	file = fopen(path, "re");
	if (!file)
		return module_loaded() ? fail_path(path, errno) : fail_no_module();

	while (getline(&line, &size, file) > 0) {
		line[strcspn(line, "\n")] = '\0';
		fn(line, arg);
	}
	if (ferror(file))
		status = fail_path(path, errno);
	free(line);
	fclose(file);
	return status;
}

static void stats_line(char *line, void *counters)
{
	const char *name = strsep(&line, " ");

	if (line)
		json_object_set_new(counters, name, json_integer(strtoll(line, NULL, 10)));
}

int module_stats(json_t *counters)
{
	return module_read("stats", stats_line, counters);
}

static const char *unescape(char *text)
{
	char *out = text;

	for (const char *in = text; *in; out++) {
		if (*in == '\\' && strspn(in + 1, "01234567") >= 3) {
			*out = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
			in += 4;
		} else {
			*out = *in++;
		}
	}
	*out = '\0';
	return text;
}

static void record_parse(char *line, struct record *record)
{
	char *value, *rest;

	record->type = strtok_r(line, " ", &rest) ?: "";
	record->nr_fields = 0;
	while (record->nr_fields < MAX_FIELDS && (value = strtok_r(NULL, " ", &rest))) {
		record->keys[record->nr_fields] = strsep(&value, "=");
		record->values[record->nr_fields++] = value ? unescape(value) : "";
	}
}

static const char *text_of(const struct record *record, const char *key, const char *otherwise)
{
	for (size_t i = 0; i < record->nr_fields; i++) {
		if (!strcmp(record->keys[i], key))
			return record->values[i];
	}
	return otherwise;
}

/* A negative offset comes out in two's complement. */
static uint64_t number_of(const struct record *record, const char *key)
{
	return strtoull(text_of(record, key, ""), NULL, 0);
}

static struct lock *add_lock(struct snapshot *snapshot, const struct record *record)
{
	const struct lock lock = {
		.domain = (int64_t)number_of(record, "domain"),
		.offset = (int64_t)number_of(record, "offset"),
		.region = text_of(record, "region", NULL),
		.process = (pid_t)number_of(record, "process"),
		.name = text_of(record, "name", ""),
		.class = text_of(record, "class", ""),
		.has_totals = text_of(record, "parks", NULL),
		.totals = {
			.parks = number_of(record, "parks"),
			.waits = number_of(record, "waits"),
			.wakes = number_of(record, "wakes"),
			.blocked_ns = number_of(record, "blocked_ns"),
		},
	};

	return snapshot_add(snapshot, &lock);
}

static struct claim claim_of(const struct record *record, enum marklock_role role)
{
	struct claim claim = {
		.role = role,
		.pid = (pid_t)number_of(record, "pid"),
		.tid = (pid_t)number_of(record, "tid"),
		.blocked_ns = number_of(record, "blocked_ns"),
		.priority = (unsigned int)number_of(record, "priority"),
		.lends = number_of(record, "lends"),
		.closing = number_of(record, "closing"),
	};

	snprintf(claim.command, sizeof(claim.command), "%s", text_of(record, "comm", ""));
	snprintf(claim.state, sizeof(claim.state), "%s", text_of(record, "state", "alive"));
	return claim;
}

/* The writer that is closing a lock is one of its contenders. */
static bool role_named(const char *name, enum marklock_role *role)
{
	for (*role = MARKLOCK_HOLDER; *role <= MARKLOCK_READER; ++*role) {
		if (!strcmp(name, role_name(*role)))
			return true;
	}
	*role = MARKLOCK_CONTENDER;
	return !strcmp(name, "writer");
}

struct monitors {
	struct snapshot *snapshot;
	struct lock *current;
};

static void monitors_line(char *line, void *arg)
{
	struct monitors *monitors = arg;
	enum marklock_role role;
	struct record record;

	record_parse(line, &record);
	if (!strcmp(record.type, "monitor"))
		monitors->current = add_lock(monitors->snapshot, &record);
	if (monitors->current && role_named(record.type, &role)) {
		struct claim claim = claim_of(&record, role);

		lock_add_claim(monitors->current, &claim);
	}
}

int module_monitors(struct snapshot *snapshot)
{
	return module_read("monitors", monitors_line, &(struct monitors){ .snapshot = snapshot });
}

static void deadlocks_line(char *line, void *arg)
{
	struct deadlocks *deadlocks = arg;
	struct record record;

	record_parse(line, &record);
	if (!strcmp(record.type, "deadlock")) {
		array_push(deadlocks->cycles, deadlocks->nr_cycles, (struct cycle){});
	} else if (!strcmp(record.type, "thread") && deadlocks->nr_cycles) {
		struct cycle *cycle = &deadlocks->cycles[deadlocks->nr_cycles - 1];
		struct link link = {
			.thread = claim_of(&record, MARKLOCK_CONTENDER),
			.lock = add_lock(&deadlocks->snapshot, &record),
		};

		role_named(text_of(&record, "behind", "holder"), &link.behind);
		array_push(cycle->links, cycle->nr_links, link);
	} else if (!strcmp(record.type, "unsure")) {
		deadlocks->partial = true;
	}
}

int module_deadlocks(struct deadlocks *deadlocks)
{
	return module_read("deadlocks", deadlocks_line, deadlocks);
}
