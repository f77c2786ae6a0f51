// SPDX-License-Identifier: MIT
/*
 * A slot's vigil: a robust mutex that its thread holds for as long as it has the slot. Nobody else
 * locks it. They read its futex word, which the kernel marks when the thread dies.
 */
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/tsan.h"
#include "domain/slot.h"

/* One that nobody else can write to. */
static pthread_mutex_t specimen;

/* The C library keeps the links of the thread's robust list in the mutex, and writes through them. */
#ifdef __GLIBC__
#define WORD_OFFSET 0
#define HAS_LINKS   __PTHREAD_MUTEX_HAVE_PREV
#define kind_of(m)  ((m)->__data.__kind)
#define prev_of(m)  ((m)->__data.__list.__prev)
#define next_of(m)  ((m)->__data.__list.__next)
#define has_prev(e) true

static void note_list(void)
{
}

static void forget_inherited_list(void)
{
}
#else /* musl */
#define WORD_OFFSET sizeof(int)
#define HAS_LINKS   1
#define kind_of(m)  ((m)->__u.__i[0])
#define prev_of(m)  ((m)->__u.__p[3])
#define next_of(m)  ((m)->__u.__p[4])
#define has_prev(e) ((e) != (uintptr_t)list) /* the list's head has no link back */

_Static_assert(WORD_OFFSET <= sizeof(((struct marklock_slot *)0)->before_robust), "its start fits");

static ML_TLS struct robust_list_head *list;

static struct robust_list_head *registered_list(void)
{
	struct robust_list_head *head = NULL;
	size_t size;

	ml_syscall(SYS_get_robust_list, 0, (long)&head, (long)&size, 0, 0, 0);
	return head;
}

static void note_list(void)
{
	list = registered_list();
}

/* A child of musl's fork() would link its mutexes to its parent's, and mark those when it exits. */
static void forget_inherited_list(void)
{
	if (list && !registered_list())
		list->list.next = &list->list;
}
#endif

/* The futex word has one place, so that processes with either C library can share a region. */
static pthread_mutex_t *mutex_of(struct marklock_slot *slot)
{
	_Static_assert(sizeof(pthread_mutex_t) <= sizeof(slot->robust), "the vigil fits");

	return (pthread_mutex_t *)((char *)slot + offsetof(struct marklock_slot, robust) -
				   WORD_OFFSET);
}

/* Under ml_threads_lock. */
int ml_vigil_start(struct marklock_slot *slot)
{
	pthread_mutexattr_t attr;
	int err;

	forget_inherited_list();
	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	err = pthread_mutex_init(mutex_of(slot), &attr) ?: pthread_mutex_init(&specimen, &attr);
	pthread_mutexattr_destroy(&attr);
	if (!err)
		err = pthread_mutex_trylock(mutex_of(slot));
	if (err)
		return ml_fail(err, "a robust mutex is needed, and refused: %s", strerror(err));
	note_list();
	ml_tsan_hide_hold(mutex_of(slot));
	return 0;
}

#if HAS_LINKS
/* Reads through the kernel, since @address may be anything. Where that is refused, it trusts. */
static bool points_at(uintptr_t address, const void *entry)
{
	uintptr_t value = 0;
	struct iovec to = { &value, sizeof(value) }, from = { (void *)address, sizeof(value) };
	long length = ml_syscall(SYS_process_vm_readv, gettid(), (long)&to, 1, (long)&from, 1, 0);

	return length < 0 && length != -EFAULT ? true : value == (uintptr_t)entry;
}

static bool links_sound(const pthread_mutex_t *mutex)
{
	const void *entry = (const void *)&next_of(mutex);
	uintptr_t next = (uintptr_t)next_of(mutex) & ~(uintptr_t)1;

	return points_at((uintptr_t)prev_of(mutex), entry) &&
	       (!has_prev(next) || points_at(next - sizeof(void *), entry));
}
#else
static bool links_sound(const pthread_mutex_t *mutex unused_arg)
{
	return true;
}
#endif

/*
 * False if another process has scribbled on it. Then it stays on the thread's robust list, and
 * its memory must stay mapped.
 */
bool ml_vigil_stop(const struct ml_domain *domain, struct marklock_slot *slot)
{
	pthread_mutex_t *mutex = mutex_of(slot);

	if (domain->region && (kind_of(mutex) != kind_of(&specimen) || !links_sound(mutex)))
		return false;
	ml_tsan_show_hold(mutex);
	return !pthread_mutex_unlock(mutex);
}
