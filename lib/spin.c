// SPDX-License-Identifier: MIT
/*
 * Adaptive spinning. A thread halves its budget each time that spinning fails and gets it all back
 * when it works. Two threads that have both given up would never find out that it works again, so
 * now and then one tries the whole budget, and less often the longer that keeps failing.
 */
#include <unistd.h>

#include "lock.h"
#include "settings.h"

#define MAX_HALVINGS  8U
#define FIRST_TRIAL   16U
#define LONGEST_TRIAL 1024U

bool ml_may_spin(void)
{
	static long cpus;

	if (unlikely(!load_relaxed(&cpus))) {
		ML_SHIELD;

		store_relaxed(&cpus, sysconf(_SC_NPROCESSORS_ONLN));
	}
	return load_relaxed(&cpus) > 1 && ml_setting(ML_SPIN);
}

u64 ml_spin_budget(struct ml_spinner *spinner, u64 most)
{
	if (!ml_may_spin())
		return 0;
	if (spinner->failures < FIRST_TRIAL + spinner->next_trial)
		return most >> spinner->halvings;

	spinner->failures = 0;
	spinner->next_trial = (u32)min_u64(2 * spinner->next_trial + FIRST_TRIAL, LONGEST_TRIAL);
	return most;
}

void ml_spin_learn(struct ml_spinner *spinner, bool succeeded)
{
	if (succeeded) {
		*spinner = (struct ml_spinner){ 0 };
		return;
	}
	spinner->halvings += spinner->halvings < MAX_HALVINGS;
	spinner->failures++;
}

/* Relax at least once. Returns the time. */
u64 ml_spin_until(u64 time)
{
	u64 now;

	do {
		cpu_relax();
		now = ml_now();
	} while (now < time);
	return now;
}
