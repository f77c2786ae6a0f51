// SPDX-License-Identifier: MIT
/*
 * The module back end: one ioctl for each operation.
 *
 * A process can lose the module at any time, to a chroot, a limit or a seccomp filter. Its first
 * request that fails moves the whole domain to futexes: from then on everybody sleeps on one, in
 * no queue, and a waker scans the slots and tries both places. The module notices the move within
 * 200 ms, and wakes those that still sleep in it.
 *
 * A thread that could not attach has no ML_SLOT_ATTACHED. The module would call it gone and leave
 * it out of barriers, so it is never asked about such a thread.
 */
#include "backend/backend.h"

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
		.buckets = (uintptr_t)domain->header->buckets,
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
static long request_as_stand_in(const struct ml_domain *domain, unsigned long command, __u64 *args)
{
	long result;
	u64 handle;

	*args = load_relaxed(&domain->handle);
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
static long try_request(struct ml_member *me, unsigned long command, __u64 *args)
{
	if (unlikely(shunned(me->domain)))
		return -EPERM;
	if (unlikely(!me->handle))
		return me->thread ? -ENOENT : request_as_stand_in(me->domain, command, args);
	*args = me->handle;
	return ml_device_request(command, args);
}

/* As try_request(), but a failure moves the domain to futexes. True on success. */
static bool request(struct ml_member *me, unsigned long command, __u64 *args)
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
	} else {
		store_relaxed(&domain->handle, me->handle);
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

/*
 * Make a request that the module signs. Returns its answer, or -EINTR. Anything else has not come
 * from the module, and gives -ENODEV and moves the domain to futexes.
 */
static long signed_request(struct ml_member *me, unsigned long command, __u64 *args)
{
	long result = try_request(me, command, args);

	if (likely(ml_device_answered(result)))
		return result & ~MARKLOCK_ANSWER_MASK;
	/* A filter can answer with EINTR too, but does so to an invalid request as well. */
	if (result == -EINTR &&
	    try_request(me, MARKLOCK_IOC_PARK,
			&(&(struct marklock_park){ .flags = UINT32_MAX })->domain) == -EINVAL)
		return -EINTR;
	ml_domain_flag(me->domain, ML_DOMAIN_FUTEXES);
	return -ENODEV;
}

static long request_park(struct ml_member *me, const struct ml_sleep *sleep, u32 flags)
{
	bool waiting = sleep->state & MARKLOCK_STATE_WAITING;
	bool timed = sleep->until != ML_NEVER;
	struct marklock_park args = {
		.lock = sleep->lock,
		.set = waiting ? load_relaxed(&me->slot->set) : 0,
		.ticket = me->slot->ticket,
		.holder = sleep->holder,
		.deadline = timed ? sleep->until_real ?: sleep->until : 0,
		.state = sleep->state,
		.flags = flags | (waiting ? MARKLOCK_PARK_WAIT : 0) |
			 (timed ? MARKLOCK_PARK_TIMED : 0) |
			 (sleep->until_real ? MARKLOCK_PARK_REALTIME : 0) |
			 (sleep->brief ? MARKLOCK_PARK_BRIEF : 0),
		.priority = (u32)min_u64(me->slot->priority, MARKLOCK_PRIORITY_MAX),
		.word = (uintptr_t)ml_address(me->domain, sleep->lock),
		.name = (uintptr_t)sleep->name,
		.class_name = (uintptr_t)sleep->class_name,
	};
	u64 key = waiting ? args.set : args.lock;

	/* After a signal, the cell may be another thread's. */
	if (sleep->cell && !(flags & MARKLOCK_PARK_NO_QUEUE) &&
	    load_relaxed(&ml_bucket(me->domain, key)->cells[sleep->cell - 1]) ==
		    ml_slot_number(me->domain, me->slot))
		args.cell = sleep->cell;
	return signed_request(me, MARKLOCK_IOC_PARK, &args.domain);
}

static bool module_enqueue(struct ml_member *me, const struct ml_sleep *sleep)
{
	return !on_futexes(me->domain) &&
	       request_park(me, sleep, MARKLOCK_PARK_NO_SLEEP) == MARKLOCK_WOKE_CHANGED &&
	       ml_sleep_undisturbed(me, sleep);
}

static void module_announce(struct ml_member *me, const struct ml_sleep *sleep)
{
	if (!on_futexes(me->domain))
		request_park(me, sleep, MARKLOCK_PARK_NO_SLEEP | MARKLOCK_PARK_NO_QUEUE);
}

static enum marklock_wakeup module_park(struct ml_member *me, const struct ml_sleep *sleep)
{
	long result = -EINTR;

	if (on_futexes(me->domain) && (sleep->watched || sleep->nap))
		return ml_futex_sleep(me, sleep);

	while (result == -EINTR && !on_futexes(me->domain)) {
		int type = ml_cancel_begin(sleep);

		result = request_park(me, sleep,
				      (sleep->nap ? MARKLOCK_PARK_NO_QUEUE : 0) |
					      (sleep->if_ordinary ? MARKLOCK_PARK_ORDINARY : 0));
		ml_cancel_end(sleep, type);
	}
	/* After a move to futexes, the caller has to come back with a watch. */
	return result < 0 ? MARKLOCK_WOKE_CHANGED : (enum marklock_wakeup)result;
}

static bool wake_thread(struct ml_member *me, const struct marklock_slot *slot, u32 flags)
{
	struct marklock_wake args = {
		.thread = ml_identity(me->domain, slot),
		.flags = MARKLOCK_WAKE_THREAD | flags,
	};

	return attached(slot) && signed_request(me, MARKLOCK_IOC_WAKE, &args.domain) > 0;
}

static bool module_unpark(struct ml_member *me, struct marklock_slot *slot)
{
	bool moved = on_futexes(me->domain);

	return (moved && ml_futex_backend.unpark(me, slot)) || wake_thread(me, slot, 0);
}

static void module_alert(struct ml_member *me, struct marklock_slot *slot)
{
	/* The other domain may be on either back end. */
	ml_futex_backend.alert(me, slot);
	wake_thread(me, slot, MARKLOCK_WAKE_ANYWHERE);
}

static enum ml_choice choice_of(long answer)
{
	if (answer < 0)
		return ML_CANNOT_CHOOSE;
	return answer ? ML_CHOSE : ML_CHOSE_NOBODY;
}

static enum ml_choice choose(struct ml_member *me, unsigned long command, __u64 *args)
{
	return choice_of(on_futexes(me->domain) ? -ENODEV : signed_request(me, command, args));
}

static enum ml_choice module_wake(struct ml_member *me, struct ml_wake_request *request)
{
	struct marklock_wake args = { .lock = request->lock, .before = request->before };
	enum ml_choice choice = choose(me, MARKLOCK_IOC_WAKE, &args.domain);

	request->woken = ml_slot(me->domain, args.thread);
	return choice;
}

static enum ml_choice module_notify(struct ml_member *me, struct marklock_notify *request,
				    u64 *unattended unused_arg)
{
	return choose(me, MARKLOCK_IOC_NOTIFY, &request->domain);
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

static int module_host(struct ml_member *me, u64 id, const struct marklock_watcher *entry)
{
	struct marklock_watch args = {
		.id = id,
		.entry = (uintptr_t)entry,
		.origin = me->domain->origin,
	};

	if (on_futexes(me->domain) ||
	    !ml_device_answered(try_request(me, MARKLOCK_IOC_WATCH, &args.domain)))
		return -ENODEV;
	return args.fd;
}

/* The watcher stays in the module after a move to futexes, so whoever can still ask does. */
static enum ml_choice module_raise(struct ml_member *me, u64 id, u32 flags)
{
	struct marklock_raise args = { .id = id, .flags = flags };

	return choice_of(signed_request(me, MARKLOCK_IOC_RAISE, &args.domain));
}

const struct ml_backend ml_module_backend = {
	.name = "module",
	.id = MARKLOCK_BACKEND_MODULE,
	.attach = module_attach,
	.detach = module_detach,
	.close = module_close,
	.park_enqueues = true,
	.park_checks_priority = true,
	.enqueue = module_enqueue,
	.park = module_park,
	.unpark = module_unpark,
	.wake = module_wake,
	.notify = module_notify,
	.alert = module_alert,
	.announce = module_announce,
	.barrier = module_barrier,
	.alive = module_alive,
	.running = module_running,
	.report = module_report,
	.host = module_host,
	.raise = module_raise,
};
