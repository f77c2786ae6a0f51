// SPDX-License-Identifier: MIT
/*
 * The pthread_cond_*() calls. A private condition is a wait set of the core, named by its address.
 * glibc initialises and destroys it. No call touches it once it has woken a waiter, and no waiter
 * once it has unlocked the mutex, so it may be freed as soon as nobody is blocked on it.
 */
#include "queue/queue.h"
#include "api/wait.h"
#include "preload/preload.h"

/*
 * The start of a private pthread_cond_t: hints that spare a signal the search for a waiter. They are
 * never both 0 while there is one. layout.c checks that glibc keeps no attribute here.
 */
union cond {
	struct {
		u32 ticket;	/* of the last attached thread to wait, as hint_for() gives it */
		u32 unattached; /* not 0 if an unattached thread may be waiting */
	};
	u64 hints;
} __attribute__((may_alias));

struct waiter {
	struct ml_wait wait;
	pthread_mutex_t *mutex;
	bool coupled; /* it goes from the wait set straight to the mutex's entry queue */
};

static u32 hint_for(u64 ticket)
{
	return ((u32)ticket + process_salt) << 1 | 1;
}

/* A private condition in shared memory may have a waiter that this process cannot see. */
static bool hint_is_ours(u32 hint)
{
	return (hint - hint_for(0)) >> 1 <= load_relaxed(&ml_private.header->ticket);
}

/* Whether the caller has the record that lets it wait as the core's own waiters do. */
static bool couple(struct ml_op *op, struct mutex *mutex)
{
	u64 word;

	return mutex && mutex_owner(mutex) == caller.tid && !mutex->nested &&
	       !ml_op_begin_own(op, mutex) && ml_record_holds(op->record) &&
	       !ml_inflate(op, &word) && marklock_word_holder(word) == op->me->id;
}

static void leave_uncoupled(struct waiter *waiter)
{
	ml_queue_leave(waiter->wait.op.me);
	caller_leave();
}

static int relock(struct waiter *waiter)
{
	struct mutex *mutex = mutex_of(waiter->mutex);
	int err = 0;

	if (waiter->coupled) {
		ml_wait_finish(&waiter->wait, EBUSY);
		mutex_set_owner(mutex, caller.tid);
		caller_leave();
	} else {
		leave_uncoupled(waiter);
		err = mutex_lock(waiter->mutex);
	}
	mutex_count_waiter(waiter->mutex, -1);
	return err;
}

static void cancelled(void *arg)
{
	struct waiter *waiter = arg;

	ml_wait_abort(&waiter->wait);
	relock(waiter);
}

static int unlock(struct waiter *waiter)
{
	int err = 0;

	mutex_count_waiter(waiter->mutex, 1);
	if (waiter->coupled) {
		mutex_set_owner(mutex_of(waiter->mutex), 0);
		ml_release(&waiter->wait.op, true);
	} else {
		err = mutex_unlock(waiter->mutex);
	}
	if (err) {
		mutex_count_waiter(waiter->mutex, -1);
		ml_wait_abort(&waiter->wait);
		leave_uncoupled(waiter);
	}
	return err;
}

static void await_signal(struct waiter *waiter)
{
	pthread_cleanup_push(cancelled, waiter);
	ml_wait_sleep(&waiter->wait);
	pthread_cleanup_pop(0);
}

static int wait_attached(struct ml_member *me, union cond *cond, pthread_mutex_t *mutex,
			 const struct limit *limit)
{
	struct waiter waiter = {
		.wait.deadline = limit->time ? ml_nanoseconds(limit->time) : ML_NEVER,
		.wait.clock = limit->clock,
		.wait.cancellable = true,
		.mutex = mutex,
	};
	struct ml_op *op = &waiter.wait.op;
	int err;

	waiter.coupled = couple(op, mutex_of(mutex));
	if (!waiter.coupled)
		*op = (struct ml_op){ .me = me, .offset = (uintptr_t)cond };

	ml_queue_join(me, op->offset, (uintptr_t)cond,
		      waiter.coupled ? ml_policy_wait_state(me) : MARKLOCK_STATE_WAITING);
	/* Whoever reads this finds the caller in the wait set. Pairs with the acquire in notify(). */
	store_release(&cond->ticket, hint_for(me->slot->ticket));

	err = unlock(&waiter);
	if (err)
		return err;
	await_signal(&waiter);
	return relock(&waiter) ?: waiter.wait.outcome;
}

/* Wait until @time, unless it is NULL. @shared is @cond if that is process-shared, and else NULL. */
static int wait(void *cond, pthread_cond_t *shared, pthread_mutex_t *mutex, clockid_t clock,
		const struct timespec *time)
{
	const struct limit limit = { clock, time };
	struct ml_member *me;

	if (time && (!marklock_deadline_valid(time) || !clock_supported(clock)))
		return EINVAL;
	if (shared)
		return bridge_wait(shared, mutex, &limit);

	pthread_testcancel();
	me = caller_enter();
	if (!me)
		return bridge_wait_unattached(&((union cond *)cond)->unattached, mutex, &limit);
	return wait_attached(me, cond, mutex, &limit);
}

