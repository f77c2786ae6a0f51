// SPDX-License-Identifier: MIT
/*
 * A seccomp filter cannot be read, and may kill for any call that its author did not expect.
 *
 * One that was there when the library was loaded is a container's or a service manager's. Those
 * allow most calls and child processes, so each optional call is first tried in a child.
 *
 * One that comes later is the program's own, and may allow only what the program itself does. From
 * then on no optional call is made.
 */
#include <fcntl.h>
#include <linux/futex.h>
#include <marklock/ioctl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/fd.h"

/* The process as the library found it. */
enum origin {
	ORIGIN_UNREAD,
	ORIGIN_UNFILTERED,
	ORIGIN_FILTERED, /* and the program must set no_new_privs before it adds a filter */
	ORIGIN_OPAQUE,	 /* perhaps filtered, and a further filter would not show */
};

enum verdict {
	UNTRIED,
	SPARED,
	FATAL
};

/* Arguments with which each call does nothing, and which a filter cannot tell from real ones. */
static const struct trial {
	long number;
	long first;
	long second;
} trials[ML_NR_CALLS] = {
	[ML_CALL_CLOCK_GETRES] = { ML_NR_CLOCK_GETRES, CLOCK_MONOTONIC_COARSE, 0 },
	[ML_CALL_FCNTL] = { ML_NR_FCNTL, -1, F_GETFL },
	[ML_CALL_FUTEX_PI] = { ML_NR_FUTEX, 0, FUTEX_LOCK_PI2 },
	[ML_CALL_FUTEX_WAITV] = { __NR_futex_waitv, 0, 0 },
	[ML_CALL_GETCPU] = { __NR_getcpu, 0, 0 },
	[ML_CALL_IOCTL] = { __NR_ioctl, -1, (long)MARKLOCK_IOC_ATTACH },
	[ML_CALL_MEMBARRIER] = { __NR_membarrier, 0, 0 },
	[ML_CALL_PRCTL] = { __NR_prctl, PR_GET_NO_NEW_PRIVS, 0 },
	[ML_CALL_PROCESS_VM_READV] = { __NR_process_vm_readv, 0, 0 },
	[ML_CALL_SCHED_GETAFFINITY] = { __NR_sched_getaffinity, 0, 0 },
	[ML_CALL_SCHED_GETPARAM] = { __NR_sched_getparam, 0, 0 },
	[ML_CALL_SCHED_GETSCHEDULER] = { __NR_sched_getscheduler, 0, 0 },
	[ML_CALL_SCHED_YIELD] = { __NR_sched_yield, 0, 0 },
	[ML_CALL_TIMER_CREATE] = { __NR_timer_create, INT32_MAX, 0 },
	[ML_CALL_TIMER_DELETE] = { __NR_timer_delete, -1, 0 },
	[ML_CALL_TIMER_SETTIME] = { ML_NR_TIMER_SETTIME, -1, 0 },
};

static bool tightened;

static enum origin read_origin(void)
{
	char status[4096];

	/* The dynamic loader has made the same calls, which is not so of prctl(2). */
	if (ml_read_text("/proc/thread-self/status", status, sizeof(status)) < 0)
		return ORIGIN_OPAQUE;
	if (strstr(status, "\nSeccomp:\t0"))
		return ORIGIN_UNFILTERED;
	return strstr(status, "\nNoNewPrivs:\t0") ? ORIGIN_FILTERED : ORIGIN_OPAQUE;
}

static enum origin origin(void)
{
	static u32 found;

	if (unlikely(!load_relaxed(&found)))
		store_relaxed(&found, read_origin());
	return load_relaxed(&found);
}

__attribute__((constructor(101))) static void note_origin(void)
{
	origin();
}

__attribute__((noinline, noreturn)) static void child_try(const struct trial *trial)
{
	/* No core file is this small, and the value 1 also keeps a dump from a pipe. */
	static const u64 no_core[2] = { 1, 1 };

	ml_syscall(__NR_prlimit64, 0, RLIMIT_CORE, (long)no_core, 0, 0, 0);
	ml_syscall(trial->number, trial->first, trial->second, 0, 0, 0, 0);
	for (;;)
		ml_syscall(__NR_exit_group, 0, 0, 0, 0, 0, 0);
}

/* As with vfork(2), the child borrows the stack. It sends no SIGCHLD, and wait(2) ignores it. */
__attribute__((noinline)) static long child_start(const struct trial *trial)
{
	long child = -ENOSYS;

	if (ML_SYSCALL_IS_INLINE)
		child = ml_syscall(__NR_clone, CLONE_VM | CLONE_VFORK | CLONE_FILES, 0, 0, 0, 0, 0);
	if (!child)
		child_try(trial);
	return child;
}

/* A filter that refuses the child, and does not kill for it, is taken to be of that kind throughout. */
static bool child_survives(const struct trial *trial)
{
	const u64 every_signal = UINT64_MAX;
	int status = 0;
	long child;
	u64 mask;

	if (ml_syscall(__NR_rt_sigprocmask, SIG_SETMASK, (long)&every_signal, (long)&mask,
		       sizeof(mask), 0, 0))
		return true;
	child = child_start(trial);
	if (child > 0)
		ml_syscall(__NR_wait4, child, (long)&status, __WCLONE, 0, 0, 0);
	ml_syscall(__NR_rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof(mask), 0, 0);
	return !status;
}

static bool inherited_filter_spares(enum ml_call call)
{
	static u32 verdicts[ML_NR_CALLS];

	if (unlikely(!load_relaxed(&verdicts[call])))
		store_relaxed(&verdicts[call], child_survives(&trials[call]) ? SPARED : FATAL);
	return load_relaxed(&verdicts[call]) == SPARED;
}

/* Ask the kernel whether @option is set. Without seccomp, and in qemu-user, it gives EINVAL. */
static bool tightened_by(int option)
{
	long result;

	if (ml_sandbox_tightened())
		return true;
	result = ml_syscall(__NR_prctl, option, 0, 0, 0, 0, 0);
	if (!result || result == -EINVAL)
		return false;
	ml_sandbox_expect_filter();
	return true;
}

/* Whether the process may have had a filter when the library was loaded. Makes no system call. */
bool ml_sandbox_inherited(void)
{
	return origin() != ORIGIN_UNFILTERED;
}

/* Whether the program is known to have added a filter since. Makes no system call. */
bool ml_sandbox_tightened(void)
{
	return load_relaxed(&tightened);
}

/* Say that the program is adding a filter. No optional call is made from now on. */
void ml_sandbox_expect_filter(void)
{
	store_relaxed(&tightened, true);
}

/* Whether there may be any filter. Unlike ml_may_call(), this never starts a child. */
bool ml_sandboxed(void)
{
	return ml_sandbox_inherited() || tightened_by(PR_GET_SECCOMP);
}

/* False if a filter might kill the process for @call. It can still be refused with an errno. */
bool ml_may_call(enum ml_call call)
{
	if (!ml_sandbox_inherited())
		return !tightened_by(PR_GET_SECCOMP);
	if (ml_sandbox_tightened())
		return false;
	if (origin() == ORIGIN_FILTERED && inherited_filter_spares(ML_CALL_PRCTL) &&
	    tightened_by(PR_GET_NO_NEW_PRIVS))
		return false;
	return inherited_filter_spares(call);
}

/* As ml_may_call(), for a caller that has just asked that about any call. Spares it a prctl(2). */
bool ml_may_still_call(enum ml_call call)
{
	return !ml_sandbox_tightened() &&
	       (!ml_sandbox_inherited() || inherited_filter_spares(call));
}
