/* SPDX-License-Identifier: MIT */
/*
 * Every constant that trades one cost against another. Exclusion depends on none of them. Times are
 * in ns. What a program can change is in settings.c.
 */
#ifndef ML_TUNING_H
#define ML_TUNING_H

#include "base/base.h"

/* What the machine takes */

/* A thread falls asleep, or is woken on an idle CPU, in about this time. */
#define ML_SWITCH (8 * NSEC_PER_USEC)
/* A thread that runs on another CPU answers sooner. Only then does it pay to ask what is in its way. */
#define ML_ANSWER (2 * NSEC_PER_USEC)

/* Spinning: contend/spin.c and contend/contend.c */

/* Ten halvings leave a thread one look at the lock, and no spin. */
#define ML_SPIN_MAX_HALVINGS 10U
/* After so many failed spins, one with the whole budget adds a few percent to their sleeps. */
#define ML_SPIN_TRIAL	     256U
/* A sleep and a wake-up are all that spinning for a lock can save. */
#define ML_LOCK_SPIN	     (2 * ML_SWITCH)
/* Each look costs the holder a cache miss, so looks come this much further apart each time. */
#define ML_BACKOFF	     100

/* Timeslices: contend/contend.c and contend/timeslice.c */

/* How long a successor lets others overtake it. Many wake-ups long, so that they cost little. */
#define ML_TIMESLICE		(400 * NSEC_PER_USEC)
/* When a holder ends its own timeslice: late enough for a successor that runs to do it first. */
#define ML_TIMESLICE_LONGEST	(ML_TIMESLICE * 3 / 2)
/* It reads the clock after one to two of these, which bounds the overrun at an eighth, */
#define ML_TIMESLICE_LOOK	(ML_TIMESLICE_LONGEST / 16)
/* and at the latest after this many exits, in case its holds grow longer. */
#define ML_TIMESLICE_MAX_STRIDE 4096
/* A successor looks in a few times in a timeslice, so a lock that its holder has left is not idle for long. */
#define ML_SUCCESSOR_NAP	(ML_TIMESLICE / 4)
/* A lock that stays free for a few cache misses has been left by its tight loop. */
#define ML_IDLE			400
/* Later, or for a lease, be surer: an interrupt on the holder's CPU should not cost it its timeslice. */
#define ML_IDLE_FOR_SURE	(4 * NSEC_PER_USEC)

/* Telling a tight loop: contend/tight_loop.c */

/* Back within one cache miss, a thread has done nothing that is worth overlapping. */
#define ML_TIGHT_GAP	     150
/* It takes so many samples to believe in one, and the score goes up to twice as many. */
#define ML_TIGHT_SCORE	     2
/* The pace of this many holds in a row is not blurred by the clock or a cold cache. */
#define ML_TIGHT_HOLDS	     16
/* A sample costs a slow exit and a slow enter, so a score of 0 takes one in so many holds. */
#define ML_TIGHT_SAMPLE_RATE 8

/* Leases: contend/streak.h */

/* Counting a streak slows few of so many thin holds. Primes, so as to favour no lock of a cycle. */
#define ML_STREAK_PERIOD       2039
/* So many are enough faster than two atomics each to pay for a barrier in a virtual machine. */
#define ML_STREAK_PERIOD_AGAIN 32749
/* Threads that overlap seldom leave one of them so many holds in a row. */
#define ML_STREAK	       256U

/* Readers: thread/policy_state.h */

/* Three times as many fences cost several barriers, so a write that comes at once loses little. */
#define ML_QUIET_READS	 4096U
/* Looking at all of a listed thread's records costs as much as a few dozen writes. */
#define ML_UNLIST_PERIOD 256U

/* Waiting: contend/batch.c */

/* Covers the notifier's own wake-up, or two threads that both sleep could never start to spin. */
#define ML_WAIT_SPIN	 (64 * NSEC_PER_USEC)
/* Notifies spread over more time than this have real work between them, and are no batch. */
#define ML_BATCH_LONGEST (100 * NSEC_PER_USEC)

/* Sleeping: contend/sleep.c and queue/wake.c */

/* A sleeper that depends on a successor, or on a request with no barrier, looks again after this. */
#define ML_PATIENCE	   (1 * NSEC_PER_MSEC)
/* A free lock is kept for a successor for as long as a wake-up on an idle CPU can take. */
#define ML_HANDOFF_GRACE   (200 * NSEC_PER_USEC)
/* A store buffer drains in a few cache misses. */
#define ML_STORE_IN_FLIGHT (1 * NSEC_PER_USEC)
/* A waiter leaves a dead holder's lock to contenders for longer than they wait for a CPU, as a rule. */
#define ML_GIVE_WAY	   (50 * NSEC_PER_MSEC)

/* The futex back end's queues: backend/index.c and backend/list.c */

/* A notify-all lets go of a bucket's lock after so many waiters, which keeps each hold short, */
#define ML_INDEX_BATCH 16U
/* and so a holder that outlasts this many looks is off its CPU. */
#define ML_INDEX_TRIES 512U

/* The watch: contend/watch.c and contend/rescue.c */

/* Half of the time that docs/promises.md gives for any death to be noticed. */
#define ML_WATCH_PERIOD (100 * NSEC_PER_MSEC)
/* Among more sleepers than this, a handover is rare enough to cost less than a timer for each. */
#define ML_WATCH_CROWD	16U
/* For a waker that was preempted in the few instructions in which it does not show as one. */
#define ML_RESCUE_GRACE (20 * NSEC_PER_MSEC)

/* Biases: state/bulk.c and api/semifast.c */

/* A step of a bulk operation is a few instructions or one barrier: a short sleep is enough, */
#define ML_BULK_PAUSE	       (20 * NSEC_PER_USEC)
/* and after a millisecond of them the thread is taken to be stopped. */
#define ML_BULK_PAUSES	       50
/* Remembering a class costs a fence. Two that share a place swap only after so many misses. */
#define ML_BIAS_MISSES_TO_SWAP 64

#endif /* ML_TUNING_H */
