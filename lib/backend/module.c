// SPDX-License-Identifier: MIT
/* The module back end: one ioctl for each operation, on one descriptor for the process. */
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backend/backend.h"
#include "domain/slot.h"

static u32 device = (u32)-1;

static int device_replace(u32 old)
{
	int fd;
	ML_SAVE_ERRNO_NO_CANCEL;

	fd = open(MARKLOCK_DEVICE, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return errno;
	if (!cas32(&device, old, (u32)fd) && load_relaxed(&device) != (u32)fd)
		close(fd);
	return 0;
}

int ml_module_open(void)
{
	return load_relaxed(&device) == (u32)-1 ? device_replace((u32)-1) : 0;
}

/* A daemon may have closed every descriptor. That detaches nobody, so any new one will do. */
static long request(unsigned long command, void *args)
{
	u32 fd = load_relaxed(&device);
	long result = ml_syscall(SYS_ioctl, (int)fd, (long)command, (long)args, 0, 0, 0);

	if ((result == -EBADF || result == -ENOTTY) && !device_replace(fd))
		result = ml_syscall(SYS_ioctl, (int)load_relaxed(&device), (long)command,
				    (long)args, 0, 0, 0);
	return result;
}

static void require(unsigned long command, void *args)
{
	long result;

	while ((result = request(command, args)) == -ENOMEM)
		ml_pause(NSEC_PER_MSEC);
	if (result < 0)
		ml_die(MARKLOCK_DEVICE " has stopped answering", (int)-result);
}

static int module_attach(struct ml_member *me)
{
	struct marklock_attach args = {
		.version = MARKLOCK_ABI_VERSION,
		.flags = me->domain->region ? MARKLOCK_ATTACH_SHARED : 0,
		.base = (uintptr_t)me->domain->header,
		.thread = me->identity,
		.slot = (uintptr_t)me->slot,
		.data_offset = me->domain->data_offset,
	};
	int err = (int)-request(MARKLOCK_IOC_ATTACH, &args);

	me->handle = args.domain;
	return err ? ml_fail(err, MARKLOCK_DEVICE " refuses the thread: %s", strerror(err)) : 0;
}

static void module_detach(struct ml_member *me)
{
	struct marklock_detach args = { .domain = me->handle };

	/* If this fails, the thread's exit does the same. */
	request(MARKLOCK_IOC_DETACH, &args);
}

static int module_park(struct ml_member *me, const struct ml_sleep *sleep)
{
	bool waiting = sleep->state & MARKLOCK_STATE_WAITING;
	struct marklock_park args = {
		.domain = me->handle,
		.lock = sleep->lock,
		.set = waiting ? load_relaxed(&me->slot->set) : 0,
		.ticket = me->slot->ticket,
		.holder = sleep->holder,
		.deadline = sleep->until,
		.guard = (uintptr_t)&me->slot->state,
		.expected = sleep->state,
		.flags = MARKLOCK_PARK_TIMED | (waiting ? MARKLOCK_PARK_WAIT : 0) |
			 (sleep->brief ? MARKLOCK_PARK_BRIEF : 0),
		.word = (uintptr_t)ml_address(me->domain, sleep->lock),
		.name = (uintptr_t)sleep->name,
		.class_name = (uintptr_t)sleep->class_name,
	};
	int err = (int)-request(MARKLOCK_IOC_PARK, &args);

	if (!err || err == EAGAIN || err == ETIMEDOUT || err == EOWNERDEAD)
		return err;
	if (err == ENOMEM)
		ml_pause(NSEC_PER_MSEC);
	else if (err != EINTR)
		ml_die(MARKLOCK_DEVICE " has stopped answering", err);
	return EAGAIN;
}

static bool module_unpark(struct ml_member *me, struct marklock_slot *slot)
{
	struct marklock_wake args = {
		.domain = me->handle,
		.thread = ml_identity(me->domain, slot),
		.flags = MARKLOCK_WAKE_THREAD,
	};

	require(MARKLOCK_IOC_WAKE, &args);
	return args.thread;
}

static u64 module_choose(struct ml_member *me, u64 lock)
{
	struct marklock_wake args = { .domain = me->handle, .lock = lock };

	require(MARKLOCK_IOC_WAKE, &args);
	return args.thread;
}

static void module_requeue(struct ml_member *me, u64 lock, u64 set, u64 ticket)
{
	struct marklock_notify args = {
		.domain = me->handle,
		.lock = lock,
		.set = set,
		.ticket = ticket,
	};

	require(MARKLOCK_IOC_NOTIFY, &args);
}

static void module_barrier(struct ml_member *me, u64 identity)
{
	struct marklock_handshake args = {
		.domain = me->handle,
		.thread = identity,
		.flags = identity ? 0 : MARKLOCK_HANDSHAKE_DOMAIN,
	};

	require(MARKLOCK_IOC_HANDSHAKE, &args);
}

static u32 query(struct ml_member *me, u64 identity)
{
	struct marklock_query args = { .domain = me->handle, .thread = identity };

	require(MARKLOCK_IOC_QUERY, &args);
	return args.state;
}

static bool module_alive(struct ml_member *me, u64 identity)
{
	return query(me, identity) != MARKLOCK_THREAD_GONE;
}

static bool module_running(struct ml_member *me, u64 identity)
{
	return query(me, identity) == MARKLOCK_THREAD_RUNNING;
}

static void module_report(struct ml_member *me, struct marklock_report *event)
{
	event->domain = me->handle;
	request(MARKLOCK_IOC_REPORT, event);
}

const struct ml_backend ml_module_backend = {
	.name = "module",
	.id = MARKLOCK_BACKEND_MODULE,
	.attach = module_attach,
	.detach = module_detach,
	.park = module_park,
	.unpark = module_unpark,
	.choose = module_choose,
	.requeue = module_requeue,
	.barrier = module_barrier,
	.alive = module_alive,
	.running = module_running,
	.report = module_report,
};
