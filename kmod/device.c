// SPDX-License-Identifier: GPL-2.0
/* /dev/marklock: copy in, validate, act, copy out. */
#include <linux/err.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "trace.h"

#define PARK_FLAGS                                                                                 \
	(MARKLOCK_PARK_WAIT | MARKLOCK_PARK_TIMED | MARKLOCK_PARK_BRIEF | MARKLOCK_PARK_REALTIME | \
	 MARKLOCK_PARK_NO_SLEEP | MARKLOCK_PARK_NO_QUEUE | MARKLOCK_PARK_ORDINARY)
#define WAKE_FLAGS   (MARKLOCK_WAKE_THREAD | MARKLOCK_WAKE_ANYWHERE)
#define NOTIFY_FLAGS (MARKLOCK_NOTIFY_ALL | MARKLOCK_NOTIFY_DEFERRED | MARKLOCK_NOTIFY_HELD)

static bool address_fits(u64 address)
{
	return address == (unsigned long)address;
}

/*
 * Read a request. One with results is also written back as it came, so that read-only memory is
 * refused before anything has changed.
 */
static int request_get(void *args, void __user *argp, unsigned int cmd)
{
	if (copy_from_user(args, argp, _IOC_SIZE(cmd)))
		return -EFAULT;
	if ((_IOC_DIR(cmd) & _IOC_READ) && copy_to_user(argp, args, _IOC_SIZE(cmd)))
		return -EFAULT;
	return 0;
}

static int do_attach(struct marklock_attach *args, struct marklock_attach __user *argp)
{
	struct ml_member *member;

	if (args->version != MARKLOCK_ABI_VERSION)
		return -EPROTONOSUPPORT;
	if ((args->flags & ~MARKLOCK_ATTACH_SHARED) || !args->thread || !IS_ALIGNED(args->base, 8))
		return -EINVAL;
	if (!address_fits(args->base) || !address_fits(args->slot) || !address_fits(args->buckets))
		return -EFAULT;
	if (!ml_tables_valid(args))
		return -EINVAL;

	member = ml_task_attach(args);
	if (IS_ERR(member))
		return PTR_ERR(member);

	args->domain = member->domain->id;
	if (copy_to_user(argp, args, sizeof(*args))) {
		ml_task_detach(member);
		return -EFAULT;
	}
	return 0;
}

static int do_detach(struct ml_member *member, const struct marklock_detach *args)
{
	if ((args->flags & ~MARKLOCK_DETACH_CLOSE) || args->padding)
		return -EINVAL;
	if ((args->flags & MARKLOCK_DETACH_CLOSE) && ml_member_close_process(member))
		return -EINTR;

	ml_task_detach(member);
	return 0;
}

static int do_park(struct ml_member *member, const struct marklock_park *args)
{
	bool timed = args->flags & MARKLOCK_PARK_TIMED;
	bool has_cells = member->buckets && !(args->flags & MARKLOCK_PARK_NO_QUEUE);

	if ((args->flags & ~PARK_FLAGS) || !member->slot)
		return -EINVAL;
	if (args->set && !(args->flags & MARKLOCK_PARK_WAIT))
		return -EINVAL;
	if (args->deadline > (timed ? KTIME_MAX : 0))
		return -EINVAL;
	if ((args->flags & MARKLOCK_PARK_REALTIME) && !timed)
		return -EINVAL;
	if (args->priority > MARKLOCK_PRIORITY_MAX || args->cell > (has_cells ? MARKLOCK_CELLS : 0))
		return -EINVAL;

	return ml_park(member, args);
}

static bool bound_valid(const struct marklock_bound *bound)
{
	return bound->priority <= MARKLOCK_PRIORITY_MAX && !bound->padding;
}

