// SPDX-License-Identifier: MIT
/*
 * The calling thread as a member of the private domain. One that gets no slot, or whose slot is in
 * use by the call that it has interrupted, is a guest: it locks slowly, but it locks.
 */
#include "backend/backend.h"
#include "domain/class.h"
#include "preload/preload.h"

ML_TLS struct caller caller;
u32 process_salt;

static bool domain_ready;

/* A thread's CPU clock is named after its ID, which saves a system call. */
void caller_identify(void)
{
	clockid_t clock;

	glibc();
	pthread_getcpuclockid(pthread_self(), &clock);
	caller.tid = (u32)~clock >> 3;
}

static void choose_salt(void)
{
	process_salt = ml_hash(caller_tid(), 31);
}

static void use_futexes(struct ml_domain *domain)
{
	domain->backend = &ml_futex_backend;
	domain->has_barrier = ml_membarrier_works();
}

static void domain_start(void)
{
	struct ml_member *me;

	choose_salt();
	ml_private.owner_field_offset = offsetof(struct mutex, owner);
	ml_private.recovers_from_death = false;
	ml_private.owns_all_memory = true;
	ml_private.may_allocate = false;
	ml_private.format.max_threads = GUEST - 1;
	ml_private.format.max_classes = ML_NR_BUILTIN_CLASSES;
	ml_private.format.max_names = 1;
	ml_private.format.spill_levels = 1;

	/* A bad MARKLOCK_BACKEND gets its message, and the program its locks all the same. */
	if (ml_backend_choose(MARKLOCK_BACKEND_NONE, &ml_private))
		use_futexes(&ml_private);
	if (ml_member_of(&ml_private, &me)) {
		use_futexes(&ml_private);
		ml_member_of(&ml_private, &me);
	}
	/* Pairs with the acquire in caller_as_guest(). */
	store_release(&domain_ready, ml_private.header != NULL);
}

struct ml_member *caller_join(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct ml_member *me = NULL;
	ML_SAVE_ERRNO_NO_CANCEL;

	if (caller.refused)
		return NULL;
	caller.inside = true;
	pthread_once(&once, domain_start);
	caller.refused = !domain_ready || ml_member_of(&ml_private, &me);
	caller_leave();
	return caller.refused ? NULL : me;
}

/* NULL while there is no domain, and so neither a bias nor a sleeper. */
struct ml_member *caller_as_guest(struct ml_member *guest)
{
	if (!load_acquire(&domain_ready))
		return NULL;

	*guest = (struct ml_member){
		.domain = &ml_private,
		.slot = ml_slot(&ml_private, 0),
		.id = GUEST,
		.handle = ml_self ? ml_self->private.handle : 0,
	};
	return guest;
}

/* As with glibc, the child's thread is not the owner of what it locked in the parent. */
void caller_in_child(void)
{
	ML_SAVE_ERRNO_NO_CANCEL;

	ml_fork_notice();
	caller.tid = 0;
	choose_salt();
}
