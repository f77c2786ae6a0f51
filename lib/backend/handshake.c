// SPDX-License-Identifier: MIT
/*
 * Handshakes: barrier (B) of inline.h, which is run on another thread so that its fast paths need
 * none. A sandbox can take the back end's barrier away while biases exist. No more are then given,
 * and those that exist are revoked by waiting for an interrupt:
 *
 *	caller				each CPU that runs the target
 *	  store the word		  user loads and stores
 *	  full fence			  the tick, or a context switch
 *	  sleep for two ticks		  user loads and stores
 *	  full fence
 *	  load the target's record
 *
 * A whole tick lies within the sleep. It orders the target's accesses before it against those
 * after: on x86-64 by the locked instructions of its spinlocks, and on arm64 by an unlock and a
 * lock, which are a release and an acquire that stay in order. The return from it discards loads
 * that ran ahead. A virtual CPU that misses the tick has left the guest, which orders as much.
 *
 * A nohz_full CPU has no tick, but arming a timer on the CPU time of a process makes the kernel
 * interrupt such CPUs that run it. Where that cannot be done, the sleep is only a bound, of
 * milliseconds, on how long a running CPU keeps a store to itself.
 *
 * The usual last resort, mprotect(2), interrupts nobody on arm64 or with AMD's INVLPGB, and never
 * reaches another process. Running on each CPU in turn misses those outside the caller's cpuset.
 */
#include <signal.h>

#include "backend/backend.h"

/* The kernel's name for the CPU-time clock of process @pid, or for 0 of the caller's. */
static int process_clock(int pid)
{
	const u32 cpuclock_sched = 2;

	return (int)(~(u32)pid << 3 | cpuclock_sched);
}

/* Interrupt the nohz_full CPUs that run @pid, with a timer that is deleted before it can fire. */
static void interrupt_tickless(int pid)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG };
	const struct __kernel_itimerspec never = { .it_value.tv_sec = INT32_MAX };
	int timer = -1;

	if (!ml_may_call(ML_CALL_TIMER_CREATE) || !ml_may_call(ML_CALL_TIMER_SETTIME) ||
	    !ml_may_call(ML_CALL_TIMER_DELETE) ||
	    ml_syscall(__NR_timer_create, process_clock(pid), (long)&event, (long)&timer, 0, 0, 0))
		return;
	ml_syscall(ML_NR_TIMER_SETTIME, timer, 0, (long)&never, 0, 0, 0);
	ml_syscall(__NR_timer_delete, timer, 0, 0, 0, 0, 0);
}

static void await_interrupts(const struct ml_domain *domain, u32 thread)
{
	if (!domain->region) {
		interrupt_tickless(0);
	} else {
		ml_for_each_slot(slot, domain) {
			u64 identity = ml_occupant(domain, slot);

			if (identity && (!thread || ml_id(identity) == thread))
				interrupt_tickless(load_relaxed(&slot->who.pid));
		}
	}
	ml_pause(2 * ml_tick());
}

/*
 * Run a full barrier on the caller and on @thread, or for 0 on all. False if only the caller has
 * had it, because there is no quick way to reach the other.
 *
 * A thread that is not alive needs none: its stores are out, and occupy() fences its successor.
 */
bool ml_try_handshake(struct ml_member *me, u32 thread)
{
	struct ml_domain *domain = me->domain;
	u64 identity = 0;

	full_fence();
	if (thread) {
		identity = ml_occupant(domain, ml_slot(domain, thread));
		if (ml_id(identity) != thread)
			return true;
	}
	if (domain->backend->barrier(me, identity)) {
		ml_count(domain, MARKLOCK_COUNT_BARRIERS);
		return true;
	}
	if (load_relaxed(&domain->has_barrier))
		store_relaxed(&domain->has_barrier, false);
	return false;
}

/* As ml_try_handshake(), for taking biases away. It never fails, but can take milliseconds. */
void ml_handshake(struct ml_member *me, u32 thread)
{
	const struct ml_domain *domain = me->domain;

	if (ml_try_handshake(me, thread))
		return;
	/* None of the region's present users has had a bias. */
	if (domain->region && domain->backend->id == MARKLOCK_BACKEND_FUTEX)
		return;

	if (!ml_membarrier_machine())
		await_interrupts(domain, thread);
	full_fence();
	ml_count(domain, MARKLOCK_COUNT_BARRIERS);
}
