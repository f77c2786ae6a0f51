// SPDX-License-Identifier: MIT
/*
 * A thread joins a region at its first use of it, and leaves when it ends or the region is closed.
 * Its members form a list, in the order of their slots in its robust chain.
 */
#include <unistd.h>

#include "backend/backend.h"
#include "domain/record.h"
#include "thread/thread.h"

/* The first page of a thread's table of members has so many, as a power of two. */
#define FIRST_MEMBERS_BITS 5

/* Where @thread keeps its member of @domain. NULL if its table has not grown that far. */
static struct ml_member *place_in(struct ml_thread *thread, const struct ml_domain *domain)
{
	if (!ml_table_origin(&thread->members, domain->number))
		return NULL;
	return ml_table_at(&thread->members, struct ml_member, domain->number);
}

static struct ml_member *member_in(struct ml_thread *thread, const struct ml_domain *domain)
{
	struct ml_member *member = place_in(thread, domain);

	return member && member->domain == domain ? member : NULL;
}

/* The caller's member of @domain, or NULL if it has not joined. */
struct ml_member *ml_member_existing(const struct ml_domain *domain)
{
	ml_fork_notice();
	if (!ml_self)
		return NULL;
	return domain->region ? member_in(ml_self, domain) : &ml_self->private;
}

void ml_domain_put(struct ml_domain *domain)
{
	if (!--domain->references)
		domain->ops->destroy(domain);
}

static void unchain(const struct ml_member *member)
{
	struct marklock_slot *before = NULL;

	for (const struct ml_member *m = member->thread->private.next; m != member; m = m->next) {
		if (!m->evicted)
			before = m->slot;
	}
	ml_chain_unlink(&member->thread->chain, before, ml_slot_after(member));
}

static void member_free(struct ml_member **link)
{
	struct ml_member *member = *link;
	struct ml_domain *domain = member->domain;

	*link = member->next;
	ml_views_forget(member->thread, member);
	member->domain = NULL;
	ml_domain_put(domain);
}

/* The caller leaves a region, and its slot there with @status. */
static void member_leave(struct ml_member **link, u32 status)
{
	struct ml_member *me = *link;

	if (!me->evicted) {
		unchain(me);
		ml_slot_free(me->slot, me->domain, me->identity, status);
	}
	me->domain->backend->detach(me);
	member_free(link);
}

/* The caller leaves every region, and its slots with @status. */
void ml_members_leave(struct ml_thread *thread, u32 status)
{
	while (thread->private.next)
		member_leave(&thread->private.next, status);
}

/* For a thread that has died. Its slots stay as they are. */
void ml_members_forget(struct ml_thread *thread)
{
	while (thread->private.next)
		member_free(&thread->private.next);
}

static void leave_closed_regions(void)
{
	struct ml_member **link = &ml_self->private.next;

	while (*link) {
		if ((*link)->domain->closed)
			member_leave(link, MARKLOCK_LIFE_FREE);
		else
			link = &(*link)->next;
	}
}

static int member_add(struct ml_domain *domain, struct ml_member **result)
{
	struct ml_thread *thread = ml_self;
	struct ml_member *me;
	int err = 0;

	if (domain->read_only)
		return ml_fail(EROFS, "the region was opened read-only");
	/* The table has no gaps. */
	for (u32 number = 0; !err && number <= domain->number; number = number ? 2 * number : 1)
		err = ml_table_grow(&thread->members, sizeof(*me), FIRST_MEMBERS_BITS, number);
	if (err)
		return err;

	me = place_in(thread, domain);
	*me = (struct ml_member){ .domain = domain, .thread = thread };
	me->next = thread->private.next;
	err = ml_slot_claim(me);
	if (err) {
		me->domain = NULL;
		return err;
	}
	thread->private.next = me;
	domain->references++;

	err = domain->ops->joined(domain);
	if (err)
		member_leave(&thread->private.next, MARKLOCK_LIFE_FREE);
	else
		*result = me;
	return err;
}

