// SPDX-License-Identifier: MIT
/*
 * A thread joins the private domain at its first use of any lock, and leaves when it ends.
 *
 * Only a thread that holds nothing leaves by itself. Any other is left for the kernel to declare
 * dead, and its memory is freed by whoever gets its private slot next.
 */
#include <limits.h>

#include "backend/backend.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/tsan.h"
#include "domain/beacon.h"
#include "domain/record.h"
#include "queue/queue.h"
#include "queue/watcher.h"
#include "thread/thread.h"

/* glibc calls the allocator to set any key beyond these. */
#define KEYS_IN_THREAD 32

pthread_mutex_t ml_threads_lock = PTHREAD_MUTEX_INITIALIZER;
u32 ml_sleepers_watched;

/* Brings the beacon into each program that takes this file from the static library. */
__attribute__((used)) static const uintptr_t *const beacon = ml_beacon;

/* Pointers to them, by private slot. */
static struct ml_table threads;
static pthread_key_t exit_key;
static bool has_exit_key;
static bool started;

/* NULL if the table has not grown that far. */
static struct ml_thread **thread_entry(u32 id)
{
	u32 number = id & ML_MAX_THREADS;

	return ml_table_origin(&threads, number) ?
		       ml_table_at(&threads, struct ml_thread *, number) :
		       NULL;
}

/* Each thread in turn, live or dead, starting with a @cursor of 0. Then NULL. */
struct ml_thread *ml_thread_next(u32 *cursor)
{
	while (started && ++*cursor <= ml_nr_slots(&ml_private)) {
		struct ml_thread **entry = thread_entry(*cursor);

		if (entry && *entry)
			return *entry;
	}
	return NULL;
}

static void leave_private(struct ml_thread *thread, u32 status)
{
	struct ml_member *me = &thread->private;

	ml_robust_stop(me->slot);
	ml_slot_free(me->slot, &ml_private, me->identity, status);
	ml_private.backend->detach(me);
}

static void thread_free(struct ml_thread *thread)
{
	*thread_entry(thread->private.id) = NULL;
	ml_thread_dealloc(thread);
}

/* The caller leaves each of its slots with @status. */
static void thread_leave(struct ml_thread *thread, u32 status)
{
	ml_members_leave(thread, status);
	ml_chain_stop(&thread->chain);
	ml_view_adopt(NULL);
	leave_private(thread, status);
	thread_free(thread);
}

static bool any_record(struct ml_member *member unused_arg, u64 offset unused_arg,
		       struct marklock_record *record unused_arg)
{
	return true;
}

/* For ThreadSanitizer, a holder's end comes before whatever the next holder does. */
static bool bequeath(struct ml_member *member, u64 offset,
		     struct marklock_record *record unused_arg)
{
	ml_tsan_release(ml_address(member->domain, offset));
	return false;
}

/* Call @fn on each record of @thread, until it returns true. */
static bool walk_records(struct ml_thread *thread, ml_record_fn *fn)
{
	for (struct ml_member *member = &thread->private; member; member = member->next) {
		if (!member->evicted && ml_records_walk(member, fn))
			return true;
	}
	return false;
}

/* Returns whether the kernel will mark each of its slots. */
static bool announce_exit(struct ml_thread *thread)
{
	u32 flags = MARKLOCK_SLOT_ROBUST;

	if (ml_private.recovers_from_death && ml_private.backend->id == MARKLOCK_BACKEND_FUTEX)
		ml_futex_expect_death(thread->private.slot);
	ml_raise_held(&thread->private);
	for (struct ml_member *member = &thread->private; member; member = member->next) {
		if (!member->evicted)
			flags &= __atomic_or_fetch(&member->slot->flags, MARKLOCK_SLOT_EXITING,
						   __ATOMIC_RELAXED);
	}
	return flags;
}

static void thread_exit(void *arg)
{
	struct ml_thread *thread = arg;
	ML_SAVE_ERRNO_NO_CANCEL;

	pthread_mutex_lock(&ml_threads_lock);
	if (!walk_records(thread, any_record)) {
		thread_leave(thread, MARKLOCK_LIFE_FREE);
	} else if (!announce_exit(thread) &&
		   ++thread->destructor_rounds == PTHREAD_DESTRUCTOR_ITERATIONS) {
		thread_leave(thread, MARKLOCK_LIFE_DEAD);
	} else if (ml_tsan_present()) {
		/* No further round: in the last one, ThreadSanitizer has forgotten the thread. */
		walk_records(thread, bequeath);
	} else {
		/* Another destructor may yet release its locks, so ask for another round. */
		pthread_setspecific(exit_key, thread);
	}
	pthread_mutex_unlock(&ml_threads_lock);
}

