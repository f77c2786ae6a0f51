// SPDX-License-Identifier: GPL-2.0
/* Taking a snapshot: which domains a reader may see, who is blocked in them, and behind whom. */
#include <linux/bsearch.h>
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/sort.h>

#include "snapshot.h"

/* A reader may see a whole domain if it may trace one member. This is the search for one. */
struct admission {
	const struct file *reader;
	pid_t process;
	struct file *region;
};

/* Whether @reader may trace @member. This follows ptrace_may_access(), which is not exported. */
static bool may_see(const struct file *reader, const struct ml_member *member)
{
	const struct cred *ours = reader->f_cred, *theirs;
	struct user_namespace *user_ns;
	bool own, dumpable, allowed;

	rcu_read_lock();
	theirs = __task_cred(member->task);
	own = uid_eq(ours->fsuid, theirs->uid) && uid_eq(ours->fsuid, theirs->euid) &&
	      uid_eq(ours->fsuid, theirs->suid) && gid_eq(ours->fsgid, theirs->gid) &&
	      gid_eq(ours->fsgid, theirs->egid) && gid_eq(ours->fsgid, theirs->sgid) &&
	      ours->user_ns == theirs->user_ns &&
	      cap_issubset(theirs->cap_permitted, ours->cap_effective);
	rcu_read_unlock();

	/* A drop of privilege clears the flag first. Pairs with the barrier in commit_creds(). */
	smp_rmb();
	rcu_read_lock();
	user_ns = ml_mm_user_ns(member->task, member->mm, &dumpable);
	allowed = (own && dumpable) || file_ns_capable(reader, user_ns, CAP_SYS_PTRACE);
	rcu_read_unlock();
	return allowed;
}

static bool admit(struct ml_member *member, void *data)
{
	struct admission *admission = data;
	pid_t process = task_tgid_vnr(member->task);

	if (!process || member->closed || !may_see(admission->reader, member))
		return false;
	admission->process = process;
	admission->region = member->file ? get_file(member->file) : NULL;
	return true;
}

static char *path_of(struct file *file)
{
	char *buffer = kmalloc(PATH_MAX, GFP_KERNEL_ACCOUNT), *path;

	if (!buffer)
		return NULL;
	path = d_path(file_user_path(file), buffer, PATH_MAX);
	path = kstrdup(IS_ERR(path) ? "" : path, GFP_KERNEL_ACCOUNT);
	kfree(buffer);
	return path;
}

static bool copy_member(struct ml_member *member, void *data)
{
	struct ml_domain_snapshot *copy = data;
	struct ml_thread_snapshot *thread = &copy->threads[copy->nr_threads];

	if (ml_member_exiting(member) || member->closed)
		return false;

	thread->domain = copy;
	ml_peek_pin(thread, member);
	return ++copy->nr_threads == copy->capacity;
}

static void describe_task(struct ml_thread_snapshot *thread)
{
	struct task_struct *task = thread->task;
	char state = task_state_to_char(task);

	thread->pid = task_tgid_vnr(task);
	thread->tid = task_pid_vnr(task);
	get_task_comm(thread->comm, task);
	if (state == 'T' || state == 't' || (READ_ONCE(task->jobctl) & JOBCTL_TRAP_FREEZE))
		thread->state = "stopped";
	else
		thread->state = state == 'R' ? "running" : "sleeping";
}

static int thread_cmp_short_id(const void *short_id, const void *thread)
{
	return ml_cmp(*(const u32 *)short_id,
		      ml_short_id(((const struct ml_thread_snapshot *)thread)->id));
}

/* Set @thread->holder or @thread->holder_dead, if the word of its lock tells. */
static void find_holder(struct ml_domain *domain, struct ml_domain_snapshot *copy,
			struct ml_thread_snapshot *thread)
{
	u32 word = ml_peek_word(thread), short_id = marklock_word_holder(word);
	struct ml_thread_snapshot *holder;

	thread->shared = marklock_word_tag(word) == MARKLOCK_TAG_SHARED;
	if (!short_id)
		return;