static int member_join(struct ml_domain *domain, struct ml_member **member)
{
	int err;
	ML_SAVE_ERRNO_NO_CANCEL;

	err = ml_self ? 0 : ml_thread_start();
	*member = err ? NULL : ml_member_existing(domain);
	if (err || *member)
		return err;

	pthread_mutex_lock(&ml_threads_lock);
	leave_closed_regions();
	err = member_add(domain, member);
	pthread_mutex_unlock(&ml_threads_lock);
	return err;
}

/* The caller's member of @domain. It joins if it has to. */
int ml_member_of(struct ml_domain *domain, struct ml_member **member)
{
	*member = ml_member_existing(domain);
	return *member ? 0 : member_join(domain, member);
}

/* Leave a region as if by death: the next holder of each of the caller's locks gets EOWNERDEAD. */
void ml_member_abandon(const struct ml_domain *domain)
{
	struct ml_member *me = ml_member_existing(domain), **link;

	if (!me)
		return;

	pthread_mutex_lock(&ml_threads_lock);
	for (link = &ml_self->private.next; *link != me;)
		link = &(*link)->next;
	member_leave(link, MARKLOCK_LIFE_DEAD);
	pthread_mutex_unlock(&ml_threads_lock);
}

/* A thread that has released the word, and not yet its record, is out of the region already. */
static bool record_in_use(struct ml_member *member, u64 offset, struct marklock_record *record)
{
	return !ml_record_holds(record) || ml_word_may_name(member->domain, offset, member->id);
}

static bool has_died(const struct ml_thread *thread)
{
	const struct ml_member *private = &thread->private;

	return ml_occupant(&ml_private, private->slot) != private->identity ||
	       !ml_slot_probe(&ml_private, private->slot, private->identity);
}

static int check_idle(const struct ml_domain *domain)
{
	struct ml_thread *thread;
	u32 cursor = 0;

	while ((thread = ml_thread_next(&cursor))) {
		struct ml_member *member = member_in(thread, domain);

		if (!member)
			continue;
		if (has_died(thread))
			ml_members_forget(thread);
		else if (ml_records_walk(member, record_in_use))
			return ml_fail(EBUSY, "thread %d holds or waits for a lock in the region",
				       member->slot->who.tid);
	}
	return 0;
}

/* Returns EBUSY if a live thread of the process holds or waits for a lock in the region. */
int ml_domain_check_idle(const struct ml_domain *domain)
{
	int err;

	pthread_mutex_lock(&ml_threads_lock);
	err = check_idle(domain);
	pthread_mutex_unlock(&ml_threads_lock);
	return err;
}

/* The data of an idle region has moved. A slot with no hold means the same by either address. */
void ml_domain_set_origin(struct ml_domain *domain, uintptr_t origin)
{
	struct ml_thread *thread;
	u32 cursor = 0;

	domain->origin = origin;
	while ((thread = ml_thread_next(&cursor))) {
		const struct ml_member *member = member_in(thread, domain);

		if (member)
			store_relaxed(&member->slot->origin, origin);
	}
}

/* Close an idle region, and leave it. Returns whether other threads are still its members. */
bool ml_domain_close(struct ml_domain *domain)
{
	struct ml_thread *thread;
	u32 cursor = 0;

	domain->closed = true;
	if (ml_self)
		leave_closed_regions();
	while ((thread = ml_thread_next(&cursor))) {
		struct ml_member *member = member_in(thread, domain);

		if (member) {
			unchain(member);
			member->evicted = true;
		}
	}
	return domain->references > 1;
}

/*
 * Free the slots of a closed region's other members, through @alias, which is a second mapping of
 * its tables. The members themselves go when their threads next join a region, or end.
 */
void ml_domain_evict(struct ml_domain *domain, const struct ml_domain *alias)
{
	struct ml_thread *thread;
	u32 cursor = 0;

	while ((thread = ml_thread_next(&cursor))) {
		const struct ml_member *member = member_in(thread, domain);

		/* A thread may be short of clearing a record, which the next claimer then does. */
		if (member)
			ml_slot_free(ml_slot(alias, member->id), alias, member->identity,
				     MARKLOCK_LIFE_DEAD);
	}
}
