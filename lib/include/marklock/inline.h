/* SPDX-License-Identifier: MIT */
/*
 * The fast paths. Include <marklock.h>, and use nothing here by name.
 *
 * Inlining ties a program to the layout of the word, the slot and the view. The version in the
 * name of the thread-local symbol makes the dynamic linker refuse a library with another layout.
 *
 * A holder runs no fence. The threads that disturb it pay instead, with a handshake:
 *
 *	holder				other
 *	  store record, or release	  change the word; set the exit request
 *	  compiler barrier	(A)	  barrier on the holder's CPU	(B)
 *	  load word, or exit request	  load record, or word
 *
 * (B) makes (A) a full fence for that one time. So either the holder sees the request, or the
 * other thread sees what the holder did. Both missing is the forbidden outcome.
 */
#ifndef MARKLOCK_INLINE_H
#define MARKLOCK_INLINE_H

#include <marklock/record.h>
#include <marklock/word.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "marklock needs a little-endian machine"
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define MARKLOCK_INLINE	     static inline __attribute__((always_inline, unused))
#define MARKLOCK_LIKELY(x)   __builtin_expect(!!(x), 1)
#define MARKLOCK_UNLIKELY(x) __builtin_expect(!!(x), 0)
#define MARKLOCK_OFTEN(x)    __builtin_expect_with_probability(!!(x), 1, 0.7)

/* Saves the jump through the procedure linkage table. */
#if __has_attribute(noplt)
#define MARKLOCK_DIRECT __attribute__((noplt))
#else
#define MARKLOCK_DIRECT
#endif

/* glibc keeps room for such variables of libraries that are opened later. musl refuses those. */
#ifdef __GLIBC__
#define MARKLOCK_TLS __thread __attribute__((tls_model("initial-exec")))
#else
#define MARKLOCK_TLS __thread
#endif

/*
 * A load that is only compared. x86 orders every load as an acquire, and compilers fold only a plain
 * one into the comparison. The barriers on either side keep it from being hoisted or used twice.
 */
#ifndef MARKLOCK_PEEK
#ifdef __x86_64__
#define MARKLOCK_PEEK(p, order) (*(p))
#else
#define MARKLOCK_PEEK(p, order) __atomic_load_n(p, order)
#endif
#endif

/*
 * Hide from the compiler how @value came about. It would otherwise keep the terms that an enter and
 * an exit have in common, in registers that cost a push and a pop each.
 */
#define MARKLOCK_HIDE(value) __asm__("" : "+r"(value))

/* One range of addresses, which all lie in one domain, as one thread sees it. */
struct marklock_view {
	uintptr_t start;
	uintptr_t words; /* the length; another thread zeroes it to withdraw the view */
	struct marklock_record *records; /* of its slot there, whose biases follow them */
	uint32_t thin;			 /* the low half of a word that this thread holds there */
	int countdown; /* thin enters until one goes to the library, which may begin a streak */
	uint32_t open; /* the low half of a word that it may read with no fence, at age 0 */
	uint64_t bias; /* the stamp and thread fields of a word that is biased to this thread */
};

/* One of a slot's biases. With less alignment, clang would call libatomic on i386. */
typedef __aligned_u64 marklock_bias_t;

/* What a thread used last. It is small, as each copy of the library in a plugin takes static TLS. */
struct marklock_current {
	struct marklock_view *view;
	/* Hints, which spare a thread that comes back to a lock the search for these. */
	struct marklock_record *last_record;
	const marklock_bias_t *last_bias;
};

#pragma GCC visibility push(default)
extern MARKLOCK_TLS struct marklock_current marklock_current_v2;

/* @begun is what marklock_fast_enter() left there. */
MARKLOCK_DIRECT int marklock_slow_enter(marklock_t *lock, struct marklock_record *begun);
MARKLOCK_DIRECT int marklock_slow_try_enter(marklock_t *lock, struct marklock_record *begun);
MARKLOCK_DIRECT int marklock_slow_enter_until(marklock_t *lock, struct marklock_record *begun,
					      const struct timespec *deadline);
