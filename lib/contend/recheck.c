// SPDX-License-Identifier: MIT
/*
 * How often sleepers recheck. A recheck scans its queue, so thousands of sleepers that each made
 * their own would leave the CPUs no time for anything else.
 */
#include "contend/policy.h"

#define CROWD	  128U /* threads in a domain */
#define FRESH_FOR (ML_WATCHDOG_FIRST / 2)
#define LOG_BITS  8

/* Where holds outlive their threads there is no death to notice, and a crowd may sleep longer. */
u64 ml_next_recheck(const struct ml_domain *domain, u64 interval)
{
	u64 last = ML_WATCHDOG_LONGEST *
		   (!domain->recovers_from_death ? 1 + ml_nr_slots(domain) / CROWD : 1);

	return interval < ML_WATCHDOG_FIRST ? ML_WATCHDOG_FIRST : min_u64(2 * interval, last);
}

/* Whether a recheck stands for those of the process's other threads in the same queue. */
bool ml_recheck_shared(const struct ml_domain *domain)
{
	return ml_nr_slots(domain) > CROWD;
}

/*
 * Whether another thread has just rechecked the entry queue or the wait set at @key. If not, the
 * caller must. The log is the process's own, so that a stopped process keeps nobody from it.
 */
bool ml_recheck_done(const struct ml_domain *domain, u64 key, bool waiting)
{
	static u64 log[1U << LOG_BITS];
	u64 queue, entry, *place;

	if (!ml_recheck_shared(domain))
		return false;

	queue = (uintptr_t)domain->header + key;
	place = &log[ml_hash(queue, LOG_BITS) ^ waiting];
	entry = (queue + waiting) << 16 | (u16)(ml_now() / FRESH_FOR);
	return __atomic_exchange_n(place, entry, __ATOMIC_RELAXED) == entry;
}
