// SPDX-License-Identifier: MIT
/*
 * The module back end: one ioctl for each operation.
 *
 * A process can lose the module at any time, to a chroot, a limit or a seccomp filter. Its first
 * request that fails moves the whole domain to futexes: from then on everybody sleeps on one, and
 * a waker tries both places. A thread that was asleep in the module at that moment, and whose waker
 * cannot reach it there, wakes at its next recheck.
 *
 * A thread that could not attach has no ML_SLOT_ATTACHED. The module would call it gone and leave
 * it out of barriers, so it is never asked about such a thread.
 */
#include "backend/backend.h"

/* The private domain's number in the module, for stand-ins. */
static u64 private_handle;

static bool on_futexes(const struct ml_domain *domain)
{
	return ml_domain_flagged(domain, ML_DOMAIN_FUTEXES);
}

static bool attached(const struct marklock_slot *slot)
{
	return load_relaxed(&slot->backend_flags) & ML_SLOT_ATTACHED;
}

/* A filter that the program has added may kill for ioctl(2), and private locks can do without. */
static bool shunned(const struct ml_domain *domain)
{
	return !domain->region && ml_sandbox_tightened();
}

/* Attach the caller to @domain as @identity. Returns the domain's handle, or 0. */
static u64 attach_as(const struct ml_domain *domain, u64 identity, const struct marklock_slot *slot)
{
	struct marklock_attach args = {
		.version = MARKLOCK_ABI_VERSION,
		.flags = domain->region ? MARKLOCK_ATTACH_SHARED : 0,
		.base = (uintptr_t)domain->header,
		.thread = identity,
		.slot = (uintptr_t)slot,
		.data_offset = domain->data_offset,
	};

	return ml_device_request(MARKLOCK_IOC_ATTACH, &args) ? 0 : args.domain;
}

/* Attach under a name that no thread with a slot has. Returns the domain's handle, or 0. */
static u64 attach_briefly(const struct ml_domain *domain)
{
	return attach_as(domain, (ml_random() | 1) << MARKLOCK_THREAD_BITS, NULL);
}

/* If this fails, the thread's exit does the same. */
static void detach_from(u64 handle, u32 flags)
{
	struct marklock_detach args = { .domain = handle, .flags = flags };

	ml_device_request(MARKLOCK_IOC_DETACH, &args);
}

/* A stand-in may have interrupted a call in which its thread is attached. If not, it attaches. */
static long request_as_stand_in(const struct ml_domain *domain, unsigned long command, u64 *args)
{
	long result;
	u64 handle;

	*args = load_relaxed(&private_handle);
	result = ml_device_request(command, args);
	if (result != -ENOENT)
		return result;

	handle = attach_briefly(domain);
	if (!handle)
		return -ENOENT;
	*args = handle;
	result = ml_device_request(command, args);
	detach_from(handle, 0);
	return result;
}

/* Make a request whose first field is @args. Fills in the handle. Returns the result, or -errno. */
static long try_request(struct ml_member *me, unsigned long command, u64 *args)
{
	if (unlikely(shunned(me->domain)))
		return -EPERM;
	if (unlikely(!me->handle))
		return me->thread ? -ENOENT : request_as_stand_in(me->domain, command, args);
	*args = me->handle;
	return ml_device_request(command, args);
}

/* As try_request(), but a failure moves the domain to futexes. True on success. */
static bool request(struct ml_member *me, unsigned long command, u64 *args)
{
	if (likely(try_request(me, command, args) >= 0))
		return true;
	ml_domain_flag(me->domain, ML_DOMAIN_FUTEXES);
	return false;
}

static int module_attach(struct ml_member *me)
{
	struct ml_domain *domain = me->domain;
	bool wanted = domain->region || (!on_futexes(domain) && ml_may_call(ML_CALL_IOCTL));

	me->handle = wanted ? attach_as(domain, me->identity, me->slot) : 0;
	/* The release of the slot's life publishes both flags. */
	store_relaxed(&me->slot->backend_flags, me->handle ? ML_SLOT_ATTACHED : 0);
	if (!me->handle) {
		ml_domain_flag(domain, ML_DOMAIN_FUTEXES);
		/* In a region nobody could revoke this thread's biases quickly. */
		if (domain->region || !ml_membarrier_expected())
			store_relaxed(&domain->has_barrier, false);
	} else if (!domain->region) {
		store_relaxed(&private_handle, me->handle);
	}
	return 0;
}

static void module_detach(struct ml_member *me)
{
	if (me->handle && !shunned(me->domain))
		detach_from(me->handle, 0);
}

static void module_close(struct ml_domain *domain)
{
	u64 handle = attach_briefly(domain);

	if (handle)
		detach_from(handle, MARKLOCK_DETACH_CLOSE);
}

