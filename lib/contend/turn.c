// SPDX-License-Identifier: MIT
/*
 * A turn begins when a thread gets a lock for which others are queued, and lasts while it need not
 * contend again. The heir ends it, but the scheduler may leave the heir behind the holder, on one
 * CPU, for several ticks. So the holder keeps time too.
 *
 * The fast paths count nothing. A poll of MARKLOCK_REQUEST_TIMESLICE sends each exit to quick.c, which
 * counts, and passes one in so many on to look at the clock.
 */
#include "contend/contend.h"
#include "queue/queue.h"

#define LONGEST_TURN (600 * NSEC_PER_USEC)
#define LOOK_EVERY   (LONGEST_TURN / 16) /* up to twice that */
#define MAX_STRIDE   4096

/* The caller is about to spin for the lock, or has got it from the queue. */
void ml_turn_begin(struct ml_op *op, u64 now)
{
	struct ml_turn *turn = &op->me->thread->policy.turn;
	u16 idle = 0;

	/* A real-time thread must not make itself wait for an heir that cannot run. */
	if (op->me->thread->policy.realtime || ml_queue_empty(op->me->domain, op->offset)) {
		ml_turn_end(op->me->thread);
		return;
	}
	/* Threads that overlap contend all the time, and need not find their stride each time. */
	if (op->queued || turn->record != op->record)
		*turn = (struct ml_turn){ .record = op->record, .looked_at = now, .stride = 1 };
	turn->end = now + LONGEST_TURN;

	/* If another poll is there, the answer to that leaves this one. */
	if (!ml_record_spilled(op->me->slot, op->record) && !marklock_exit_requested(op->record))
		__atomic_compare_exchange_n(&op->record->in_slot.exit_request, &idle,
					    MARKLOCK_REQUEST_TIMESLICE, false, __ATOMIC_RELAXED,
					    __ATOMIC_RELAXED);
}

static bool goes_on(struct ml_thread *thread, u64 now)
{
	struct ml_turn *turn = &thread->policy.turn;

	ml_greed_note_pace(thread, (u64)turn->stride, now - turn->looked_at);
	if (now - turn->looked_at < LOOK_EVERY && turn->stride < MAX_STRIDE)
		turn->stride *= 2;
	turn->exits_left = turn->stride;
	turn->looked_at = now;
	return now < turn->end;
}

/* Before a release in the caller's turn. If that is over, the release leaves the lock to another. */
void ml_turn_look(struct ml_op *op)
{
	struct ml_thread *thread = op->me->thread;

	/* A clock can need a system call, so it is read only under contention. */
	if (!ml_queue_empty(op->me->domain, op->offset) && goes_on(thread, ml_now()))
		return;

	ml_turn_end(thread);
	if (ml_queue_summarize(op->me, op->offset).oldest_answering == ML_NEVER)
		return;
	do
		op->seen = ml_word(op);
	while (!ml_word_biasable(op->seen) && marklock_word_holder(op->seen) == op->me->id &&
	       !ml_flag_holder(op, MARKLOCK_CONTENDED | MARKLOCK_HANDOFF));
}
