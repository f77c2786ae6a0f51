// SPDX-License-Identifier: MIT
/*
 * The pthread_cond_*() calls. A private condition is a wait set of the core, named by its address.
 * glibc initialises and destroys it. No call touches it once it has woken a waiter, and no waiter
 * once it has unlocked the mutex, so it may be freed as soon as nobody is blocked on it.
 */
#include "queue/queue.h"
#include "api/wait.h"
#include "preload/preload.h"

/* The start of a pthread_cond_t: hints that spare a signal the search. Never 0 with a waiter. */
struct cond {
	u32 ticket; /* of the last member to wait, as hint_for() gives it */
	u32 guests;
} __attribute__((may_alias));

/* In __wrefs. */
#define COND_SHARED    1U
#define COND_MONOTONIC 2U

struct waiter {
	struct ml_wait wait;
	pthread_mutex_t *mutex;
	bool coupled; /* it goes from the wait set straight to the mutex's entry queue */
};

static bool cond_has(const pthread_cond_t *cond, u32 flag)
{
	return load_relaxed(&cond->__data.__wrefs) & flag;
}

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

static int member_wait(struct ml_member *me, struct cond *cond, pthread_mutex_t *mutex,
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
		      waiter.coupled ? ml_policy_wait_state(me->thread) : MARKLOCK_STATE_WAITING);
	/* Whoever reads this finds the caller in the wait set. Pairs with the acquire in notify(). */
	store_release(&cond->ticket, hint_for(me->slot->ticket));

	err = unlock(&waiter);
	if (err)
		return err;
	await_signal(&waiter);
	return relock(&waiter) ?: waiter.wait.outcome;
}

/* @shared is @cond if it is process-shared, and otherwise NULL. */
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
	caller_tid();
	me = caller_enter();
	if (!me)
		return bridge_guest_wait(&((struct cond *)cond)->guests, mutex, &limit);
	return member_wait(me, cond, mutex, &limit);
}

static __attribute__((noinline)) int notify(struct cond *cond, bool all)
{
	struct ml_notice notice = { .key = (uintptr_t)cond, .all = all };
	u32 ticket = load_acquire(&cond->ticket);
	bool guests = load_relaxed(&cond->guests);
	struct ml_member *me;
	struct ml_member guest;

	if (guests)
		bridge_wake_guests(&cond->guests);
	if (!ticket)
		return 0;

	caller_tid();
	me = caller_enter();
	if (me) {
		notice.in_batch = ml_policy_notify(me->thread);
		if (!ml_notify(me, &notice) && !guests && hint_is_ours(ticket))
			cas32(&cond->ticket, ticket, 0);
		caller_leave();
	} else if (caller_as_guest(&guest)) {
		ml_notify(&guest, &notice);
	}
	return 0;
}

static inline int signal_private(void *address, bool all)
{
	struct cond *cond = address;

	return load_relaxed(&cond->ticket) | load_relaxed(&cond->guests) ? notify(cond, all) : 0;
}

static pthread_cond_t *if_shared(pthread_cond_t *cond)
{
	return cond_has(cond, COND_SHARED) ? cond : NULL;
}

EXPORT int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
	return wait(cond, if_shared(cond), mutex, CLOCK_MONOTONIC, NULL);
}

EXPORT int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
				  const struct timespec *time)
{
	clockid_t clock = cond_has(cond, COND_MONOTONIC) ? CLOCK_MONOTONIC : CLOCK_REALTIME;

	return wait(cond, if_shared(cond), mutex, clock, time);
}

EXPORT int pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
				  const struct timespec *time)
{
	return wait(cond, if_shared(cond), mutex, clock, time);
}

EXPORT int pthread_cond_signal(pthread_cond_t *cond)
{
	return unlikely(if_shared(cond)) ? bridge_signal(cond, false) : signal_private(cond, false);
}

EXPORT int pthread_cond_broadcast(pthread_cond_t *cond)
{
	return unlikely(if_shared(cond)) ? bridge_signal(cond, true) : signal_private(cond, true);
}

#ifdef __x86_64__
/*
 * Before glibc 2.3.2 a condition was private, went by CLOCK_REALTIME, and can be relied on for
 * eight bytes only. glibc keeps a pointer there, and frees it when the condition is destroyed.
 */
#define OLD_VERSION(name, ...)                                                \
	EXPORT int old_##name(__VA_ARGS__);                                   \
	__asm__(".symver old_" #name ", pthread_cond_" #name "@GLIBC_2.2.5"); \
	int old_##name(__VA_ARGS__)

OLD_VERSION(wait, struct cond *cond, pthread_mutex_t *mutex)
{
	return wait(cond, NULL, mutex, CLOCK_REALTIME, NULL);
}

OLD_VERSION(timedwait, struct cond *cond, pthread_mutex_t *mutex, const struct timespec *time)
{
	return wait(cond, NULL, mutex, CLOCK_REALTIME, time);
}

OLD_VERSION(signal, struct cond *cond)
{
	return signal_private(cond, false);
}

OLD_VERSION(broadcast, struct cond *cond)
{
	return signal_private(cond, true);
}

OLD_VERSION(destroy, struct cond *cond unused_arg)
{
	return 0;
}
#endif
