// SPDX-License-Identifier: MIT
/*
 * fork(). The child keeps its regions open and holds nothing in them. In private memory it keeps
 * what the forking thread held.
 *
 * The program's own fork handlers may run before or after these, may lock, and may hold the
 * allocator. So nothing here takes a lock or calls malloc(). The child finds the other threads
 * stopped at any instruction, and keeps nothing that they could have left half done. And since
 * another handler may be the first to run there, the inline paths are closed during a fork, and the
 * slow paths look whether they are in the child.
 */
#include <unistd.h>

#include "base/memory.h"
#include "thread/thread.h"

u32 ml_nr_forks; /* that have ended, in the parent or in the child */
u32 ml_forks_under_way;
void (*ml_regions_forked)(void);

static pid_t parent;
static int registration;

static void before_fork(void)
{
	store_relaxed(&parent, getpid());
	/* Pairs with the acquire in ml_fork_notice(), and the fence in ml_forked_since(). */
	__atomic_fetch_add(&ml_forks_under_way, 1, __ATOMIC_SEQ_CST);
	ml_view_suspend();
}

static void in_parent(void)
{
	__atomic_fetch_add(&ml_nr_forks, 1, __ATOMIC_RELAXED);
	/* Pairs with the acquire in ml_forked_since(). */
	__atomic_fetch_sub(&ml_forks_under_way, 1, __ATOMIC_RELEASE);
}

static void in_child(void)
{
	ML_SAVE_ERRNO_NO_CANCEL;

	if (!ml_forks_under_way)
		return;
	ml_forks_under_way = 0;
	ml_nr_forks++;
	ml_threads_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;

	ml_inherit();
	ml_threads_forked();
	if (ml_regions_forked)
		ml_regions_forked();
}

/* If the caller is the child of a fork and the library's handler has yet to run, run it now. */
void ml_fork_notice(void)
{
	if (unlikely(load_acquire(&ml_forks_under_way)) && getpid() != load_relaxed(&parent))
		in_child();
}

/*
 * Whether a fork may have copied the process since ml_nr_forks was @count. If not, any later child
 * sees what the caller has stored so far.
 */
bool ml_forked_since(u32 count)
{
	full_fence(); /* pairs with the increase in before_fork() */
	/* Pairs with the release in in_parent(). */
	return load_acquire(&ml_forks_under_way) || load_relaxed(&ml_nr_forks) != count;
}

static void register_handlers(void)
{
	registration = pthread_atfork(before_fork, in_parent, in_child);
}

/* Returns 0 if the handlers are in place, or ENOMEM. */
int ml_fork_start(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, register_handlers);
	return registration ? ml_no_memory() : 0;
}

/* A first lock could come from inside a fork handler, where it is too late to add one. */
__attribute__((constructor(101))) static void start_early(void)
{
	ml_fork_start();
}
