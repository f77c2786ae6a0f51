// SPDX-License-Identifier: MIT
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "trace/tracer.h"
#include "util/fail.h"

#include <profile.skel.h>

/* For a thread that the end has caught between two sleeps to get back to sleep. */
#define SETTLE_US 100000

static int fail_bpf(const char *action)
{
	/* EACCES is the verifier's refusal. */
	if (errno == EPERM)
		return fail_no_privilege("trace with BPF", "with CAP_BPF and CAP_PERFMON");
	return fail(STATUS_FAILED, "cannot %s: %m; --verbose tells more", action);
}

static int print_all(enum libbpf_print_level level, const char *format, va_list args)
{
	return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, args);
}

static int on_new_file(void *context, void *news, size_t size)
{
	(void)context;
	(void)size;
	trace_file_add(news);
	return 0;
}

static int load(struct tracer *tracer, const struct trace_setup *setup)
{
	static const char pid_namespace[] = "/proc/self/ns/pid";
	struct profile_bpf *program;
	struct stat status;

	if (stat(pid_namespace, &status))
		return fail_path(pid_namespace, errno);

	libbpf_set_print(setup->verbose ? print_all : NULL);
	program = tracer->program = profile_bpf__open();
	if (!program)
		return fail_bpf("open the BPF program");
	program->rodata->pid_namespace = (__u32)status.st_ino;
	program->rodata->root_pid = (__u32)setup->root;
	program->rodata->page_size = (__u64)getpagesize();
	bpf_map__set_max_entries(program->maps.spells, setup->max_entries);
	bpf_map__set_max_entries(program->maps.totals, setup->max_entries);
	bpf_program__set_autoload(program->progs.module_park, !setup->probes);
	bpf_program__set_autoload(program->progs.module_unpark, !setup->probes);
	bpf_program__set_autoload(program->progs.library_probe, setup->probes);
	if (profile_bpf__load(program))
		return fail_bpf("load the BPF program, which needs Linux 6.1 with BTF");

	tracer->new_files = ring_buffer__new(bpf_map__fd(program->maps.new_files), on_new_file,
					     NULL, NULL);
	return tracer->new_files ? STATUS_OK : fail_bpf("map a BPF ring buffer");
}

static bool keep(struct tracer *tracer, struct bpf_link *link)
{
	tracer->links[tracer->nr_links++] = link;
	return link;
}

static bool attach_tracepoint(struct tracer *tracer, struct bpf_program *program, const char *name)
{
	return keep(tracer, bpf_program__attach_raw_tracepoint(program, name));
}

static bool attach_probe(struct tracer *tracer, const char *path, const char *name, bool asleep)
{
	LIBBPF_OPTS(bpf_usdt_opts, options, .usdt_cookie = asleep);

	return keep(tracer, bpf_program__attach_usdt(tracer->program->progs.library_probe, -1, path,
						     "marklock", name, &options));
}

static int attach_probes(struct tracer *tracer, const char *path)
{
	if (attach_probe(tracer, path, "park", true) && attach_probe(tracer, path, "unpark", false))
		return STATUS_OK;
	if (errno == EPERM || errno == EACCES)
		return fail_no_privilege("set USDT probes", "with CAP_SYS_ADMIN");
	if (errno == ENOENT || errno == EBADF)
		return fail(STATUS_USAGE, "%s has no marklock probes: name libmarklock.so, %s",
			    path, "or a program that links it statically");
	return fail_bpf("set the USDT probes");
}

static int attach(struct tracer *tracer, const struct trace_setup *setup)
{
	struct profile_bpf *program = tracer->program;

	if (!attach_tracepoint(tracer, program->progs.thread_ends, "sched_process_exit") ||
	    !attach_tracepoint(tracer, program->progs.thread_ends, "sched_process_exec"))
		return fail_bpf("attach to the scheduler's tracepoints");
	if (setup->probes)
		return attach_probes(tracer, setup->probes);
	/* In this order, no sleep is seen to begin and never to end. */
	if (!attach_tracepoint(tracer, program->progs.module_unpark, "marklock_unpark") ||
	    !attach_tracepoint(tracer, program->progs.module_park, "marklock_park"))
		return fail_bpf("attach to the module's tracepoints");
	return STATUS_OK;
}

static void detach(struct tracer *tracer)
{
	while (tracer->nr_links)
		bpf_link__destroy(tracer->links[--tracer->nr_links]);
}

static int run(const struct bpf_program *program)
{
	LIBBPF_OPTS(bpf_test_run_opts, options);

	if (bpf_prog_test_run_opts(bpf_program__fd(program), &options))
		return fail_bpf("run the BPF program");
	return STATUS_OK;
}

int tracer_start(struct tracer *tracer, const struct trace_setup *setup)
{
	int status;

	*tracer = (struct tracer){};
	status = load(tracer, setup);
	if (status)
		return status;
	if (setup->probes)
		return attach(tracer, setup) ?: run(tracer->program->progs.start);
	/* The module wakes its sleepers for a new tracer, which must be counting by then. */
	return run(tracer->program->progs.start) ?: attach(tracer, setup);
}

int tracer_fd(const struct tracer *tracer)
{
	return ring_buffer__epoll_fd(tracer->new_files);
}

void tracer_poll(struct tracer *tracer)
{
	ring_buffer__consume(tracer->new_files);
}

static int read_totals(const struct bpf_map *totals, struct trace_profile *profile)
{
	int fd = bpf_map__fd(totals);
	size_t room = 0;

	for (;; profile->count++) {
		struct trace_row *row;

		if (profile->count == room) {
			room = 2 * room + 16;
			profile->rows = must(reallocarray(profile->rows, room, sizeof(*row)));
		}
		row = &profile->rows[profile->count];
		*row = (struct trace_row){};
		if (bpf_map_get_next_key(fd, profile->count ? &row[-1].site : NULL, &row->site) ||
		    bpf_map_lookup_elem(fd, &row->site, &row->total))
			return errno == ENOENT ? STATUS_OK : fail_bpf("read the totals");

		/* Two threads may have copied a name at once, as it changed. */
		row->total.name[MARKLOCK_LOCK_NAME_MAX] = '\0';
		row->total.class_name[MARKLOCK_CLASS_NAME_MAX] = '\0';
	}
}

int tracer_stop(struct tracer *tracer, struct trace_profile *profile)
{
	struct profile_bpf *program = tracer->program;
	int status = run(program->progs.stop);

	if (status)
		return status;
	usleep(SETTLE_US);
	detach(tracer);
	tracer_poll(tracer);

	profile->duration_ns = program->bss->stopped_ns - program->bss->started_ns;
	memcpy(profile->losses, program->bss->losses, sizeof(profile->losses));
	return run(program->progs.flush) ?: read_totals(program->maps.totals, profile);
}

void tracer_close(struct tracer *tracer)
{
	detach(tracer);
	ring_buffer__free(tracer->new_files);
	profile_bpf__destroy(tracer->program);
}
