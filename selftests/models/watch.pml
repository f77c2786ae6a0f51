/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The handover of the watch, as in lib/contend/watch.c: whenever every thread is asleep or outside,
 * and some are asleep, one of those has a timer. Each of THREADS threads sleeps up to ROUNDS times,
 * and a sleep may end at any step. A watcher's timer may fire any number of times.
 *
 * Options:
 *	CROWD=n		ML_WATCH_CROWD
 *
 * Broken variants:
 *	NO_HAND_OVER	ml_watch_end() pokes nobody
 *	LAST_RESIGNS	settle_role() lets the only watcher resign
 *	LATE_LISTING	ml_watch_begin() lists the caller only when it is about to sleep
 *	BARE_WAKE	ml_poke() wakes the thread without changing its state
 */
#ifndef THREADS
#define THREADS 3
#endif
#ifndef ROUNDS
#define ROUNDS 1
#endif
#ifndef CROWD
#define CROWD 2
#endif

#define UNLISTED	0
#define LISTED		1
#define PINNED		2

byte sleepers, watchers;	/* the halves of ml_sleepers_watched */
byte stage[THREADS + 1];
bool poked[THREADS + 1];	/* its state differs from sleep->state */
bool asleep[THREADS + 1];
bool watches[THREADS + 1];
bool threads_lock;
byte busy;			/* threads that are neither asleep nor outside */

hidden byte i, timers, untimed;

/* The caller goes to sleep, or is back outside. */
inline come_to_rest()
{
	busy--;
	timers = 0;
	untimed = 0;
	for (i : 1 .. THREADS) {
		timers = timers + (asleep[i] && watches[i]);
		untimed = untimed + (asleep[i] && !watches[i])
	};
	assert(busy || timers || !untimed)
}

/* hand_over(). Any sleeper that it reads may be the newest. */
inline hand_over()
{
	atomic { !threads_lock -> threads_lock = true };
	for (t : 1 .. THREADS) {
		if /* read_case() */
		:: atomic { stage[t] == LISTED -> stage[t] = PINNED };
			atomic {
				stage[t] = LISTED;
				if
				:: newest = t
				:: newest
				fi
			}
		:: stage[t] != LISTED
		fi
	};
#ifndef BARE_WAKE
	poked[newest] = newest != 0; /* ml_poke() */
#endif
	atomic {
		busy = busy + asleep[newest];
		asleep[newest] = false;
		threads_lock = false;
		newest = 0;
		t = 0
	}
}

#ifdef LAST_RESIGNS
#define MAY_RESIGN timed_out
#else
#define MAY_RESIGN (timed_out && watchers > 1)
#endif

proctype thread(byte me)
{
	byte t, newest, rounds = ROUNDS;
	bool timed_out, orphaned;

end:	do
	:: d_step { rounds -> rounds--; busy++; poked[me] = false };
#ifndef LATE_LISTING
		stage[me] = LISTED; /* ml_watch_begin() */
#endif
		d_step { watches[me] = sleepers < CROWD; sleepers++; watchers = watchers + watches[me] };

		do /* sleep_through() */
		:: d_step { /* settle_role(), whose retries make it one step */
				if
				:: watches[me] && MAY_RESIGN -> watches[me] = false; watchers--
				:: !watches[me] && !watchers -> watches[me] = true; watchers++
				:: else
				fi;
				timed_out = false
			};
#ifdef LATE_LISTING
			stage[me] = (stage[me] -> stage[me] : LISTED);
#endif
			d_step {
				if
				:: !poked[me] -> asleep[me] = true; come_to_rest()
				:: else
				fi
			};
			if
			:: atomic { !asleep[me] -> poked[me] = false } /* take_poke() */
			:: atomic { asleep[me] && watches[me] -> asleep[me] = false; busy++; timed_out = true }
			:: atomic { busy = busy + asleep[me]; asleep[me] = false; break }
			fi
		od;

		atomic { stage[me] == LISTED -> stage[me] = UNLISTED }; /* ml_watch_end() */
		d_step {
			sleepers--;
			watchers = watchers - watches[me];
			watches[me] = false;
			orphaned = sleepers && !watchers
		};
#ifndef NO_HAND_OVER
		if
		:: atomic { orphaned -> orphaned = false }; hand_over()
		:: !orphaned
		fi;
#endif
		d_step { come_to_rest() }
	od
}

init
{
	byte t;

	atomic {
		for (t : 1 .. THREADS) {
			run thread(t)
		}
	}
}