MARKLOCK_DIRECT int marklock_slow_exit(marklock_t *lock);
void marklock_slow_answer(const marklock_t *lock, struct marklock_record *record);
#pragma GCC visibility pop

/* The rotation moves the bits of a misaligned address to the top, out of every range. */
MARKLOCK_INLINE bool marklock_in_view(const struct marklock_view *view, const void *address)
{
	uintptr_t offset = (uintptr_t)address - view->start;

	return (offset >> 3 | offset << (8 * sizeof(offset) - 3)) <
	       MARKLOCK_PEEK(&view->words, __ATOMIC_RELAXED);
}

/* With no @flags, this is the lock's bare key. */
MARKLOCK_INLINE uint64_t marklock_key(const marklock_t *lock, uint32_t flags)
{
	return marklock_key_make((uintptr_t)lock, flags);
}

/* The key of a misaligned address can look like that of a lock's hold. */
MARKLOCK_INLINE bool marklock_misaligned(const marklock_t *lock)
{
	return (uint8_t)(uintptr_t)lock % sizeof(*lock);
}

MARKLOCK_INLINE struct marklock_record *marklock_record_of(const marklock_t *lock)
{
	return &marklock_current_v2.view->records[marklock_record_index((uintptr_t)lock)];
}

/* The record's kind if it is @lock's, and has nothing else to say. Otherwise no kind at all. */
MARKLOCK_INLINE uint64_t marklock_kind_for(const marklock_t *lock,
					   const struct marklock_record *record)
{
	return record->key ^ marklock_key(lock, 0);
}

MARKLOCK_INLINE bool marklock_kind_holds(uint64_t kind)
{
	return kind - MARKLOCK_KIND_BIASED <= MARKLOCK_KIND_ATOMIC - MARKLOCK_KIND_BIASED;
}

MARKLOCK_INLINE bool marklock_exit_requested(const struct marklock_record *record)
{
	return MARKLOCK_PEEK(&record->in_slot.exit_request, __ATOMIC_RELAXED);
}

/*
 * Free @record, leaving @key there, and answer an exit request. The lock may be freed: only its
 * address is used.
 */
MARKLOCK_INLINE void marklock_clear_record(const marklock_t *lock, struct marklock_record *record,
					   uint64_t key)
{
	/* Ends a biased hold. Pairs with the acquire in ml_record_find(). */
	__atomic_store_n(&record->key, key, __ATOMIC_RELEASE);
	__atomic_signal_fence(__ATOMIC_SEQ_CST); /* (A) */
	if (MARKLOCK_UNLIKELY(marklock_exit_requested(record)))
		marklock_slow_answer(lock, record);
}

MARKLOCK_INLINE void marklock_set_key(struct marklock_record *record, uint64_t key)
{
	__atomic_store_n(&record->key, key, __ATOMIC_RELAXED);
}

/* Count one more enter of a held lock. False at the limit. */
MARKLOCK_INLINE bool marklock_nest(struct marklock_record *record)
{
	if (MARKLOCK_UNLIKELY(record->nested >= MARKLOCK_DEPTH_MAX - 1))
		return false;
	record->nested++;
	marklock_set_key(record, record->key | MARKLOCK_KEY_NESTED);
	return true;
}

MARKLOCK_INLINE void marklock_unnest(struct marklock_record *record)
{
	if (!--record->nested)
		marklock_set_key(record, record->key & ~(uint64_t)MARKLOCK_KEY_NESTED);
}

