/* SPDX-License-Identifier: MIT */
/* Types, atomics, time and errors, for every file of the library. */
#ifndef ML_BASE_H
#define ML_BASE_H

#include <errno.h>
#include <marklock.h>
#include <marklock/domain.h>
#include <string.h>

#include "base/clock.h"
#include "base/sandbox.h"

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __aligned_u64 u64; /* or clang calls libatomic on i386 */

#define likely(x)     MARKLOCK_LIKELY(x)
#define unlikely(x)   MARKLOCK_UNLIKELY(x)
#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))
#define unused_arg    __attribute__((unused))
#define ML_TLS	      MARKLOCK_TLS

#define load_relaxed(p)	    __atomic_load_n(p, __ATOMIC_RELAXED)
#define load_acquire(p)	    __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define store_relaxed(p, v) __atomic_store_n(p, v, __ATOMIC_RELAXED)
#define store_release(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)
#define compiler_barrier()  __atomic_signal_fence(__ATOMIC_SEQ_CST)
#define full_fence()	    __atomic_thread_fence(__ATOMIC_SEQ_CST)

/* Orders like the kernel's: a read-modify-write that succeeds is a full fence. */
#if defined(__x86_64__) || defined(__i386__)
#define fence_after_atomic() compiler_barrier()
#define cpu_relax()	     __builtin_ia32_pause()
#elif defined(__aarch64__)
#define fence_after_atomic() full_fence()
#define cpu_relax()	     __asm__ volatile("yield" ::: "memory")
#else
#define fence_after_atomic() full_fence()
#define cpu_relax()	     compiler_barrier()
#endif

#define ML_DEFINE_CAS(name, type)                                                               \
	static inline bool name(void *p, type old, type new)                                    \
	{                                                                                       \
		bool swapped = __atomic_compare_exchange_n((type *)p, &old, new, false,         \
							   __ATOMIC_SEQ_CST, __ATOMIC_ACQUIRE); \
                                                                                                \
		fence_after_atomic();                                                           \
		return swapped;                                                                 \
	}

ML_DEFINE_CAS(cas32, u32)
ML_DEFINE_CAS(cas64, u64)

#define NSEC_PER_USEC 1000ULL
#define NSEC_PER_MSEC 1000000ULL
#define NSEC_PER_SEC  1000000000ULL
#define ML_NEVER      ((u64)INT64_MAX)

static inline u64 min_u64(u64 a, u64 b)
{
	return a < b ? a : b;
}

static inline u32 ml_hash(u64 value, unsigned int bits)
{
	return (u32)((value * 0x9e3779b97f4a7c15ULL) >> (64 - bits));
}

/* Text in shared memory may lack its null. */
static inline void ml_copy_text(char *to, const char *from, size_t size)
{
	memcpy(to, from, size - 1);
	to[size - 1] = '\0';
}

/* base.c */
u32 ml_hash_bytes(const void *bytes, size_t size);

/* resident.c */
void ml_stay_loaded(void);

/* error.c */
__attribute__((cold, format(printf, 1, 2))) void ml_explain(const char *format, ...);
__attribute__((cold, noreturn)) void ml_die(const char *what, int err);

/* Evaluates to @err, and keeps the message for marklock_error(). */
#define ml_fail(err, ...) (ml_explain(__VA_ARGS__), (err))

/* To the end of the block, the C library neither cancels the thread nor changes its errno. */
#define ML_SAVE_ERRNO_NO_CANCEL \
	struct ml_saved saved __attribute__((cleanup(ml_restore), unused)) = ml_save()

struct ml_saved {
	int saved_errno;
	int cancel_state;
};

struct ml_saved ml_save(void);
void ml_restore(const struct ml_saved *saved);

#endif /* ML_BASE_H */
