// SPDX-License-Identifier: GPL-2.0
/*
 * The bound on how often one user's handshakes interrupt other users' tasks.
 *
 * A module cannot see what another CPU runs, so the interrupt itself finds that out, and charges
 * the caller's account on that CPU. An account is the time at which its next interrupt is due. A
 * charge moves that on by one interval, and at most BURST intervals can be saved up.
 *
 * A caller waits once, for the time that it read, so those who come later cannot starve it. Each
 * thread of a user can thus overdraw by one interrupt, which the next ones wait for.
 */
#include <linux/cred.h>
#include <linux/hash.h>
#include <linux/hrtimer.h>
#include <linux/moduleparam.h>

#include "internal.h"

#define BURST	     100
#define ACCOUNT_BITS 6

static unsigned int interrupt_interval_us = 100;
module_param(interrupt_interval_us, uint, 0644);
MODULE_PARM_DESC(interrupt_interval_us,
		 "Mean time between one user's interrupts of other users on a CPU; 0 for no bound");

/* Only its own CPU writes one. Users with one hash share it, so it outlasts their processes. */
static DEFINE_PER_CPU(atomic64_t, accounts[1 << ACCOUNT_BITS]);

static atomic64_t *account_of(const struct task_struct *task, int cpu)
{
	return per_cpu_ptr(&accounts[hash_32(__kuid_val(task_uid(task)), ACCOUNT_BITS)], cpu);
}

static bool same_user_as_current(const struct task_struct *task)
{
	return uid_eq(task_uid(task), task_uid(current));
}

/*
 * Returns the time before which the caller may not interrupt @cpu for the sake of @target, or 0.
 * If @target is @running there and is the caller's user's, the interrupt will hit nobody else.
 */
ktime_t ml_throttle_due(const struct task_struct *target, bool running, int cpu)
{
	if (cpu == raw_smp_processor_id() || (running && same_user_as_current(target)))
		return 0;
	return atomic64_read(account_of(current, cpu));
}

/* Sleep until @due. Returns -EINTR if the caller is being killed, or 0. */
int ml_throttle_wait(ktime_t due)
{
	while (due && ktime_before(ktime_get(), due)) {
		if (fatal_signal_pending(current))
			return -EINTR;
		set_current_state(TASK_KILLABLE);
		schedule_hrtimeout(&due, HRTIMER_MODE_ABS);
	}
	return 0;
}

/* Call in an interrupt that @sender has caused, and is waiting for. */
void ml_throttle_charge(const struct task_struct *sender)
{
	s64 interval = (s64)READ_ONCE(interrupt_interval_us) * NSEC_PER_USEC;
	atomic64_t *account;

	if (is_idle_task(current) || same_user_as_current(sender))
		return;
	account = account_of(sender, smp_processor_id());
	atomic64_set(account,
		     max(atomic64_read(account), ktime_get() - BURST * interval) + interval);
}