/* Whether @low is thin or inflated, in mode PLAIN or ATOMIC, and held by the thread of @thin. */
MARKLOCK_INLINE bool marklock_held_by(uint32_t low, uint32_t thin)
{
	return (low & ~(MARKLOCK_TAG_INFLATED | MARKLOCK_AGE_MASK | MARKLOCK_CONTENDED |
			MARKLOCK_HANDOFF | MARKLOCK_MODE_ATOMIC)) == thin;
}

/*
 * Enter again a lock whose place has a record. A program can free a lock that it holds, and put
 * another at the same address. So the record counts only if the word bears it out.
 */
MARKLOCK_INLINE bool marklock_fast_reenter(const struct marklock_view *view, const marklock_t *lock,
					   struct marklock_record *record, uint64_t bare_key)
{
	uint64_t kind = (record->key & ~(uint64_t)MARKLOCK_KEY_NESTED) - bare_key;

	if (kind == MARKLOCK_KIND_BIASED) {
		uint64_t word = __atomic_load_n(&lock->word, __ATOMIC_RELAXED);

		if (MARKLOCK_UNLIKELY(marklock_word_tag(word) != MARKLOCK_TAG_BIASED ||
				      (word ^ view->bias) >> MARKLOCK_STAMP_SHIFT))
			return false;
	} else if (MARKLOCK_UNLIKELY(
			   !marklock_kind_holds(kind) ||
			   !marklock_held_by(__atomic_load_n(&lock->low, __ATOMIC_RELAXED),
					     view->thin))) {
		return false;
	}
	return marklock_nest(record);
}

/* Prepare @record for a thin hold whose exit will store @unlocked, an unlocked low half. */
MARKLOCK_INLINE void marklock_record_thin(struct marklock_record *record, uint64_t bare_key,
					  uint32_t unlocked)
{
	if (MARKLOCK_LIKELY(unlocked == MARKLOCK_TAG_UNLOCKED)) {
		marklock_set_key(record, bare_key + MARKLOCK_KIND_PLAIN);
	} else {
		record->in_slot.displaced = (__u16)unlocked;
		marklock_set_key(record, bare_key + MARKLOCK_KIND_AGED);
	}
}

/* unlocked -> thin, if the low half is still @low. The caller has prepared its record. */
MARKLOCK_INLINE bool marklock_swap_thin(const struct marklock_view *view, marklock_t *lock,
					uint32_t low)
{
	/* Pairs with the last exit's release, and shows the record before the holder. */
	return __atomic_compare_exchange_n(&lock->low, &low, view->thin | (low & MARKLOCK_AGE_MASK),
					   false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED);
}

/* Enter a lock whose low half was @low, which is unlocked, unless a streak is due to be counted. */
MARKLOCK_INLINE bool marklock_take_thin(struct marklock_view *view, marklock_t *lock,
					struct marklock_record *record, uint64_t bare_key,
					uint32_t low)
{
	if (MARKLOCK_UNLIKELY(--view->countdown < 0))
		return false;
	marklock_record_thin(record, bare_key, low);
	return MARKLOCK_LIKELY(marklock_swap_thin(view, lock, low));
}

/* thin -> unlocked, if @kind from marklock_kind_for() says that a store will do */
MARKLOCK_INLINE bool marklock_release_thin(marklock_t *lock, const struct marklock_record *record,
					   uint64_t kind)
{
	/* Both stores pair with the acquire of the next holder's compare-and-swap. */
	if (MARKLOCK_LIKELY(kind == MARKLOCK_KIND_PLAIN))
		__atomic_store_n(&lock->low, MARKLOCK_TAG_UNLOCKED, __ATOMIC_RELEASE);
	else if (kind == MARKLOCK_KIND_AGED)
		__atomic_store_n(&lock->low, record->in_slot.displaced, __ATOMIC_RELEASE);
	else
		return false;
	return true;
}

/* From the key of a biased hold to the one that it leaves. */
#define MARKLOCK_IDLE_STEP (MARKLOCK_KEY_IDLE - MARKLOCK_KIND_BIASED)