	holder = bsearch(&short_id, copy->threads, copy->nr_threads, sizeof(*holder),
			 thread_cmp_short_id);
	if (!holder) {
		/* It is dead, unless it joined after the copy was made, or let go before it left. */
		thread->holder_dead = !thread->shared && !ml_domain_tid(domain, short_id) &&
				      ml_peek_word(thread) == word;
	} else if (ml_peek_holds(holder, thread->blocking.lock, word) == ML_YES) {
		thread->holder = holder;
		holder->inherited = ml_peek_inherited(holder);
		thread->awaited = thread->shared ? ml_peek_awaited(holder) : 0;
	}
}

static int fill_domain(struct ml_snapshot *snapshot, struct ml_domain *domain,
		       struct ml_domain_snapshot *copy)
{
	int err = ml_domain_walk(domain, copy_member, copy);
	struct ml_thread_snapshot *thread;

	for (thread = copy->threads; !err && thread < copy->threads + copy->nr_threads; thread++) {
		describe_task(thread);
		thread->blocked |= ml_peek_blocked(thread);
		if (thread->blocked) {
			find_holder(domain, copy, thread);
			thread->lends = ml_peek_lends(thread);
			thread->name = ml_peek_text(thread, thread->blocking.name);
			thread->class_name = ml_peek_text(thread, thread->blocking.class_name);
			snapshot->nr_entries++;
		}
		err = ml_yield();
	}
	return err;
}

static int copy_domain(struct ml_snapshot *snapshot, struct ml_domain *domain,
		       const struct admission *admission)
{
	/* Leave room for some threads that join during the walk. */
	unsigned int capacity = READ_ONCE(domain->nr_members) * 9 / 8 + 2;
	struct ml_domain_snapshot *copy = kvzalloc(struct_size(copy, threads, capacity),
						   GFP_KERNEL_ACCOUNT);

	if (!copy)
		return -ENOMEM;
	list_add(&copy->node, &snapshot->domains);
	copy->id = domain->id;
	copy->process = admission->process;
	copy->capacity = capacity;
	if (admission->region) {
		copy->region = path_of(admission->region);
		if (!copy->region)
			return -ENOMEM;
	}
	return fill_domain(snapshot, domain, copy);
}

static int add_domain(struct ml_snapshot *snapshot, struct ml_domain *domain,
		      const struct file *reader)
{
	struct admission admission = { .reader = reader };
	int err = ml_domain_walk(domain, admit, &admission);

	if (!err && admission.process)
		err = copy_domain(snapshot, domain, &admission);
	if (admission.region)
		fput(admission.region);
	return err ?: ml_yield();
}

static int monitor_order(const struct ml_thread_snapshot *a, const struct ml_thread_snapshot *b)
{
	return ml_cmp(a->domain->id, b->domain->id) ?: ml_cmp(a->blocking.lock, b->blocking.lock);
}

static int entry_order(const void *left, const void *right)
{
	const struct ml_thread_snapshot *a = *(struct ml_thread_snapshot *const *)left;
	const struct ml_thread_snapshot *b = *(struct ml_thread_snapshot *const *)right;

	cond_resched(); /* sort() never does, and users decide how many entries there are */
	return monitor_order(a, b)					  ?:
		       ml_cmp(a->blocking.waiting, b->blocking.waiting)	  ?:
		       ml_cmp(b->blocking.priority, a->blocking.priority) ?:
		       ml_cmp(a->blocking.ticket, b->blocking.ticket);
}

#define for_each_copied(thread, copy, snapshot)                                                   \
	list_for_each_entry(copy, &(snapshot)->domains, node)                                     \
		for ((thread) = (copy)->threads; (thread) < (copy)->threads + (copy)->nr_threads; \
		     (thread)++)

/* Make the blocked threads the entries: by monitor, then contenders before waiters, by place. */
static int list_by_monitor(struct ml_snapshot *snapshot)
{
	struct ml_thread_snapshot *thread, *first = NULL;
	struct ml_domain_snapshot *copy;
	size_t i = 0;

	snapshot->entries = kvmalloc_array(snapshot->nr_entries,
					   sizeof(struct ml_thread_snapshot *), GFP_KERNEL_ACCOUNT);
	if (!snapshot->entries)
		return -ENOMEM;
	for_each_copied(thread, copy, snapshot)
	{
		if (thread->blocked)
			snapshot->entries[i++] = thread;
	}
	sort(snapshot->entries, snapshot->nr_entries, sizeof(struct ml_thread_snapshot *),
	     entry_order, NULL);

	for (i = 0; i < snapshot->nr_entries; i++) {
		thread = snapshot->entries[i];
		if (!first || monitor_order(first, thread))
			first = thread;
		if (thread == first && thread->shared) {
			thread->next_shared = thread->domain->first_shared;
			thread->domain->first_shared = thread;
		}
		thread->monitor = first;
		first->group_size++;
		first->nr_waiters += thread->blocking.waiting;
	}
	return 0;
}

