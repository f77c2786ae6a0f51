/* SPDX-License-Identifier: MIT */
/* The files in which the profiler has found code or regions, and the symbols in them. */
#ifndef TRACE_FILES_H
#define TRACE_FILES_H

#include "trace/bpf/profile.h"
#include "util/symbols.h"

/* Note a file that the BPF program has announced, and open it while it can still be reached. */
void trace_file_add(const struct profile_file *news);
/* What these two return lasts as long as the process. */
const char *trace_file_path(__u32 id);
const struct symbol *trace_symbol(struct profile_frame frame);

#endif /* TRACE_FILES_H */
