// SPDX-License-Identifier: MIT
/*
 * fork(). The child keeps its regions open and holds nothing in them. In private memory it keeps
 * what the forking thread held. It takes a new stamp, so that a bias in memory which it shares with
 * its parent is not its own too.
 */
#include <urcu/urcu-bp.h>

#include "region/region.h"

#define MAX_ANCESTORS 64

static u32 ancestors[MAX_ANCESTORS];
static u32 nr_forks;

/* Of a line of more than MAX_ANCESTORS forks with no exec, every stamp counts as an ancestor's. */
bool ml_stamp_inherited(u32 stamp)
{
	for (u32 i = 0; i < min_u64(nr_forks, MAX_ANCESTORS); i++) {
		if (ancestors[i] == stamp)
			return true;
	}
	return nr_forks > MAX_ANCESTORS;
}

static void restamp(void)
{
	u32 old = ml_private.format.stamp;

	ancestors[nr_forks++ % MAX_ANCESTORS] = old;
	do
		ml_private.format.stamp = ml_stamp_new();
	while (ml_private.format.stamp == old);
}

static void before_fork(void)
{
	ML_SAVE_ERRNO_NO_CANCEL;

	pthread_mutex_lock(&ml_regions_lock);
	pthread_mutex_lock(&ml_threads_lock);
	ml_regions_fork();
	urcu_bp_before_fork();
}

static void in_parent(void)
{
	ML_SAVE_ERRNO_NO_CANCEL;

	urcu_bp_after_fork_parent();
	pthread_mutex_unlock(&ml_threads_lock);
	ml_regions_forked(false);
	pthread_mutex_unlock(&ml_regions_lock);
}

static void in_child(void)
{
	ML_SAVE_ERRNO_NO_CANCEL;

	urcu_bp_after_fork_child();
	ml_maps_forked();
	if (ml_private.header)
		restamp();
	ml_threads_forked();
	pthread_mutex_unlock(&ml_threads_lock);
	ml_regions_forked(true);
	pthread_mutex_unlock(&ml_regions_lock);
}

static void register_handlers(void)
{
	int err = pthread_atfork(before_fork, in_parent, in_child);

	if (err)
		ml_die("cannot prepare for fork", err);
}

/*
 * As early as possible, so that the program's own handlers can lock and unlock: theirs then run
 * before these on the way into a fork, and after them on the way out.
 */
__attribute__((constructor(101))) void ml_fork_start(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, register_handlers);
}
