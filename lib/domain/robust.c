// SPDX-License-Identifier: MIT
/*
 * Each slot has a robust futex word, which its thread owns for as long as it has the slot. Others
 * only read it. A thread has one robust list, and that is the C library's.
 *
 * A private slot's word is that of a robust mutex. A region's is not: the C library would follow
 * links that other processes can write to, and only the owner could take it off the list. So a
 * thread holds two mutexes of its own for good, and puts its slots between them:
 *
 *	head -> ... -> first -> slot -> slot -> last -> ... -> private slot -> ...
 *
 * The C library takes those two for neighbours, and so never touches what lies between. The kernel
 * follows forward links alone, in a layout that is its own ABI.
 */
#include <sys/syscall.h>

#include "base/tsan.h"
#include "domain/robust.h"

/* Where a mutex has its futex word. ml_robust_start() checks it. */
#ifdef __GLIBC__
#define WORD_OFFSET 0U
#else
#define WORD_OFFSET sizeof(int)
#endif

/* A list's head that is no further from a thread's descriptor is a part of it. */
#define DESCRIPTOR_SIZE 2048U

/* With musl's offset, a slot's link is not aligned. */
struct link {
	void *volatile next;
} __attribute__((packed, may_alias));

static struct robust_list_head *registered_list(void)
{
	struct robust_list_head *head = NULL;
	size_t size;

	ml_syscall(SYS_get_robust_list, 0, (long)&head, (long)&size, 0, 0, 0);
	return head;
}

/*
 * When a thread ends, the kernel wakes one sleeper on the futex of its list's pending operation, if
 * that has no owner. This one never has. So sleepers hear of a death without naming the thread.
 */
u32 ml_death_bell;

/* From any thread's descriptor to the head of its list; 0 if that is not known. */
static uintptr_t head_offset;

static void find_head(const struct robust_list_head *head)
{
	uintptr_t offset = (uintptr_t)head - (uintptr_t)pthread_self();

	if (offset < DESCRIPTOR_SIZE)
		store_relaxed(&head_offset, offset);
}

/* They do not under qemu-user. Call it with a robust mutex held, under ml_threads_lock. */
bool ml_robust_lists_work(void)
{
	static bool known, work;

	/* A filter of the program's own may kill for the question, and qemu-user has none. */
	if (!known && !ml_sandbox_tightened()) {
		struct robust_list_head *head = registered_list();

		work = head;
		find_head(head);
	} else if (!known) {
		work = true;
	}
	known = true;
	return work;
}

/* Whether the kernel will ring ml_death_bell. */
bool ml_bell_works(void)
{
	return load_relaxed(&head_offset);
}

/* Have it rung if the caller ends before its next use of a robust mutex, the library's included. */
void ml_bell_arm(void)
{
	struct robust_list_head *head = (void *)((uintptr_t)pthread_self() + head_offset);

	if (head_offset)
		head->list_op_pending = (void *)((uintptr_t)&ml_death_bell - head->futex_offset);
}

#ifdef __GLIBC__
static void note_list(void)
{
}

void ml_robust_forked(void)
{
}
#else
static ML_TLS struct robust_list_head *list;

static void note_list(void)
{
	list = registered_list();
}

/* A child of musl's fork() would link its mutexes to its parent's, and mark those when it exits. */
void ml_robust_forked(void)
{
	if (list && !registered_list())
		list->list.next = &list->list;
}
#endif

static bool hold(pthread_mutex_t *mutex)
{
	pthread_mutexattr_t attr;
	int err;

	pthread_mutexattr_init(&attr);
	err = pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED)      ?:
		      pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST) ?:
		      pthread_mutex_init(mutex, &attr)			       ?:
		      pthread_mutex_trylock(mutex);
	pthread_mutexattr_destroy(&attr);
	if (err)
		return false;
	note_list();
	ml_tsan_hide_hold(mutex);
	return true;
}

static void let_go(pthread_mutex_t *mutex)
{
	ml_tsan_show_hold(mutex);
	pthread_mutex_unlock(mutex);
}

static pthread_mutex_t *mutex_of(struct marklock_slot *slot)
{
	_Static_assert(sizeof(pthread_mutex_t) <= sizeof(slot->robust), "the mutex fits");

	return (pthread_mutex_t *)((char *)slot + offsetof(struct marklock_slot, robust) -
				   WORD_OFFSET);
}

/* Own the word of a private slot. If this returns false, the word is 0. */
bool ml_robust_start(struct marklock_slot *slot)
{
	if (hold(mutex_of(slot))) {
		if (slot->robust.word & FUTEX_TID_MASK)
			return true;
		let_go(mutex_of(slot));
	}
	store_relaxed(&slot->robust.word, 0);
	return false;
}

void ml_robust_stop(struct marklock_slot *slot)
{
	if (load_relaxed(&slot->robust.word))
		let_go(mutex_of(slot));
}

/* Whether @link lies in @mutex, and a link that far from its word fits into a slot. */
static bool belongs(const struct robust_list *link, const pthread_mutex_t *mutex, long futex_offset)
{
	return (const char *)link + futex_offset == (const char *)mutex + WORD_OFFSET &&
	       futex_offset < 0 && sizeof(*link) - futex_offset <= sizeof(pthread_mutex_t);
}

/* Make the caller's @chain ready. Returns whether the kernel will follow it. */
bool ml_chain_start(struct ml_robust_chain *chain)
{
	struct robust_list_head *head;

	if (chain->started || !hold(&chain->ends[1]))
		return chain->first;
	if (!hold(&chain->ends[0])) {
		let_go(&chain->ends[1]);
		return false;
	}
	chain->started = true;

	head = registered_list();
	if (!head || !belongs(head->list.next, &chain->ends[0], head->futex_offset) ||
	    !belongs(head->list.next->next, &chain->ends[1], head->futex_offset))
		return false;
	chain->futex_offset = head->futex_offset;
	chain->first = head->list.next;
	chain->last = chain->first->next;
	return true;
}

/* By its thread, when @chain has no slot left. */
void ml_chain_stop(struct ml_robust_chain *chain)
{
	if (!chain->started)
		return;
	let_go(&chain->ends[0]);
	let_go(&chain->ends[1]);
}

static struct link *link_of(const struct ml_robust_chain *chain, struct marklock_slot *slot,
			    struct robust_list *otherwise)
{
	return slot ? (struct link *)((char *)&slot->robust - chain->futex_offset) :
		      (struct link *)otherwise;
}

/*
 * Put @slot between two others, for the thread @tid. NULL stands for either end of the chain. The
 * thread may die between any two of these stores.
 */
void ml_chain_link(const struct ml_robust_chain *chain, struct marklock_slot *before,
		   struct marklock_slot *slot, struct marklock_slot *after, pid_t tid)
{
	store_relaxed(&slot->robust.word, chain->first ? (u32)tid : 0);
	if (!chain->first)
		return;

	/* musl follows the list itself when a thread ends, and reads a mutex's type from here. */
	memcpy(&slot->before_robust, &chain->ends[0], WORD_OFFSET);
	link_of(chain, slot, NULL)->next = link_of(chain, after, chain->last);
	link_of(chain, before, chain->first)->next = link_of(chain, slot, NULL);
}

/* Take out what lies between two slots. Any thread of the process may, under ml_threads_lock. */
void ml_chain_unlink(const struct ml_robust_chain *chain, struct marklock_slot *before,
		     struct marklock_slot *after)
{
	if (chain->first)
		link_of(chain, before, chain->first)->next = link_of(chain, after, chain->last);
}
