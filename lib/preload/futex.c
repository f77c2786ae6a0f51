// SPDX-License-Identifier: MIT
/* Sleeping for a reader-writer lock. It needs no slot, and a signal handler may do it. */
#include <linux/futex.h>

#include "preload/rwlock.h"

/* Sleep as one of @group while @word has @value. It may end early. False once @limit has passed. */
bool futex_sleep(const void *word, u32 value, u32 group, const struct limit *limit)
{
	int op = FUTEX_WAIT_BITSET_PRIVATE;

	if (limit->time && limit->time->tv_sec < 0)
		return false;
	if (limit->time && limit->clock == CLOCK_REALTIME)
		op |= FUTEX_CLOCK_REALTIME;
	return ml_syscall(ML_NR_FUTEX, (long)word, op, value, (long)limit->time, 0, group) !=
	       -ETIMEDOUT;
}

/* Wake @count of @group, by real-time priority. @word may have been freed. */
void futex_wake(const void *word, u32 group, int count)
{
	ml_syscall(ML_NR_FUTEX, (long)word, FUTEX_WAKE_BITSET_PRIVATE, count, 0, 0, group);
}
