// SPDX-License-Identifier: GPL-2.0
/*
 * The life of a member, which is one task's part in one domain:
 *
 *	ml_member_create() -> ml_member_join() -> ml_member_leave()
 *
 * Only its own task calls these. Other tasks can find it from the join until it leaves.
 */
#include <linux/err.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "trace.h"

static const struct ml_domain_workers workers = {
	.alert = ml_alert_work,
	.watch = ml_watch_work,
	.patrol = ml_patrol_work,
	.lookout = ml_lookout_work,
};

static bool vma_shares_memory(const struct vm_area_struct *vma)
{
	const struct inode *inode;

	if (!(vma->vm_flags & VM_SHARED) || !vma->vm_file)
		return false;

	/* Unrelated users of a device or an anonymous inode have one inode, and share no memory. */
	inode = file_inode(vma->vm_file);
	return S_ISREG(inode->i_mode) && inode->i_sb->s_magic != ANON_INODE_FS_MAGIC;
}

/*
 * Work out the @key of the domain whose header the caller maps at @base, and give @member the
 * references that keep that key from being reused: the mm, and for a shared domain the file. No page
 * is pinned. The right to join a domain is the right to write to it, which the mapping proves.
 */
static int member_pin(struct ml_member *member, unsigned long base, bool shared,
		      struct ml_domain_key *key)
{
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	int err = 0;

	if (mmap_read_lock_killable(mm))
		return -EINTR;

	vma = vma_lookup(mm, base);
	if (!vma) {
		err = -EFAULT;
	} else if (!(vma->vm_flags & VM_WRITE) || (shared && !vma_shares_memory(vma))) {
		err = -EACCES;
	} else if (!shared) {
		key->object = mm;
		key->offset = base;
	} else {
		member->file = get_file(vma->vm_file);
		key->object = file_inode(member->file);
		key->offset = ((u64)vma->vm_pgoff << PAGE_SHIFT) + (base - vma->vm_start);
	}

	mmap_read_unlock(mm);
	if (err)
		return err;

	mmgrab(mm);
	member->mm = mm;
	return 0;
}

static void member_unpin(struct ml_member *member)
{
	if (member->file)
		fput(member->file);
	mmdrop(member->mm);
}

/* Make a member for the caller in the domain that @args names. Returns it, or an ERR_PTR(). */
struct ml_member *ml_member_create(const struct marklock_attach *args, struct ml_bell *bell)
{
	struct ml_member *member = kzalloc(sizeof(*member), GFP_KERNEL_ACCOUNT);
	struct ml_domain_key key;
	int err;

	if (!member)
		return ERR_PTR(-ENOMEM);
	member->task = current;
	member->bell = bell;
	member->id = args->thread;
	member->base = args->base;
	member->slot = args->slot;
	member->buckets = args->buckets;
	member->data_offset = args->data_offset;
	member->shared = args->flags & MARKLOCK_ATTACH_SHARED;
	spin_lock_init(&member->lock);

	err = member_pin(member, args->base, member->shared, &key);
	if (err)
		goto free;
	member->domain = ml_domain_get(&key, &workers);
	if (member->domain)
		return member;

	err = -ENOMEM;
	member_unpin(member);
free:
	kfree(member);
	return ERR_PTR(err);
}

/* Free a member that is not in its domain's set. Does not sleep. */
void ml_member_free(struct ml_member *member)
{
	if (member->closed)
		ml_domain_unref(member->domain);
	else
		ml_domain_put(member->domain);
	member_unpin(member);
	kfree(member->spare);
	kfree_rcu(member, rcu);
}

/* Show @member to its domain. Returns 0, -EAGAIN if that is full, or -EEXIST if the id is taken. */
int ml_member_join(struct ml_member *member)
{
	int err;

	spin_lock(&member->domain->lock);
	err = ml_domain_add(member);
	spin_unlock(&member->domain->lock);
	if (err)
		return err;

	ml_stat_add(ML_STAT_THREADS, 1);
	trace_marklock_attach(member);
	return 0;
}

struct closing {
	const struct mm_struct *mm;
	unsigned int count;
};

static bool close_member(struct ml_member *member, void *data)
{
	struct closing *closing = data;

	if (member->mm != closing->mm || !member->file)
		return false;
	fput(member->file);
	member->file = NULL;
	WRITE_ONCE(member->closed, true);
	refcount_inc(&member->domain->refs);
	closing->count++;
	return false;
}

/*
 * Make the members of @member's process give up the file. They stay in the domain, since one
 * may be in a request, but they no longer keep it in the table, where its key could be reused.
 * Returns 0, or -EINTR if the caller is being killed.
 */
int ml_member_close_process(struct ml_member *member)
{
	struct closing closing = { .mm = member->mm };
	struct ml_domain *domain = member->domain;
	struct file *file;
	int err;

	/* The key must outlast the puts below, and another closer can take @member's own file. */
	spin_lock(&domain->lock);
	file = member->file ? get_file(member->file) : NULL;
	spin_unlock(&domain->lock);
	if (!file)
		return 0;

	err = ml_domain_walk(domain, close_member, &closing);
	while (closing.count--)
		ml_domain_put(domain);
	fput(file);
	return err;
}

/*
 * Take @member out of its domain, and free it. Does not sleep. @alert_budget is NULL for a detach.
 * For a death it is the budget of ml_alert().
 */
void ml_member_leave(struct ml_member *member, unsigned int *alert_budget)
{
	struct ml_domain *domain = member->domain;

	spin_lock(&domain->lock);
	ml_domain_remove(member);
	/* Whoever sees the count sees it gone. Pairs with the acquire in ml_park(). */
	if (alert_budget)
		smp_store_release(&domain->deaths, domain->deaths + 1);
	if (alert_budget && domain->nr_watchers)
		ml_domain_look_out(domain, 0);
	spin_unlock(&domain->lock);

	ml_park_forget(member);
	if (alert_budget)
		ml_alert(domain, alert_budget);

	ml_member_free(member);
	ml_stat_add(ML_STAT_THREADS, -1);
}
