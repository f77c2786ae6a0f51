/* SPDX-License-Identifier: MIT */
/* The profiler's BPF program, from its loading to its totals. Calls return an exit status. */
#ifndef TRACE_TRACER_H
#define TRACE_TRACER_H

#include <sys/types.h>

#include "trace/report.h"

struct trace_setup {
	pid_t root; /* trace only this process and its descendants; or 0 */
	/* The file whose USDT probes to use, or NULL for the module's tracepoints. */
	const char *probes;
	__u32 max_entries;
	bool verbose;
};

struct tracer {
	struct profile_bpf *program;
	struct ring_buffer *new_files;
	struct bpf_link *links[4];
	size_t nr_links;
};

/* Load and attach the program. tracer_close() must follow, even after a failure. */
int tracer_start(struct tracer *tracer, const struct trace_setup *setup);
/* Readable when tracer_poll() has work. That is urgent: a file may soon be out of reach. */
int tracer_fd(const struct tracer *tracer);
void tracer_poll(struct tracer *tracer);
/* Detach the program, and fill @profile with its totals. */
int tracer_stop(struct tracer *tracer, struct trace_profile *profile);
void tracer_close(struct tracer *tracer);

#endif /* TRACE_TRACER_H */