/* Signal a private condition, or with @all broadcast it. Returns 0. */
static int notify(union cond *cond, bool all)
{
	struct ml_notice notice = { .key = (uintptr_t)cond, .all = all };
	u32 ticket = load_acquire(&cond->ticket);
	bool unattached = load_relaxed(&cond->unattached);
	struct ml_member *me;
	struct ml_member stand_in;

	if (unattached)
		bridge_wake_unattached(&cond->unattached);
	if (!ticket)
		return 0;

	me = caller_enter();
	if (me) {
		if (!ml_wait_notify(me, notice) && !unattached && hint_is_ours(ticket))
			cas32(&cond->ticket, ticket, 0);
		caller_leave();
	} else if (unattached_member(&stand_in)) {
		ml_notify(&stand_in, &notice);
	}
	return 0;
}

static pthread_cond_t *if_shared(pthread_cond_t *cond)
{
	return cond_flag(cond, &cond_shared) ? cond : NULL;
}

int cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
	if (!preload_on())
		return glibc.cond_wait(cond, mutex);
	return wait(cond, if_shared(cond), mutex, CLOCK_MONOTONIC, NULL);
}

int cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
		   const struct timespec *time)
{
	return wait(cond, if_shared(cond), mutex, clock, time);
}

int cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *time)
{
	clockid_t clock = cond_flag(cond, &cond_monotonic) ? CLOCK_MONOTONIC : CLOCK_REALTIME;

	return cond_clockwait(cond, mutex, clock, time);
}

static __attribute__((noinline)) int signal_slowly(pthread_cond_t *cond, bool all)
{
	if (!preload_on())
		return all ? glibc.cond_broadcast(cond) : glibc.cond_signal(cond);
	return if_shared(cond) ? bridge_signal(cond, all) : notify((union cond *)cond, all);
}

/* False only for a condition that is on marklock and has no waiter. */
static inline bool may_have_waiter(const pthread_cond_t *cond)
{
	return (cond_flag(cond, &cond_shared) | preload_off) |
	       load_relaxed(&((const union cond *)cond)->hints);
}

int cond_signal(pthread_cond_t *cond)
{
	return may_have_waiter(cond) ? signal_slowly(cond, false) : 0;
}

int cond_broadcast(pthread_cond_t *cond)
{
	return may_have_waiter(cond) ? signal_slowly(cond, true) : 0;
}

/* glibc gets a private condition back as it initialised it. */
int cond_destroy(pthread_cond_t *cond)
{
	if (!if_shared(cond))
		store_relaxed(&((union cond *)cond)->hints, 0);
	return glibc.cond_destroy(cond);
}

/* Only so that a call with no version gets the same one as its waits: see preload.map. */
EXPORT int pthread_cond_init(pthread_cond_t *cond, const pthread_condattr_t *attr)
{
	preload_on();
	return next.cond_init(cond, attr);
}

EXPORT int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
	return cond_wait(cond, mutex);
}

EXPORT int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
				  const struct timespec *time)
{
	preload_on();
	return next.cond_timedwait(cond, mutex, time);
}

EXPORT int pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
				  const struct timespec *time)
{
	preload_on();
	return next.cond_clockwait(cond, mutex, clock, time);
}

EXPORT int pthread_cond_signal(pthread_cond_t *cond) __attribute__((alias("cond_signal")));
EXPORT int pthread_cond_broadcast(pthread_cond_t *cond) __attribute__((alias("cond_broadcast")));

EXPORT int pthread_cond_destroy(pthread_cond_t *cond)
{
	preload_on();
	return next.cond_destroy(cond);
}

#ifdef __x86_64__
/*
 * Before glibc 2.3.2 a condition was private, went by CLOCK_REALTIME, and can be relied on for
 * eight bytes only. glibc keeps a pointer there, and frees it when the condition is destroyed.
 */
#define OLD_VERSION(name, ...)                                                     \
	__asm__(".symver old_cond_" #name ", pthread_cond_" #name "@GLIBC_2.2.5"); \
	int old_cond_##name(__VA_ARGS__)

OLD_VERSION(wait, pthread_cond_t *cond, pthread_mutex_t *mutex)
{
	return preload_on() ? wait(cond, NULL, mutex, CLOCK_REALTIME, NULL) :
			      glibc_old.cond_wait(cond, mutex);
}

OLD_VERSION(timedwait, pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *time)
{
	return preload_on() ? wait(cond, NULL, mutex, CLOCK_REALTIME, time) :
			      glibc_old.cond_timedwait(cond, mutex, time);
}

OLD_VERSION(signal, pthread_cond_t *cond)
{
	return preload_on() ? notify((union cond *)cond, false) : glibc_old.cond_signal(cond);
}

OLD_VERSION(broadcast, pthread_cond_t *cond)
{
	return preload_on() ? notify((union cond *)cond, true) : glibc_old.cond_broadcast(cond);
}

OLD_VERSION(destroy, pthread_cond_t *cond)
{
	return preload_on() ? 0 : glibc_old.cond_destroy(cond);
}
#endif
