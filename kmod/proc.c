// SPDX-License-Identifier: GPL-2.0
/* /proc/marklock. docs/proc.md has the formats. A read from the start takes a new snapshot. */
#include <linux/ctype.h>
#include <linux/err.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>

#include "snapshot.h"

static struct proc_dir_entry *directory;

static void put_text(struct seq_file *file, const char *key, const char *text)
{
	seq_printf(file, " %s=", key);
	for (; text && *text; text++) {
		if (isascii(*text) && isgraph(*text) && *text != '\\' && *text != '=')
			seq_putc(file, *text);
		else
			seq_printf(file, "\\%03o", (u8)*text);
	}
}

static void put_thread(struct seq_file *file, const char *role,
		       const struct ml_thread_snapshot *thread)
{
	seq_printf(file, "  %s pid=%d tid=%d", role, thread->pid, thread->tid);
	put_text(file, "comm", thread->comm);
	seq_printf(file, " state=%s", thread->state);
}

static void put_blocked(struct seq_file *file, const char *role,
			const struct ml_thread_snapshot *thread)
{
	const struct ml_snapshot *snapshot = file->private;

	put_thread(file, role, thread);
	seq_printf(file, " blocked_ns=%llu", snapshot->now - thread->blocking.since);
}

static void put_lock(struct seq_file *file, const struct ml_thread_snapshot *thread)
{
	u64 lock = thread->blocking.lock, data = thread->data_offset;

	seq_printf(file, " domain=%llu", thread->domain->id);
	if (thread->domain->region)
		put_text(file, "region", thread->domain->region);
	else
		seq_printf(file, " process=%d", thread->domain->process);
	if (lock < data)
		seq_printf(file, " offset=-0x%llx", data - lock);
	else
		seq_printf(file, " offset=0x%llx", lock - data);
	put_text(file, "name", thread->name);
	put_text(file, "class", thread->class_name);
}

static void put_monitor(struct seq_file *file, const struct ml_thread_snapshot *first)
{
	const struct ml_totals *totals = &first->totals;
	const struct ml_reading *reading;

	seq_puts(file, "monitor");
	put_lock(file, first);
	seq_printf(file, " parks=%llu waits=%llu wakes=%llu blocked_ns=%llu", totals->parks,
		   totals->waits, totals->wakes, totals->blocked_ns);
	seq_printf(file, " contenders=%u waiters=%u", first->group_size - first->nr_waiters,
		   first->nr_waiters);
	if (first->nr_unsure)
		seq_printf(file, " unsure=%u", first->nr_unsure);
	seq_putc(file, '\n');

	for (reading = first->readers; reading; reading = reading->next) {
		put_thread(file, "reader", reading->thread);
		seq_putc(file, '\n');
	}
	if (first->holder && first->shared) {
		put_thread(file, "writer", first->holder);
		seq_puts(file, " closing=1\n");
	} else if (first->holder) {
		put_thread(file, "holder", first->holder);
		seq_printf(file, " inherited=%u\n", first->holder->inherited);
	} else if (first->holder_dead) {
		seq_puts(file, "  holder state=dead\n");
	}
}

static int monitors_show(struct seq_file *file, void *item)
{
	const struct ml_thread_snapshot *thread = item;

	if (thread->group_size)
		put_monitor(file, thread);
	put_blocked(file, thread->blocking.waiting ? "waiter" : "contender", thread);
	seq_printf(file, " priority=%u lends=%d%s\n", thread->blocking.priority, thread->lends,
		   ml_is_closing(thread) ? " closing=1" : "");
	return 0;
}

static int deadlocks_show(struct seq_file *file, void *item)
{
	const struct ml_thread_snapshot *thread = item;

	if (thread->mark != ML_IN_CYCLE) {
		seq_printf(file, "unsure pid=%d tid=%d", thread->pid, thread->tid);
		put_lock(file, thread);
		seq_putc(file, '\n');
		return 0;
	}

	if (thread->group_size)
		seq_printf(file, "deadlock threads=%u\n", thread->group_size);
	put_blocked(file, "thread", thread);
	put_lock(file, thread);
	seq_printf(file, " holder_pid=%d holder_tid=%d", thread->behind->pid, thread->behind->tid);
	if (thread->shared)
		seq_puts(file,
			 ml_is_closing(thread) ? " behind=reader closing=1" : " behind=writer");
	seq_putc(file, '\n');
	return 0;
}

static void *entry_at(const struct ml_snapshot *snapshot, loff_t pos)
{
	return pos < snapshot->nr_entries ? snapshot->entries[pos] : NULL;
}

static void *entries_start(struct seq_file *file, loff_t pos, bool only_cycles)
{
	struct ml_snapshot *snapshot = file->private;
	int err;

	if (pos)
		return entry_at(snapshot, pos);

	ml_snapshot_clear(snapshot);
	err = ml_snapshot_take(snapshot, file->file);
	if (!err && only_cycles)
		err = ml_snapshot_keep_cycles(snapshot);
	ml_snapshot_unpin(snapshot);
	if (!err)
		return entry_at(snapshot, 0);

	ml_snapshot_clear(snapshot);
	return ERR_PTR(err);
}

static void *monitors_start(struct seq_file *file, loff_t *pos)
{
	return entries_start(file, *pos, false);
}

static void *deadlocks_start(struct seq_file *file, loff_t *pos)
{
	return entries_start(file, *pos, true);
}

static void *entries_next(struct seq_file *file, void *item, loff_t *pos)
{
	return entry_at(file->private, ++*pos);
}

static void entries_stop(struct seq_file *file, void *item)
{
}

static const struct seq_operations monitors_ops = {
	.start = monitors_start,
	.next = entries_next,
	.stop = entries_stop,
	.show = monitors_show,
};

static const struct seq_operations deadlocks_ops = {
	.start = deadlocks_start,
	.next = entries_next,
	.stop = entries_stop,
	.show = deadlocks_show,
};

static int entries_open(struct inode *inode, struct file *file)
{
	struct ml_snapshot *snapshot = __seq_open_private(file, pde_data(inode), sizeof(*snapshot));

	if (!snapshot)
		return -ENOMEM;
	INIT_LIST_HEAD(&snapshot->domains);
	return 0;
}

static int entries_release(struct inode *inode, struct file *file)
{
	ml_snapshot_clear(((struct seq_file *)file->private_data)->private);
	return seq_release_private(inode, file);
}

static const struct proc_ops entries_ops = {
	.proc_open = entries_open,
	.proc_read_iter = seq_read_iter,
	.proc_lseek = seq_lseek,
	.proc_release = entries_release,
};

int __init ml_proc_init(void)
{
	directory = proc_mkdir("marklock", NULL);
	if (directory && proc_create_single("stats", 0444, directory, ml_stats_show) &&
	    proc_create_data("monitors", 0444, directory, &entries_ops, (void *)&monitors_ops) &&
	    proc_create_data("deadlocks", 0444, directory, &entries_ops, (void *)&deadlocks_ops))
		return 0;

	proc_remove(directory);
	return -ENOMEM;
}

void ml_proc_exit(void)
{
	proc_remove(directory);
}
