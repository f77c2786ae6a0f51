// SPDX-License-Identifier: GPL-2.0
/*
 * A domain's tables in user memory: slots and buckets. This file has all the module's stores there.
 * They go through the caller's own mapping, under a bucket's lock and so with faults off. After a
 * failure the caller unlocks, calls ml_access_retry(), and starts again.
 */
#include <linux/futex.h>
#include <linux/pagemap.h>
#include <linux/uaccess.h>

#include <asm/futex.h>

#include <marklock/slot.h>

#include "internal.h"

/* Evaluates @operation on the user address @at, with faults off. Gives 0 or -EFAULT. */
#define attempt(access, at, operation)          \
	({                                      \
		int __err;                      \
                                                \
		pagefault_disable();            \
		__err = (operation);            \
		pagefault_enable();             \
		if (__err == -EFAULT)           \
			(access)->fault = (at); \
		__err;                          \
	})

#define load(access, to, at)	 attempt(access, at, get_user(to, at))
#define store(access, value, at) attempt(access, at, put_user(value, at))

/* Whether @size bytes at @offset lie within tables of @data_offset bytes. */
static bool within(u64 offset, size_t size, u64 data_offset)
{
	return offset <= data_offset && size <= data_offset - offset;
}

static bool part_valid(const struct marklock_attach *args, u64 address, size_t size)
{
	if (!address)
		return true;
	if (!IS_ALIGNED(address, sizeof(u64)))
		return false;
	return !(args->flags & MARKLOCK_ATTACH_SHARED) ||
	       within(address - args->base, size, args->data_offset);
}

/* Whether the slot and the buckets of @args are aligned, and in a region lie within its tables. */
bool ml_tables_valid(const struct marklock_attach *args)
{
	return args->data_offset <= ULONG_MAX - args->base &&
	       part_valid(args, args->slot, sizeof(struct marklock_slot)) &&
	       part_valid(args, args->buckets, MARKLOCK_BUCKETS * sizeof(struct marklock_bucket));
}

/*
 * Returns @caller's address for the slot of @member, or NULL if that lies outside @caller's tables.
 * Another process has chosen the offset. ATTACH has seen to its alignment.
 */
static struct marklock_slot __user *slot_of(const struct ml_member *caller,
					    const struct ml_member *member)
{
	u64 offset = member->slot - member->base;

	if (caller->shared && !within(offset, sizeof(struct marklock_slot), caller->data_offset))
		return NULL;
	return u64_to_user_ptr(caller->base + offset);
}

/* Returns @caller's address for @bucket, or NULL if it has none, or has closed the region. */
static struct marklock_bucket __user *bucket_of(const struct ml_member *caller,
						const struct ml_bucket *bucket)
{
	struct marklock_bucket __user *buckets = u64_to_user_ptr(caller->buckets);

	if (!buckets || READ_ONCE(caller->closed))
		return NULL;
	return &buckets[bucket - caller->domain->buckets];
}

/* Compare and swap, fully ordered. Returns 0, -ESTALE if *@at is not @old, -EAGAIN or -EFAULT. */
static int exchange(struct ml_access *access, u32 __user *at, u32 old, u32 new)
{
	u32 found = old;
	int err;

	/* Some architectures order only what follows the swap. Pairs with the library's acquires. */
	smp_mb__before_atomic();
	err = attempt(access, at, futex_atomic_cmpxchg_inatomic(&found, at, old, new));
	return err ?: (found == old ? 0 : -ESTALE);
}

/* Returns 0 if the caller's slot has @state, -ESTALE if it has another, or -EFAULT. */
int ml_slot_expect(struct ml_access *access, u32 state)
{
	struct marklock_slot __user *slot = u64_to_user_ptr(access->caller->slot);
	u32 found;

	return load(access, found, &slot->state) ?: (found == state ? 0 : -ESTALE);
}

/*
 * Read the @state of the queued @member. Returns 0 if its slot says that it belongs in its queue,
 * -ESTALE if it does not or the caller may not touch it, or -EFAULT.
 */
