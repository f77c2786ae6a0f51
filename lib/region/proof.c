// SPDX-License-Identifier: MIT
/*
 * Proofs that a thread of a region is gone. docs/death.md has the cases that each is for. Whatever
 * cannot be proven counts as alive, and no proof rests on a descriptor or a PID being there still.
 */
#include <unistd.h>

#include "base/proc.h"
#include "region/filelock.h"

/* What the process knows of itself. Threads that race to learn it learn the same. */
static struct {
	bool known;
	u64 boot;
	u64 pid_ns;
	u64 time_ns;
	u64 started;
} self;

/* Without /proc, the boot and the PID namespace stay those of the process's parent. */
static void learn(void)
{
	u64 pid_ns, started;

	/* Pairs with the release below. */
	if (load_acquire(&self.known))
		return;

	if (!load_relaxed(&self.boot))
		store_relaxed(&self.boot, ml_boot());
	pid_ns = ml_namespace(ML_PROC_SELF "/ns/pid");
	if (pid_ns)
		store_relaxed(&self.pid_ns, pid_ns ^ self.boot);
	else
		cas64(&self.pid_ns, 0, ml_random());
	ml_process_started(getpid(), &started);
	store_relaxed(&self.started, started);
	store_relaxed(&self.time_ns, ml_namespace(ML_PROC_SELF "/ns/time"));
	store_release(&self.known, true);
}

/* In the child of a fork. One that cannot see its parent is in a new PID namespace. */
void ml_process_forked(void)
{
	self.known = false;
	if (!getppid())
		self.pid_ns = 0;
}

/* Complete the place of a region that has just been opened. */
void ml_process_identify(struct marklock_region *region)
{
	learn();
	region->process.place.boot = self.boot;
}

/* Make the process an active user, and give what a new thread of it publishes in its slot. */
int ml_process_describe(struct ml_domain *domain, struct marklock_process *process, u32 *flags)
{
	struct marklock_region *region = domain->region;

	learn();
	ml_filelock_set_active(region, true);
	*process = region->process;
	process->pid_ns = self.pid_ns;
	process->time_ns = self.time_ns;
	process->started = self.started;
	if (region->pins_hold)
		*flags |= MARKLOCK_SLOT_PINNED;
	return 0;
}

/* Whether the two are different files, or one file in different boots. */
bool ml_place_differs(const struct marklock_place *one, const struct marklock_place *other)
{
	/* A file of overlayfs and the one beneath it differ in nothing but their file system. */
	return (one->boot && other->boot && one->boot != other->boot) ||
	       one->inode != other->inode ||
	       (one->fs_type == other->fs_type && one->device != other->device);
}

static enum ml_sighting find_pin(struct marklock_region *region, u64 pin)
{
	return ml_filelock_find(region, ML_BYTE_PINS + pin % ML_NUMBERS);
}

/* For a pin that its process has taken on a file system where pins hold. */
bool ml_pin_gone(const struct ml_domain *domain, u64 pin)
{
	return domain->region->pins_hold && find_pin(domain->region, pin) == ML_ABSENT;
}

/* One reading of a slot. If a new thread tears it, the slot's life changes too. */
struct subject {
	struct marklock_process process;
	pid_t pid;
	pid_t tid;
	u32 flags;
};

/* Whether the start time of the process @pid can be compared with the subject's, and what it is. */
static bool read_start(const struct subject *subject, pid_t pid, u64 *started)
{
	/* A restore changes the namespace, so this does not go by what was learnt. */
	return pid > 0 && subject->process.started &&
	       subject->process.time_ns == ml_namespace(ML_PROC_SELF "/ns/time") &&
	       ml_process_started(pid, started);
}

static bool shares_pids(const struct subject *subject)
{
	learn();
	return subject->process.pid_ns == self.pid_ns;
}

/* Whether the kernel knows the subject's thread no more, or only as a zombie. */
static bool task_gone(const struct subject *subject)
{
	struct ml_task_status status;

	if (!shares_pids(subject))
		return false;
	return ml_task_missing(subject->pid, subject->tid) ||
	       (subject->tid == subject->pid &&
		ml_task_status(subject->pid, subject->tid, &status) && status.zombie);
}

static bool pid_reused(const struct subject *subject)
{
	u64 started;

	return shares_pids(subject) && read_start(subject, subject->pid, &started) &&
	       started != subject->process.started;
}

/*
 * For a process that has no ACTIVE lock: whether its pin may be that of a restored process. Where
 * its PID tells nothing, only a process that shares another's pin is taken to have ended.
 */
static bool may_be_back(struct marklock_region *region, const struct subject *subject)
{
	u64 started;

	if (find_pin(region, subject->process.pin) != ML_PRESENT || task_gone(subject))
		return false;
	if (shares_pids(subject) && read_start(subject, subject->pid, &started))
		return started != subject->process.started;
	return subject->process.pin == subject->process.number;
}

/*
 * The kernel marked the slot when its thread ended. But CRIU ends a process and later brings it
 * back, with its file locks and a new start time.
 */
static bool marked_for_good(struct marklock_region *region, const struct subject *subject)
{
	u64 started;
	pid_t pid;

	if (subject->flags & MARKLOCK_SLOT_EXITING)
		return true;
	/* Closing any descriptor of the file drops this lock, and a restore can do so too. */
	if (ml_filelock_find_active(region, subject->process.number, 1, &pid) != ML_PRESENT)
		return !may_be_back(region, subject);
	return (read_start(subject, pid, &started) && started == subject->process.started) ||
	       (pid == subject->pid && task_gone(subject));
}

/* The kernel follows no robust list that is unmapped or missing, or at an exec by a second thread. */
static bool gone_unmarked(struct marklock_region *region, const struct subject *subject)
{
	enum ml_sighting pin;
	pid_t pid;

	if (ml_filelock_find_active(region, subject->process.number, 1, &pid) == ML_PRESENT)
		return !(subject->flags & MARKLOCK_SLOT_ROBUST) && pid == subject->pid &&
		       task_gone(subject);

	pin = find_pin(region, subject->process.pin);
	if (pin == ML_ABSENT && (subject->flags & MARKLOCK_SLOT_PINNED) && region->pins_hold)
		return true;
	if (pin != ML_PRESENT && ml_place_differs(&subject->process.place, &region->process.place))
		return true;
	return task_gone(subject) || (pin != ML_PRESENT && pid_reused(subject));
}

/* Whether the thread that last occupied @slot will never run again. */
bool ml_thread_gone(const struct ml_domain *domain, const struct marklock_slot *slot)
{
	/* These loads follow the caller's acquire of the slot's life. */
	const struct subject subject = { slot->process, slot->who.pid, slot->who.tid,
					 load_relaxed(&slot->flags) };

	if (load_relaxed(&domain->header->format.version) == 1 && domain->format.version == 1)
		return ml_format1_thread_gone(domain->region, slot);
	if (ml_slot_marked(slot))
		return marked_for_good(domain->region, &subject);
	return gone_unmarked(domain->region, &subject);
}
