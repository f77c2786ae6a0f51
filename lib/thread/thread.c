// SPDX-License-Identifier: MIT
/*
 * Threads join a domain at their first use of it, and leave when they end.
 *
 * Only a thread that holds nothing leaves by itself. Any other is left for the kernel to declare
 * dead, and its memory is freed by whoever gets its private slot next.
 */
#include <stdlib.h>

#include "backend/backend.h"
#include "base/settings.h"
#include "domain/record.h"
#include "region/region.h"
#include "base/tsan.h"
#include "domain/slot.h"

#define KEYS_IN_THREAD 32

pthread_mutex_t ml_threads_lock = PTHREAD_MUTEX_INITIALIZER;
ML_TLS struct ml_thread *ml_self;

/* By private slot. */
static struct ml_thread *threads[ML_MAX_THREADS + 1];
static pthread_key_t exit_key;
static bool started;
static bool has_exit_key;

static int no_memory(void)
{
	return ml_fail(ENOMEM, "there is no memory for another thread");
}

static struct ml_thread **thread_entry(const struct ml_thread *thread)
{
	return &threads[thread->private.id & ML_MAX_THREADS];
}

/* Under ml_threads_lock, starting with a @cursor of 0. */
struct ml_thread *ml_thread_next(u32 *cursor)
{
	while (ml_private.header && ++*cursor <= ml_nr_slots(&ml_private)) {
		if (threads[*cursor])
			return threads[*cursor];
	}
	return NULL;
}

enum parting {
	LEAVING,    /* the thread itself, holding nothing */
	ABANDONING, /* the thread itself, as if it had died there */
	DEAD,
	FORKED, /* the slot and the anchor are the parent's */
};

static void member_remove(struct ml_member **link, enum parting how)
{
	struct ml_member *member = *link;

	*link = member->next;
	ml_views_forget(member->thread, member);
	/* Then the mapping can never go. */
	if ((how == LEAVING || how == ABANDONING) &&
	    !ml_slot_release(member, how == LEAVING ? MARKLOCK_LIFE_FREE : MARKLOCK_LIFE_DEAD))
		member->domain->region->references++;
	if (how == FORKED)
		member->domain->region->anchor = NULL;
	else
		ml_pulse_stop(member->domain->region, member->identity);
	ml_region_put(member->domain->region);
	free(member);
}

