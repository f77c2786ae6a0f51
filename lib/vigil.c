// SPDX-License-Identifier: MIT
/*
 * A slot's vigil: a robust mutex that its thread holds for as long as it has the slot. Nobody else
 * locks it. They read its futex word, which the kernel marks when the thread dies.
 */
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "sanitizer.h"
#include "slot.h"

/* One that nobody else can write to. */
static pthread_mutex_t specimen;

static pthread_mutex_t *mutex_of(struct marklock_slot *slot)
{
	_Static_assert(sizeof(pthread_mutex_t) <= sizeof(slot->vigil), "the vigil fits");

	return (pthread_mutex_t *)&slot->vigil;
}

/* Under ml_threads_lock. */
int ml_vigil_start(struct marklock_slot *slot)
{
	pthread_mutexattr_t attr;
	int err;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	err = pthread_mutex_init(mutex_of(slot), &attr) ?: pthread_mutex_init(&specimen, &attr);
	pthread_mutexattr_destroy(&attr);
	if (!err)
		err = pthread_mutex_trylock(mutex_of(slot));
	if (err)
		return ml_fail(err, "a robust mutex is needed, and refused: %s", strerror(err));
	ml_sanitizer_hide_hold(mutex_of(slot));
	return 0;
}

#if __PTHREAD_MUTEX_HAVE_PREV
/* Reads through the kernel, since @address may be anything. Where that is refused, it trusts. */
static bool points_at(uintptr_t address, const void *entry)
{
	uintptr_t value = 0;
	struct iovec to = { &value, sizeof(value) }, from = { (void *)address, sizeof(value) };
	long length = ml_syscall(SYS_process_vm_readv, gettid(), (long)&to, 1, (long)&from, 1, 0);

	return length < 0 && length != -EFAULT ? true : value == (uintptr_t)entry;
}

/* glibc keeps the links of the thread's robust list in the mutex, and writes through them. */
static bool links_sound(const pthread_mutex_t *mutex)
{
	const __pthread_list_t *links = &mutex->__data.__list;
	uintptr_t next = (uintptr_t)links->__next & ~(uintptr_t)1;

	return points_at((uintptr_t)links->__prev, &links->__next) &&
	       points_at(next - sizeof(void *), &links->__next);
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

	if (domain->region &&
	    (mutex->__data.__kind != specimen.__data.__kind || !links_sound(mutex)))
		return false;
	ml_sanitizer_show_hold(mutex);
	return !pthread_mutex_unlock(mutex);
}