/* Give @record, whose idle key would be @idle, that of a biased hold. Then read the word. */
MARKLOCK_INLINE uint64_t marklock_claim(const marklock_t *lock, struct marklock_record *record,
					uint64_t idle)
{
	marklock_set_key(record, idle - MARKLOCK_IDLE_STEP);
	__atomic_signal_fence(__ATOMIC_SEQ_CST); /* (A) */
	/* Keeps the critical section below. */
	return __atomic_load_n(&lock->word, __ATOMIC_ACQUIRE);
}

/* Whether @word, from marklock_claim(), is the slot's @bias at any age. */
MARKLOCK_INLINE bool marklock_has_bias(uint64_t word, const marklock_bias_t *bias)
{
	/* A change to the class clears @bias before its barrier: see bulk.c. */
	return MARKLOCK_LIKELY(word == MARKLOCK_PEEK(bias, __ATOMIC_ACQUIRE)) ||
	       (word & ~(uint64_t)MARKLOCK_AGE_MASK) == __atomic_load_n(bias, __ATOMIC_ACQUIRE);
}

/* Ask for the word's cache line as a writer. A load would share it, and a swap then ask again. */
MARKLOCK_INLINE void marklock_prefetch(const marklock_t *lock)
{
#ifdef __x86_64__
	__asm__ volatile("prefetchw {(%0)|[%0]}" : : "r"(lock));
#else
	__builtin_prefetch(lock, 1);
#endif
}

/* The cases that a fast path takes on. Each includes the one before. */
enum marklock_reach {
	MARKLOCK_LAST_BIAS, /* the lock that the caller entered last, if that was by a bias */
	MARKLOCK_OUTERMOST,
	MARKLOCK_NESTED,
};

/*
 * Enter a lock that is in view and is biased or unlocked, by its free @record. The last lock's class
 * is tried first, which leaves few instructions to wait for a word that is not in the cache.
 */
MARKLOCK_INLINE bool marklock_take_free(marklock_t *lock, struct marklock_record *record,
					uint64_t idle)
{
	struct marklock_current *own = &marklock_current_v2;
	uint64_t word = marklock_claim(lock, record, idle);
	uint32_t low = (uint32_t)word;

	if (MARKLOCK_OFTEN(word == MARKLOCK_PEEK(own->last_bias, __ATOMIC_ACQUIRE)))
		return true;
	if (MARKLOCK_OFTEN(low & (MARKLOCK_TAG_BIASED ^ MARKLOCK_TAG_UNLOCKED))) {
		const marklock_bias_t *biases = &own->view->records[MARKLOCK_RECORDS].key;

		own->last_bias = &biases[marklock_word_class(low) % MARKLOCK_BIASES];
		return marklock_has_bias(word, own->last_bias);
	}
	return (low & ~MARKLOCK_AGE_MASK) == MARKLOCK_TAG_UNLOCKED &&
	       marklock_take_thin(own->view, lock, record, idle - MARKLOCK_KEY_IDLE, low);
}

/*
 * Enter a lock that is biased to the caller, unlocked, or the caller's already. If this fails on a
 * lock that is in view and whose record was free, it may set @begun to that record. That may have a
 * key by then, which the caller must use or clear.
 */
MARKLOCK_INLINE bool marklock_fast_enter(marklock_t *lock, struct marklock_record **begun,
					 enum marklock_reach reach)
{
	struct marklock_current *own = &marklock_current_v2;
	struct marklock_record *record = own->last_record;
	uint64_t idle = marklock_key(lock, MARKLOCK_KEY_IDLE);
	struct marklock_view *view;

	/* An idle key shows that the lock is in view: see ml_views_withdraw(). */
	MARKLOCK_HIDE(idle);
	*begun = record;
	if (MARKLOCK_OFTEN(record->key == idle))
		return marklock_has_bias(marklock_claim(lock, record, idle), own->last_bias);