static void thread_free(struct ml_thread *thread, enum parting how)
{
	while (thread->private.next)
		member_remove(&thread->private.next, how);
	if (how == LEAVING) {
		ml_views_forget(thread, &thread->private);
		ml_slot_release(&thread->private, MARKLOCK_LIFE_FREE);
	}
	*thread_entry(thread) = NULL;
	ml_thread_dealloc(thread);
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

static void thread_exit(void *arg)
{
	struct ml_thread *thread = arg;
	bool holds = false;
	ML_SAVE_ERRNO_NO_CANCEL;

	pthread_mutex_lock(&ml_threads_lock);
	for (struct ml_member *member = &thread->private; member; member = member->next)
		holds |= ml_records_walk(member, any_record);

	if (holds && ml_tsan_present()) {
		/* No further round: in the last one, ThreadSanitizer has forgotten the thread. */
		for (struct ml_member *member = &thread->private; member; member = member->next)
			ml_records_walk(member, bequeath);
	} else if (holds) {
		/* Another destructor may yet release them, so ask for another round. */
		pthread_setspecific(exit_key, thread);
	} else {
		thread_free(thread, LEAVING);
		ml_self = NULL;
	}
	pthread_mutex_unlock(&ml_threads_lock);
}

/*
 * glibc calls the allocator to set any key but the first few, and under the preload the caller may
 * be the allocator. Threads can do without the key there: they then end as if they had died.
 */
static int exit_key_start(void)
{
	has_exit_key = !pthread_key_create(&exit_key, thread_exit);
	if (!ml_private.owner_field_offset && !has_exit_key)
		return ml_fail(EAGAIN, "the process has no thread-specific key left");
	if (ml_private.owner_field_offset && has_exit_key && exit_key >= KEYS_IN_THREAD) {
		pthread_key_delete(exit_key);
		has_exit_key = false;
	}
	started = true;
	return 0;
}

static int private_start(void)
{
	int err;

	if (ml_private.header)
		return 0;

	ml_settings_load();
	ml_private.format.stamp = ml_stamp_new();
	err = ml_private.backend ? 0 : ml_backend_choose(MARKLOCK_BACKEND_NONE, &ml_private);
	return err ?: ml_domain_populate(&ml_private);
}

static int thread_start(void)
{
	struct ml_thread *thread;
	int err = started ? 0 : exit_key_start();

	if (!err)
		err = private_start();
	if (err)
		return err;

	thread = ml_thread_alloc();
	if (!thread)
		return no_memory();
	thread->private = (struct ml_member){ .domain = &ml_private, .thread = thread };
	err = ml_slot_claim(&thread->private);
	if (err) {
		ml_thread_dealloc(thread);
		return err;
	}

	if (*thread_entry(thread))
		thread_free(*thread_entry(thread), DEAD);
	*thread_entry(thread) = thread;
	if (has_exit_key && pthread_setspecific(exit_key, thread)) {
		thread_free(thread, LEAVING);
		return no_memory();
	}
	ml_self = thread;
	return 0;
}

static int member_add(struct ml_domain *domain, struct ml_member **result)
{
	struct ml_member *member;
	int err;

	if (domain->region->read_only)
		return ml_fail(EROFS, "the region was opened read-only");

	member = calloc(1, sizeof(*member));
	if (!member)
		return no_memory();
	*member = (struct ml_member){ .domain = domain, .thread = ml_self };
	err = ml_slot_claim(member);
	if (err) {
		free(member);
		return err;
	}

	domain->region->references++;
	member->next = ml_self->private.next;
	ml_self->private.next = member;
	*result = member;
	return 0;
}

/*
 * Closing a region cannot take other threads out of it: one may still be reading its record on
 * the way out of an exit, and each has a robust mutex there. So they leave when they next pass.
 */
static void leave_closed_regions(void)
{
	struct ml_member **link = &ml_self->private.next;

	while (*link) {
		if ((*link)->domain->region->opens)
			link = &(*link)->next;
		else
			member_remove(link, LEAVING);
	}
}

static struct ml_member *member_in(struct ml_thread *thread, const struct ml_domain *domain)
{
	struct ml_member *member = thread ? &thread->private : NULL;

	while (member && member->domain != domain)
		member = member->next;
	return member;
}

struct ml_member *ml_member_existing(const struct ml_domain *domain)
{
	return member_in(ml_self, domain);
}

static int member_join(struct ml_domain *domain, struct ml_member **member)
{
	int err = 0;
	ML_SAVE_ERRNO_NO_CANCEL;

	ml_fork_start();
	pthread_mutex_lock(&ml_threads_lock);
	if (!ml_self)
		err = thread_start();
	if (!err) {
		leave_closed_regions();
		*member = &ml_self->private;
		if (domain->region)
			err = member_add(domain, member);
	}
	pthread_mutex_unlock(&ml_threads_lock);
	return err;
}

int ml_member_of(struct ml_domain *domain, struct ml_member **member)
{
	*member = ml_member_existing(domain);
	return *member ? 0 : member_join(domain, member);
}

/* The next holder of each lock that the caller has in a region will get EOWNERDEAD. */
void ml_member_abandon(const struct ml_domain *domain)
{
	struct ml_member **link;

	if (!ml_member_existing(domain))
		return;

	pthread_mutex_lock(&ml_threads_lock);
	for (link = &ml_self->private.next; (*link)->domain != domain;)
		link = &(*link)->next;
	member_remove(link, ABANDONING);
	pthread_mutex_unlock(&ml_threads_lock);
}

/* A thread that has released the word, and not yet its record, is out of the region already. */
static bool record_in_use(struct ml_member *member, u64 offset, struct marklock_record *record)
{
	u32 kind = ml_record_kind(record);

	return kind == MARKLOCK_KIND_RESERVED || ml_word_names(member->domain, offset, member->id);
}

/* Run @if_idle unless a live thread holds or waits in @domain, and leave the region if it closed. */
int ml_threads_leave(struct ml_domain *domain, int (*if_idle)(struct marklock_region *region))
{
	struct ml_thread *thread;
	u32 cursor = 0;
	int err = 0;

	pthread_mutex_lock(&ml_threads_lock);
	while (!err && (thread = ml_thread_next(&cursor))) {
		struct ml_member *member = member_in(thread, domain);

		if (!member)
			continue;
		if (ml_vigil_over(thread->private.slot))
			thread_free(thread, DEAD);
		else if (ml_records_walk(member, record_in_use))
			err = ml_fail(EBUSY, "thread %d holds or waits for a lock in the region",
				      member->slot->who.tid);
	}
	if (!err)
		err = if_idle(domain->region);
	if (!err && ml_self)
		leave_closed_regions();
	pthread_mutex_unlock(&ml_threads_lock);
	return err;
}

/* The child has no hold on a lock that it shares with its parent. */
static bool disown_shared(struct ml_member *member, u64 offset, struct marklock_record *record)
{
	if (!ml_memory_is_private((uintptr_t)offset))
		ml_record_remove(member->domain, member->slot, offset, record);
	return false;
}

/* In the child of a fork, where every other thread counts as dead. */
void ml_threads_forked(void)
{
	struct ml_thread *thread;
	u32 cursor = 0;

	while ((thread = ml_thread_next(&cursor))) {
		ml_records_walk(&thread->private, disown_shared);
		if (thread != ml_self) {
			thread->private.slot->robust.word = FUTEX_OWNER_DIED;
			thread_free(thread, FORKED);
			continue;
		}
		while (thread->private.next)
			member_remove(&thread->private.next, FORKED);
		ml_views_forget(thread, &thread->private);
		thread->hash_state = 0;
		ml_slot_inherit(&thread->private);
	}
}
