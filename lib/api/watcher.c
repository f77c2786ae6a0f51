// SPDX-License-Identifier: MIT
/* Descriptors for event loops. */
#include "api/wait.h"
#include "contend/relay.h"

/* Make a watcher of the wait set at offset @set. Under ml_watchers.lock. */
static int add(const struct ml_op *op, u64 set, int *fd)
{
	struct ml_domain *domain = op->me->domain;
	u32 raiser = domain->region ? MARKLOCK_WATCHER_HOSTED : 0;
	struct ml_watcher *watcher;
	int err = ml_watcher_reserve(&watcher) ?: ml_watcher_open(watcher, op->me, op->offset, set);

	if (err)
		return err;
	if (watcher->relayed)
		err = ml_relay_join(domain, &raiser);
	if (err) {
		ml_watcher_close(watcher->fd);
		ml_relay_update();
		return err;
	}

	pthread_mutex_lock(&watcher->lock);
	*fd = watcher->fd;
	/* Another thread may have closed every descriptor meanwhile. */
	if (watcher->domain) {
		ml_roster_publish(domain, &watcher->listing, raiser);
		ml_watcher_look(watcher);
	}
	pthread_mutex_unlock(&watcher->lock);
	return 0;
}

/* @set is the lock itself or a condition. */
static int watch(marklock_t *lock, const void *set, int *fd)
{
	struct ml_op op;
	u64 offset, word;
	int err;
	ML_SAVE_ERRNO_NO_CANCEL;

	if (!fd)
		return ml_fail(EINVAL, "a watcher needs a place for its descriptor");
	*fd = -1;
	ml_fork_notice();
	err = ml_op_begin_own(&op, lock) ?: ml_set_offset(&op, set, &offset);
	/* The module could not tell a dead owner of the bias from a dead holder. */
	if (!err)
		err = ml_unbias(&op, &word);
	if (err)
		return err;

	pthread_mutex_lock(&ml_watchers.lock);
	err = add(&op, offset, fd);
	pthread_mutex_unlock(&ml_watchers.lock);
	return err;
}

int marklock_watch(marklock_t *lock, int *fd)
{
	return watch(lock, lock, fd);
}

int marklock_cond_watch(marklock_cond_t *cond, marklock_t *lock, int *fd)
{
	return watch(lock, cond, fd);
}

int marklock_unwatch(int fd)
{
	int err;
	ML_SAVE_ERRNO_NO_CANCEL;

	ml_fork_notice();
	pthread_mutex_lock(&ml_watchers.lock);
	err = ml_watcher_close(fd);
	ml_relay_update();
	pthread_mutex_unlock(&ml_watchers.lock);
	return err;
}
