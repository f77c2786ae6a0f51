/* SPDX-License-Identifier: MIT */
/* What the library needs from the kernel: sleep, wake-ups, barriers and signs of life. */
#ifndef ML_BACKEND_H
#define ML_BACKEND_H

#include <marklock/ioctl.h>
#include <pthread.h>

#include "domain/slot.h"

#define ML_MAX_ALARMS 3

/* One sleep of the caller's. Its slot names the queue, and has its ticket and its priority. */
struct ml_sleep {
	u32 state; /* of the caller's slot; any change ends the sleep before it starts */
	u32 cell;  /* to clear once the caller is queued, plus one; or 0 */
	u64 lock;
	const char *name; /* of the lock and of its class, for display; or NULL */
	const char *class_name;
	u64 until;	/* by ml_now(), or ML_NEVER */
	u64 until_real; /* if not 0, that time on the kernel's CLOCK_REALTIME, which is what counts */
	u64 holder;	/* an identity whose death ends the sleep, or 0 */
	bool brief;	/* the caller will soon give up, so it is no part of a deadlock */
	bool nap;	/* it stays out of the queues, and only unpark() wakes it */
	bool watched;	/* the process looks now and then whether it has been stranded */
	bool lends;	/* it is on the futex of ml_lend_offer(), and not in the back end */
	bool keeps_cell; /* so that other contenders see it on its way from a wake-up */
	bool cancellable;
	bool if_ordinary; /* it ends before it starts if the caller has a real-time priority */

	/* For the futex back end. */
	const u32 *word; /* if not NULL, any death ends the sleep, and so does a change of this */
	u32 low;
	struct ml_alarm {
		const u32 *word; /* NULL ends the list */
		u32 value;
	} alarms[ML_MAX_ALARMS]; /* more futexes that end it: see alert() */
};

/* What a back end has made of a request to choose among its sleepers. */
enum ml_choice {
	ML_CHOSE_NOBODY,
	ML_CHOSE,
	ML_CANNOT_CHOOSE, /* its queues are out of reach, so the caller has to scan the slots */
};

struct ml_wake_request {
	u64 lock;
	struct marklock_bound before;
	struct marklock_slot *woken; /* out */
	bool met_dead;		     /* out: a thread has died in the queue */
};

static inline struct marklock_bucket *ml_bucket(const struct ml_domain *domain, u64 offset)
{
	return &domain->header->buckets[marklock_bucket_index(offset)];
}

static inline u32 ml_queue_kind(u32 state)
{
	return state & MARKLOCK_STATE_WAITING ? MARKLOCK_QUEUE_WAIT : MARKLOCK_QUEUE_ENTRY;
}

/* Whether a thread with @priority and @ticket goes before @bound. */
static inline bool ml_goes_before(u32 priority, u64 ticket, struct marklock_bound bound)
{
	if (!bound.ticket)
		return true;
	return priority != bound.priority ? priority > bound.priority : ticket < bound.ticket;
}

/*
 * marklock_header.backend_flags. Each is set when some user of the domain loses a way into the
 * kernel, and stays until the domain has no users.
 */
#define ML_DOMAIN_FUTEXES \
	MARKLOCK_DOMAIN_FUTEXES /* sleep on a futex, though the back end is the module */
#define ML_DOMAIN_POLLED 2U	/* a futex wake was refused, so look at the slot now and then */

/* marklock_slot.backend_flags. Only the slot's thread writes them. */
#define ML_SLOT_ATTACHED    1U /* the module knows the thread */
#define ML_SLOT_LOOKS_SHIFT 8  /* its looks at a holder that is marked dead and still alive */

/*
 * A member with no thread is a stand-in for one that has no slot. It has not attached, and may call
 * all but attach(), detach(), enqueue() and park().
 */
struct ml_backend {
	const char *name;
	enum marklock_backend_id id;
	bool park_enqueues;	   /* park() can do the work of enqueue(), and clear a cell */
	bool park_checks_priority; /* park() heeds if_ordinary, unless the domain is on futexes */

	/* Before the slot goes live, and again in the child of a fork. Returns 0 or an errno. */
	int (*attach)(struct ml_member *me);
	/* After the slot has been given up. Touches neither the slot nor the header. */
	void (*detach)(struct ml_member *me);
	/*
	 * The process has closed the region, whose header is still mapped: let go of its file.
	 * Members that remain hold nothing, and may only detach. Optional.
	 */
	void (*close)(struct ml_domain *domain);
	/*
	 * Join the queue without sleeping. The caller stays in it until it is chosen, or its state
	 * shows that it has left. False if it has not joined.
	 */
	bool (*enqueue)(struct ml_member *me, const struct ml_sleep *sleep);
	/* Sleep. A caller that cannot join the queue keeps its cell. */
	enum marklock_wakeup (*park)(struct ml_member *me, const struct ml_sleep *sleep);
	/* Wake a thread whose state has been changed. True if it was asleep and has been woken. */
	bool (*unpark)(struct ml_member *me, struct marklock_slot *slot);
	/*
	 * Make the first sleeper of an entry queue the successor, and wake it. Those ahead of it that
	 * are stopped, or not asleep yet, lose MARKLOCK_STATE_PARKED.
	 */
	enum ml_choice (*wake)(struct ml_member *me, struct ml_wake_request *request);
	/*
	 * End the first wait of a wait set, or all, as MARKLOCK_IOC_NOTIFY does. It may set
	 * @unattended to a lock for which the caller then has to wake a successor.
	 */
	enum ml_choice (*notify)(struct ml_member *me, struct marklock_notify *request,
				 u64 *unattended);
	/* End the sleep of a thread whose boosts have changed, in whichever domain it sleeps. */
	void (*alert)(struct ml_member *me, struct marklock_slot *slot);
	/* Show that the caller is blocked, though it will sleep elsewhere. Optional. */
	void (*announce)(struct ml_member *me, const struct ml_sleep *sleep);
	/* Run a full barrier on one thread, or for 0 on all of the domain. False if it cannot. */
	bool (*barrier)(struct ml_member *me, u64 identity);
	/* False only for a thread that is proven to have gone. True proves nothing. Optional. */
	bool (*alive)(struct ml_member *me, u64 identity);
	/* True only for a thread that is known to be on a CPU now. Optional. */
	bool (*running)(struct ml_member *me, u64 identity);
	/* Tell of an event that only the library sees. Optional. */
	void (*report)(struct ml_member *me, struct marklock_report *event);
	/* Make the descriptor of the watcher @id. Returns it, or a negative errno. Optional. */
	int (*host)(struct ml_member *me, u64 id, const struct marklock_watcher *entry);
	/* Raise a watcher that host() has made, as MARKLOCK_IOC_RAISE does. Comes with host(). */
	enum ml_choice (*raise)(struct ml_member *me, u64 id, u32 flags);
};

