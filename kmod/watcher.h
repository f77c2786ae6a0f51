/* SPDX-License-Identifier: GPL-2.0 */
/* What watcher.c and lookout.c share. */
#ifndef MARKLOCK_KMOD_WATCHER_H
#define MARKLOCK_KMOD_WATCHER_H

#include <linux/wait.h>

#include "internal.h"

#define ML_LOOKOUT_INTERVAL msecs_to_jiffies(200)

struct ml_watcher {
	u64 id; /* chosen by the library */
	/* One for the file, and one for each task that is raising it or looking for it. */
	refcount_t refs;
	atomic64_t count; /* of raises since the last read */
	wait_queue_head_t readers;

	/* User addresses in @mm, as ATTACH and WATCH gave them. They are only read. */
	struct mm_struct *mm;
	u64 entry;
	u64 origin;
	u64 base;
	u64 data_offset;
	bool shared;

	/* These last only as long as the file. */
	struct ml_domain *domain;
	struct file *region; /* pins a shared domain's inode */
	struct rb_node node; /* under domain->lock */

	/* Once it is listed, only the domain's lookout uses these. */
	unsigned int deaths;	  /* domain->deaths when its lock was last looked at */
	unsigned int blind_looks; /* in a row, that could not read the memory */
	u32 raises;		  /* of its entry, when that was last looked at */
};

struct ml_watcher *ml_watcher_get_from(struct ml_domain *domain, u64 id);
void ml_watcher_put(struct ml_watcher *watcher);
void ml_watcher_raise(struct ml_watcher *watcher);

#endif /* MARKLOCK_KMOD_WATCHER_H */
