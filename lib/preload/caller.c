// SPDX-License-Identifier: MIT
/* The calling thread as a member of the private domain. */
#include "backend/backend.h"
#include "domain/class.h"
#include "preload/preload.h"

ML_TLS struct caller caller = { .tid = NO_TID };
u32 process_salt;

bool domain_ready;

/* The kernel names a thread's CPU clock after its ID, which saves a system call. */
u32 caller_find_tid(void)
{
	clockid_t clock;

	pthread_getcpuclockid(pthread_self(), &clock);
	return (u32)~clock >> 3;
}

static void choose_salt(void)
{
	process_salt = ml_hash(caller_tid(), 31);
}

static void domain_start(void)
{
	struct ml_member *me;

	choose_salt();
	ml_private.owner_field_offset = offsetof(struct mutex, owner);
	ml_private.recovers_from_death = false;
	ml_private.owns_all_memory = true;
	ml_private.may_allocate = false;
	ml_private.format.max_threads = UNATTACHED - 1;
	ml_private.format.max_classes = ML_NR_BUILTIN_CLASSES;
	ml_private.format.max_names = 1;
	ml_private.format.spill_levels = 1;

	/*
	 * A bad MARKLOCK_BACKEND gets its message, and the program its locks all the same. A filter of
	 * the program's own may kill for opening the device, whatever that setting asks for.
	 */
	if (ml_sandbox_tightened() || ml_backend_choose(MARKLOCK_BACKEND_NONE, &ml_private)) {
		ml_private.backend = &ml_futex_backend;
		ml_private.has_barrier = ml_membarrier_works();
	}
	ml_member_of(&ml_private, &me);
	/* Pairs with the acquire in unattached_member(). */
	store_release(&domain_ready, ml_private.header != NULL);
}

/* Get the caller a slot, starting the domain if need be. Returns NULL if it cannot have one. */
struct ml_member *caller_attach(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct ml_member *me = NULL;
	ML_SAVE_ERRNO_NO_CANCEL;

	if (caller.refused)
		return NULL;
	caller_tid();
	caller.inside = true;
	pthread_once(&once, domain_start);
	caller.refused = !domain_ready || ml_member_of(&ml_private, &me);
	if (!caller.refused)
		store_relaxed(&me->slot->rwlock_log, (uintptr_t)&caller.log);
	caller_leave();
	return caller.refused ? NULL : me;
}

/* As with glibc, the child's thread is not the owner of what it locked in the parent. */
void caller_in_child(void)
{
	ML_SAVE_ERRNO_NO_CANCEL;

	ml_fork_notice();
	caller.tid = NO_TID;
	choose_salt();
}
