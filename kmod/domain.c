// SPDX-License-Identifier: GPL-2.0
/* The table of domains, each domain's set of members, and when its workers run. */
#include <linux/slab.h>

#include "internal.h"

#define WATCH_INTERVAL_MS  50
#define PATROL_INTERVAL_MS 200

static struct workqueue_struct *workers;

static DEFINE_SPINLOCK(domains_lock);
/* A tree, since users choose the keys and could fill one bucket of a hash table. */
static struct rb_root domains = RB_ROOT;
static u64 last_id;

/* An RCU reader that has a member may read its domain's id. */
static void domain_free(struct ml_domain *domain)
{
	kfree(domain->buckets);
	kfree_rcu(domain, rcu);
}

/* Drop a reference that keeps only the structure alive, such as that of ml_domain_next(). */
void ml_domain_unref(struct ml_domain *domain)
{
	if (refcount_dec_and_test(&domain->refs))
		domain_free(domain);
}

static int domain_cmp_key(const void *key, const struct rb_node *node)
{
	const struct ml_domain_key *a = key, *b = &rb_entry(node, struct ml_domain, node)->key;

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

static struct ml_domain *domain_create(const struct ml_domain_key *key,
				       const struct ml_domain_workers *functions)
{
	struct ml_domain *domain = kzalloc(sizeof(*domain), GFP_KERNEL_ACCOUNT);
	unsigned int i;

	if (!domain)
		return NULL;
	domain->buckets = kcalloc(MARKLOCK_BUCKETS, sizeof(*domain->buckets), GFP_KERNEL_ACCOUNT);
	if (!domain->buckets) {
		kfree(domain);
		return NULL;
	}
	for (i = 0; i < MARKLOCK_BUCKETS; i++)
		spin_lock_init(&domain->buckets[i].lock);

	domain->key = *key;
	refcount_set(&domain->refs, 1);
	INIT_WORK(&domain->alert, functions->alert);
	INIT_DELAYED_WORK(&domain->watch, functions->watch);
	INIT_DELAYED_WORK(&domain->patrol, functions->patrol);
	INIT_DELAYED_WORK(&domain->lookout, functions->lookout);
	domain->tracer_came_at = READ_ONCE(ml_tracer_came_at);
	spin_lock_init(&domain->lock);
	seqcount_spinlock_init(&domain->members_seq, &domain->lock);
	return domain;
}

/*
 * Find or create the domain with @key, and count one more user of it. A new domain's work items
 * get @functions. Returns NULL if there is no memory.
 */
struct ml_domain *ml_domain_get(const struct ml_domain_key *key,
				const struct ml_domain_workers *functions)
{
	struct ml_domain *domain, *new;
	struct rb_node *old;

	spin_lock(&domains_lock);
	domain = rb_entry_safe(rb_find(key, &domains, domain_cmp_key), struct ml_domain, node);
	if (domain)
		domain->users++;
	spin_unlock(&domains_lock);
	if (domain)
		return domain;

	new = domain_create(key, functions);
	if (!new)
		return NULL;

	spin_lock(&domains_lock);
	old = rb_find_add(&new->node, &domains, domain_cmp);
	if (!old)
		new->id = ++last_id;
	domain = old ? rb_entry(old, struct ml_domain, node) : new;
	domain->users++;
	spin_unlock(&domains_lock);

	if (old)
		domain_free(new);
	else
		ml_stat_add(ML_STAT_DOMAINS, 1);
	return domain;
}

/* Count one more user of @domain, which has one that cannot go meanwhile. */
void ml_domain_keep(struct ml_domain *domain)
{
	spin_lock(&domains_lock);
	domain->users++;
	spin_unlock(&domains_lock);
}

/* Undo ml_domain_get() or ml_domain_keep(). The last user takes the domain out of the table. */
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

/*
 * Returns the member with @id, or NULL. The caller holds domain->lock or is an RCU reader, and the
 * member and its task stay valid for that long.
 */
struct ml_member *ml_domain_member(struct ml_domain *domain, u64 id)
{
	unsigned int seq;

	/* A search that races with a change to the tree can miss, but it ends, and finds no other. */
	do {
		struct rb_node *node;

		seq = read_seqcount_begin(&domain->members_seq);
		node = rcu_dereference_raw(domain->members.rb_node);
		while (node) {
			int order = member_cmp_id(&id, node);

			if (!order)
				return rb_entry(node, struct ml_member, by_id);
			node = order < 0 ? rcu_dereference_raw(node->rb_left) :
					   rcu_dereference_raw(node->rb_right);
		}
	} while (read_seqcount_retry(&domain->members_seq, seq));
	return NULL;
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

/* Returns the live member that a mark word with @short_id names, or NULL. */
struct ml_member *ml_domain_named(struct ml_domain *domain, u32 short_id)
{
	struct ml_member *member = member_from(domain, short_id);

	if (!member || ml_short_id(member->id) != short_id || ml_member_exiting(member))
		return NULL;
	return member;
}

/* Returns the TID, in the first PID namespace, of the live member with @short_id, or 0. */
pid_t ml_domain_tid(struct ml_domain *domain, u32 short_id)
{
	struct ml_member *member;
	pid_t tid;

	spin_lock(&domain->lock);
	member = ml_domain_named(domain, short_id);
	tid = member ? task_pid_nr(member->task) : 0;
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
	struct rb_node **link = &domain->members.rb_node, *parent = NULL;

	lockdep_assert_held(&domain->lock);

	if (domain->nr_members == MARKLOCK_MAX_THREADS_PER_DOMAIN)
		return -EAGAIN;
	while (*link) {
		int order = member_cmp_id(&member->id, *link);

		if (!order)
			return -EEXIST;
		parent = *link;
		link = order < 0 ? &parent->rb_left : &parent->rb_right;
	}

	/* Its barrier orders the id and the null links first. Pairs with ml_domain_member(). */
	write_seqcount_begin(&domain->members_seq);
	rb_link_node(&member->by_id, parent, link);
	rb_insert_color(&member->by_id, &domain->members);
	write_seqcount_end(&domain->members_seq);
	domain->nr_members++;
	member->deaths = domain->deaths;
	return 0;
}

/* Undo ml_domain_add(). After an RCU grace period, no other task can find @member by its id. */
void ml_domain_remove(struct ml_member *member)
{
	struct ml_domain *domain = member->domain;

	lockdep_assert_held(&domain->lock);

	write_seqcount_begin(&domain->members_seq);
	rb_erase(&member->by_id, &domain->members);
	write_seqcount_end(&domain->members_seq);

	/* Only members keep the module loaded, so no timer may outlast them. */
	if (--domain->nr_members)
		return;
	if (cancel_delayed_work(&domain->watch))
		refcount_dec(&domain->refs);
	if (cancel_delayed_work(&domain->patrol))
		refcount_dec(&domain->refs);
}

/* Have a worker run domain->alert. The caller has a reference. */
void ml_domain_alert_later(struct ml_domain *domain)
{
	refcount_inc(&domain->refs);
	if (!queue_work(workers, &domain->alert))
		refcount_dec(&domain->refs);
}

static void start_timer(struct ml_domain *domain, struct delayed_work *work, unsigned int ms)
{
	if (delayed_work_pending(work))
		return;
	refcount_inc(&domain->refs);
	if (!queue_delayed_work(workers, work, msecs_to_jiffies(ms)))
		refcount_dec(&domain->refs);
}

/* Include @bucket in the next run of domain->watch. */
void ml_domain_keep_watching(struct ml_domain *domain, const struct ml_bucket *bucket)
{
	if (test_bit(bucket - domain->buckets, domain->watched))
		return;
	set_bit(bucket - domain->buckets, domain->watched);
	/* A run that still seems pending will see the bit. Pairs with the workqueue's barrier. */
	smp_mb__after_atomic();
}

/* The caller, a member, has put a sleeper in an entry queue of @bucket, which it has locked. */
void ml_domain_watch(struct ml_domain *domain, const struct ml_bucket *bucket)
{
	ml_domain_keep_watching(domain, bucket);
	start_timer(domain, &domain->watch, WATCH_INTERVAL_MS);
}

/* At the end of a run of domain->watch, have another follow if there is anything to watch. */
void ml_domain_watch_again(struct ml_domain *domain)
{
	spin_lock(&domain->lock);
	if (domain->nr_members && !bitmap_empty(domain->watched, MARKLOCK_BUCKETS))
		start_timer(domain, &domain->watch, WATCH_INTERVAL_MS);
	spin_unlock(&domain->lock);
}

/* The caller, a member, has put a sleeper in a queue whose bucket it has locked. */
void ml_domain_patrol(struct ml_domain *domain)
{
	start_timer(domain, &domain->patrol, PATROL_INTERVAL_MS);
}

/* At the end of a run of domain->patrol that found a sleeper, have another follow. */
void ml_domain_patrol_again(struct ml_domain *domain)
{
	spin_lock(&domain->lock);
	if (domain->nr_members)
		ml_domain_patrol(domain);
	spin_unlock(&domain->lock);
}

/* Have domain->lookout run: at once for a @delay of 0, and otherwise after it unless it is pending. */
void ml_domain_look_out(struct ml_domain *domain, unsigned long delay)
{
	lockdep_assert_held(&domain->lock);

	refcount_inc(&domain->refs);
	if (delay ? !queue_delayed_work(workers, &domain->lookout, delay) :
		    mod_delayed_work(workers, &domain->lookout, 0))
		refcount_dec(&domain->refs);
}

int __init ml_domains_init(void)
{
	workers = alloc_workqueue("marklock", WQ_UNBOUND, 0);
	return workers ? 0 : -ENOMEM;
}

void ml_domains_exit(void)
{
	destroy_workqueue(workers);
}
