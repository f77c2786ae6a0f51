// SPDX-License-Identifier: GPL-2.0
/* Domains: which threads belong together, and who may join. */
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/hash.h>
#include <linux/hashtable.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "internal.h"

static DEFINE_SPINLOCK(domains_lock);
static DEFINE_HASHTABLE(domains, 10);
static u64 last_id;

/*
 * The right to join a shared domain is the right to write to it, which the caller proves by its
 * mapping. No page is pinned: the file keeps the inode, and so the key, from being reused.
 */
static int domain_identify(struct ml_thread *thread, unsigned long base, bool shared,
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
	} else if (!(vma->vm_flags & VM_WRITE)) {
		err = -EACCES;
	} else if (!shared) {
		mmgrab(mm);
		thread->mm = mm;
		key->object = mm;
		key->offset = base;
	} else if (!(vma->vm_flags & VM_SHARED) || !vma->vm_file) {
		err = -EACCES;
	} else if (!S_ISREG(file_inode(vma->vm_file)->i_mode)) {
		/* Unrelated users of one device have one inode, and share no memory. */
		err = -EACCES;
	} else {
		thread->file = get_file(vma->vm_file);
		key->object = file_inode(thread->file);
		key->offset = ((u64)vma->vm_pgoff << PAGE_SHIFT) + (base - vma->vm_start);
	}

	mmap_read_unlock(mm);
	return err;
}

static void domain_unpin(struct ml_thread *thread)
{
	if (thread->file)
		fput(thread->file);
	else
		mmdrop(thread->mm);
}

static struct ml_domain *domain_get(const struct ml_domain_key *key)
{
	unsigned long hash = (unsigned long)key->object ^ hash_64(key->offset, 32);
	struct ml_domain *domain, *new;

	new = kzalloc(sizeof(*new), GFP_KERNEL_ACCOUNT);
	if (!new)
		return NULL;
	new->key = *key;
	new->users = 1;
	spin_lock_init(&new->lock);

	spin_lock(&domains_lock);
	hash_for_each_possible(domains, domain, node, hash) {
		if (domain->key.object == key->object && domain->key.offset == key->offset) {
			domain->users++;
			spin_unlock(&domains_lock);
			kfree(new);
			return domain;
		}
	}
	new->id = ++last_id;
	hash_add(domains, &new->node, hash);
	spin_unlock(&domains_lock);

	ml_stat_add(ML_STAT_DOMAINS, 1);
	return new;
}

static void domain_put(struct ml_domain *domain)
{
	bool last;

	spin_lock(&domains_lock);
	last = !--domain->users;
	if (last)
		hash_del(&domain->node);
	spin_unlock(&domains_lock);

	if (last) {
		ml_stat_add(ML_STAT_DOMAINS, -1);
		kfree(domain);
	}
}

static int thread_cmp_id(const void *id, const struct rb_node *node)
{
	return ml_cmp(*(const u64 *)id, rb_entry(node, struct ml_thread, by_id)->id);
}

static int thread_cmp(struct rb_node *new, const struct rb_node *node)
{
	return thread_cmp_id(&rb_entry(new, struct ml_thread, by_id)->id, node);
}

struct ml_thread *ml_domain_thread(struct ml_domain *domain, u64 id)
{
	lockdep_assert_held(&domain->lock);

	return rb_entry_safe(rb_find(&id, &domain->threads, thread_cmp_id), struct ml_thread,
			     by_id);
}

static int domain_add(struct ml_domain *domain, struct ml_thread *thread)
{
	int err = 0;

	if (ml_thread_current(domain->id))
		return -EEXIST;

	spin_lock(&domain->lock);
	if (domain->nr_threads == MARKLOCK_MAX_THREADS_PER_DOMAIN)
		err = -EAGAIN;
	else if (rb_find_add(&thread->by_id, &domain->threads, thread_cmp))
		err = -EEXIST;
	else
		domain->nr_threads++;
	spin_unlock(&domain->lock);
	return err;
}

int ml_domain_join(struct ml_thread *thread, unsigned long base, bool shared)
{
	struct ml_domain_key key;
	int err;

	err = domain_identify(thread, base, shared, &key);
	if (err)
		return err;

	thread->domain = domain_get(&key);
	if (!thread->domain) {
		err = -ENOMEM;
		goto unpin;
	}
	err = domain_add(thread->domain, thread);
	if (!err)
		return 0;

	domain_put(thread->domain);
unpin:
	domain_unpin(thread);
	return err;
}

/* Does not sleep: it runs in a tracepoint when @died. */
void ml_domain_leave(struct ml_thread *thread, bool died)
{
	struct ml_domain *domain = thread->domain;

	spin_lock(&domain->lock);
	rb_erase(&thread->by_id, &domain->threads);
	domain->nr_threads--;
	if (died)
		ml_monitors_alert(domain);
	spin_unlock(&domain->lock);

	domain_put(domain);
	domain_unpin(thread);
}