	*begun = NULL;
	if (reach == MARKLOCK_LAST_BIAS)
		return false;
	view = own->view;
	record = marklock_record_of(lock);
	if (record->key == idle) {
		*begun = own->last_record = record;
		return marklock_take_free(lock, record, idle);
	}

	marklock_prefetch(lock);
	if (MARKLOCK_UNLIKELY(!marklock_in_view(view, lock)))
		return false;
	if (MARKLOCK_UNLIKELY(!marklock_key_free(record->key)))
		return reach == MARKLOCK_NESTED &&
		       marklock_fast_reenter(view, lock, record, idle - MARKLOCK_KEY_IDLE);

	*begun = own->last_record = record;
	if (__atomic_load_n(&lock->low, __ATOMIC_RELAXED) == MARKLOCK_TAG_UNLOCKED)
		return marklock_take_thin(view, lock, record, idle - MARKLOCK_KEY_IDLE,
					  MARKLOCK_TAG_UNLOCKED);
	return marklock_take_free(lock, record, idle);
}

/* The key that a hold of @kind leaves in its record, which has @key. */
MARKLOCK_INLINE uint64_t marklock_key_after(uint64_t key, uint64_t kind)
{
	return kind == MARKLOCK_KIND_BIASED ? key + MARKLOCK_IDLE_STEP : 0;
}

/* End the hold of @record, which has @key, if stores will do. @kind is from marklock_kind_for(). */
MARKLOCK_INLINE bool marklock_release(marklock_t *lock, struct marklock_record *record,
				      uint64_t key, uint64_t kind)
{
	if (MARKLOCK_UNLIKELY(marklock_exit_requested(record)) ||
	    (kind != MARKLOCK_KIND_BIASED && !marklock_release_thin(lock, record, kind)))
		return false;
	marklock_clear_record(lock, record, marklock_key_after(key, kind));
	return true;
}

/*
 * Leave one level of a biased, thin or nested hold. False, with nothing changed, in any other case.
 * A record that matches proves that the view is the lock's, so the range needs no check.
 */
MARKLOCK_INLINE bool marklock_fast_exit(marklock_t *lock, enum marklock_reach reach)
{
	struct marklock_record *record = marklock_current_v2.last_record;
	uint64_t biased = marklock_key(lock, MARKLOCK_KIND_BIASED), kind;

	if (MARKLOCK_UNLIKELY(marklock_misaligned(lock)))
		return false;
	MARKLOCK_HIDE(biased);
	if (MARKLOCK_OFTEN(record->key == biased))
		return marklock_release(lock, record, biased, MARKLOCK_KIND_BIASED);
	if (reach == MARKLOCK_LAST_BIAS)
		return false;
	if (MARKLOCK_OFTEN(__atomic_load_n(&record->key, __ATOMIC_RELAXED) ==
			   biased - MARKLOCK_KIND_BIASED + MARKLOCK_KIND_PLAIN))
		return marklock_release(lock, record, 0, MARKLOCK_KIND_PLAIN);

	record = marklock_record_of(lock);
	kind = record->key - biased + MARKLOCK_KIND_BIASED;
	if (MARKLOCK_OFTEN(kind != MARKLOCK_KIND_BIASED) &&
	    MARKLOCK_OFTEN(marklock_kind_holds(kind - MARKLOCK_KEY_NESTED))) {
		marklock_unnest(record);
		return true;
	}
	return marklock_release(lock, record, biased, kind);
}

/*
 * For the compiler pass: whether an exit and an enter would both succeed and let nobody in. A hold
 * with inconsistent data or a sleeping contender is ATOMIC, or has an exit request.
 */
MARKLOCK_INLINE bool marklock_may_keep(marklock_t *lock)
{
	const struct marklock_record *record = marklock_record_of(lock);
	uint64_t kind = marklock_kind_for(lock, record) & ~(uint64_t)MARKLOCK_KEY_NESTED;

	return marklock_kind_holds(kind) && kind != MARKLOCK_KIND_ATOMIC &&
	       !marklock_exit_requested(record);
}

