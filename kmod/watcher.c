// SPDX-License-Identifier: GPL-2.0
/*
 * Watchers: files that a poll finds readable once they have been raised. A watcher belongs to its
 * file and to no task, and like a member it keeps its domain in the table. The library knows what each
 * one watches, and raises it by name. lookout.c raises it for what no request can tell.
 */
#include <linux/anon_inodes.h>
#include <linux/err.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "watcher.h"

static int watcher_cmp_id(const void *id, const struct rb_node *node)
{
	return ml_cmp(*(const u64 *)id, rb_entry(node, struct ml_watcher, node)->id);
}

static int watcher_cmp(struct rb_node *new, const struct rb_node *node)
{
	return watcher_cmp_id(&rb_entry(new, struct ml_watcher, node)->id, node);
}

static int watcher_cmp_from(const void *id, const struct rb_node *node)
{
	return watcher_cmp_id(id, node) > 0;
}

/* Returns the watcher with @id, or else the next, with a reference; or NULL. */
struct ml_watcher *ml_watcher_get_from(struct ml_domain *domain, u64 id)
{
	struct ml_watcher *watcher;

	spin_lock(&domain->lock);
	watcher = rb_entry_safe(rb_find_first(&id, &domain->watchers, watcher_cmp_from),
				struct ml_watcher, node);
	if (watcher)
		refcount_inc(&watcher->refs);
	spin_unlock(&domain->lock);
	return watcher;
}

void ml_watcher_put(struct ml_watcher *watcher)
{
	if (!refcount_dec_and_test(&watcher->refs))
		return;
	mmdrop(watcher->mm);
	kfree(watcher);
}

void ml_watcher_raise(struct ml_watcher *watcher)
{
	/* Fully ordered, so the raiser's stores come first. Pairs with the exchange in a read. */
	atomic64_inc_return(&watcher->count);
	wake_up_interruptible_poll(&watcher->readers, EPOLLIN | EPOLLRDNORM);
}

/* Raise the watcher @id, or with @probe only look for it. Returns whether there is one. */
bool ml_watcher_raise_id(struct ml_domain *domain, u64 id, bool probe)
{
	struct ml_watcher *watcher = ml_watcher_get_from(domain, id);
	bool found = watcher && watcher->id == id;

	if (found && !probe)
		ml_watcher_raise(watcher);
	if (watcher)
		ml_watcher_put(watcher);
	return found;
}

static __poll_t watcher_poll(struct file *file, poll_table *table)
{
	struct ml_watcher *watcher = file->private_data;

	poll_wait(file, &watcher->readers, table);
	/* Joining the queue comes before the load. Pairs with the increase in ml_watcher_raise(). */
	smp_mb();
	return atomic64_read(&watcher->count) ? EPOLLIN | EPOLLRDNORM : 0;
}

static ssize_t watcher_read(struct file *file, char __user *to, size_t size, loff_t *position)
{
	struct ml_watcher *watcher = file->private_data;
	u64 count;

	if (size < sizeof(count))
		return -EINVAL;
	while (!(count = atomic64_xchg(&watcher->count, 0))) {
		if (file->f_flags & O_NONBLOCK)
			return -EAGAIN;
		if (wait_event_interruptible(watcher->readers, atomic64_read(&watcher->count)))
			return -ERESTARTSYS;
	}
	if (!copy_to_user(to, &count, sizeof(count)))
		return sizeof(count);

	ml_watcher_raise(watcher);
	return -EFAULT;
}

/* As with an eventfd, a write raises it. What is written does not matter. */
static ssize_t watcher_write(struct file *file, const char __user *from, size_t size,
			     loff_t *position)
{
	if (size != sizeof(u64))
		return -EINVAL;
	ml_watcher_raise(file->private_data);
	return size;
}

