/* SPDX-License-Identifier: MIT */
/*
 * The fast paths of readers. Include <marklock.h>.
 *
 * A reader shows itself only in its own record, and writes nothing to the lock. It is the holder in
 * the handshake of <marklock/inline.h>, and a writer that closes the word is the other thread.
 */
#ifndef MARKLOCK_SHARED_H
#define MARKLOCK_SHARED_H

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)
/* @begun is what marklock_fast_enter_shared() left there. */
MARKLOCK_DIRECT int marklock_slow_enter_shared(marklock_t *lock, struct marklock_record *begun);
MARKLOCK_DIRECT int marklock_slow_try_enter_shared(marklock_t *lock, struct marklock_record *begun);
MARKLOCK_DIRECT int marklock_slow_enter_shared_until(marklock_t *lock,
						     struct marklock_record *begun,
						     const struct timespec *deadline);
MARKLOCK_DIRECT int marklock_slow_exit_shared(marklock_t *lock);
#pragma GCC visibility pop

/*
 * Read a lock that is open to readers with no fence. If this fails, it may set @begun to a record
 * with a reader's key, which the caller must use or clear.
 */
MARKLOCK_INLINE bool marklock_fast_enter_shared(const marklock_t *lock,
						struct marklock_record **begun)
{
	struct marklock_current *own = &marklock_current_v2;
	struct marklock_record *record = own->last_record;
	uint64_t idle = marklock_key(lock, MARKLOCK_KEY_IDLE);

	*begun = NULL;
	MARKLOCK_HIDE(idle);
	if (!MARKLOCK_OFTEN(record->key == idle)) {
		record = marklock_record_of(lock);
		if (MARKLOCK_UNLIKELY(!marklock_in_view(own->view, lock) ||
				      !marklock_key_free(record->key)))
			return false;
		own->last_record = record;
	}

	*begun = record;
	marklock_set_key(record, idle - MARKLOCK_KEY_IDLE + MARKLOCK_KIND_SHARED);
	__atomic_signal_fence(__ATOMIC_SEQ_CST); /* (A) */
	/* Pairs with the swap that opened the word, and keeps the critical section below. */
	return MARKLOCK_LIKELY((__atomic_load_n(&lock->low, __ATOMIC_ACQUIRE) &
				~MARKLOCK_AGE_MASK) == own->view->open);
}

/* End a reader's only level. False, with nothing changed, in any other case. */
MARKLOCK_INLINE bool marklock_fast_exit_shared(const marklock_t *lock)
{
	struct marklock_record *record = marklock_current_v2.last_record;
	uint64_t key = marklock_key(lock, MARKLOCK_KIND_SHARED);

	if (MARKLOCK_UNLIKELY(marklock_misaligned(lock)))
		return false;
	MARKLOCK_HIDE(key);
	if (!MARKLOCK_OFTEN(record->key == key)) {
		record = marklock_record_of(lock);
		if (MARKLOCK_UNLIKELY(record->key != key))
			return false;
	}
	marklock_clear_record(lock, record, key - MARKLOCK_KIND_SHARED + MARKLOCK_KEY_IDLE);
	return true;
}

#if !defined(MARKLOCK_NO_INLINE) && !defined(__clang__) /* as in <marklock/inline.h> */
#define marklock_enter_shared(...)	 marklock_inline_enter_shared(__VA_ARGS__)
#define marklock_try_enter_shared(...)	 marklock_inline_try_enter_shared(__VA_ARGS__)
#define marklock_enter_shared_until(...) marklock_inline_enter_shared_until(__VA_ARGS__)
#define marklock_exit_shared(...)	 marklock_inline_exit_shared(__VA_ARGS__)
#endif

#ifdef MARKLOCK_ENTRY
MARKLOCK_ENTRY int marklock_enter_shared(marklock_t *lock)
{
	struct marklock_record *begun;

	if (MARKLOCK_LIKELY(marklock_fast_enter_shared(lock, &begun)))
		return 0;
	return marklock_slow_enter_shared(lock, begun);
}

/* EBUSY */
MARKLOCK_ENTRY int marklock_try_enter_shared(marklock_t *lock)
{
	struct marklock_record *begun;

	if (MARKLOCK_LIKELY(marklock_fast_enter_shared(lock, &begun)))
		return 0;
	return marklock_slow_try_enter_shared(lock, begun);
}

/* ETIMEDOUT */
MARKLOCK_ENTRY int marklock_enter_shared_until(marklock_t *lock, const struct timespec *deadline)
{
	struct marklock_record *begun = NULL;

	if (MARKLOCK_LIKELY(marklock_deadline_valid(deadline) &&
			    marklock_fast_enter_shared(lock, &begun)))
		return 0;
	return marklock_slow_enter_shared_until(lock, begun, deadline);
}

/* EPERM if not a reader. */
MARKLOCK_ENTRY int marklock_exit_shared(marklock_t *lock)
{
	MARKLOCK_HIDE(lock);
	if (MARKLOCK_LIKELY(marklock_fast_exit_shared(lock)))
		return 0;
	return marklock_slow_exit_shared(lock);
}
#endif

#ifdef __cplusplus
}
#endif

#endif /* MARKLOCK_SHARED_H */