/* List @thread with each shared monitor of its domain that it reads. @records is scratch space. */
static int add_readings(struct ml_thread_snapshot *thread, struct ml_records *records)
{
	unsigned int room = 2 * MARKLOCK_RECORDS; /* forged slots could claim any number */
	struct ml_thread_snapshot *monitor;

	ml_peek_records(thread, records);
	for (monitor = thread->domain->first_shared; monitor; monitor = monitor->next_shared) {
		enum ml_finding finding = ml_records_read(records, monitor->blocking.lock,
							  monitor->awaited);
		struct ml_reading *reading;

		if (finding == ML_NO)
			continue;
		if (finding == ML_UNKNOWN || !room) {
			monitor->nr_unsure += thread->monitor != monitor;
			continue;
		}
		reading = kmalloc(sizeof(*reading), GFP_KERNEL_ACCOUNT);
		if (!reading)
			return -ENOMEM;
		*reading = (struct ml_reading){ .next = monitor->readers, .thread = thread };
		monitor->readers = reading;
		thread->admitted |= thread->monitor == monitor;
		room--;
	}
	return ml_yield();
}

/* No word names a reader, so this looks at every thread of a domain that has a shared monitor. */
static int find_readers(struct ml_snapshot *snapshot)
{
	struct ml_records *records = kmalloc(sizeof(*records), GFP_KERNEL_ACCOUNT);
	int err = records ? 0 : -ENOMEM;
	struct ml_domain_snapshot *copy;
	unsigned int i;

	list_for_each_entry(copy, &snapshot->domains, node) {
		for (i = copy->first_shared ? copy->nr_threads : 0; i && !err; i--)
			err = add_readings(&copy->threads[i - 1], records);
	}
	kfree(records);
	return err;
}

/*
 * Fill the empty @snapshot with the domains that @reader may see. Returns 0, -ENOMEM or -EINTR. In
 * each case the caller must call ml_snapshot_unpin(), and later ml_snapshot_clear().
 */
int ml_snapshot_take(struct ml_snapshot *snapshot, const struct file *reader)
{
	struct ml_domain *domain = NULL;

	while ((domain = ml_domain_next(domain))) {
		int err = add_domain(snapshot, domain, reader);

		if (err) {
			ml_domain_unref(domain);
			return err;
		}
	}
	snapshot->now = ktime_get_ns();
	return list_by_monitor(snapshot) ?: find_readers(snapshot);
}

/* Drop the tasks and mms: a reader can keep its file open for ever, and must not keep those. */
void ml_snapshot_unpin(struct ml_snapshot *snapshot)
{
	struct ml_domain_snapshot *copy;
	struct ml_thread_snapshot *thread;

	for_each_copied(thread, copy, snapshot)
	{
		ml_peek_unpin(thread);
		cond_resched();
	}
}

/* Free all that an unpinned @snapshot has, and leave it empty. */
void ml_snapshot_clear(struct ml_snapshot *snapshot)
{
	struct ml_domain_snapshot *copy, *next;
	struct ml_thread_snapshot *thread;

	for_each_copied(thread, copy, snapshot)
	{
		while (thread->readers) {
			struct ml_reading *reading = thread->readers;

			thread->readers = reading->next;
			kfree(reading);
		}
		kfree(thread->name);
		kfree(thread->class_name);
		cond_resched();
	}
	list_for_each_entry_safe(copy, next, &snapshot->domains, node) {
		kfree(copy->region);
		kvfree(copy);
	}
	kvfree(snapshot->entries);
	*snapshot = (struct ml_snapshot){ .domains = LIST_HEAD_INIT(snapshot->domains) };
}