int ml_slot_read(struct ml_access *access, const struct ml_member *member, u32 *state)
{
	struct marklock_slot __user *slot = slot_of(access->caller, member);
	bool waiting = member->queue->kind == MARKLOCK_QUEUE_WAIT;
	u32 needed = waiting ? MARKLOCK_STATE_WAITING :
			       MARKLOCK_STATE_ENTERING | MARKLOCK_STATE_PARKED;
	u64 ticket, offset;

	if (!slot)
		return -ESTALE;
	if (load(access, *state, &slot->state))
		return -EFAULT;
	/* A thread takes its ticket before it sets its state. Pairs with the release there. */
	smp_rmb();
	if (load(access, ticket, &slot->ticket) ||
	    load(access, offset, waiting ? &slot->set : &slot->lock))
		return -EFAULT;
	/* A collector may have moved the lock or the wait set. */
	if (offset != member->queue->offset)
		return -ESTALE;
	return (*state & needed) == needed && ticket == member->place.ticket ? 0 : -ESTALE;
}

/*
 * Follow the @state that ml_slot_read() has accepted with one that lacks @clear and has @set.
 * Returns 0, -EAGAIN if it must be read again, or -EFAULT.
 */
int ml_slot_change(struct ml_access *access, const struct ml_member *member, u32 state, u32 clear,
		   u32 set)
{
	int err = exchange(access, &slot_of(access->caller, member)->state, state,
			   marklock_state_next(state, clear, set));

	return err == -ESTALE ? -EAGAIN : err;
}

/* Raise notify_ticket to @ticket, in a slot that ml_slot_read() has accepted. Gives 0 or -EFAULT. */
int ml_slot_raise_notify_ticket(struct ml_access *access, const struct ml_member *member,
				u64 ticket)
{
	u64 __user *at = &slot_of(access->caller, member)->notify_ticket;
	u64 old;

	return load(access, old, at) ?: (old < ticket ? store(access, ticket, at) : 0);
}

static int write_count(struct ml_access *access, const struct ml_bucket *bucket, u32 kind,
		       u32 count)
{
	struct marklock_bucket __user *shown = bucket_of(access->caller, bucket);

	lockdep_assert_held(&bucket->lock);

	return shown ? store(access, count, &shown->sleepers[kind]) : 0;
}

/* Write both counts of @bucket. Returns 0 or -EFAULT. */
int ml_bucket_publish(struct ml_access *access, const struct ml_bucket *bucket)
{
	u32 kind;
	int err = 0;

	for (kind = 0; !err && kind < ML_KINDS; kind++)
		err = write_count(access, bucket, kind, bucket->queued[kind]);
	return err;
}

/*
 * Count a member that is about to join @queue. A count that is too high costs a needless request,
 * but one that is too low loses a wake-up: so this comes first, and the join cannot fail after it.
 * Returns 0 or -EFAULT.
 */
int ml_bucket_announce(struct ml_access *access, const struct ml_queue *queue)
{
	return write_count(access, queue->bucket, queue->kind,
			   queue->bucket->queued[queue->kind] + 1);
}

/*
 * Clear @cell of @bucket if it names the caller: by the time that PARK restarts after a signal, it
 * can be another thread's. Returns 0, -EAGAIN or -EFAULT.
 */
int ml_bucket_clear_cell(struct ml_access *access, const struct ml_bucket *bucket, u32 cell)
{
	struct marklock_bucket __user *shown = bucket_of(access->caller, bucket);
	u32 number = access->caller->id & MARKLOCK_FIELD_MAX(MARKLOCK_SLOT_BITS);
	int err;

	if (!shown)
		return 0;
	/* This is ordered after the count. Pairs with a waker, which reads the cells first. */
	err = exchange(access, &shown->cells[cell], number, 0);
	return err == -ESTALE ? 0 : err;
}

/*
 * Prepare to go on after @err, which is -EAGAIN or -EFAULT, with no lock held. Returns 0, -EFAULT if
 * the memory is not writable, or -EINTR. A caller that is being killed still finishes any request
 * that nobody prolongs on purpose, so that it does not leave half a notify.
 */
int ml_access_retry(struct ml_access *access, int err)
{
	if (err == -EFAULT && fault_in_safe_writeable(access->fault, sizeof(u32)))
		return -EFAULT;
	err = ml_yield();
	return err && ++access->retries > MARKLOCK_MAX_THREADS_PER_DOMAIN ? err : 0;
}
