// SPDX-License-Identifier: MIT
/* The futex back end: each thread sleeps on its own slot, and the slots are the queues. */
#include <asm/unistd.h>
#include <limits.h>
#include <linux/membarrier.h>
#include <linux/time_types.h>
#include <sched.h>
#include <sys/syscall.h>

#include "backend/backend.h"
#include "domain/slot.h"

#ifdef SYS_futex_time64
#define SYS_FUTEX SYS_futex_time64
#else
#define SYS_FUTEX SYS_futex
#endif

static int private_flag(const struct ml_member *me)
{
	return me->domain->region ? 0 : FUTEX_PRIVATE_FLAG;
}

static long futex(u32 *word, int op, u32 value, const struct __kernel_timespec *until)
{
	return ml_syscall(SYS_FUTEX, (long)word, op, value, (long)until, 0, FUTEX_BITSET_MATCH_ANY);
}

/* Have the kernel wake a sleeper on the vigil when its thread dies. Returns the word, or 0. */
static u32 vigil_watch(u32 *vigil)
{
	for (;;) {
		u32 value = load_relaxed(vigil);

		if (!(value & FUTEX_TID_MASK))
			return 0;
		if ((value & FUTEX_WAITERS) || cas32(vigil, value, value | FUTEX_WAITERS))
			return value | FUTEX_WAITERS;
	}
}

static long sleep_watching(struct ml_member *me, const struct ml_sleep *sleep,
			   const struct __kernel_timespec *until)
{
	u32 *vigil = &ml_slot(me->domain, sleep->holder)->robust.word;
	struct futex_waitv words[] = {
		{ .val = sleep->state,
		  .uaddr = (uintptr_t)&me->slot->state,
		  .flags = FUTEX_32 | private_flag(me) },
		{ .val = vigil_watch(vigil), .uaddr = (uintptr_t)vigil, .flags = FUTEX_32 },
	};
	long result = -ENOSYS;

	if (words[1].val)
		result = ml_syscall(__NR_futex_waitv, (long)words, ARRAY_SIZE(words), 0,
				    (long)until, CLOCK_MONOTONIC, 0);

	/* The kernel wakes only one of those who watch. */
	if (result == 1)
		futex(vigil, FUTEX_WAKE, INT_MAX, NULL);
	return ml_alive(me->domain, ml_id(sleep->holder)) ? result : -EOWNERDEAD;
}

static int futex_park(struct ml_member *me, const struct ml_sleep *sleep)
{
	const struct __kernel_timespec until = {
		.tv_sec = (long long)(sleep->until / NSEC_PER_SEC),
		.tv_nsec = (long long)(sleep->until % NSEC_PER_SEC),
	};
	long result = sleep->holder ? sleep_watching(me, sleep, &until) : -ENOSYS;

	/* Where futex_waitv(2) is refused, the next recheck finds a death. */
	if (result == -ENOSYS || result == -EPERM)
		result = futex(&me->slot->state, FUTEX_WAIT_BITSET | private_flag(me), sleep->state,
			       &until);
	return result == -ETIMEDOUT || result == -EOWNERDEAD ? (int)-result : EAGAIN;
}

static bool futex_unpark(struct ml_member *me, struct marklock_slot *slot)
{
	return futex(&slot->state, FUTEX_WAKE | private_flag(me), 1, NULL) > 0;
}

static bool membarrier(int command)
{
	return !ml_syscall(SYS_membarrier, command, 0, 0, 0, 0, 0);
}

/* Registering takes microseconds while the process has one thread, and a grace period after. */
__attribute__((constructor(101))) static void membarrier_register(void)
{
	membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

bool ml_membarrier_works(void)
{
	return membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

/*
 * For a seccomp filter that arrives when biases exist already. Once this thread has run on a CPU,
 * whatever ran there before has been through the barrier of a context switch.
 */
static void visit_every_cpu(void)
{
	cpu_set_t before, allowed, one;
	ML_SAVE_ERRNO_NO_CANCEL;

	CPU_ZERO(&allowed);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		CPU_SET(cpu, &allowed);
	if (sched_getaffinity(0, sizeof(before), &before) ||
	    sched_setaffinity(0, sizeof(allowed), &allowed) ||
	    sched_getaffinity(0, sizeof(allowed), &allowed))
		ml_die("membarrier(2) and sched_setaffinity(2) are both refused", errno);

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &allowed))
			continue;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		sched_setaffinity(0, sizeof(one), &one);
	}
	sched_setaffinity(0, sizeof(before), &before);
}

static void futex_barrier(struct ml_member *me unused_arg, u64 identity unused_arg)
{
	if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
		visit_every_cpu();
}

static int futex_attach(struct ml_member *me unused_arg)
{
	return 0;
}

static void futex_detach(struct ml_member *me unused_arg)
{
}

const struct ml_backend ml_futex_backend = {
	.name = "futex",
	.id = MARKLOCK_BACKEND_FUTEX,
	.attach = futex_attach,
	.detach = futex_detach,
	.park = futex_park,
	.unpark = futex_unpark,
	.barrier = futex_barrier,
};
