// SPDX-License-Identifier: GPL-2.0
/* Forks in a program whose allocator locks in fork handlers, and which uses liburcu-bp. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <urcu/urcu-bp.h>

#include "support/host.h"

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's own name */
void *__libc_malloc(size_t size);

static pthread_mutex_t arena = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool done;

static void lock_arena(void)
{
	pthread_mutex_lock(&arena);
}

static void unlock_arena(void)
{
	pthread_mutex_unlock(&arena);
}

void *malloc(size_t size)
{
	void *memory;

	lock_arena();
	memory = __libc_malloc(size);
	unlock_arena();
	return memory;
}

static void register_handlers(void)
{
	pthread_atfork(lock_arena, unlock_arena, unlock_arena);
}

static void register_first(int argc, char **argv UNUSED)
{
	if (argc > 1)
		register_handlers();
}

/* With an argument, the handlers come before the library's. */
__attribute__((section(".preinit_array"),
	       used)) static void (*const early)(int, char **) = register_first;

static void use_region(void *arg UNUSED)
{
	marklock_t *lock;
	marklock_region_t *region = arena_open(true, sizeof(*lock), &lock);

	urcu_bp_read_lock();
	urcu_bp_read_unlock();
	require(!touch(lock) && !touch(&(marklock_t){ 0 }) && !marklock_region_close(region));
}

static void *use_regions(void *arg UNUSED)
{
	while (!done)
		use_region(NULL);
	return NULL;
}

int main(int argc, char **argv UNUSED)
{
	pthread_t thread;

	if (argc == 1)
		register_handlers();
	pthread_atfork(urcu_bp_before_fork, urcu_bp_after_fork_parent, urcu_bp_after_fork_child);
	use_region(NULL);
	require(!pthread_create(&thread, NULL, use_regions, NULL));
	for (int round = 0; round < 100; round++)
		in_child(use_region, NULL);
	done = true;
	return pthread_join(thread, NULL);
}
