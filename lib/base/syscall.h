/* SPDX-License-Identifier: MIT */
/* Entering the kernel without the C library, whose syscall() a program can interpose. */
#ifndef ML_SYSCALL_H
#define ML_SYSCALL_H

#include <asm/unistd.h>
#include <errno.h>
#include <unistd.h>

/* On 32-bit machines, the variants that take a struct __kernel_timespec or a large file. */
#ifdef __NR_futex_time64
#define ML_NR_CLOCK_GETRES    __NR_clock_getres_time64
#define ML_NR_CLOCK_GETTIME   __NR_clock_gettime64
#define ML_NR_CLOCK_NANOSLEEP __NR_clock_nanosleep_time64
#define ML_NR_FCNTL	      __NR_fcntl64
#define ML_NR_FUTEX	      __NR_futex_time64
#define ML_NR_PPOLL	      __NR_ppoll_time64
#define ML_NR_TIMER_SETTIME   __NR_timer_settime64
#else
#define ML_NR_CLOCK_GETRES    __NR_clock_getres
#define ML_NR_CLOCK_GETTIME   __NR_clock_gettime
#define ML_NR_CLOCK_NANOSLEEP __NR_clock_nanosleep
#define ML_NR_FCNTL	      __NR_fcntl
#define ML_NR_FUTEX	      __NR_futex
#define ML_NR_PPOLL	      __NR_ppoll
#define ML_NR_TIMER_SETTIME   __NR_timer_settime
#endif

#if defined(__x86_64__) || defined(__aarch64__)
#define ML_SYSCALL_IS_INLINE 1 /* it does not touch the stack */
#else
#define ML_SYSCALL_IS_INLINE 0
#endif

/* Make a system call. A failure is a negative errno, and errno itself does not change. */
static inline __attribute__((always_inline)) long ml_syscall(long number, long a, long b, long c,
							     long d, long e, long f)
{
#if defined(__x86_64__)
	register long r10 __asm__("r10") = d;
	register long r8 __asm__("r8") = e;
	register long r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
#elif defined(__aarch64__)
	register long x8 __asm__("x8") = number;
	register long x0 __asm__("x0") = a;
	register long x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c;
	register long x3 __asm__("x3") = d;
	register long x4 __asm__("x4") = e;
	register long x5 __asm__("x5") = f;

	__asm__ volatile("svc 0"
			 : "+r"(x0)
			 : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
			 : "memory");
	return x0;
#else
	int saved_errno = errno;
	long result = syscall(number, a, b, c, d, e, f);

	if (result == -1)
		result = -errno;
	errno = saved_errno;
	return result;
#endif
}

#endif /* ML_SYSCALL_H */