/* Where setting the key could call the allocator and must not, threads end as if they had died. */
static int exit_key_start(void)
{
	has_exit_key = has_exit_key || !pthread_key_create(&exit_key, thread_exit);
	if (ml_private.may_allocate && !has_exit_key)
		return ml_fail(EAGAIN, "the process has no thread-specific key left");
	if (!ml_private.may_allocate && has_exit_key && exit_key >= KEYS_IN_THREAD) {
		pthread_key_delete(exit_key);
		has_exit_key = false;
	}
	return 0;
}

static int grow_threads(u32 number)
{
	return ml_table_grow(&threads, sizeof(struct ml_thread *), 9, number);
}

/* After a failure, or a fork in the middle, this can run again. */
static int private_start(void)
{
	int err = exit_key_start();

	ml_settings_load();
	ml_private.format.stamp = ml_stamp_new();
	if (!err && !ml_private.backend)
		err = ml_backend_choose(MARKLOCK_BACKEND_NONE, &ml_private);
	if (!err)
		err = grow_threads(0) ?: ml_domain_populate(&ml_private);
	started = !err;
	return err;
}

static int thread_create(void)
{
	struct ml_thread *thread = ml_thread_alloc(), **entry;
	int err;

	if (!thread)
		return ml_no_memory();
	thread->private = (struct ml_member){ .domain = &ml_private, .thread = thread };
	err = ml_slot_claim(&thread->private);
	if (!err && grow_threads(thread->private.id & ML_MAX_THREADS)) {
		leave_private(thread, MARKLOCK_LIFE_FREE);
		err = ENOMEM;
	}
	if (err) {
		ml_thread_dealloc(thread);
		return err;
	}

	entry = thread_entry(thread->private.id);
	if (*entry) {
		ml_members_forget(*entry);
		thread_free(*entry);
	}
	*entry = thread;
	ml_view_adopt(thread);
	return 0;
}

/* Make the caller a member of the private domain, and set ml_self. */
int ml_thread_start(void)
{
	int err = ml_fork_start();

	if (err)
		return err;
	pthread_mutex_lock(&ml_threads_lock);
	err = (started ? 0 : private_start()) ?: thread_create();
	pthread_mutex_unlock(&ml_threads_lock);

	/* This may call the allocator, and that a lock. If it fails, the thread ends as if it died. */
	if (!err && has_exit_key)
		pthread_setspecific(exit_key, ml_self);
	return err;
}

/* The child has no hold on a lock that it shares with its parent. */
static bool disown_shared(struct ml_member *member, u64 offset, struct marklock_record *record)
{
	if (!ml_memory_is_private((uintptr_t)offset))
		ml_record_remove(member->domain, member->slot, offset, record);
	return false;
}

/* The members of a thread in the parent's regions, whose slots are the parent's. */
static void drop_members(struct ml_thread *thread)
{
	for (u32 i = 0; i < ML_VIEWS; i++)
		thread->views[i] = thread->suspended;
	thread->private.next = NULL;
	/* The list may be in the middle of a change, and so the table is cleared. */
	for (u32 i = 0; !(i >> ML_TABLE_BITS) && ml_table_origin(&thread->members, i); i++)
		ml_table_at(&thread->members, struct ml_member, i)->domain = NULL;
	thread->chain = (struct ml_robust_chain){ 0 };
}

/* In the child of a fork, where every other thread counts as dead, whatever it was doing. */
void ml_threads_forked(void)
{
	struct ml_thread *thread;
	u32 cursor = 0;

	ml_robust_forked();
	ml_watchers_forked();
	if (!started)
		return;

	ml_for_each_slot(slot, &ml_private) {
		struct ml_member member = { .domain = &ml_private, .slot = slot };

		member.id = ml_id(ml_identity(&ml_private, slot));
		if (!ml_private.owns_all_memory)
			ml_records_walk(&member, disown_shared);
		if (!ml_self || slot != ml_self->private.slot)
			slot->robust.word = FUTEX_OWNER_DIED;
	}
	ml_queues_forget(&ml_private);
	ml_sleepers_watched = 0;
	while ((thread = ml_thread_next(&cursor))) {
		thread->watched = (struct ml_watched){ 0 };
		drop_members(thread);
		if (thread != ml_self)
			thread_free(thread);
	}
	if (ml_self) {
		ml_view_suspend();
		ml_self->hash_state = 0;
		ml_slot_inherit(&ml_self->private);
	}
}
