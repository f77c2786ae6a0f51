// SPDX-License-Identifier: MIT
/* The choice of a back end, and the steps that are the same with either. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/backend.h"
#include "base/settings.h"

/* A program that ignores errors from enter would otherwise run unlocked and never learn why. */
static int complain(int err)
{
	static bool said;

	if (!__atomic_exchange_n(&said, true, __ATOMIC_RELAXED))
		fprintf(stderr, "marklock: %s\n", marklock_error());
	return err;
}

static int backend_wanted(u32 *wanted)
{
	const char *text = secure_getenv("MARKLOCK_BACKEND");

	if (!text || ml_text_is(text, "") || ml_text_is(text, "auto"))
		*wanted = MARKLOCK_BACKEND_NONE;
	else if (ml_text_is(text, ml_futex_backend.name))
		*wanted = MARKLOCK_BACKEND_FUTEX;
	else if (ml_text_is(text, ml_module_backend.name))
		*wanted = MARKLOCK_BACKEND_MODULE;
	else
		return ml_fail(EINVAL,
			       "MARKLOCK_BACKEND is \"%.64s\", but must be module, futex or auto",
			       text);
	return 0;
}

/* Open the module's device, unless nobody insists on it and a filter might kill for its calls. */
static int module_open(u32 wanted)
{
	if (wanted == MARKLOCK_BACKEND_FUTEX)
		return ENODEV;
	if (wanted == MARKLOCK_BACKEND_NONE && !ml_sandbox_inherited() && ml_sandboxed())
		return EPERM;
	return ml_device_open();
}

/*
 * Give @domain its back end, and decide whether it gives biases. @in_use is the back end that its
 * other users have chosen, if it has any. Returns 0, or an errno with a message.
 */
int ml_backend_choose(u32 in_use, struct ml_domain *domain)
{
	u32 wanted;
	int err = backend_wanted(&wanted);

	if (err)
		return complain(err);
	if (in_use && wanted && wanted != in_use)
		return ml_fail(
			EPROTOTYPE,
			"the region's users run on another back end than MARKLOCK_BACKEND asks for");
	if (in_use)
		wanted = in_use;

	err = module_open(wanted);
	if (err && wanted == MARKLOCK_BACKEND_MODULE) {
		ml_explain("%s the module, but " MARKLOCK_DEVICE " does not open: %s",
			   in_use ? "the region's users run on" : "MARKLOCK_BACKEND asks for",
			   strerror(err));
		return in_use ? ENODEV : complain(ENODEV);
	}

	domain->backend = err ? &ml_futex_backend : &ml_module_backend;
	/* Between processes, membarrier(2) can skip a CPU. */
	domain->has_barrier = !err || (!domain->region && ml_membarrier_expected());
	return 0;
}

/* Ask the kernel about the thread in @slot, which finds a death that left no mark. True if it lives. */
bool ml_thread_probe(struct ml_member *me, const struct marklock_slot *slot)
{
	const struct ml_domain *domain = me->domain;
	u64 identity = ml_occupant(domain, slot);

	if (!identity || !ml_slot_probe(domain, slot, identity))
		return false;
	if (!domain->backend->alive || domain->backend->alive(me, identity))
		return true;
	ml_slot_declare_dead(domain, slot, identity);
	return false;
}

/* Say which waiters may inherit the notify that @slot is about to get: those below @ticket. */
void ml_raise_notify_ticket(struct marklock_slot *slot, u64 ticket)
{
	u64 old;

	/* It only grows, so a notifier that is about to lose takes nothing from the winner. */
	do
		old = load_relaxed(&slot->notify_ticket);
	while (old < ticket && !cas64(&slot->notify_ticket, old, ticket));
}

/*
 * Wake the contender in @slot, to which the caller has just given @state without PARKED. False if it
 * was not asleep: it may then be stopped or dying, and does not count as the successor.
 */
bool ml_wake_as_successor(struct ml_member *me, struct marklock_slot *slot, u32 state)
{
	if (!ml_lend_end(me, slot) && !me->domain->backend->unpark(me, slot))
		return false;
	/* It does this itself when it runs, but other exits may come first. */
	cas32(&slot->state, state, marklock_state_next(state, 0, MARKLOCK_STATE_SUCCESSOR));
	return true;
}