/* Returns 0, -EAGAIN if the domain has too many watchers, or -EEXIST if the id is taken. */
static int watcher_list(struct ml_watcher *watcher)
{
	struct ml_domain *domain = watcher->domain;
	int err = 0;

	spin_lock(&domain->lock);
	watcher->deaths = domain->deaths;
	if (domain->nr_watchers == MARKLOCK_MAX_WATCHERS_PER_DOMAIN)
		err = -EAGAIN;
	else if (rb_find_add(&watcher->node, &domain->watchers, watcher_cmp))
		err = -EEXIST;
	else
		domain->nr_watchers++;
	if (!err && watcher->shared)
		ml_domain_look_out(domain, ML_LOOKOUT_INTERVAL);
	spin_unlock(&domain->lock);
	return err;
}

static void watcher_unlist(struct ml_watcher *watcher)
{
	struct ml_domain *domain = watcher->domain;

	spin_lock(&domain->lock);
	rb_erase(&watcher->node, &domain->watchers);
	/* A watcher's file keeps the module loaded, so the timer may not outlast the last one. */
	if (!--domain->nr_watchers && cancel_delayed_work(&domain->lookout))
		refcount_dec(&domain->refs);
	spin_unlock(&domain->lock);
}

/* Let go of the domain, and drop the first reference, of a watcher that is not listed. */
static void watcher_end(struct ml_watcher *watcher)
{
	ml_domain_put(watcher->domain);
	if (watcher->region)
		fput(watcher->region);
	ml_watcher_put(watcher);
}

static int watcher_release(struct inode *inode, struct file *file)
{
	watcher_unlist(file->private_data);
	watcher_end(file->private_data);
	return 0;
}

static const struct file_operations watcher_fops = {
	.owner = THIS_MODULE,
	.poll = watcher_poll,
	.read = watcher_read,
	.write = watcher_write,
	.release = watcher_release,
	.llseek = noop_llseek,
};

/* Make @watcher a user of the domain of @caller. False if the caller's process has closed that. */
static bool keep_domain(struct ml_watcher *watcher, struct ml_member *caller)
{
	struct ml_domain *domain = caller->domain;

	spin_lock(&domain->lock);
	if (!caller->closed) {
		ml_domain_keep(domain);
		watcher->domain = domain;
		watcher->region = caller->file ? get_file(caller->file) : NULL;
	}
	spin_unlock(&domain->lock);
	return watcher->domain;
}

static struct ml_watcher *watcher_create(struct ml_member *caller,
					 const struct marklock_watch *args)
{
	struct ml_watcher *watcher = kzalloc(sizeof(*watcher), GFP_KERNEL_ACCOUNT);

	if (!watcher)
		return ERR_PTR(-ENOMEM);
	if (!keep_domain(watcher, caller)) {
		kfree(watcher);
		return ERR_PTR(-ENOENT);
	}

	mmgrab(caller->mm);
	watcher->mm = caller->mm;
	watcher->id = args->id;
	watcher->entry = args->entry;
	watcher->origin = args->origin;
	watcher->base = caller->base;
	watcher->data_offset = caller->data_offset;
	watcher->shared = caller->shared;
	refcount_set(&watcher->refs, 1);
	init_waitqueue_head(&watcher->readers);
	return watcher;
}

/* Make a watcher in the domain of @caller. Returns its file, or an ERR_PTR(). */
struct file *ml_watcher_open(struct ml_member *caller, const struct marklock_watch *args)
{
	struct ml_watcher *watcher = watcher_create(caller, args);
	struct file *file;
	int err;

	if (IS_ERR(watcher))
		return ERR_CAST(watcher);
	err = watcher_list(watcher);
	if (err) {
		watcher_end(watcher);
		return ERR_PTR(err);
	}

	file = anon_inode_getfile("[marklock]", &watcher_fops, watcher, O_RDWR | O_NONBLOCK);
	if (IS_ERR(file)) {
		watcher_unlist(watcher);
		watcher_end(watcher);
	}
	return file;
}
