// SPDX-License-Identifier: MIT
/*
 * The watchdog: every sleep has a timeout, for a thread that died or stopped unseen while it owed a
 * wake-up. The check after a timeout scans a queue, so in a crowd one thread makes it for the rest.
 */
#include "contend/park.h"

#define LOG_BITS 8

/* The timeout that follows one of @interval. Where no death needs noticing, a crowd sleeps longer. */
u64 ml_watchdog_next(const struct ml_domain *domain, u64 interval)
{
	u64 last = ML_WATCHDOG_LONGEST *
		   (!domain->recovers_from_death ? 1 + ml_nr_slots(domain) / ML_WATCHDOG_CROWD : 1);

	return interval < ML_WATCHDOG_FIRST ? ML_WATCHDOG_FIRST : min_u64(2 * interval, last);
}

/* Whether one thread's check stands for those of the process's other threads in the same queue. */
bool ml_watchdog_shared(const struct ml_domain *domain)
{
	return ml_nr_slots(domain) > ML_WATCHDOG_CROWD;
}

/*
 * Whether another thread has just checked the entry queue or the wait set at @key. If not, the
 * caller must. The log is the process's own, so that a stopped process keeps nobody from it.
 */
bool ml_watchdog_covered(const struct ml_domain *domain, u64 key, bool waiting)
{
	static u64 log[1U << LOG_BITS];
	u64 queue, entry, *place;

	if (!ml_watchdog_shared(domain))
		return false;

	queue = (uintptr_t)domain->header + key;
	place = &log[ml_hash(queue, LOG_BITS) ^ waiting];
	entry = (queue + waiting) << 16 | (u16)(ml_now() / ML_WATCHDOG_FRESH);
	return __atomic_exchange_n(place, entry, __ATOMIC_RELAXED) == entry;
}
