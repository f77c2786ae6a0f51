// SPDX-License-Identifier: GPL-2.0
/* Deaths where the kernel follows no robust list. For qemu-user. */
#include <sys/syscall.h>
#include <unistd.h>

#include "support/actor.h"
#include "support/host.h"

static void die_with(bool shared, enum actor_kind kind, void (*end)(struct actor *actor))
{
	marklock_t *locks;
	marklock_region_t *region = arena_open(shared, 2 * sizeof(*locks), &locks);
	struct actor *holder = actor_start(region, kind);
	struct actor *heir = actor_start(region, ACTOR_THREAD);

	require(!actor_call(holder, marklock_enter, &locks[0]));
	require(!actor_call(holder, marklock_enter, &locks[1]));
	require(marklock_try_enter(&locks[0]) == EBUSY);
	require(actor_call(heir, marklock_enter, &locks[1]) == ENTERING);
	end(holder);
	require(actor_result(heir) == EOWNERDEAD);
	require(!actor_call(heir, marklock_consistent, &locks[1]));
	require(!actor_call(heir, marklock_exit, &locks[1]));
	inherit(&locks[0]);
	require(!region || !marklock_region_close(region));
	actor_end(heir);
}

int main(void)
{
	size_t size;
	void *list;

	require(syscall(SYS_get_robust_list, 0, &list, &size) && errno == ENOSYS);
	die_with(true, ACTOR_PROCESS, actor_kill);
	die_with(true, ACTOR_PROCESS, actor_end);
	for (int shared = 0; shared < 2; shared++) {
		die_with(shared, ACTOR_THREAD, actor_end);
		die_with(shared, ACTOR_THREAD, actor_kill);
	}
	return 0;
}