static int do_wake(struct ml_member *member, struct marklock_wake *args, void __user *argp)
{
	bool by_thread = args->flags & MARKLOCK_WAKE_THREAD;
	int err = 0;

	if ((args->flags & ~(by_thread ? WAKE_FLAGS : 0)) || args->padding ||
	    !bound_valid(&args->before))
		return -EINVAL;
	if (by_thread ? args->lock || args->before.ticket || !args->thread : args->thread != 0)
		return -EINVAL;

	if (!by_thread)
		err = ml_wake(member, args->lock, &args->before, &args->thread);
	else if (!ml_wake_thread(member->domain, args->thread,
				 args->flags & MARKLOCK_WAKE_ANYWHERE))
		args->thread = 0;
	if (err)
		return err;

	if (copy_to_user(argp, args, sizeof(*args)))
		return -EFAULT;
	return MARKLOCK_ANSWER | (args->thread ? 1 : 0);
}

static int do_notify(struct ml_member *member, struct marklock_notify *args, void __user *argp)
{
	int ended;

	if ((args->flags & ~NOTIFY_FLAGS) || !bound_valid(&args->before))
		return -EINVAL;

	ended = ml_notify(member, args);
	if (ended < 0)
		return ended;
	return copy_to_user(argp, args, sizeof(*args)) ? -EFAULT : MARKLOCK_ANSWER | ended;
}

static int do_handshake(struct ml_domain *domain, const struct marklock_handshake *args)
{
	bool everyone = args->flags & MARKLOCK_HANDSHAKE_DOMAIN;

	if ((args->flags & ~MARKLOCK_HANDSHAKE_DOMAIN) || args->padding)
		return -EINVAL;
	if (everyone != !args->thread)
		return -EINVAL;

	if (everyone)
		return ml_handshake_domain(domain);
	return ml_handshake_thread(domain, args->thread);
}

/* Fill in the results of QUERY for the live @member. */
static void describe(struct ml_member *member, struct marklock_query *args)
{
	if (!READ_ONCE(member->asleep)) {
		args->state = ml_on_cpu(member->task) ? MARKLOCK_THREAD_RUNNING :
							MARKLOCK_THREAD_OFF_CPU;
		return;
	}
	spin_lock(&member->lock);
	args->state = member->blocking.waiting ? MARKLOCK_THREAD_WAITING : MARKLOCK_THREAD_ENTERING;
	args->lock = member->blocking.lock;
	spin_unlock(&member->lock);
}

static int do_query(struct ml_domain *domain, struct marklock_query *args, void __user *argp)
{
	struct ml_member *member;
	bool exiting;

	if (args->flags)
		return -EINVAL;

	spin_lock(&domain->lock);
	member = ml_domain_member(domain, args->thread);
	exiting = member && ml_member_exiting(member);
	args->state = MARKLOCK_THREAD_GONE;
	args->lock = 0;
	if (member && !exiting)
		describe(member, args);
	spin_unlock(&domain->lock);

	/* GONE promises that the thread's stores are visible, and PF_EXITING is no release. */
	if (exiting && ml_handshake_thread(domain, args->thread))
		return -EINTR;

	return copy_to_user(argp, args, sizeof(*args)) ? -EFAULT : 0;
}

static int do_report(struct ml_domain *domain, const struct marklock_report *args)
{
	if (args->flags || args->owner != ml_short_id(args->owner))
		return -EINVAL;
	if (args->event != MARKLOCK_EVENT_REVOKE && (args->lock || args->owner))
		return -EINVAL;

	switch (args->event) {
	case MARKLOCK_EVENT_REVOKE:
		ml_stat_add(ML_STAT_REVOCATIONS, 1);
		if (trace_marklock_revoke_enabled())
			trace_marklock_revoke(args, ml_domain_tid(domain, args->owner));
		return 0;
	case MARKLOCK_EVENT_BULK_REBIAS:
		ml_stat_add(ML_STAT_BULK_REBIASES, 1);
		trace_marklock_bulk_rebias(args);
		return 0;
	case MARKLOCK_EVENT_BULK_REVOKE:
		ml_stat_add(ML_STAT_BULK_REVOKES, 1);
		trace_marklock_bulk_revoke(args);
		return 0;
	default:
		return -EINVAL;
	}
}

