// SPDX-License-Identifier: MIT
/*
 * A timeslice begins when a thread gets a lock for which others are queued, and lasts while it need
 * not contend again. The successor ends it, but the scheduler may leave the successor behind the
 * holder, on one CPU, for several ticks. So the holder keeps time too, until it has seen the
 * successor on another CPU.
 *
 * The inline paths count nothing. MARKLOCK_REQUEST_TIMESLICE sends each exit to the semifast path,
 * which counts, and sends one in so many on to look at the clock.
 */
#include "contend/policy.h"
#include "queue/queue.h"

/* Time a slice from @now, for a caller that is about to spin for the lock or has got it from the queue. */
void ml_timeslice_begin(struct ml_op *op, u64 now)
{
	struct ml_timeslice *slice = &op->me->thread->policy.timeslice;
	u16 idle = 0;

	/* A real-time thread must not make itself wait for a successor that cannot run. */
	if (op->me->thread->policy.realtime ||
	    !ml_lock_may_be_wanted(op->me, op->offset, MARKLOCK_STATE_ENTERING)) {
		ml_timeslice_end(op->me->thread);
		return;
	}
	/* Threads that overlap contend all the time, and need not find their stride each time. */
	if (op->queued || slice->record != op->record)
		*slice = (struct ml_timeslice){ .record = op->record,
						.looked_at = now,
						.stride = 1 };
	slice->end = now + ML_TIMESLICE_LONGEST;

	/* If another request is there, the answer to that puts this one in its place. */
	if (!ml_record_spilled(op->me->slot, op->record) && !marklock_exit_requested(op->record))
		__atomic_compare_exchange_n(&op->record->in_slot.exit_request, &idle,
					    MARKLOCK_REQUEST_TIMESLICE, false, __ATOMIC_RELAXED,
					    __ATOMIC_RELAXED);
}

/* Whether the timeslice lasts beyond @now. Sets the number of exits until the next look. */
static bool goes_on(struct ml_thread *thread, u64 now)
{
	struct ml_timeslice *slice = &thread->policy.timeslice;

	ml_tight_loop_note_pace(thread, (u64)slice->stride, now - slice->looked_at);
	if (now - slice->looked_at < ML_TIMESLICE_LOOK && slice->stride < ML_TIMESLICE_MAX_STRIDE)
		slice->stride *= 2;
	slice->exits_left = slice->stride;
	slice->looked_at = now;
	return now < slice->end;
}

/* Whether the successor has lately run on another CPU, and naps there between its looks. */
static bool successor_keeps_time(const struct ml_op *op)
{
	struct ml_queued successor;

	return ml_successor_of(op->me->domain, op->offset, &successor) == ML_SUCCESSOR_ON_ITS_WAY &&
	       (successor.state & MARKLOCK_STATE_DEFERRED) &&
	       load_relaxed(&successor.slot->asleep) &&
	       load_relaxed(&successor.slot->cpu) != ml_cpu();
}

/* If the caller's timeslice is over, make the release that follows leave the lock to a successor. */
void ml_timeslice_look(struct ml_op *op)
{
	struct ml_thread *thread = op->me->thread;

	/* A clock can need a system call, so it is read only under contention. */
	if (ml_lock_may_be_wanted(op->me, op->offset, MARKLOCK_STATE_ENTERING) &&
	    goes_on(thread, ml_now())) {
		if (ml_in_tight_loop(thread) && successor_keeps_time(op))
			ml_timeslice_end(thread);
		return;
	}

	ml_timeslice_end(thread);
	if (!ml_lock_may_be_wanted(op->me, op->offset, ML_RESPONSIBLE))
		return;
	while (!ml_unbias(op, &op->seen) && marklock_word_holder(op->seen) == op->me->id &&
	       !ml_flag_holder(op, MARKLOCK_CONTENDED | MARKLOCK_HANDOFF))
		;
}

/* A reader's exits are not counted. They end a timeslice on @record once nobody wants the @lock. */
void ml_timeslice_after_read(struct ml_member *me, const struct marklock_record *record, u64 lock)
{
	if (me->thread->policy.timeslice.record == record &&
	    !ml_lock_may_be_wanted(me, lock, MARKLOCK_STATE_ENTERING))
		ml_timeslice_end(me->thread);
}
