/* SPDX-License-Identifier: MIT */
/* Which processes are traced, and their IDs in the tracer's PID namespace. */
#ifndef PROCESS_BPF_H
#define PROCESS_BPF_H

#include "kernel.bpf.h"

#define ANCESTORS 64

const volatile __u32 pid_namespace; /* the inode number of the tracer's */
const volatile __u32 root_pid;	    /* trace only this process and its descendants; or 0 */

/* NULL if the process has no ID that deep. */
static struct upid *upid_at(struct task_struct *task, __u32 level)
{
	struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);

	if (!pid || level > BPF_CORE_READ(pid, level))
		return NULL;
	return (void *)pid + bpf_core_field_offset(struct pid, numbers) +
	       level * bpf_core_type_size(struct upid);
}

static bool descends_from_root(struct task_struct *task, __u32 level)
{
	for (__u32 i = 0; i < ANCESTORS; i++) {
		struct upid *upid = upid_at(task, level);
		__u32 pid = upid ? BPF_CORE_READ(upid, nr) : 0;

		if (pid == root_pid || !pid)
			return pid;
		task = BPF_CORE_READ(task, real_parent);
	}
	return false;
}

/* The level of the tracer's namespace, or PID_LEVELS if the current process is outside it. */
__noinline __u32 tracer_level(void)
{
	for (__u32 level = 0; level < PID_LEVELS; level++) {
		struct upid *upid = upid_at((void *)bpf_get_current_task(), level);

		if (!upid)
			break;
		if (BPF_CORE_READ(upid, ns, ns.inum) == pid_namespace)
			return level;
	}
	return PID_LEVELS;
}

/* The ID of the current process, or 0 if it is not traced. */
__noinline __u32 traced_pid(void)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	__u32 level = tracer_level();
	struct upid *upid = upid_at(task, level);

	if (!upid || (root_pid && !descends_from_root(task, level)))
		return 0;
	return BPF_CORE_READ(upid, nr);
}

#endif /* PROCESS_BPF_H */
