/* SPDX-License-Identifier: MIT */
/* Holding a lock to the end of a block. Include <marklock.h>. */
#ifndef MARKLOCK_SYNCHRONIZED_H
#define MARKLOCK_SYNCHRONIZED_H

#include <errno.h>

/*
 * A statement that holds the lock at address @lock until the enclosing block is left, in whatever
 * way but longjmp(). It aborts with a message rather than run the block unlocked or on torn data.
 */
#define MARKLOCK_SYNCHRONIZED(lock)                      \
	MARKLOCK_SCOPE(__COUNTER__, marklock_scope_exit, \
		       marklock_scope_enter(lock, __FILE__, __LINE__))

/* Likewise, but sets the int @error. The block holds the lock if that is 0 or EOWNERDEAD. */
#define MARKLOCK_SYNCHRONIZED_OR(lock, error) \
	MARKLOCK_SCOPE(__COUNTER__, marklock_scope_exit, marklock_scope_enter_or(lock, &(error)))

/* Like MARKLOCK_SYNCHRONIZED(), as a reader. */
#define MARKLOCK_SYNCHRONIZED_SHARED(lock)                      \
	MARKLOCK_SCOPE(__COUNTER__, marklock_scope_exit_shared, \
		       marklock_scope_enter_shared(lock, __FILE__, __LINE__))

#define MARKLOCK_SCOPE(n, end, held) MARKLOCK_SCOPE_NAMED(n, end, held)
#define MARKLOCK_SCOPE_NAMED(n, end, held)             \
	const struct marklock_scope marklock_scope_##n \
		__attribute__((cleanup(end), unused)) = (held)

#ifdef __cplusplus
extern "C" {
#endif

__attribute__((visibility("default"), noreturn, cold)) void marklock_scope_abort(const char *file,
										 int line);

/* Two fields, so that a compiler can see that the exit is of the lock that was entered. */
struct marklock_scope {
	marklock_t *lock;
	int held;
};

MARKLOCK_INLINE struct marklock_scope marklock_scope_enter(marklock_t *lock, const char *file,
							   int line)
{
	struct marklock_scope scope = { lock, true };

	if (MARKLOCK_UNLIKELY(marklock_enter(lock)))
		marklock_scope_abort(file, line);
	return scope;
}

MARKLOCK_INLINE struct marklock_scope marklock_scope_enter_or(marklock_t *lock, int *error)
{
	int result = marklock_enter(lock);
	struct marklock_scope scope = { lock, (result == 0) | (result == EOWNERDEAD) };

	*error = result;
	return scope;
}

/* This fails only where nothing is held: after a wait's ENOTRECOVERABLE, or in a forked child. */
MARKLOCK_INLINE void marklock_scope_exit(const struct marklock_scope *scope)
{
	if (scope->held)
		marklock_exit(scope->lock);
}

MARKLOCK_INLINE struct marklock_scope marklock_scope_enter_shared(marklock_t *lock,
								  const char *file, int line)
{
	struct marklock_scope scope = { lock, true };

	if (MARKLOCK_UNLIKELY(marklock_enter_shared(lock)))
		marklock_scope_abort(file, line);
	return scope;
}

MARKLOCK_INLINE void marklock_scope_exit_shared(const struct marklock_scope *scope)
{
	marklock_exit_shared(scope->lock);
}

#ifdef __cplusplus
}
#endif

#endif /* MARKLOCK_SYNCHRONIZED_H */
