// SPDX-License-Identifier: MIT
/* The program's clocks, the kernel's clock, and pauses. */
#include <link.h>
#include <linux/futex.h>
#include <sys/auxv.h>

#include "base/base.h"

#if defined(__aarch64__)
#define VDSO_GETTIME "__kernel_clock_gettime"
#elif defined(__LP64__)
#define VDSO_GETTIME "__vdso_clock_gettime"
#else
#define VDSO_GETTIME "__vdso_clock_gettime64"
#endif

#define LONGEST_TICK (10 * NSEC_PER_MSEC) /* CONFIG_HZ=100 */

typedef int gettime_fn(int clock, struct __kernel_timespec *time);

/* A time before the epoch gives 0, and one too far ahead ML_NEVER. */
u64 ml_nanoseconds(const struct timespec *time)
{
	if (time->tv_sec < 0)
		return 0;
	if ((u64)time->tv_sec >= ML_NEVER / NSEC_PER_SEC)
		return ML_NEVER;
	return (u64)time->tv_sec * NSEC_PER_SEC + (u64)time->tv_nsec;
}

struct __kernel_timespec ml_kernel_time(u64 ns)
{
	return (struct __kernel_timespec){ .tv_sec = (long long)(ns / NSEC_PER_SEC),
					   .tv_nsec = (long long)(ns % NSEC_PER_SEC) };
}

/* @clock as the program sees it. Only for its deadlines: an interposer may take locks. */
u64 ml_clock(int clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return ml_nanoseconds(&now);
}

/* The vDSO's function @name, or NULL. dlsym() would allocate, and fails in a static program. */
static void *vdso_function(const char *name)
{
	int saved_errno = errno;
	char *image = (char *)getauxval(AT_SYSINFO_EHDR);
	const ElfW(Ehdr) *elf = (const void *)image;
	const ElfW(Shdr) * sections;

	errno = saved_errno;
	if (!image)
		return NULL;

	sections = (const void *)(image + elf->e_shoff);
	for (const ElfW(Shdr) *table = sections; table < sections + elf->e_shnum; table++) {
		const ElfW(Sym) *symbols = (const void *)(image + table->sh_offset);

		if (table->sh_type != SHT_DYNSYM)
			continue;
		for (size_t i = 0; i < table->sh_size / sizeof(*symbols); i++) {
			const char *names = image + sections[table->sh_link].sh_offset;
			const ElfW(Shdr) * text;

			if (strcmp(names + symbols[i].st_name, name) != 0)
				continue;
			text = &sections[symbols[i].st_shndx];
			return image + text->sh_offset + (symbols[i].st_value - text->sh_addr);
		}
	}
	return NULL;
}

static int gettime_by_system_call(int clock, struct __kernel_timespec *time)
{
	return (int)ml_syscall(ML_NR_CLOCK_GETTIME, clock, (long)time, 0, 0, 0, 0);
}

static gettime_fn gettime_first;
static gettime_fn *gettime = gettime_first;

static int gettime_first(int clock, struct __kernel_timespec *time)
{
	gettime_fn *found = (gettime_fn *)vdso_function(VDSO_GETTIME) ?: gettime_by_system_call;

	store_relaxed(&gettime, found);
	return found(clock, time);
}

static u64 kernel_clock(int clock)
{
	struct __kernel_timespec now;
	int result = load_relaxed(&gettime)(clock, &now);

	if (unlikely(result))
		ml_die("clock_gettime(2) is refused", -result);
	return (u64)now.tv_sec * NSEC_PER_SEC + (u64)now.tv_nsec;
}

/* The kernel's CLOCK_MONOTONIC, on which the library times itself and the back ends sleep. */
u64 ml_now(void)
{
	return kernel_clock(CLOCK_MONOTONIC);
}

/* The kernel's CLOCK_REALTIME, for a sleep that has to follow a step of that clock. */
u64 ml_now_real(void)
{
	return kernel_clock(CLOCK_REALTIME);
}

/*
 * The ml_now() at which the program's @clock should reach @deadline, or 0 if it has. That clock can
 * be set or slowed meanwhile, so ask again before reporting a timeout.
 */
u64 ml_own_deadline(int clock, u64 deadline)
{
	u64 now;

	if (deadline == ML_NEVER)
		return ML_NEVER;
	now = ml_clock(clock);
	return now < deadline ? min_u64(ml_now() + (deadline - now), ML_NEVER) : 0;
}

/* The period of the scheduler's tick, or a bound on it. */
u64 ml_tick(void)
{
	struct __kernel_timespec period = { 0 };

	if (ml_may_call(ML_CALL_CLOCK_GETRES))
		ml_syscall(ML_NR_CLOCK_GETRES, CLOCK_MONOTONIC_COARSE, (long)&period, 0, 0, 0, 0);
	return (u64)period.tv_nsec ?: LONGEST_TICK;
}

/* The calls that can sleep for a time. The one that every threaded program makes comes first. */
enum sleep_call {
	BY_FUTEX,
	BY_NANOSLEEP,
	BY_PPOLL,
	NR_SLEEP_CALLS
};

static long sleep_by(enum sleep_call call, struct __kernel_timespec time)
{
	u32 word = 0;

	if (call == BY_FUTEX)
		return ml_syscall(ML_NR_FUTEX, (long)&word, FUTEX_WAIT_PRIVATE, 0, (long)&time, 0,
				  0);
	if (call == BY_NANOSLEEP)
		return ml_syscall(ML_NR_CLOCK_NANOSLEEP, CLOCK_MONOTONIC, 0, (long)&time, 0, 0, 0);
	return ml_syscall(ML_NR_PPOLL, 0, 0, (long)&time, 0, 0, 0);
}

/* Sleep for at least @ns, through any signals. If no call will sleep, stop the process. */
void ml_pause(u64 ns)
{
	const struct __kernel_timespec invalid = { .tv_nsec = -1 };
	u64 now = ml_now(), end = now + ns;
	enum sleep_call call = 0;

	while (now < end) {
		long result = sleep_by(call, ml_kernel_time(end - now));

		now = ml_now();
		if (now >= end || ml_sleep_was_real(result, sleep_by(call, invalid)))
			continue;
		if (++call == NR_SLEEP_CALLS)
			ml_die("cannot sleep: futex(2), clock_nanosleep(2) and ppoll(2) are refused",
			       (int)-result);
	}
}
