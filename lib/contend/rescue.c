// SPDX-License-Identifier: MIT
/*
 * Counting the wake-ups that only a watch rescued. Unless a thread has died or stopped, each is
 * a fault in the protocol, which would otherwise show as nothing but a delay.
 *
 * A timeout that merely beat a real wake-up must not count, however long its waker is kept from a
 * CPU. So a waker shows itself: by its record for the lock, and from when that goes, by the flag of
 * ml_waking_begin(). A grace period covers the few instructions between the two in an inline exit.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "contend/park.h"
#include "queue/queue.h"
#include "state/probes.h"

/* Whether the word, or the lack of a record for it, says that nobody holds the lock. */
static bool lock_is_free(const struct ml_op *op)
{
	u64 word = ml_word(op);

	return (!marklock_word_thread(word) || ml_word_revoked(word) || ml_word_biasable(word)) &&
	       !ml_held_unrecorded(op->me->domain, op->lock);
}

/* Whether the thread in @slot may yet take the caller's lock, or wake somebody. */
static bool may_wake(const struct ml_op *op, const struct marklock_slot *slot)
{
	const struct ml_domain *domain = op->me->domain;
	u32 thread = ml_id(ml_occupant(domain, slot));

	if (!thread || slot == op->me->slot)
		return false;
	if (ml_record_find(domain, thread, op->offset) &&
	    !((load_acquire(&slot->state) & MARKLOCK_STATE_PARKED) && load_acquire(&slot->asleep) &&
	      load_relaxed(&slot->lock) == op->offset))
		return true;
	/* After the record, as it is set before that goes. Pairs with ml_waking_end(). */
	return load_acquire(&slot->waking);
}

/* Whether the caller, in @state, sleeps though it could go on, with nobody on the way to wake it. */
static bool stranded(const struct ml_op *op, u32 state)
{
	if (!(state & MARKLOCK_STATE_PARKED) || !lock_is_free(op))
		return false;
	ml_for_each_slot(slot, op->me->domain) {
		if (may_wake(op, slot))
			return false;
	}
	return load_acquire(&op->me->slot->state) == state;
}

static void count(const struct ml_op *op)
{
	ml_count(op->me->domain, MARKLOCK_COUNT_RESCUES);
	ml_probe(rescue, op->lock);
}

/* A counter ends with its domain. This lets a test suite see the rescues of every process. */
static void append_to_log(void)
{
	static const char line[] =
		"# marklock: rescue: only a timer woke a thread that could go on\n";
	const char *path = secure_getenv("MARKLOCK_RESCUE_LOG");
	long fd;

	if (!path)
		return;
	fd = ml_syscall(SYS_openat, AT_FDCWD, (long)path, O_WRONLY | O_APPEND | O_CLOEXEC, 0, 0, 0);
	if (fd < 0)
		return;
	ml_syscall(SYS_write, fd, (long)line, sizeof(line) - 1, 0, 0, 0);
	ml_syscall(SYS_close, fd, 0, 0, 0, 0, 0);
}

/*
 * For a contender that a watch has woken: count a rescue if that is what this is. It may sleep on to
 * be sure, but not past @deadline.
 */
void ml_rescue_audit(struct ml_op *op, u64 deadline)
{
	struct ml_sleep sleep = { .state = load_acquire(&op->me->slot->state), .nap = true };

	if (likely(!stranded(op, sleep.state)))
		return;
	sleep.until = ml_now() + ML_RESCUE_GRACE;
	if (sleep.until <= deadline && ml_park(op, &sleep) == MARKLOCK_WOKE_TIMEOUT &&
	    stranded(op, sleep.state)) {
		count(op);
		append_to_log();
	}
}

/* A watch has woken the caller to find its lock's holder dead. That is no fault, and is not logged. */
void ml_rescue_after_death(const struct ml_op *op)
{
	count(op);
}