MARKLOCK_INLINE bool marklock_deadline_valid(const struct timespec *deadline)
{
	return deadline && deadline->tv_nsec >= 0 && deadline->tv_nsec < 1000000000;
}

/* The library compiles these four again as its exported functions. */
#if !defined(MARKLOCK_NO_INLINE)
#define MARKLOCK_ENTRY MARKLOCK_INLINE
/* gcc -O1 rejects some calls through a pointer to such a function, so pointers get the library's. */
#ifndef __clang__
#define marklock_enter(...)	  marklock_inline_enter(__VA_ARGS__)
#define marklock_try_enter(...)	  marklock_inline_try_enter(__VA_ARGS__)
#define marklock_enter_until(...) marklock_inline_enter_until(__VA_ARGS__)
#define marklock_exit(...)	  marklock_inline_exit(__VA_ARGS__)
#endif
#endif

#ifdef MARKLOCK_ENTRY
/*
 * C++ locks through guards, and compilers inline those only while they are small. So there all but
 * the last bias is one call away, in a function of the program's own.
 */
#if defined(__cplusplus) && defined(__OPTIMIZE__)
#define MARKLOCK_SPLIT 1
#define MARKLOCK_REST  static __attribute__((noinline, unused))
#else
#define MARKLOCK_SPLIT 0
#define MARKLOCK_REST  MARKLOCK_INLINE
#endif

MARKLOCK_REST int marklock_enter_any(marklock_t *lock)
{
	struct marklock_record *begun;

	if (MARKLOCK_LIKELY(marklock_fast_enter(lock, &begun, MARKLOCK_NESTED)))
		return 0;
	return marklock_slow_enter(lock, begun);
}

MARKLOCK_REST int marklock_exit_any(marklock_t *lock)
{
	if (MARKLOCK_LIKELY(marklock_fast_exit(lock, MARKLOCK_NESTED)))
		return 0;
	return marklock_slow_exit(lock);
}

MARKLOCK_ENTRY int marklock_enter(marklock_t *lock)
{
	struct marklock_record *begun = NULL;

	if (MARKLOCK_SPLIT &&
	    MARKLOCK_LIKELY(marklock_fast_enter(lock, &begun, MARKLOCK_LAST_BIAS)))
		return 0;
	return begun ? marklock_slow_enter(lock, begun) : marklock_enter_any(lock);
}

/* EBUSY */
MARKLOCK_ENTRY int marklock_try_enter(marklock_t *lock)
{
	struct marklock_record *begun;

	if (MARKLOCK_LIKELY(marklock_fast_enter(lock, &begun, MARKLOCK_NESTED)))
		return 0;
	return marklock_slow_try_enter(lock, begun);
}

/* ETIMEDOUT */
MARKLOCK_ENTRY int marklock_enter_until(marklock_t *lock, const struct timespec *deadline)
{
	struct marklock_record *begun = NULL;

	if (MARKLOCK_LIKELY(marklock_deadline_valid(deadline) &&
			    marklock_fast_enter(lock, &begun, MARKLOCK_NESTED)))
		return 0;
	return marklock_slow_enter_until(lock, begun, deadline);
}

/* In any order; EPERM if not the holder. */
MARKLOCK_ENTRY int marklock_exit(marklock_t *lock)
{
	(void)&marklock_may_keep; /* makes clang hand its body to the pass */
	MARKLOCK_HIDE(lock);
	if (MARKLOCK_SPLIT && MARKLOCK_LIKELY(marklock_fast_exit(lock, MARKLOCK_LAST_BIAS)))
		return 0;
	return marklock_exit_any(lock);
}
#endif

#ifdef __cplusplus
}
#endif

#endif /* MARKLOCK_INLINE_H */