extern const struct ml_backend ml_futex_backend, ml_module_backend;

/*
 * A sleeper and its waker each change the sleeper's state by a compare-and-swap, and then call
 * this. So if the waker misses a flag that the sleeper sees, the sleeper also sees the waker's
 * state, and does not sleep. Pairs with ml_domain_flag().
 */
static inline bool ml_domain_flagged(const struct ml_domain *domain, u32 flag)
{
	return unlikely(load_acquire(&domain->header->backend_flags) & flag);
}

static inline void ml_domain_flag(const struct ml_domain *domain, u32 flag)
{
	__atomic_fetch_or(&domain->header->backend_flags, flag, __ATOMIC_SEQ_CST);
	fence_after_atomic();
}

/* Whether the caller's slot is still as it was when @sleep began. */
static inline bool ml_sleep_undisturbed(const struct ml_member *me, const struct ml_sleep *sleep)
{
	return load_relaxed(&me->slot->state) == sleep->state;
}

static inline bool ml_sleep_expired(const struct ml_sleep *sleep)
{
	if (sleep->until_real)
		return ml_now_real() >= sleep->until_real;
	return sleep->until != ML_NEVER && ml_now() >= sleep->until;
}

/*
 * Around a system call that sleeps. To be cancellable in one that the C library does not make, a
 * thread must be so at any instruction, and so it may hold nothing between these two.
 */
static inline int ml_cancel_begin(const struct ml_sleep *sleep)
{
	int type = 0;

	if (sleep->cancellable)
		/* NOLINTNEXTLINE(cert-pos47-c,concurrency-thread-canceltype-asynchronous) */
		pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
	return type;
}

static inline void ml_cancel_end(const struct ml_sleep *sleep, int type)
{
	if (sleep->cancellable)
		pthread_setcanceltype(type, NULL);
}

/* backend.c */
int ml_backend_choose(u32 in_use, struct ml_domain *domain);
bool ml_thread_probe(struct ml_member *me, const struct marklock_slot *slot);
void ml_raise_notify_ticket(struct marklock_slot *slot, u64 ticket);
bool ml_wake_as_successor(struct ml_member *me, struct marklock_slot *slot, u32 state);

/* futex.c */
bool ml_futex_hears_deaths(void);
void ml_futex_expect_death(struct marklock_slot *slot);
enum marklock_wakeup ml_futex_sleep(struct ml_member *me, const struct ml_sleep *sleep);
void ml_futex_rouse(const struct ml_domain *domain, struct marklock_slot *slot);
void ml_futex_await_any(const struct futex_waitv *words, u32 count, u64 until);

/* index.c */
bool ml_index_enqueue(struct ml_member *me, const struct ml_sleep *sleep);
enum ml_choice ml_index_wake(struct ml_member *me, struct ml_wake_request *request);
enum ml_choice ml_index_notify(struct ml_member *me, struct marklock_notify *request,
			       u64 *unattended);

#define ML_BOOST_PRIORITY ((1U << MARKLOCK_BOOST_SHIFT) - 1)

/* lend.c */
void ml_lend_offer(struct ml_member *me, u32 holder, pid_t tid);
void ml_lend_withdraw(const struct ml_domain *domain, struct marklock_slot *slot);
int ml_lend_sleep(struct ml_member *me, u64 until);
bool ml_lends_to(const struct ml_member *me, const struct marklock_slot *slot);
bool ml_lend_end(struct ml_member *me, struct marklock_slot *slot);

/* handshake.c */
bool ml_try_handshake(struct ml_member *me, u32 thread);
void ml_handshake(struct ml_member *me, u32 thread);

/* membarrier.c */
bool ml_membarrier_works(void);
bool ml_membarrier_expected(void);
bool ml_membarrier_process(void);
bool ml_membarrier_machine(void);

static inline bool ml_device_answered(long result)
{
	return result > 0 && (result & MARKLOCK_ANSWER_MASK) == MARKLOCK_ANSWER;
}

/* device.c */
int ml_device_open(void);
long ml_device_request(unsigned long command, void *args);

#endif /* ML_BACKEND_H */
