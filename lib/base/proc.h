/* SPDX-License-Identifier: MIT */
/* What /proc tells of processes. It may be missing, or be that of another PID namespace. */
#ifndef ML_PROC_H
#define ML_PROC_H

#include <sys/types.h>

#include "base/base.h"

/* /proc/self is empty once the first thread has ended. */
#define ML_PROC_SELF "/proc/thread-self"
#define ML_OWN_MAPS  ML_PROC_SELF "/maps"

/* A line of a maps file. */
struct ml_mapping {
	u64 start;
	u64 end;
	u64 offset;
	u64 device;
	u64 inode;
	bool shared;
	const char *path; /* within the line */
};

struct ml_task_status {
	u64 started; /* in clock ticks since the boot, as the reader's time namespace counts */
	bool zombie;
};

void ml_mapping_parse(const char *line, struct ml_mapping *mapping);
bool ml_mapping_at(const char *maps, u64 address, struct ml_mapping *mapping);
bool ml_process_started(pid_t pid, u64 *started);
bool ml_task_status(pid_t pid, pid_t tid, struct ml_task_status *status);
bool ml_task_missing(pid_t pid, pid_t tid);
u64 ml_namespace(const char *path);
u64 ml_boot(void);

#endif /* ML_PROC_H */
