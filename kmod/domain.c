// SPDX-License-Identifier: GPL-2.0
/* The table of domains, and each domain's set of members. */
#include <linux/slab.h>

#include "internal.h"

static DEFINE_SPINLOCK(domains_lock);
/* A tree, since users choose the keys and could fill one bucket of a hash table. */
static struct rb_root domains = RB_ROOT;
static u64 last_id;

/* Drop a reference that keeps only the structure alive, such as that of ml_domain_next(). */
void ml_domain_unref(struct ml_domain *domain)
{
	if (refcount_dec_and_test(&domain->refs))
		kfree(domain);
}

static int domain_cmp_key(const struct ml_domain_key *a, const struct rb_node *node)
{
	const struct ml_domain_key *b = &rb_entry(node, struct ml_domain, node)->key;

	return ml_cmp((unsigned long)a->object, (unsigned long)b->object) ?:
		       ml_cmp(a->offset, b->offset);
}

static int domain_cmp(struct rb_node *new, const struct rb_node *node)
{
	return domain_cmp_key(&rb_entry(new, struct ml_domain, node)->key, node);
}

static int domain_cmp_after(const void *key, const struct rb_node *node)
{
	return domain_cmp_key(key, node) >= 0;
}

/*
 * Iterate over the domains. Drops the reference to @previous, which is NULL at first, and returns
 * the next domain with a reference, or NULL at the end.
 */
struct ml_domain *ml_domain_next(struct ml_domain *previous)
{
	struct ml_domain *domain;
	struct rb_node *node;

	spin_lock(&domains_lock);
	node = previous ? rb_find_first(&previous->key, &domains, domain_cmp_after) :
			  rb_first(&domains);
	domain = rb_entry_safe(node, struct ml_domain, node);
	if (domain)
		refcount_inc(&domain->refs);
	spin_unlock(&domains_lock);

	if (previous)
		ml_domain_unref(previous);
	return domain;
}

/*
 * Find or create the domain with @key, and count one more user of it. @alert is the function of a
 * new domain's work item. Returns NULL if there is no memory.
 */
struct ml_domain *ml_domain_get(const struct ml_domain_key *key, work_func_t alert)
{
	struct ml_domain *domain, *new;
	struct rb_node *old;

	new = kzalloc(sizeof(*new), GFP_KERNEL_ACCOUNT);
	if (!new)
		return NULL;
	new->key = *key;
	refcount_set(&new->refs, 1);
	INIT_WORK(&new->alert, alert);
	spin_lock_init(&new->lock);

	spin_lock(&domains_lock);
	old = rb_find_add(&new->node, &domains, domain_cmp);
	if (!old)
		new->id = ++last_id;
	domain = old ? rb_entry(old, struct ml_domain, node) : new;
	domain->users++;
	spin_unlock(&domains_lock);

	if (old)
		kfree(new);
	else
		ml_stat_add(ML_STAT_DOMAINS, 1);
	return domain;
}

/* Undo ml_domain_get(). The last user takes the domain out of the table. */
void ml_domain_put(struct ml_domain *domain)
{
	bool last;

	spin_lock(&domains_lock);
	last = !--domain->users;
	if (last)
		rb_erase(&domain->node, &domains);
	spin_unlock(&domains_lock);

	if (last) {
		ml_stat_add(ML_STAT_DOMAINS, -1);
		ml_domain_unref(domain);
	}
}

/* Members sort by their short ids first, so that one can be found by what a mark word holds. */
static int member_cmp_id(const void *id, const struct rb_node *node)
{
	return ml_cmp(ror64(*(const u64 *)id, MARKLOCK_THREAD_BITS),
		      ror64(rb_entry(node, struct ml_member, by_id)->id, MARKLOCK_THREAD_BITS));
}

static int member_cmp(struct rb_node *new, const struct rb_node *node)
{
	return member_cmp_id(&rb_entry(new, struct ml_member, by_id)->id, node);
}

/* Returns the member with @id, or NULL. It stays valid while the caller holds domain->lock. */
struct ml_member *ml_domain_member(struct ml_domain *domain, u64 id)
{
	lockdep_assert_held(&domain->lock);

	return rb_entry_safe(rb_find(&id, &domain->members, member_cmp_id), struct ml_member,
			     by_id);
}

static int member_cmp_from(const void *id, const struct rb_node *node)
{
	return member_cmp_id(id, node) > 0;
}

/* Returns the member with @id, or else the first that sorts after it, or NULL. */
static struct ml_member *member_from(struct ml_domain *domain, u64 id)
{
	lockdep_assert_held(&domain->lock);

	return rb_entry_safe(rb_find_first(&id, &domain->members, member_cmp_from),
			     struct ml_member, by_id);
}

/* Returns the TID, in the first PID namespace, of the live member with @short_id, or 0. */
pid_t ml_domain_tid(struct ml_domain *domain, u32 short_id)
{
	struct ml_member *member;
	pid_t tid = 0;

	spin_lock(&domain->lock);
	member = member_from(domain, short_id);
	if (member && ml_short_id(member->id) == short_id && !ml_member_exiting(member))
		tid = task_pid_nr(member->task);
	spin_unlock(&domain->lock);
	return tid;
}

/* Visit up to ML_BATCH members, from the id @from on. Returns the next id, or 0 at the end. */
static u64 walk_batch(struct ml_domain *domain, u64 from,
		      bool (*visit)(struct ml_member *member, void *data), void *data)
{
	struct ml_member *member = member_from(domain, from);
	unsigned int left;

	for (left = ML_BATCH; member && left; left--) {
		if (visit(member, data))
			return 0;
		member = rb_entry_safe(rb_next(&member->by_id), struct ml_member, by_id);
	}
	return member ? member->id : 0;
}

/*
 * Call @visit on each member, under domain->lock, until it returns true. The lock is dropped between
 * batches, so a member that comes or goes meanwhile may be missed. Returns 0, or -EINTR if the
 * caller is being killed.
 */
int ml_domain_walk(struct ml_domain *domain, bool (*visit)(struct ml_member *member, void *data),
		   void *data)
{
	u64 from = 0;

	for (;;) {
		spin_lock(&domain->lock);
		from = walk_batch(domain, from, visit, data);
		spin_unlock(&domain->lock);
		if (!from)
			return 0;
		if (ml_yield())
			return -EINTR;
	}
}

/* Put @member in its domain. Returns 0, -EAGAIN if that is full, or -EEXIST if the id is taken. */
int ml_domain_add(struct ml_member *member)
{
	struct ml_domain *domain = member->domain;

	lockdep_assert_held(&domain->lock);

	if (domain->nr_members == MARKLOCK_MAX_THREADS_PER_DOMAIN)
		return -EAGAIN;
	if (rb_find_add(&member->by_id, &domain->members, member_cmp))
		return -EEXIST;
	domain->nr_members++;
	return 0;
}

/* Undo ml_domain_add(). From then on, no other task can find @member. */
void ml_domain_remove(struct ml_member *member)
{
	struct ml_domain *domain = member->domain;

	lockdep_assert_held(&domain->lock);

	rb_erase(&member->by_id, &domain->members);
	domain->nr_members--;
}
