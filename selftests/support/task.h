/* SPDX-License-Identifier: GPL-2.0 */
/* What the scheduler knows of a thread. What fails here aborts the test. */
#ifndef SELFTESTS_TASK_H
#define SELFTESTS_TASK_H

#include <sys/types.h>

/* SCHED_FIFO, or for the priority 0 SCHED_OTHER. The caller is the thread 0. */
void set_priority(pid_t tid, int priority);
/* The real-time priority at which it runs, which may be a lent one; or 0. */
int effective_priority(pid_t tid);
/* How often it has gone to sleep. */
long sleeps_of(pid_t tid);
/* Keep the caller, and whatever it starts, on the CPU that it is on. */
void stay_on_one_cpu(void);

/* Wait until all of the threads but @watchers stay asleep through a short stretch. */
void await_quiet(const pid_t *tids, unsigned int count, unsigned int watchers);
/* How many of the threads wake while @fn runs. */
unsigned int woken_during(const pid_t *tids, unsigned int count, void (*fn)(void));
/* Let more time pass than any of the library's timers takes, twice over. */
void outlast_timers(void);
/* The same, while other threads start and end. Each runs @fn. */
void outlast_timers_with(void *(*fn)(void *unused));

#endif /* SELFTESTS_TASK_H */
