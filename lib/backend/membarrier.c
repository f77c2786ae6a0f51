// SPDX-License-Identifier: MIT
/*
 * membarrier(2). Registering for it takes microseconds while the process has one thread, and a
 * grace period after that. So it is done at load, unless a seccomp filter might kill for it.
 */
#include <linux/membarrier.h>

#include "backend/backend.h"

enum {
	UNREGISTERED,
	REGISTERED,
	REFUSED
};

static u32 registration;

static long membarrier(int command)
{
	return ml_syscall(__NR_membarrier, command, 0, 0, 0, 0, 0);
}

/* The query comes first, because a filter can make a call seem to succeed. */
static bool offered(int command)
{
	long commands = membarrier(MEMBARRIER_CMD_QUERY);

	return commands > 0 && (commands & command);
}

static bool process_register(void)
{
	bool done = offered(MEMBARRIER_CMD_PRIVATE_EXPEDITED) &&
		    !membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);

	store_relaxed(&registration, done ? REGISTERED : REFUSED);
	return done;
}

__attribute__((constructor(102))) static void register_early(void)
{
	if (!ml_sandbox_inherited())
		process_register();
}

/* Whether ml_membarrier_process() can be used. Registers the process if that is still to do. */
bool ml_membarrier_works(void)
{
	if (load_relaxed(&registration) == REFUSED || !ml_may_call(ML_CALL_MEMBARRIER))
		return false;
	return load_relaxed(&registration) == REGISTERED || process_register();
}

/*
 * Like ml_membarrier_works(), but under an inherited filter it assumes so until a barrier is
 * needed. A program with one thread then never finds out.
 */
bool ml_membarrier_expected(void)
{
	if (ml_sandbox_inherited() && load_relaxed(&registration) == UNREGISTERED)
		return !ml_sandbox_tightened();
	return ml_membarrier_works();
}

/* Run a full barrier on every thread of the process. False if that is refused. */
bool ml_membarrier_process(void)
{
	if (!ml_membarrier_works())
		return false;
	/* A process that was restored from a checkpoint may have to register again. */
	return !membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) ||
	       (process_register() && !membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED));
}

/* Wait for a full barrier on every thread of the machine. False if refused, as with nohz_full. */
bool ml_membarrier_machine(void)
{
	return ml_may_call(ML_CALL_MEMBARRIER) && offered(MEMBARRIER_CMD_GLOBAL) &&
	       !membarrier(MEMBARRIER_CMD_GLOBAL);
}