static int do_watch(struct ml_member *member, struct marklock_watch *args, void __user *argp)
{
	struct file *file;
	int err;

	if (args->flags || !IS_ALIGNED(args->entry, sizeof(u64)))
		return -EINVAL;

	args->fd = get_unused_fd_flags(O_CLOEXEC);
	if (args->fd < 0)
		return args->fd;
	file = ml_watcher_open(member, args);
	err = PTR_ERR_OR_ZERO(file);
	if (!err && copy_to_user(argp, args, sizeof(*args))) {
		fput(file);
		err = -EFAULT;
	}
	if (err) {
		put_unused_fd(args->fd);
		return err;
	}
	fd_install(args->fd, file);
	return MARKLOCK_ANSWER;
}

static int do_raise(struct ml_domain *domain, const struct marklock_raise *args)
{
	if ((args->flags & ~MARKLOCK_RAISE_PROBE) || args->padding)
		return -EINVAL;

	if (!ml_watcher_raise_id(domain, args->id, args->flags & MARKLOCK_RAISE_PROBE))
		return MARKLOCK_ANSWER;
	return MARKLOCK_ANSWER | 1;
}

static bool command_known(unsigned int cmd)
{
	return cmd == MARKLOCK_IOC_ATTACH || cmd == MARKLOCK_IOC_DETACH ||
	       cmd == MARKLOCK_IOC_PARK || cmd == MARKLOCK_IOC_WAKE || cmd == MARKLOCK_IOC_NOTIFY ||
	       cmd == MARKLOCK_IOC_HANDSHAKE || cmd == MARKLOCK_IOC_QUERY ||
	       cmd == MARKLOCK_IOC_REPORT || cmd == MARKLOCK_IOC_WATCH || cmd == MARKLOCK_IOC_RAISE;
}

static long device_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	void __user *argp = (void __user *)arg;
	struct ml_member *member;
	union {
		u64 domain; /* the first field of all but attach */
		struct marklock_attach attach;
		struct marklock_detach detach;
		struct marklock_park park;
		struct marklock_wake wake;
		struct marklock_notify notify;
		struct marklock_handshake handshake;
		struct marklock_query query;
		struct marklock_report report;
		struct marklock_watch watch;
		struct marklock_raise raise;
	} args;
	int err;

	if (!command_known(cmd))
		return -ENOTTY;
	err = request_get(&args, argp, cmd);
	if (err)
		return err;

	if (cmd == MARKLOCK_IOC_ATTACH)
		return do_attach(&args.attach, argp);

	member = ml_task_member(args.domain);
	if (!member)
		return -ENOENT;

	switch (cmd) {
	case MARKLOCK_IOC_DETACH:
		return do_detach(member, &args.detach);
	case MARKLOCK_IOC_PARK:
		return do_park(member, &args.park);
	case MARKLOCK_IOC_WAKE:
		return do_wake(member, &args.wake, argp);
	case MARKLOCK_IOC_NOTIFY:
		return do_notify(member, &args.notify, argp);
	case MARKLOCK_IOC_HANDSHAKE:
		return do_handshake(member->domain, &args.handshake);
	case MARKLOCK_IOC_REPORT:
		return do_report(member->domain, &args.report);
	case MARKLOCK_IOC_WATCH:
		return do_watch(member, &args.watch, argp);
	case MARKLOCK_IOC_RAISE:
		return do_raise(member->domain, &args.raise);
	default:
		return do_query(member->domain, &args.query, argp);
	}
}

static const struct file_operations device_fops = {
	.owner = THIS_MODULE,
	.open = nonseekable_open,
	.unlocked_ioctl = device_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "marklock",
	.fops = &device_fops,
	.mode = 0666,
};

static int __init marklock_init(void)
{
	int err;

	err = ml_domains_init();
	if (err)
		return err;
	err = ml_tasks_init();
	if (err)
		goto exit_domains;
	err = ml_proc_init();
	if (err)
		goto exit_tasks;
	err = misc_register(&device);
	if (err)
		goto exit_proc;
	return 0;

exit_proc:
	ml_proc_exit();
exit_tasks:
	ml_tasks_exit();
exit_domains:
	ml_domains_exit();
	return err;
}
module_init(marklock_init);

static void __exit marklock_exit(void)
{
	misc_deregister(&device);
	ml_proc_exit();
	ml_tasks_exit();
	ml_domains_exit();
}
module_exit(marklock_exit);

MODULE_DESCRIPTION("Monitors, parking and handshakes for marklock");
MODULE_LICENSE("GPL");
