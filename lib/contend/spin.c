// SPDX-License-Identifier: MIT
/*
 * Adaptive spinning. A thread halves its budget each time that spinning fails and gets it all back
 * when it works. Two threads that have both given up would never find out that it works again, so
 * now and then one tries the whole budget.
 */
#include "base/settings.h"
#include "base/tuning.h"
#include "contend/spin.h"

bool ml_may_spin(void)
{
	return ml_nr_cpus() > 1 && ml_setting(ML_SPIN);
}

static void read_scheduling(struct ml_thread *thread)
{
	struct ml_scheduling scheduling = ml_scheduling();

	thread->policy.realtime = scheduling.realtime;
	thread->policy.confined = scheduling.confined;
}

/* Spin until @time, and relax the CPU at least once. Returns the time at which it stopped. */
u64 ml_spin_until(u64 time)
{
	u64 now;

	do {
		cpu_relax();
		now = ml_now();
	} while (now < time);
	return now;
}

/* Begin to spin at @now, for the part of @most ns that the budget of @spinner allows. */
void ml_spin_begin(struct ml_spin *spin, struct ml_spinner *spinner, u64 now, u64 most)
{
	/* A thread's policy and CPUs can change, so they are read again with each trial. */
	if (!spinner->failures_left) {
		spinner->failures_left = ML_SPIN_TRIAL;
		read_scheduling(ml_self);
	} else {
		most >>= spinner->halvings;
	}
	*spin = (struct ml_spin){ spinner, now, now + (ml_may_spin() ? most : 0), now };
}

/* Spin for @pause ns more. False, at once, if the budget is spent. */
bool ml_spin_more(struct ml_spin *spin, u64 pause)
{
	if (spin->now >= spin->end)
		return false;
	spin->now = ml_spin_until(spin->now + pause);
	return true;
}

/* Adjust the budget by whether the spin got what it was for. */
void ml_spin_end(struct ml_spin *spin, bool succeeded)
{
	struct ml_spinner *spinner = spin->spinner;

	if (!succeeded) {
		spinner->halvings += spinner->halvings < ML_SPIN_MAX_HALVINGS;
		spinner->failures_left--;
	} else if (spin->now > spin->start && spin->now <= spin->end) {
		/* Success at the first look, or after a preemption, says nothing about spinning. */
		*spinner = (struct ml_spinner){ .failures_left = ML_SPIN_TRIAL };
	}
}