/* Returns a verdict of park(), or another errno. */
static int park_in_module(struct ml_member *me, const struct ml_sleep *sleep)
{
	bool waiting = sleep->state & MARKLOCK_STATE_WAITING;
	struct marklock_park args = {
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

	return (int)-try_request(me, MARKLOCK_IOC_PARK, &args.domain);
}

/* Whether @verdict came from the module. A filter can answer with any errno, at once. */
static bool verdict_is_real(struct ml_member *me, const struct ml_sleep *sleep, int verdict)
{
	struct marklock_park invalid = { .flags = UINT32_MAX };

	if (verdict && verdict != EAGAIN && verdict != EINTR && verdict != ETIMEDOUT &&
	    verdict != EOWNERDEAD)
		return false;
	return !ml_sleep_undisturbed(me, sleep) || ml_now() >= sleep->until ||
	       try_request(me, MARKLOCK_IOC_PARK, &invalid.domain) == -EINVAL;
}

static int module_park(struct ml_member *me, const struct ml_sleep *sleep)
{
	while (!on_futexes(me->domain)) {
		int verdict = park_in_module(me, sleep);

		if (!verdict_is_real(me, sleep, verdict))
			ml_domain_flag(me->domain, ML_DOMAIN_FUTEXES);
		else if (verdict != EINTR)
			return verdict;
		else if (!ml_sleep_undisturbed(me, sleep))
			return EAGAIN;
		else if (ml_now() >= sleep->until)
			return ETIMEDOUT;
	}
	return ml_futex_backend.park(me, sleep);
}

static bool module_unpark(struct ml_member *me, struct marklock_slot *slot)
{
	struct marklock_wake args = {
		.thread = ml_identity(me->domain, slot),
		.flags = MARKLOCK_WAKE_THREAD,
	};

	if (on_futexes(me->domain) && ml_futex_backend.unpark(me, slot))
		return true;
	return attached(slot) && request(me, MARKLOCK_IOC_WAKE, &args.domain) && args.thread;
}

static u64 module_choose(struct ml_member *me, u64 lock)
{
	struct marklock_wake args = { .lock = lock };

	if (on_futexes(me->domain) || !request(me, MARKLOCK_IOC_WAKE, &args.domain))
		return 0;
	return args.thread;
}

static void module_requeue(struct ml_member *me, u64 lock, u64 set, u64 ticket)
{
	struct marklock_notify args = { .lock = lock, .set = set, .ticket = ticket };

	if (!on_futexes(me->domain))
		request(me, MARKLOCK_IOC_NOTIFY, &args.domain);
}

/* Whether the module knows the live thread @identity, or for 0 every live thread. */
static bool module_knows(const struct ml_domain *domain, u64 identity)
{
	if (identity)
		return attached(ml_slot(domain, identity));
	/* A thread that is yet to set the flag is yet to run the fence in occupy(). */
	if (!on_futexes(domain))
		return true;
	ml_for_each_slot(slot, domain) {
		if (ml_occupant(domain, slot) && !attached(slot))
			return false;
	}
	return true;
}

static bool module_barrier(struct ml_member *me, u64 identity)
{
	struct marklock_handshake args = {
		.thread = identity,
		.flags = identity ? 0 : MARKLOCK_HANDSHAKE_DOMAIN,
	};

	if (on_futexes(me->domain) && ml_futex_backend.barrier(me, identity))
		return true;
	if (!module_knows(me->domain, identity))
		return false;
	return request(me, MARKLOCK_IOC_HANDSHAKE, &args.domain) ||
	       ml_futex_backend.barrier(me, identity);
}

/* The state of a thread. One about which the module cannot be asked is alive and off its CPU. */
static u32 query(struct ml_member *me, u64 identity)
{
	struct marklock_query args = { .thread = identity, .state = MARKLOCK_THREAD_OFF_CPU };

	if (module_knows(me->domain, identity))
		request(me, MARKLOCK_IOC_QUERY, &args.domain);
	return args.state;
}

static bool module_alive(struct ml_member *me, u64 identity)
{
	return query(me, identity) != MARKLOCK_THREAD_GONE;
}

static bool module_running(struct ml_member *me, u64 identity)
{
	return !on_futexes(me->domain) && query(me, identity) == MARKLOCK_THREAD_RUNNING;
}

static void module_report(struct ml_member *me, struct marklock_report *event)
{
	if (!on_futexes(me->domain))
		try_request(me, MARKLOCK_IOC_REPORT, &event->domain);
}

const struct ml_backend ml_module_backend = {
	.name = "module",
	.id = MARKLOCK_BACKEND_MODULE,
	.attach = module_attach,
	.detach = module_detach,
	.close = module_close,
	.park = module_park,
	.unpark = module_unpark,
	.choose = module_choose,
	.requeue = module_requeue,
	.barrier = module_barrier,
	.alive = module_alive,
	.running = module_running,
	.report = module_report,
};
