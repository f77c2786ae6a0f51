// SPDX-License-Identifier: MIT
/* Giving an interrupt, and the enter that one ends. wait.c has the wait. */
#include "api/lock.h"
#include "queue/queue.h"

/*
 * This may run in a signal handler, at any instruction of another call. So it does not join the
 * domain, takes no lock, reads nothing of its thread's, and leaves marklock_error() as it is.
 */
int marklock_interrupt(marklock_region_t *region, marklock_thread_t thread)
{
	struct ml_member stand_in = { .domain = ml_region_domain(region) };
	struct marklock_slot *slot;
	u64 old;
	ML_SAVE_ERRNO_NO_CANCEL;

	if (stand_in.domain->read_only)
		return EROFS;
	if (!thread || !stand_in.domain->header)
		return ESRCH;

	/* A later occupant's interrupt must not be overwritten. */
	slot = ml_slot(stand_in.domain, thread);
	do {
		old = load_acquire(&slot->interrupted);
		if (ml_occupant(stand_in.domain, slot) != thread)
			return ESRCH;
	} while (!cas64(&slot->interrupted, old, thread));

	/* Pairs with (Q): a thread that joins a wait set or parks after this look sees the interrupt. */
	if (load_relaxed(&slot->state) & (MARKLOCK_STATE_WAITING | MARKLOCK_STATE_PARKED))
		ml_kick(&stand_in, slot);
	return 0;
}

bool marklock_interrupted(marklock_region_t *region)
{
	struct ml_member *me = ml_member_existing(ml_region_domain(region));

	return me && ml_interrupt_consume(me);
}

int marklock_enter_interruptible(marklock_t *lock, const struct timespec *deadline)
{
	const void *site = __builtin_return_address(0);
	struct marklock_record *begun;
	struct ml_member *me;
	int err = (deadline ? ml_check_deadline(deadline) : 0) ?: ml_member_at(lock, &me);

	if (err)
		return err;
	if (ml_interrupt_consume(me))
		return EINTR;
	if (marklock_fast_enter(lock, &begun, MARKLOCK_NESTED) ||
	    !ml_semifast_enter(lock, begun, ML_SEMIFAST_ONLY, site))
		return 0;

	err = ml_enter_as(lock, deadline ? ml_program_deadline(deadline) : ML_NEVER, site, true);
	return err == ETIMEDOUT && ml_interrupt_consume(me) ? EINTR : err;
}
